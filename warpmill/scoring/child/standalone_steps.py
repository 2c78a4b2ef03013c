"""The steps that a confined process takes with an answer in standalone code. Rows are built and run in the same way."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from warpmill.compiler.child.standalone import Runner, bundle, on_gpu, on_host
from warpmill.compiler.child.toolchain import Toolchain
from warpmill.compiler.protocol import Build
from warpmill.compiler.standalone import Standalone
from warpmill.records.targets import CUDA_ON_HOST, GPU, NATIVE, PTX, Backend
from warpmill.scoring.child.fence import fenced
from warpmill.scoring.child.preprocessing import compiled_for_device, find_kernel, without_includes
from warpmill.scoring.protocol import Report, Run, RunStandalone


def _symbols(text: Standalone, binary: bytes) -> dict[str, str]:
    """Find each direction's kernel in the binary. Raise ValueError if one is missing."""
    functions = text.functions.items()
    return {direction: find_kernel(function.name, binary, may_be_mangled=True) for direction, function in functions}


def _run_launches(step: RunStandalone, run: Runner, report: Report) -> Iterator[None]:
    report.compiled = report.linked = True
    yield
    for launch in step.launches:
        result = run(0, step.text, launch)
        if result.backward is None:
            report.runs.append(Run(buffers=result.forward, trace=result.traces.get("forward")))
        else:
            arrays = result.forward[: len(result.forward) // 2]
            report.runs.append(Run(buffers=result.backward, before=arrays, trace=result.traces.get("backward")))
        yield


def run_on_host(step: RunStandalone, toolchain: Toolchain, report: Report) -> Iterator[None]:
    toolset, parts = step.toolset, {name: without_includes(part) for name, part in step.text.parts.items()}

    def compiled(answer: str, backend: Backend) -> Path:
        unit = bundle([replace(step.text, parts=parts | {"answer": answer})], backend, library=True)
        return toolchain.compile(unit, Build(backend=backend, arch=toolset.arch, standalone=True))

    types = (each.type for function in step.text.functions.values() for each in function.parameters)
    answer, for_gpu = fenced(parts["answer"], types), toolset.target.for_gpu
    if for_gpu:
        device = GPU if toolset.for_card else PTX
        binary, answer = compiled_for_device(answer, lambda marked: compiled(marked, device).read_bytes())
        _symbols(step.text, binary)
        report.compiled, report.cubin = True, binary if toolset.for_card else b""
        yield
    with on_host(compiled(answer, CUDA_ON_HOST if for_gpu else NATIVE), emulated=for_gpu) as run:
        yield from _run_launches(step, run, report)


def run_on_card(step: RunStandalone, binary: Path, seconds: float, report: Report) -> Iterator[None]:
    with on_gpu(binary, [_symbols(step.text, binary.read_bytes())], seconds) as run:
        yield from _run_launches(step, run, report)
