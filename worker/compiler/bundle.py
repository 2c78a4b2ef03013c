"""Many kernels' canonical IR as one translation unit.

So the text that is compiled and run is the very text that is stored. Each kernel has a namespace to itself and
entry points named `entry(n, direction)`, which on the host take a list of pointers to the arguments, as on a GPU.
"""

from collections.abc import Collection, Sequence

from warpmill.worker.compiler.warp_private import BLOCK_DIMS, module_header
from warpmill.worker.interface import Interface, has_grid_stride
from warpmill.worker.protocol import Backend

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


def _cpu_launcher(code: str, function: Interface) -> str:
    (bounds, _, *structs), fields = function.param_types, function.field_types
    lines = [f"{bounds} dim = {_pointed([bounds])};"]
    lines += [f"{type_} a{n} = {{{_pointed(fields, 1 + n * len(fields))}}};" for n, type_ in enumerate(structs)]
    args = ", ".join(f"&a{n}" for n in range(len(structs)))
    instance = f"{function.name}<{str(function.contiguous).lower()}>"
    lines.append(f"for (size_t i = 0; i < dim.size; ++i) {instance}(dim, i, {args});")
    return (_TILE_STORAGE if "tile_" in code else "") + "\n".join(lines)


def _host_launcher(code: str, function: Interface) -> str:
    types = function.param_types
    blocks = "2" if has_grid_stride(code) else f"(({types[0]}*)p[0])->size / blockDim.x + 1"
    return f"gridDim.x = {blocks};\nWARPMILL_EACH_THREAD {function.name}({_pointed(types)});"


def _kernel(position: int, code: str, functions: Collection[Interface], backend: Backend) -> list[str]:
    parts = [f"namespace warpmill_{position} {{", '#line 1 "kernel"', code, '#line 1 "launcher"']
    for function in functions:
        if backend in ("cpu", "host"):
            body = (_cpu_launcher if backend == "cpu" else _host_launcher)(code, function)
            parts.append(f'extern "C" WP_API void {entry(position, function.direction)}(void** p) {{\n{body}\n}}')
        else:
            # Fails to compile unless the function is there and takes what a launch will pass it.
            pointer = f"void (*)({', '.join(function.param_types)})"
            parts.append(f'static_assert(sizeof(static_cast<{pointer}>(&{function.name})), "");')
    parts.append("}")
    if backend == "cpu":
        return parts
    # A CUDA kernel has C linkage, so a namespace does not keep two of one name apart.
    suffix = "_thread" if backend == "host" else ""
    renames = [f"#define {function.name} {entry(position, function.direction)}{suffix}" for function in functions]
    return [*renames, *parts, *(f"#undef {function.name}" for function in functions)]


def bundle(kernels: Sequence[tuple[str, Collection[Interface]]], backend: Backend) -> str:
    """Of each kernel's code, and the functions in it that are to be launched."""
    block_dim = BLOCK_DIMS["cpu" if backend in ("cpu", "host") else "cuda"]
    parts = [] if any("bfloat16" in code for code, _ in kernels) else ["#define WP_NO_BFLOAT16"]
    parts.append(module_header("cpu" if backend == "cpu" else "cuda", block_dim))
    # NVRTC precompiles all that precedes the first declaration, and can reuse it only while that stays the same.
    parts.append("namespace warpmill {}")
    if backend == "host":
        parts.append(_CUDA_ON_HOST)
    for position, (code, functions) in enumerate(kernels):
        parts += _kernel(position, code, functions, backend)
    return "\n".join(parts) + "\n"
