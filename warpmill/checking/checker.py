"""The two middle steps of the pipeline: generating kernels' IR, and checking it by compiling and launching it."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from warpmill.checking.handover import Sharing
from warpmill.checking.oracles import Oracles, Prepared
from warpmill.checking.program import as_in_program
from warpmill.compiler.ir import Ir, needs_whole_blocks
from warpmill.compiler.isolation import answer_each
from warpmill.compiler.launch import Launch, LaunchResult
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Build, Fault, Generate, Generated, Stage
from warpmill.records.fingerprint import Kernel
from warpmill.records.results import Artifact, Check, CheckRequest, Failure, Known, Results, StoredCases
from warpmill.records.states import CheckLevel, Step, Verdict
from warpmill.system.bounded import OverLimitError
from warpmill.system.text import headline

# The most characters of IR in one module, which most chunks fit in. NVRTC needs about 500 MB for that much.
_MODULE_SIZE = 2_200_000


@dataclass(kw_only=True)
class PendingCheck:
    """One kernel with its IR, and what its check has found so far."""

    kernel: Kernel
    generated: Generated
    captured: str | None
    prepared: Prepared | None = None
    # Why the reference cannot test it.
    declined: str | None = None
    # Why this backend cannot run it, though another one might.
    unfit_backend: str | None = None
    # Why it cannot be tested within this machine's memory limit, or the memory of its card.
    over_limit: str | None = None
    results: list[LaunchResult] = field(default_factory=list)
    # The builds that succeeded.
    builds: list[Build] = field(default_factory=list)
    fault: Fault | None = None


def generate_ir(
    kernels: Sequence[Kernel],
    request: CheckRequest,
    compiler: CompilerProcess,
    known: Known,
    results: Results,
    sharing: Sharing,
) -> list[PendingCheck]:
    """Have Warp generate each kernel's IR. A kernel that it refuses is added to the results as a failure."""
    generate = Generate(target=request.target, arch=_arch(request, compiler), other_target=sharing.other_target)
    lacking, items = {kernel.id: kernel.source for kernel in kernels if kernel.id not in sharing.received.irs}, []
    with results.timing(Step.CODEGEN):
        made = dict(zip(lacking, answer_each(compiler, generate, list(lacking.values())), strict=True))
    for kernel in kernels:
        answer = sharing.received.irs.get(kernel.id) or made[kernel.id]
        if isinstance(answer, Fault):
            results.failures.append(_failure(kernel, answer, request))
            continue
        if answer.for_other_target:
            sharing.left.irs[kernel.id], answer = answer.for_other_target, replace(answer, for_other_target=None)
        if stored := known.artifacts.get(kernel.id):
            # A verdict is about the text that is stored. Warp was asked only for what else a launch needs.
            ir = Ir(stored.ir_prelude, stored.ir_forward, stored.ir_backward)
            answer = replace(answer, ir=ir, line_map=answer.line_map if answer.ir == ir else None)
        items.append(PendingCheck(kernel=kernel, generated=answer, captured=known.launches.get(kernel.id)))
    return items


def check_ir(
    items: Sequence[PendingCheck],
    request: CheckRequest,
    compiler: CompilerProcess,
    oracles: Oracles,
    known: Known,
    results: Results,
) -> None:
    """Compile and launch each kernel's IR as far as the request asks. Add its row or its failure to the results."""
    request = replace(request, arch=_arch(request, compiler))
    if request.level is CheckLevel.RUN:
        with results.timing(Step.REFERENCE):
            for item in items:
                _prepare(item, oracles, request, known.test_cases.get(item.kernel.id))
    with results.timing(Step.BUILD):
        for position, backend in enumerate(request.backends):
            # The first backend decides whether the code compiles. A later one is only needed to run it.
            wanted = [item for item in items if not position or (item.prepared and not item.fault)]
            _build(compiler, Build(backend=backend, arch=request.arch, optimize=request.optimize), wanted)
    for item in items:
        if item.fault is not None:
            results.failures.append(_failure(item.kernel, item.fault, request))
            continue
        results.artifacts.append(_artifact(item))
        check = _judged(item, oracles, _check(item, request, compiler.card.name if request.on_gpu else None))
        results.checks.append(replace(as_in_program(check), repeat_of=known.repeats.get(item.kernel.id)))


def check_kernels(kernels: Sequence[Kernel], request: CheckRequest, compiler: CompilerProcess) -> Results:
    """Generate and check the IR of kernels that are not stored."""
    known, results = Known(), Results()
    with closing(Oracles(compiler.settings.memory_limit_mb)) as oracles:
        generated = generate_ir(kernels, request, compiler, known, results, Sharing())
        check_ir(generated, request, compiler, oracles, known, results)
    return results


def _arch(request: CheckRequest, compiler: CompilerProcess) -> int:
    """Return the architecture to compile for, which with a card is the card's own."""
    return compiler.card.arch if request.has_gpu and request.target.for_gpu else request.arch


def _failure(kernel: Kernel, fault: Fault, request: CheckRequest) -> Failure:
    """Record a fault with the weakest check that would have met it."""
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


def _artifact(item: PendingCheck) -> Artifact:
    ir, lines = item.generated.ir, item.generated.line_map
    return Artifact(
        kernel_id=item.kernel.id,
        ir_prelude=ir.prelude,
        ir_forward=ir.forward,
        ir_backward=ir.backward,
        line_map=lines.packed() if lines and lines.fits(item.kernel.source, ir.forward, ir.backward) else None,
    )


def _prepare(item: PendingCheck, oracles: Oracles, request: CheckRequest, stored: StoredCases | None) -> None:
    """Give the item its launches, or else the reason why it has none."""
    if request.backends[-1].emulated and any(item.generated.links):
        item.unfit_backend = "it links NVIDIA's library code for tile algebra, which takes a GPU"
        return
    if request.backends[-1].emulated and item.generated.why_not_on_host:
        item.unfit_backend = item.generated.why_not_on_host
        return
    backward = item.generated.ir.backward is not None
    try:
        prepared = oracles.prepare(item.kernel.source, stored, item.captured, request, backward)
    except OverLimitError as error:
        item.over_limit = str(error)
        return
    if isinstance(prepared, str):
        item.declined = prepared
    elif prepared.unfit_backend:
        item.unfit_backend = prepared.unfit_backend
    else:
        item.prepared = prepared


def _modules(items: Sequence[PendingCheck], build: Build) -> Iterator[tuple[Build, list[PendingCheck]]]:
    """Group kernels into modules. One that links library code gets its own, built as Warp built that code."""
    batch, size = list[PendingCheck](), 0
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


def _takes_slots_backward(item: PendingCheck) -> bool:
    return item.prepared is not None and any(each.in_order and each.adjoints for each in item.prepared.launches)


def _build(compiler: CompilerProcess, wanted: Build, items: Sequence[PendingCheck]) -> None:
    """Compile the items and launch those that have a test case. Record each result or fault in its item."""

    def launches(item: PendingCheck) -> list[Launch]:
        return [] if item.prepared is None or wanted.backend.launcher is None else item.prepared.launches

    for build, batch in _modules(items, wanted):
        build = replace(build, zero_variables=any(map(_takes_slots_backward, batch)))
        answers = answer_each(compiler, build, [(item.generated, launches(item)) for item in batch])
        for item, answer in zip(batch, answers, strict=True):
            if not isinstance(answer, Fault):
                item.results = answer
                item.builds.append(build)
            elif build.compiler is not build.backend.compiler or (answer.stage is Stage.RUN and not build.optimize):
                # Only Warp's own optimized build may fail a kernel. Some adjoints never end until they are optimized.
                _build(compiler, replace(build, optimize=True), [item])
            elif build.backend.emulated and answer.stage is Stage.COMPILE:
                # NVRTC accepted it, so it is sound code that uses something the host lacks.
                item.unfit_backend = f"its {build.target.language} code does not compile for the host"
            elif build.backend.emulated and needs_whole_blocks(item.generated.ir.text):
                # What failed is Warp's tile code for the host, which a GPU would not run.
                item.unfit_backend = f"its tiles cannot be run on the host: {headline(answer.message)}"
            elif answer.stage is Stage.RUN:
                _settle_failed_launch(compiler, build, item, launches(item), answer)
            else:
                item.fault = answer


def _settle_failed_launch(
    compiler: CompilerProcess, build: Build, item: PendingCheck, launches: Sequence[Launch], fault: Fault
) -> None:
    """Give the item a result for each launch, or else the fault. One that outgrows the card gets neither."""
    try:
        _require_room(build, fault)
        item.results = _one_by_one(compiler, build, item.generated, launches)
    except OverLimitError as error:
        item.over_limit = str(error)
    if item.results or item.over_limit:
        item.builds.append(build)
    else:
        item.fault = fault


def _require_room(build: Build, fault: Fault) -> None:
    """Raise OverLimitError if a launch on a card failed for want of memory, which another machine may have."""
    if build.backend.on_gpu and fault.over_limit:
        raise OverLimitError(f"its launch does not fit in this card's or machine's memory: {headline(fault.message)}")


def _one_by_one(
    compiler: CompilerProcess, build: Build, generated: Generated, launches: Sequence[Launch]
) -> list[LaunchResult]:
    """Find the launch that made a kernel fail, which is a mismatch of that launch and must not cost the row.

    Return a result for each launch. Return none if it is the ordinary launch that fails, or if none does any more.
    """

    def alone(launch: Launch) -> LaunchResult:
        (answer,) = answer_each(compiler, build, [(generated, [launch])])
        if isinstance(answer, Fault):
            _require_room(build, answer)
            return LaunchResult(forward=[], backward=None, fault=headline(answer.message))
        return answer[0]

    results: list[LaunchResult] = []
    for position, launch in enumerate(launches if len(launches) > 1 else ()):
        result = alone(launch)
        if not result.fault:
            results.append(result)
        elif not position:
            break
        else:
            # Its forward pass may be sound. The later launches can add only to the forward verdict.
            forward, *later = (alone(replace(each, adjoints=None)) for each in launches[position:])
            return [*results, replace(forward, fault=result.fault), *later]
    return []


def _check(item: PendingCheck, request: CheckRequest, device: str | None) -> Check:
    """Record how a kernel was built, as a check that has no verdicts yet."""
    return Check(
        kernel_id=item.kernel.id,
        level=request.level,
        backend=request.backends[-1].name if request.backends else None,
        device=device,
        arch=request.arch if request.target.for_gpu else None,
        compiler=" and ".join(build.compiler for build in item.builds) or None,
        optimized=bool(item.builds and item.builds[-1].optimize),
        decisive=request.level is CheckLevel.RUN and not item.unfit_backend,
        forward_check=Verdict.NOT_RUN,
        backward_check=Verdict.NO_BACKWARD if item.generated.ir.backward is None else Verdict.NOT_RUN,
        detail=item.declined or item.unfit_backend,
        launch=item.captured,
    )


def _judged(item: PendingCheck, oracles: Oracles, check: Check) -> Check:
    """Add the oracle's verdicts to the check, if the kernel was launched."""
    over_limit = item.over_limit
    if item.prepared and item.results:
        try:
            return oracles.judge(item.kernel.source, item.prepared, item.results, check)
        except OverLimitError as error:
            over_limit = str(error)
    # The limit is this machine's. A check that only compiled takes no verdict away, and leaves the row to `recheck`.
    return replace(check, level=CheckLevel.COMPILE, decisive=False, detail=over_limit) if over_limit else check
