"""An answer as a translation unit. It stands at the top level under its own names, so errors speak its language."""

from warpmill.compiler.child.launchers import call_with_pointers, loop, signature_check
from warpmill.compiler.child.units import Unit
from warpmill.compiler.child.warp_private.binaries import module_header
from warpmill.compiler.ir import Interface, block_dim, needs_whole_blocks
from warpmill.records.targets import CPU, CUDA, Target

ENTRY = "warpmill_launch"
# The name that errors give to what follows the answer.
LAUNCHER = "launcher"


def _unit(target: Target, code: str, after: str, headers: tuple[str, ...], traced: bool) -> Unit:
    # Only tiles need Warp's headers to know the very size of their blocks.
    size = block_dim(code) if target.for_gpu and needs_whole_blocks(code) else target.block_dim
    body = f'{module_header(target, size)}#line 1 "answer"\n{code}\n#line 1 "{LAUNCHER}"\n{after}\n'
    return Unit(
        body=body, block_dim=size, has_bfloat16="bfloat16" in code, headers=("standard.h", *headers), traced=traced
    )


def _entry(body: str) -> str:
    return f'extern "C" WP_API void {ENTRY}(void** p) {{\n{body}\nwarpmill::finish_store();\n}}'


def for_nvrtc(code: str, function: Interface) -> Unit:
    return _unit(CUDA, code, signature_check(function), (), traced=False)


def for_host(code: str, function: Interface, target: Target) -> Unit:
    if not target.for_gpu:
        tasks = loop(code, function, before_task="warpmill::thread = i;")
        return _unit(CPU, code, _entry(tasks), ("tracing.h",), traced=True)
    launch = (
        f"warpmill::run_blocks((({function.param_types[0]}*)p[0])->size, {block_dim(code)},"
        f" warpmill::mark_after_shared<>(), [=] {{ {call_with_pointers(function)}; }});"
    )
    return _unit(CUDA, code, _entry(launch), ("blocks.h", "intrinsics.h"), traced=True)
