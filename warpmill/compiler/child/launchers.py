"""Wraps kernels' IR in C++ entry points, bundles it into one translation unit, and runs the compiled binary.

The text that is compiled and run is the very text that is stored. Each kernel has its own namespace, and entry points
named `entry(position, direction)`. On the host these take a list of pointers to the arguments, as on a GPU.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import warp as wp

from warpmill.compiler.child.arena import Arena
from warpmill.compiler.child.card import DEVICE, arena_on_card
from warpmill.compiler.child.units import Unit, include_path
from warpmill.compiler.child.warp_private.binaries import loaded_on_host, module_header
from warpmill.compiler.child.warp_private.cards import loaded_on_gpu
from warpmill.compiler.child.warp_private.differences import CPU_KERNEL_INSTANCE
from warpmill.compiler.ir import (
    Interface,
    Ir,
    assumes_block_size,
    block_dim,
    has_grid_stride,
    interfaces,
    needs_whole_blocks,
)
from warpmill.compiler.launch import Grid, Launch, LaunchResult
from warpmill.compiler.protocol import Generated
from warpmill.records.targets import CPU, CUDA, Backend, Launcher

# Launches the kernel that has this position in the binary.
Runner = Callable[[int, Generated, Launch], LaunchResult]

_TILE_STORAGE = """wp::tile_shared_storage_t tile_mem;
#if defined(WP_ENABLE_TILES_IN_STACK_MEMORY)
wp::shared_tile_storage = &tile_mem;
#endif
"""


def entry(position: int, direction: str) -> str:
    return f"warpmill_{position}_{direction}"


def _dereferenced(types: Sequence[str], first: int = 0) -> str:
    """Write C++ that reads values of these types from `void** p`, starting at `p[first]`."""
    return ", ".join(f"*({type_}*)p[{first + n}]" for n, type_ in enumerate(types))


def call_with_pointers(function: Interface) -> str:
    return f"{function.name}({_dereferenced(function.param_types)})"


def signature_check(function: Interface) -> str:
    """Write C++ that fails to compile unless the function exists and takes what a launch will pass it."""
    return f'static_assert(sizeof(static_cast<void (*)({", ".join(function.param_types)})>(&{function.name})), "");'


def loop(code: str, function: Interface, before_task: str = "") -> str:
    """Write the body of an entry point that calls a CPU kernel once for each thread.

    It calls the template's instance for any strides. The other one only makes some of them constants.
    """
    (bounds, _, *structs), fields = function.param_types, function.field_types
    lines = [f"{bounds} dim = {_dereferenced([bounds])};"]
    lines += [f"{type_} a{n} = {{{_dereferenced(fields, 1 + n * len(fields))}}};" for n, type_ in enumerate(structs)]
    args = ", ".join(f"&a{n}" for n in range(len(structs)))
    call = f"{function.name}{CPU_KERNEL_INSTANCE}(dim, i, {args})"
    lines.append(f"for (size_t i = 0; i < dim.size; ++i) {{ {before_task}{call}; }}")
    return (_TILE_STORAGE if "tile_" in code else "") + "\n".join(lines)


def _emulated_grid(code: str, function: Interface) -> str:
    """Write the body of an entry point that runs a CUDA kernel's grid on the host."""
    types = function.param_types
    # Without tiles, use two blocks of three threads, so that a launch spans blocks and repeats its grid-stride loop.
    threads = block_dim(code) if needs_whole_blocks(code) else 3
    covering = f"((({types[0]}*)p[0])->size + {threads - 1}) / {threads}"
    blocks = (
        f"::warpmill::in_order ? {covering} : 2" if has_grid_stride(code) and not needs_whole_blocks(code) else covering
    )
    return f"::warpmill::run_grid({blocks}, {threads}, [=] {{ {call_with_pointers(function)}; }});"


# How each launcher writes an entry point's body. On a GPU the kernel's function is itself the entry point.
_ENTRY_BODIES: dict[Launcher | None, Callable[[str, Interface], str]] = {
    Launcher.LOOP: loop,
    Launcher.EMULATED_GRID: _emulated_grid,
}


def _with_entry_points(position: int, ir: Ir, backend: Backend) -> list[str]:
    entry_body, functions = _ENTRY_BODIES.get(backend.launcher), interfaces(ir).values()
    parts = [f"namespace warpmill_{position} {{", '#line 1 "kernel"', ir.text, '#line 1 "launcher"']
    for function in functions:
        if entry_body:
            body = entry_body(ir.text, function)
            parts.append(f'extern "C" WP_API void {entry(position, function.direction)}(void** p) {{\n{body}\n}}')
        else:
            parts.append(signature_check(function))
    parts.append("}")
    if not backend.target.for_gpu:
        return parts
    # A CUDA kernel has C linkage, so a namespace does not keep two of one name apart.
    suffix = "_thread" if entry_body else ""
    renames = [f"#define {function.name} {entry(position, function.direction)}{suffix}" for function in functions]
    return [*renames, *parts, *(f"#undef {function.name}" for function in functions)]


def _shared_block_dim(codes: Sequence[str], backend: Backend) -> int:
    """Choose the block size to compile for. Some code needs the size that it is launched with; the rest takes any."""
    if not backend.target.for_gpu:
        return CPU.block_dim
    needs_its_size = needs_whole_blocks if backend.emulated else assumes_block_size
    sizes = {block_dim(code) for code in codes if needs_its_size(code)}
    if len(sizes) > 1:
        # The parent then tries the kernels apart, as after any error in a module.
        raise ValueError("kernels for blocks of different sizes cannot share a module")
    # On the host use the CPU's size, so that one precompiled header serves both targets.
    return max(sizes, default=CPU.block_dim if backend.emulated else CUDA.block_dim)


def bundle(irs: Sequence[Ir], backend: Backend) -> Unit:
    """Join the kernels and their entry points into one translation unit."""
    codes = [ir.text for ir in irs]
    size = _shared_block_dim(codes, backend)
    parts = [module_header(backend.target, size)]
    if backend.launcher is Launcher.EMULATED_GRID:
        parts.append(f'#include "{include_path("grid.h")}"')
        parts.append('extern "C" WP_API void warpmill_set_in_order(void* p) { warpmill::in_order = p; }')
    for position, ir in enumerate(irs):
        parts += _with_entry_points(position, ir, backend)
    return Unit(body="\n".join(parts) + "\n", block_dim=size, has_bfloat16=any("bfloat16" in code for code in codes))


@contextmanager
def _on_host(binary: Path, emulated: bool) -> Iterator[Runner]:
    with loaded_on_host(binary) as lookup:

        def run(position: int, kernel: Generated, launch: Launch) -> LaunchResult:
            if emulated:
                lookup("warpmill_set_in_order")(launch.in_order or None)
            arena = Arena(launch.in_blocks_of(block_dim(kernel.ir.text)), "cpu")
            return arena.run(lambda direction, params: lookup(entry(position, direction))(params))

        yield run


@contextmanager
def on_gpu(binary: Path, seconds: float, name: Callable[[int, str], str] = entry) -> Iterator[Runner]:
    """Load a binary on the GPU, where each launch may take `seconds`."""
    with loaded_on_gpu(binary, wp.get_device(DEVICE), seconds) as launch_kernel:

        def run(position: int, kernel: Generated, launch: Launch) -> LaunchResult:
            launch = launch.in_blocks_of(block_dim(kernel.ir.text))
            grid = Grid.of(kernel.ir.text, launch.threads)

            def call(direction: str, params: Any) -> None:
                launch_kernel(name(position, direction), params, grid, kernel.shared_memory[direction == "backward"])

            return arena_on_card(launch).run(call)

        yield run


def loaded(binary: Path, backend: Backend, seconds: float) -> AbstractContextManager[Runner]:
    """Load a binary that was built for the backend, and yield the function that runs its kernels."""
    return on_gpu(binary, seconds) if backend.on_gpu else _on_host(binary, backend.emulated)
