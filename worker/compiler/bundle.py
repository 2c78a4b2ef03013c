"""Many kernels' canonical IR as one translation unit.

So the text that is compiled and run is the very text that is stored. Each kernel has a namespace to itself and
entry points named `entry(n, direction)`, which on the host take a list of pointers to the arguments, as on a GPU.
"""

import re
from collections.abc import Sequence

from warpmill.worker.compiler.warp_private import BLOCK_DIMS, module_header
from warpmill.worker.protocol import Backend, Ir

_SIGNATURE = re.compile(r"(\w+)\(\n(.*?)\)\n\{", re.DOTALL)
_FIELDS = re.compile(r"^struct wp_args_\w+ \{\n(.*?)^\};", re.DOTALL | re.MULTILINE)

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


def has_grid_stride(ir: Ir) -> bool:
    return "for (size_t _idx" in ir.forward


def _signature(function: str) -> tuple[str, list[str]]:
    match = _SIGNATURE.search(function)
    if match is None:
        raise ValueError("the IR has no kernel function")
    return match[1], [param.strip().rpartition(" ")[0] for param in match[2].split(",\n")]


def _pointed(types: Sequence[str], first: int = 0) -> str:
    return ", ".join(f"*({type_}*)p[{first + n}]" for n, type_ in enumerate(types))


def _cpu_launcher(ir: Ir, function: str) -> str:
    name, (bounds, _, *structs) = _signature(function)
    declared = _FIELDS.search(ir.prelude)
    fields = [line.strip().rpartition(" ")[0] for line in declared[1].splitlines()] if declared else []
    lines = [f"{bounds} dim = {_pointed([bounds])};"]
    lines += [f"{type_} a{n} = {{{_pointed(fields, 1 + n * len(fields))}}};" for n, type_ in enumerate(structs)]
    # Of the template's two instances, the one that Warp's own launcher picks for contiguous arrays.
    contiguous = str("wp_contiguous_args" in function).lower()
    args = ", ".join(f"&a{n}" for n in range(len(structs)))
    lines.append(f"for (size_t i = 0; i < dim.size; ++i) {name}<{contiguous}>(dim, i, {args});")
    return (_TILE_STORAGE if "tile_" in ir.text else "") + "\n".join(lines)


def _host_launcher(ir: Ir, function: str) -> str:
    name, types = _signature(function)
    blocks = "2" if has_grid_stride(ir) else f"(({types[0]}*)p[0])->size / blockDim.x + 1"
    return f"gridDim.x = {blocks};\nWARPMILL_EACH_THREAD {name}({_pointed(types)});"


def bundle(irs: Sequence[Ir], backend: Backend, texts: Sequence[str] | None = None) -> str:
    """`texts` replaces each kernel's code, which is then called as the IR's would be."""
    texts = texts or [ir.text for ir in irs]
    block_dim = BLOCK_DIMS["cpu" if backend in ("cpu", "host") else "cuda"]
    parts = [] if any("bfloat16" in text for text in texts) else ["#define WP_NO_BFLOAT16"]
    parts.append(module_header("cpu" if backend == "cpu" else "cuda", block_dim))
    # NVRTC precompiles all that precedes the first declaration, and can reuse it only while that stays the same.
    parts.append("namespace warpmill {}")
    if backend == "host":
        parts.append(_CUDA_ON_HOST)
    for position, (ir, text) in enumerate(zip(irs, texts, strict=True)):
        functions = {key: code for key, code in (("forward", ir.forward), ("backward", ir.backward)) if code}
        # A CUDA kernel has C linkage, so a namespace does not keep two of one name apart.
        names = (
            {} if backend == "cpu" else {_signature(code)[0]: entry(position, key) for key, code in functions.items()}
        )
        suffix = "_thread" if backend == "host" else ""
        parts += [f"#define {name} {unique}{suffix}" for name, unique in names.items()]
        parts += [f"namespace warpmill_{position} {{", '#line 1 "kernel"', text, '#line 1 "launcher"']
        if backend in ("cpu", "host"):
            launcher = _cpu_launcher if backend == "cpu" else _host_launcher
            for direction, code in functions.items():
                parts.append(
                    f'extern "C" WP_API void {entry(position, direction)}(void** p) {{\n{launcher(ir, code)}\n}}'
                )
        parts += ["}", *(f"#undef {name}" for name in names)]
    return "\n".join(parts) + "\n"
