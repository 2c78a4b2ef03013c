"""Taking one step with an answer, and reporting after each part of it, since the next may be the process's last."""

import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path

from warpmill.compiler.child.arena import Arena
from warpmill.compiler.child.codegen import generate
from warpmill.compiler.child.launchers import on_gpu
from warpmill.compiler.child.toolchain import Toolchain
from warpmill.compiler.child.warp_private.binaries import loaded_on_host
from warpmill.compiler.child.warp_private.modules import NativeSnippetError, without_native_snippets
from warpmill.compiler.ir import block_dim, interfaces, needs_whole_blocks
from warpmill.compiler.protocol import Build, Fault
from warpmill.records.targets import CUDA_ON_HOST, GPU, NATIVE, PTX
from warpmill.scoring.child import directives, units
from warpmill.scoring.child.tracing import Tracer
from warpmill.scoring.protocol import Report, Run, RunOnCard, RunOnHost, Step, Translate


def _translate(step: Translate, toolchain: Toolchain, report: Report) -> Iterator[None]:
    try:
        with nullcontext() if step.allows_native else without_native_snippets():
            made = generate(step.source, step.toolset.target, step.toolset.arch, toolchain.folder)
    except NativeSnippetError:
        raise ValueError("it has a native snippet, where Warp's Python was asked for") from None
    if isinstance(made, Fault):
        raise ValueError(made.message)
    report.translation = made, interfaces(made.ir)["forward"]
    yield


def _kernel_finder(binary: Path) -> Callable[[str], bool]:
    """By the name that a launch asks the driver for, in PTX or in a CUBIN."""
    names = set(re.findall(rb"(?:\.entry |\.text\.)(\w+)", binary.read_bytes()))
    return lambda name: name.encode() in names


def _through_nvrtc(step: RunOnHost, code: str, toolchain: Toolchain, report: Report) -> str:
    """Gives the code as NVRTC saw it."""
    toolset, unit = step.toolset, units.for_nvrtc(directives.with_marked_branches(code), step.function)
    build = Build(backend=GPU if toolset.for_card else PTX, arch=toolset.arch)
    binary = toolchain.compile(unit, build, step.kernel.links)
    has_kernel = _kernel_finder(binary)
    if not has_kernel(step.function.name):
        raise ValueError(f'`{step.function.name}` is not `extern "C" __global__`, so it cannot be launched')
    report.compiled, report.cubin = True, binary.read_bytes() if toolset.for_card else b""
    return directives.with_branches_decided(code, has_kernel)


def _run_on_host(step: RunOnHost, toolchain: Toolchain, report: Report) -> Iterator[None]:
    target, code = step.toolset.target, directives.without_includes(step.kernel.ir.text)
    if target.for_gpu:
        code = _through_nvrtc(step, code, toolchain, report)
        yield
    unit = units.for_host(code, step.function, target)
    binary = toolchain.compile(unit, Build(backend=CUDA_ON_HOST if target.for_gpu else NATIVE))
    with loaded_on_host(binary) as lookup:
        entry, install = lookup(units.ENTRY), lookup("warpmill_trace")
        report.compiled = report.linked = True
        yield
        for position, launch in enumerate(step.launches):
            arena = Arena(launch.in_blocks_of(block_dim(code)), "cpu")
            # Warp's tiles on the host count on the order of their threads.
            tracer = Tracer(install, arena, reversed_order=position % 2 == 1 and not needs_whole_blocks(code))
            result = arena.run(lambda _, params: entry(params))
            trace = tracer.trace(unit.block_dim if target.for_gpu else None)
            report.runs.append(Run(buffers=result.backward or result.forward, trace=trace))
            yield


def _run_on_card(step: RunOnCard, toolchain: Toolchain, report: Report) -> Iterator[None]:
    binary = toolchain.folder / f"module{GPU.suffix}"
    binary.write_bytes(step.cubin)
    with on_gpu(binary, lambda *_: step.function.name) as run:
        report.compiled = report.linked = True
        yield
        for launch in step.launches:
            result = run(0, step.kernel, launch)
            report.runs.append(Run(buffers=result.backward or result.forward))
            yield


def take(step: Step, toolchain: Toolchain, report: Report) -> Iterator[None]:
    """Yields whenever the report has grown."""
    match step:
        case Translate():
            return _translate(step, toolchain, report)
        case RunOnHost():
            return _run_on_host(step, toolchain, report)
        case RunOnCard():
            return _run_on_card(step, toolchain, report)
