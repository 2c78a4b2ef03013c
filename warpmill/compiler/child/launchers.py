"""For each way to launch a kernel: the C++ that goes around its code, and how the binary is loaded and called."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import warp as wp

from warpmill.compiler.child.arena import Arena
from warpmill.compiler.child.units import include_path
from warpmill.compiler.child.warp_private.binaries import loaded_on_gpu, loaded_on_host
from warpmill.compiler.ir import Interface, block_dim, has_grid_stride, needs_whole_blocks
from warpmill.compiler.launch import Grid, Launch, LaunchResult
from warpmill.compiler.protocol import Generated
from warpmill.records.targets import Launcher

# Runs the kernel at a position in the binary.
Runner = Callable[[int, Generated, Launch], LaunchResult]

_TILE_STORAGE = """wp::tile_shared_storage_t tile_mem;
#if defined(WP_ENABLE_TILES_IN_STACK_MEMORY)
wp::shared_tile_storage = &tile_mem;
#endif
"""


def entry(position: int, direction: str) -> str:
    return f"warpmill_{position}_{direction}"


def _pointed(types: Sequence[str], first: int = 0) -> str:
    return ", ".join(f"*({type_}*)p[{first + n}]" for n, type_ in enumerate(types))


def call_with_pointers(function: Interface) -> str:
    return f"{function.name}({_pointed(function.param_types)})"


def signature_check(function: Interface) -> str:
    """Fails to compile unless the function is there and takes what a launch will pass it."""
    return f'static_assert(sizeof(static_cast<void (*)({", ".join(function.param_types)})>(&{function.name})), "");'


def loop(code: str, function: Interface, before_task: str = "") -> str:
    (bounds, _, *structs), fields = function.param_types, function.field_types
    lines = [f"{bounds} dim = {_pointed([bounds])};"]
    lines += [f"{type_} a{n} = {{{_pointed(fields, 1 + n * len(fields))}}};" for n, type_ in enumerate(structs)]
    args = ", ".join(f"&a{n}" for n in range(len(structs)))
    instance = f"{function.name}<{str(function.contiguous).lower()}>"
    lines.append(f"for (size_t i = 0; i < dim.size; ++i) {{ {before_task}{instance}(dim, i, {args}); }}")
    return (_TILE_STORAGE if "tile_" in code else "") + "\n".join(lines)


def _emulated_grid(code: str, function: Interface) -> str:
    types = function.param_types
    # Without tiles, two blocks of three threads: every launch then spans blocks, and goes round its loop again.
    threads = block_dim(code) if needs_whole_blocks(code) else 3
    covering = f"((({types[0]}*)p[0])->size + {threads - 1}) / {threads}"
    blocks = "2" if has_grid_stride(code) and not needs_whole_blocks(code) else covering
    return f"::warpmill::run_grid({blocks}, {threads}, [=] {{ {call_with_pointers(function)}; }});"


@contextmanager
def _on_host(binary: Path) -> Iterator[Runner]:
    with loaded_on_host(binary) as lookup:

        def run(position: int, kernel: Generated, launch: Launch) -> LaunchResult:
            arena = Arena(launch.in_blocks_of(block_dim(kernel.ir.text)), "cpu")
            return arena.run(lambda direction, params: lookup(entry(position, direction))(params))

        yield run


@contextmanager
def on_gpu(binary: Path, name: Callable[[int, str], str] = entry) -> Iterator[Runner]:
    """The parent shows each process one card, so it is always the first."""
    device = wp.get_device("cuda:0")
    with loaded_on_gpu(binary, device) as launch_kernel:

        def run(position: int, kernel: Generated, launch: Launch) -> LaunchResult:
            launch = launch.in_blocks_of(block_dim(kernel.ir.text))
            grid = Grid.of(kernel.ir.text, launch.threads)

            def call(direction: str, params: Any) -> None:
                launch_kernel(name(position, direction), params, grid, kernel.shared_memory[direction == "backward"])

            return Arena(launch, device).run(call)

        yield run


@dataclass(frozen=True, kw_only=True)
class Recipe:
    load: Callable[[Path], AbstractContextManager[Runner]]
    # Goes before all kernels.
    preamble: str = ""
    # From a kernel's code and one of its functions, the body of an entry point that takes `void** p`.
    # None where the function is the entry point itself.
    entry_body: Callable[[str, Interface], str] | None = None


RECIPES = {
    Launcher.LOOP: Recipe(load=_on_host, entry_body=loop),
    Launcher.EMULATED_GRID: Recipe(
        load=_on_host, preamble=f'#include "{include_path("grid.h")}"', entry_body=_emulated_grid
    ),
    Launcher.DRIVER: Recipe(load=on_gpu),
}
