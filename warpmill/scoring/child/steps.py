"""The steps that a confined process takes with an answer: translating it, compiling it and launching it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from warpmill.compiler.child.arena import Arena
from warpmill.compiler.child.launchers import call_with_pointers, entry, loop, on_gpu, signature_check
from warpmill.compiler.child.toolchain import Toolchain
from warpmill.compiler.child.tracing import Tracer
from warpmill.compiler.child.units import Unit, freeing_own_names
from warpmill.compiler.child.warp_private.binaries import header_names, loaded_on_host, module_header
from warpmill.compiler.child.warp_private.differences import why_not_on_host
from warpmill.compiler.ir import Interface, assumes_block_size, block_dim, interfaces, needs_whole_blocks
from warpmill.compiler.protocol import Build, Fault
from warpmill.records.targets import CUDA_ON_HOST, GPU, NATIVE, PTX
from warpmill.scoring.child import standalone_steps
from warpmill.scoring.child.fence import fenced
from warpmill.scoring.child.guard.running import generate_guarded
from warpmill.scoring.child.preprocessing import compiled_for_device, find_kernel, without_includes
from warpmill.scoring.protocol import Report, Run, RunOnCard, RunOnHost, RunStandalone, Step, Translate

# Warp's generator writes `wp::int(x)`, and makes that valid with a macro, which would spoil an answer's plain `int(x)`.
_WARP_CAST = re.compile(r"\b(wp\s*+::\s*+)(int|float)(?=\s*+\()")
_WITHOUT_CAST_MACROS = "#undef int\n#undef float\n"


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
    report.translation = made, interfaces(made.ir)
    yield


def _run_on_host(step: RunOnHost, toolchain: Toolchain, report: Report) -> Iterator[None]:
    target, code = step.toolset.target, fenced(without_includes(step.kernel.ir.text, kept=header_names()))
    if target.for_gpu:
        code = _compile_with_nvrtc(step, code, toolchain, report)
        yield
        if reason := why_not_on_host(code):
            raise ValueError(reason)
    unit = _unit_for_host(step, code)
    binary = toolchain.compile(unit, Build(backend=CUDA_ON_HOST if target.for_gpu else NATIVE))
    with loaded_on_host(binary) as lookup:
        entries = {direction: lookup(entry(0, direction)) for direction in step.functions}
        install = lookup("warpmill_trace")
        report.compiled = report.linked = True
        yield
        for position, launch in enumerate(step.launches):
            arena = Arena(launch.in_blocks_of(block_dim(code)), "cpu")
            # Warp's tiles on the host depend on the order of their threads.
            tracer = Tracer(install, arena, reversed_order=position % 2 == 1 and not needs_whole_blocks(code))
            result = arena.run(lambda direction, params: entries[direction](params))
            trace = tracer.trace(block_dim(code) if target.for_gpu else None)
            report.runs.append(Run(buffers=result.backward or result.forward, trace=trace))
            yield


def _run_on_card(step: RunOnCard, toolchain: Toolchain, report: Report) -> Iterator[None]:
    binary = toolchain.folder / f"module{GPU.suffix}"
    binary.write_bytes(step.cubin)
    earlier = step.earlier
    if isinstance(earlier, RunStandalone):
        yield from standalone_steps.run_on_card(earlier, binary, step.seconds, report)
        return
    with on_gpu(binary, step.seconds, lambda _, direction: earlier.functions[direction].name) as run:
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
        unit = _unit(step, marked, "\n".join(map(signature_check, step.functions.values())))
        build = Build(backend=GPU if toolset.for_card else PTX, arch=toolset.arch)
        return toolchain.compile(unit, build, step.kernel.links).read_bytes()

    binary, code = compiled_for_device(code, compiled)
    for function in step.functions.values():
        find_kernel(function.name, binary)
    report.compiled, report.cubin = True, binary if toolset.for_card else b""
    return code


def _unit(step: RunOnHost, code: str, after: str) -> Unit:
    """Make a translation unit. The answer stays at the top level, so that errors use its own names and lines."""
    target = step.toolset.target
    # Most code works with the usual block size, and so with the headers that are precompiled for it.
    size = block_dim(code) if target.for_gpu and assumes_block_size(code) else target.block_dim
    head = module_header(target, size) + _WITHOUT_CAST_MACROS + freeing_own_names(code)
    text, file = _WARP_CAST.sub(r"\1cast_\2", code), "generated" if step.is_generated else "answer"
    body = f'{head}#line 1 "{file}"\n{text}\n#line 1 "launcher"\n{after}\n'
    return Unit(body=body, block_dim=size, has_bfloat16="bfloat16" in code, headers=("standard.h",))


def _entry_point(code: str, function: Interface, for_gpu: bool) -> str:
    """Write a function that runs all the threads of a launch."""
    if for_gpu:
        launch = (
            f"warpmill::run_blocks((({function.param_types[0]}*)p[0])->size, {block_dim(code)},"
            f" [=] {{ {call_with_pointers(function)}; }});"
        )
    else:
        launch = loop(code, function, before_task="warpmill::thread = i;")
    return (
        f'extern "C" WP_API void {entry(0, function.direction)}(void** p) {{\n{launch}\nwarpmill::finish_store();\n}}'
    )


def _unit_for_host(step: RunOnHost, code: str) -> Unit:
    """Make a unit with an entry point for each direction, in which loads and stores are traced."""
    for_gpu = step.toolset.target.for_gpu
    unit = _unit(step, code, "\n".join(_entry_point(code, each, for_gpu) for each in step.functions.values()))
    early, late = (("atomics.h",), ("blocks.h", "intrinsics.h")) if for_gpu else ((), ("tracing.h",))
    return replace(unit, early_headers=early, headers=(*unit.headers, *late), traced=True)
