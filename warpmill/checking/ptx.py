"""The pipeline's step for `--ptx`: what Warp's compiler makes of each stored `cuda` row."""

from collections.abc import Sequence
from dataclasses import replace

from warpmill.compiler.ir import Ir
from warpmill.compiler.isolation import answer_each
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Fault, Generate, Generated
from warpmill.compiler.ptx import MakePtx
from warpmill.records.fingerprint import Kernel
from warpmill.records.results import Artifact, CheckRequest, Known, Ptx, PtxResult, Results
from warpmill.records.states import Step


def add_ptx(
    kernels: Sequence[Kernel], known: Known, request: CheckRequest, compiler: CompilerProcess, results: Results
) -> None:
    """If the request asks for PTX, add that of each kernel whose row is new or lacks it."""
    if not request.ptx:
        return
    new = {row.kernel_id: row for row in results.artifacts if row.kernel_id not in known.artifacts}
    rows = new | known.lacking_ptx
    kernels = [kernel for kernel in kernels if kernel.id in rows]
    with results.timing(Step.PTX):
        generate = Generate(target=request.target, arch=request.arch)
        answers = answer_each(compiler, generate, [kernel.source for kernel in kernels])
        for kernel, generated in zip(kernels, answers, strict=True):
            made = (
                generated if isinstance(generated, Fault) else _compiled(generated, rows[kernel.id], request, compiler)
            )
            ptx, detail = (None, made.message) if isinstance(made, Fault) else (made, None)
            results.ptx.append(PtxResult(kernel_id=kernel.id, arch=request.arch, ptx=ptx, detail=detail))


def _compiled(generated: Generated, row: Artifact, request: CheckRequest, compiler: CompilerProcess) -> Ptx | Fault:
    """Compile the row's own text. Warp was asked again only for the library code that it links."""
    # Such code has the architecture in its names, so only the text that came with it can call it.
    if not any(generated.links):
        generated = replace(generated, ir=Ir(row.ir_prelude, row.ir_forward, row.ir_backward))
    made, fault = compiler.ask(MakePtx(arch=request.arch), [generated])
    return fault or made[0]
