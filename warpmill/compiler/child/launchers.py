"""For each way to launch a kernel: the C++ that goes around its code, and how the binary is loaded and called."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import warp as wp

from warpmill.compiler.child import warp_private
from warpmill.compiler.child.arena import run_launch
from warpmill.compiler.ir import Interface, block_dim, has_grid_stride
from warpmill.compiler.protocol import Generated, Grid, Launch, LaunchResult
from warpmill.targets import Launcher

# Runs the kernel at a position in the binary.
Runner = Callable[[int, Generated, Launch], LaunchResult]

# Two blocks of three threads: every launch then spans blocks, and takes the grid-stride loop round more than once.
_CUDA_ON_HOST = """
#define __global__
#define __launch_bounds__(...)
struct warpmill_dim3 { unsigned x, y, z; };
static warpmill_dim3 blockDim = {3, 1, 1}, gridDim = {2, 1, 1}, blockIdx, threadIdx;
#define WARPMILL_EACH_THREAD \\
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) \\
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x)
"""
_TILE_STORAGE = """wp::tile_shared_storage_t tile_mem;
#if defined(WP_ENABLE_TILES_IN_STACK_MEMORY)
wp::shared_tile_storage = &tile_mem;
#endif
"""


def entry(position: int, direction: str) -> str:
    return f"warpmill_{position}_{direction}"


def _pointed(types: Sequence[str], first: int = 0) -> str:
    return ", ".join(f"*({type_}*)p[{first + n}]" for n, type_ in enumerate(types))


def _loop(code: str, function: Interface) -> str:
    (bounds, _, *structs), fields = function.param_types, function.field_types
    lines = [f"{bounds} dim = {_pointed([bounds])};"]
    lines += [f"{type_} a{n} = {{{_pointed(fields, 1 + n * len(fields))}}};" for n, type_ in enumerate(structs)]
    args = ", ".join(f"&a{n}" for n in range(len(structs)))
    instance = f"{function.name}<{str(function.contiguous).lower()}>"
    lines.append(f"for (size_t i = 0; i < dim.size; ++i) {instance}(dim, i, {args});")
    return (_TILE_STORAGE if "tile_" in code else "") + "\n".join(lines)


def _emulated_grid(code: str, function: Interface) -> str:
    types = function.param_types
    blocks = "2" if has_grid_stride(code) else f"(({types[0]}*)p[0])->size / blockDim.x + 1"
    return f"gridDim.x = {blocks};\nWARPMILL_EACH_THREAD {function.name}({_pointed(types)});"


@contextmanager
def _on_host(binary: Path) -> Iterator[Runner]:
    with warp_private.loaded_on_host(binary) as lookup:
        yield lambda n, _, launch: run_launch(
            launch, "cpu", lambda direction, params: lookup(entry(n, direction))(params)
        )


@contextmanager
def _on_gpu(binary: Path) -> Iterator[Runner]:
    """The parent shows each process one card, so it is always the first."""
    device = wp.get_device("cuda:0")
    with warp_private.loaded_on_gpu(binary, device) as launch_kernel:

        def run(position: int, kernel: Generated, launch: Launch) -> LaunchResult:
            launch = launch.in_blocks_of(block_dim(kernel.ir.text))
            grid = Grid.of(kernel.ir.text, launch.threads)

            def call(direction: str, params: Any) -> None:
                launch_kernel(entry(position, direction), params, grid, kernel.shared_memory[direction == "backward"])

            return run_launch(launch, device, call)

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
    Launcher.LOOP: Recipe(load=_on_host, entry_body=_loop),
    Launcher.EMULATED_GRID: Recipe(load=_on_host, preamble=_CUDA_ON_HOST, entry_body=_emulated_grid),
    Launcher.DRIVER: Recipe(load=_on_gpu),
}
