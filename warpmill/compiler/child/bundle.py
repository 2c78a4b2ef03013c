"""Many kernels' canonical IR as one translation unit.

So the text that is compiled and run is the very text that is stored. Each kernel has a namespace to itself and
entry points named `entry(n, direction)`, which on the host take a list of pointers to the arguments, as on a GPU.
"""

from collections.abc import Collection, Sequence

from warpmill.compiler.child.launchers import RECIPES, entry
from warpmill.compiler.child.warp_private import module_header
from warpmill.compiler.ir import Interface, block_dim, needs_whole_blocks
from warpmill.targets import CPU, CUDA, Backend


def _kernel(position: int, code: str, functions: Collection[Interface], backend: Backend) -> list[str]:
    entry_body = RECIPES[backend.launcher].entry_body if backend.launcher else None
    parts = [f"namespace warpmill_{position} {{", '#line 1 "kernel"', code, '#line 1 "launcher"']
    for function in functions:
        if entry_body:
            body = entry_body(code, function)
            parts.append(f'extern "C" WP_API void {entry(position, function.direction)}(void** p) {{\n{body}\n}}')
        else:
            # Fails to compile unless the function is there and takes what a launch will pass it.
            pointer = f"void (*)({', '.join(function.param_types)})"
            parts.append(f'static_assert(sizeof(static_cast<{pointer}>(&{function.name})), "");')
    parts.append("}")
    if not backend.target.for_gpu:
        return parts
    # A CUDA kernel has C linkage, so a namespace does not keep two of one name apart.
    suffix = "_thread" if entry_body else ""
    renames = [f"#define {function.name} {entry(position, function.direction)}{suffix}" for function in functions]
    return [*renames, *parts, *(f"#undef {function.name}" for function in functions)]


def _block_dim(codes: Sequence[str], backend: Backend) -> int:
    """Tiles need the very size that they are launched with. Any other code is content with a larger one."""
    if backend.emulated or not backend.target.for_gpu:
        return CPU.block_dim
    sizes = {block_dim(code) if needs_whole_blocks(code) else CUDA.block_dim for code in codes}
    if len(sizes) > 1:
        # Like any error of a module, this has its kernels tried apart.
        raise ValueError("kernels for blocks of different sizes cannot share a module")
    return max(sizes, default=CUDA.block_dim)


def bundle(kernels: Sequence[tuple[str, Collection[Interface]]], backend: Backend) -> str:
    """Of each kernel's code, and the functions in it that are to be launched."""
    parts = [] if any("bfloat16" in code for code, _ in kernels) else ["#define WP_NO_BFLOAT16"]
    parts.append(module_header(backend.target, _block_dim([code for code, _ in kernels], backend)))
    # NVRTC precompiles all that precedes the first declaration, and can reuse it only while that stays the same.
    parts.append("namespace warpmill {}")
    if backend.launcher:
        parts.append(RECIPES[backend.launcher].preamble)
    for position, (code, functions) in enumerate(kernels):
        parts += _kernel(position, code, functions, backend)
    return "\n".join(parts) + "\n"
