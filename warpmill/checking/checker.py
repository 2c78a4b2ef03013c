"""Taking kernels through code generation, the reference, a compiler and a launch."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace

from warpmill.checking.oracle import Oracle, Verdicts, oracle_for
from warpmill.compiler.ir import Ir, needs_whole_blocks
from warpmill.compiler.isolation import answer_each
from warpmill.compiler.launch import Launch, LaunchResult
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Build, Fault, Generate, Generated, Stage
from warpmill.models.causes import headline
from warpmill.models.lookup import Known
from warpmill.records.fingerprint import Kernel
from warpmill.records.results import Artifact, Check, CheckRequest, Failure, Results
from warpmill.records.states import CheckLevel, Step, Verdict
from warpmill.records.targets import Backend

# Characters of IR in one module. A larger one saves nothing more, and costs more when one kernel spoils it.
_MODULE_SIZE = 1_500_000
_NOTHING_KNOWN = Known()


@dataclass(kw_only=True)
class _Item:
    """One kernel on its way through."""

    kernel: Kernel
    generated: Generated
    captured: str | None
    oracle: Oracle | None = None
    # Why it is not run: for the checker's own reason, or for the backend's.
    declined: str | None = None
    unfit_backend: str | None = None
    result: LaunchResult | None = None
    # Those that went through.
    builds: list[Build] = field(default_factory=list)
    fault: Fault | None = None


def check_kernels(
    kernels: Sequence[Kernel], request: CheckRequest, compiler: CompilerProcess, known: Known = _NOTHING_KNOWN
) -> Results:
    results = Results()
    if not kernels:
        return results
    gpu = compiler.card if request.has_gpu and request.target.for_gpu else None
    request = replace(request, arch=gpu.arch) if gpu else request
    with results.timing(Step.CODEGEN):
        items = list(_generate(kernels, request, compiler, known, results))
    if request.level is CheckLevel.RUN:
        with results.timing(Step.REFERENCE):
            for item in items:
                _add_oracle(item, request.backends[-1], known.test_cases.get(item.kernel.id))
    with results.timing(Step.BUILD):
        for position, backend in enumerate(request.backends):
            # The first compiler's word counts. The others are only a way to run the code.
            wanted = [item for item in items if not position or (item.oracle and not item.fault)]
            _build(compiler, Build(backend=backend, arch=request.arch, optimize=request.optimize), wanted)
    for item in items:
        if item.fault is not None:
            results.failures.append(_failure(item.kernel, item.fault, request))
            continue
        ir = item.generated.ir
        results.artifacts.append(
            Artifact(kernel_id=item.kernel.id, ir_prelude=ir.prelude, ir_forward=ir.forward, ir_backward=ir.backward)
        )
        check = _check(item, request, gpu.name if gpu and request.on_gpu else None)
        results.checks.append(replace(check, repeat_of=known.repeats.get(item.kernel.id)))
    return results


def _failure(kernel: Kernel, fault: Fault, request: CheckRequest) -> Failure:
    level = {Stage.COMPILE: CheckLevel.COMPILE, Stage.RUN: CheckLevel.RUN}.get(fault.stage, CheckLevel.NONE)
    weakest = replace(request, level=level)
    return Failure(
        kernel_id=kernel.id,
        stage=fault.stage,
        message=fault.message,
        level=level,
        optimized=weakest.optimize and bool(weakest.backends),
        on_gpu=weakest.on_gpu,
    )


def _generate(
    kernels: Sequence[Kernel], request: CheckRequest, compiler: CompilerProcess, known: Known, results: Results
) -> Iterator[_Item]:
    generate = Generate(target=request.target, arch=request.arch)
    for kernel, answer in zip(kernels, answer_each(compiler, generate, [k.source for k in kernels]), strict=True):
        if isinstance(answer, Fault):
            results.failures.append(_failure(kernel, answer, request))
            continue
        if stored := known.artifacts.get(kernel.id):
            # A verdict is about the text that is stored. Warp was asked only for what else a launch needs.
            answer = replace(answer, ir=Ir(stored.ir_prelude, stored.ir_forward, stored.ir_backward))
        yield _Item(kernel=kernel, generated=answer, captured=known.launches.get(kernel.id))


def _add_oracle(item: _Item, backend: Backend, stored_case: str | None) -> None:
    if backend.emulated and any(item.generated.links):
        item.unfit_backend = "it links NVIDIA's library code for tile algebra, which takes a GPU"
    elif isinstance(oracle := oracle_for(item.kernel.source, stored_case, captured=item.captured), str):
        item.declined = oracle
    elif oracle.case.single_thread_blocks and backend.target.block_dim > 1:
        item.unfit_backend = "its results depend on the size of a block, and the reference's blocks have one thread"
    else:
        item.oracle = oracle


def _modules(items: Sequence[_Item], build: Build) -> Iterator[tuple[Build, list[_Item]]]:
    """A kernel that links library code gets a module to itself, and the build that Warp made that code for."""
    batch, size = list[_Item](), 0
    for item in items:
        if any(item.generated.links):
            yield replace(build, optimize=True), [item]
            continue
        length = len(item.generated.ir.text)
        if batch and size + length > _MODULE_SIZE:
            yield build, batch
            batch, size = [], 0
        batch.append(item)
        size += length
    yield build, batch


def _build(compiler: CompilerProcess, wanted: Build, items: Sequence[_Item]) -> None:
    def launch(item: _Item) -> Launch | None:
        if item.oracle is None or wanted.backend.launcher is None:
            return None
        return item.oracle.marshal.launch(wanted.target.for_gpu, backward=item.generated.ir.backward is not None)

    for build, batch in _modules(items, wanted):
        answers = answer_each(compiler, build, [(item.generated, launch(item)) for item in batch])
        for item, answer in zip(batch, answers, strict=True):
            if not isinstance(answer, Fault):
                item.result = answer
                item.builds.append(build)
            elif build.compiler is not build.backend.compiler or (answer.stage is Stage.RUN and not build.optimize):
                # The build that users get has the last word. Some adjoints end only once their dead code is gone.
                _build(compiler, replace(build, optimize=True), [item])
            elif build.backend.emulated and answer.stage is Stage.COMPILE:
                # Its own compiler took it, so it is sound code that uses something the host lacks.
                item.unfit_backend = f"its {build.target.language} code does not compile for the host"
            elif build.backend.emulated and needs_whole_blocks(item.generated.ir.text):
                # Warp's tiles have other code for the host than for a GPU, and it is that which failed.
                item.unfit_backend = f"its tiles cannot be run on the host: {headline(answer.message)}"
            else:
                item.fault = answer


def _check(item: _Item, request: CheckRequest, device: str | None) -> Check:
    oracle = item.oracle if item.result else None
    verdicts = Verdicts(reason=item.declined or item.unfit_backend)
    if oracle and item.result:
        verdicts = oracle.judge(item.result)
    if item.generated.ir.backward is None:
        verdicts = replace(verdicts, backward=Verdict.NO_BACKWARD, reason=None if oracle else verdicts.reason)
    details = [verdicts.mismatch or verdicts.reason, *(oracle.remarks(verdicts) if oracle else ())]
    return Check(
        kernel_id=item.kernel.id,
        level=request.level,
        backend=request.backends[-1].name if request.backends else None,
        device=device,
        arch=request.arch if request.target.for_gpu else None,
        compiler=" and ".join(build.compiler for build in item.builds) or None,
        optimized=bool(item.builds and item.builds[-1].optimize),
        decisive=request.level is CheckLevel.RUN and not item.unfit_backend,
        forward_check=verdicts.forward,
        backward_check=verdicts.backward,
        detail="; ".join(map(str, filter(None, details))) or None,
        mismatch=asdict(verdicts.mismatch) if verdicts.mismatch else None,
        coverage=oracle.case.coverage if oracle else None,
        test_case=oracle.text if oracle else None,
        launch=item.captured,
    )
