"""Many kernels' canonical IR as one translation unit.

So the text that is compiled and run is the very text that is stored. Each kernel has a namespace to itself and
entry points named `entry(n, direction)`, which on the host take a list of pointers to the arguments, as on a GPU.
"""

from collections.abc import Collection, Sequence

from warpmill.compiler.child.launchers import RECIPES, entry, signature_check
from warpmill.compiler.child.units import Unit, block_dim_for
from warpmill.compiler.child.warp_private.binaries import module_header
from warpmill.compiler.ir import Interface
from warpmill.records.targets import Backend


def _kernel(position: int, code: str, functions: Collection[Interface], backend: Backend) -> list[str]:
    entry_body = RECIPES[backend.launcher].entry_body if backend.launcher else None
    parts = [f"namespace warpmill_{position} {{", '#line 1 "kernel"', code, '#line 1 "launcher"']
    for function in functions:
        if entry_body:
            body = entry_body(code, function)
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


def bundle(kernels: Sequence[tuple[str, Collection[Interface]]], backend: Backend) -> Unit:
    """Of each kernel's code, and the functions in it that are to be launched."""
    codes = [code for code, _ in kernels]
    block_dim = block_dim_for(codes, backend)
    parts = [module_header(backend.target, block_dim)]
    if backend.launcher:
        parts.append(RECIPES[backend.launcher].preamble)
    for position, (code, functions) in enumerate(kernels):
        parts += _kernel(position, code, functions, backend)
    return Unit(body="\n".join(parts) + "\n", block_dim=block_dim, has_bfloat16=any("bfloat16" in c for c in codes))
