"""The steps that a confined process takes with an answer: translating it, compiling it and launching it."""

from collections.abc import Iterator

from warpmill.compiler.child.arena import Arena
from warpmill.compiler.child.launchers import call_with_pointers, loop, on_gpu, signature_check
from warpmill.compiler.child.toolchain import Toolchain
from warpmill.compiler.child.tracing import Tracer
from warpmill.compiler.child.units import Unit
from warpmill.compiler.child.warp_private.binaries import header_names, loaded_on_host, module_header
from warpmill.compiler.ir import Interface, block_dim, interfaces, needs_whole_blocks
from warpmill.compiler.protocol import Build, Fault
from warpmill.records.targets import CUDA, CUDA_ON_HOST, GPU, NATIVE, PTX, Target
from warpmill.scoring.child import standalone_steps
from warpmill.scoring.child.guard.running import generate_guarded
from warpmill.scoring.child.preprocessing import compiled_for_device, kernels_in, without_includes
from warpmill.scoring.protocol import Report, Run, RunOnCard, RunOnHost, RunStandalone, Step, Translate

_ENTRY = "warpmill_launch"


def take(step: Step, toolchain: Toolchain, report: Report) -> Iterator[None]:
    """Take the step. Yield whenever the report has grown, so that it is sent before the answer can crash."""
    match step:
        case Translate():
            return _translate(step, toolchain, report)
        case RunOnHost():
            return _run_on_host(step, toolchain, report)
        case RunStandalone():
            return standalone_steps.run_on_host(step, toolchain, report)
        case RunOnCard():
            return _run_on_card(step, toolchain, report)


def _translate(step: Translate, toolchain: Toolchain, report: Report) -> Iterator[None]:
    made = generate_guarded(step, toolchain.folder)
    if isinstance(made, Fault):
        raise ValueError(made.message)
    report.translation = made, interfaces(made.ir)["forward"]
    yield


def _run_on_host(step: RunOnHost, toolchain: Toolchain, report: Report) -> Iterator[None]:
    target, code = step.toolset.target, without_includes(step.kernel.ir.text, kept=header_names())
    if target.for_gpu:
        code = _compile_with_nvrtc(step, code, toolchain, report)
        yield
    unit = _unit_for_host(code, step.function, target)
    binary = toolchain.compile(unit, Build(backend=CUDA_ON_HOST if target.for_gpu else NATIVE))
    with loaded_on_host(binary) as lookup:
        entry, install = lookup(_ENTRY), lookup("warpmill_trace")
        report.compiled = report.linked = True
        yield
        for position, launch in enumerate(step.launches):
            arena = Arena(launch.in_blocks_of(block_dim(code)), "cpu")
            # Warp's tiles on the host depend on the order of their threads.
            tracer = Tracer(install, arena, reversed_order=position % 2 == 1 and not needs_whole_blocks(code))
            result = arena.run(lambda _, params: entry(params))
            trace = tracer.trace(block_dim(code) if target.for_gpu else None)
            report.runs.append(Run(buffers=result.backward or result.forward, trace=trace))
            yield


def _run_on_card(step: RunOnCard, toolchain: Toolchain, report: Report) -> Iterator[None]:
    binary = toolchain.folder / f"module{GPU.suffix}"
    binary.write_bytes(step.cubin)
    earlier = step.earlier
    if isinstance(earlier, RunStandalone):
        yield from standalone_steps.run_on_card(earlier, binary, report)
        return
    name = earlier.function.name
    with on_gpu(binary, lambda *_: name) as run:
        report.compiled = report.linked = True
        yield
        for launch in earlier.launches:
            result = run(0, earlier.kernel, launch)
            report.runs.append(Run(buffers=result.backward or result.forward))
            yield


def _compile_with_nvrtc(step: RunOnHost, code: str, toolchain: Toolchain, report: Report) -> str:
    """Compile CUDA for the device, and return the code that the host is to run."""
    toolset = step.toolset

    def compiled(marked: str) -> bytes:
        unit = _unit(CUDA, marked, signature_check(step.function), (), traced=False)
        build = Build(backend=GPU if toolset.for_card else PTX, arch=toolset.arch)
        return toolchain.compile(unit, build, step.kernel.links).read_bytes()

    binary, code = compiled_for_device(code, compiled)
    if step.function.name not in kernels_in(binary):
        raise ValueError(f'`{step.function.name}` is not `extern "C" __global__`, so it cannot be launched')
    report.compiled, report.cubin = True, binary if toolset.for_card else b""
    return code


def _unit(target: Target, code: str, after: str, headers: tuple[str, ...], traced: bool) -> Unit:
    """Make a translation unit. The answer stays at the top level, so that errors use its own names and lines."""
    # Only tiles need Warp's headers to know the exact size of their blocks.
    size = block_dim(code) if target.for_gpu and needs_whole_blocks(code) else target.block_dim
    body = f'{module_header(target, size)}#line 1 "answer"\n{code}\n#line 1 "launcher"\n{after}\n'
    return Unit(
        body=body, block_dim=size, has_bfloat16="bfloat16" in code, headers=("standard.h", *headers), traced=traced
    )


def _unit_for_host(code: str, function: Interface, target: Target) -> Unit:
    """Add an entry point that runs all the threads of a launch, and traces their loads and stores."""
    if target.for_gpu:
        headers: tuple[str, ...] = ("blocks.h", "intrinsics.h")
        launch = (
            f"warpmill::run_blocks((({function.param_types[0]}*)p[0])->size, {block_dim(code)},"
            f" [=] {{ {call_with_pointers(function)}; }});"
        )
    else:
        headers = ("tracing.h",)
        launch = loop(code, function, before_task="warpmill::thread = i;")
    entry = f'extern "C" WP_API void {_ENTRY}(void** p) {{\n{launch}\nwarpmill::finish_store();\n}}'
    return _unit(target, code, entry, headers, traced=True)
