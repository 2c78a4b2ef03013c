"""The pipeline's step for standalone code: translate each kernel that passed, check the texts, and keep what passes."""

import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from warpmill.checking.handover import Sharing, Translated
from warpmill.checking.oracle import Oracle
from warpmill.checking.oracles import Oracles
from warpmill.checking.standalone.judge import why_no_gradient
from warpmill.checking.standalone.running import Attempt, run_attempts
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.standalone import first_error
from warpmill.records.fingerprint import Kernel
from warpmill.records.results import Basis, CheckRequest, Results, StandaloneResult
from warpmill.records.standalone import StandaloneCode
from warpmill.records.states import Step, Verdict
from warpmill.records.targets import Target
from warpmill.reference.language.module import Module
from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.translate import PLAIN, Caution, Translation, translate, translate_both
from warpmill.system.bounded import OverLimitError

# Of CPU time, so that a busy machine does not reach it. A translation takes milliseconds.
_TRANSLATOR_SECONDS = 30.0
# As where the author's branch for a zero angle returns a constant, though the function has a slope there.
_NO_CHAIN_RULE = "at an edge the chain rule through this source is wrong, for Warp as for the translation"


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A translation that is not yet checked."""

    code: StandaloneCode | None
    # Why the forward text is missing, or else the backward one.
    lack: str | None = None
    # Whether that is because the translator went wrong.
    failed: bool = False
    # Why the gradient may be impossible for any backward kernel.
    doubt: str | None = None
    for_other_target: Translated | None = None


@contextmanager
def _time_limit() -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise TimeoutError(f"it took more than {_TRANSLATOR_SECONDS:g} seconds")

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _TRANSLATOR_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _translate(
    module: Module, target: Target, backward: bool, caution: Caution, other_target: Target | None
) -> tuple[Translation, Translated | None]:
    """Translate for the target, and for the other one too if the two can share their work."""
    with _time_limit():
        if other_target is None:
            return translate(module, target, backward=backward, caution=caution), None
        own, other = translate_both(module, target, other_target, backward=backward, caution=caution)
    return own, None if other is None else Translated(other, backward)


def _draft(
    oracle: Oracle,
    target: Target,
    has_backward: bool,
    on_gpu: bool,
    caution: Caution,
    received: Translated | None = None,
    other_target: Target | None = None,
) -> Draft:
    """Translate the kernel, unless the twin has. This runs in the oracles' process, under its memory limit."""
    if not oracle.case.expected:
        return Draft(code=None, lack="it changes no array, so no launch could show that a translation is wrong")
    lack = why_no_gradient(oracle.case, on_gpu) if has_backward else None
    backward = has_backward and lack is None
    try:
        if received and received.backward == backward:
            made, other = received.translation, None
        else:
            made, other = _translate(oracle.module, target, backward, caution, other_target)
    except UntranslatableError as error:
        return Draft(code=None, lack=str(error))
    except MemoryError:
        raise
    except Exception as error:
        if other_target is not None:
            # The fault may be in the other target's text alone.
            return _draft(oracle, target, has_backward, on_gpu, caution)
        fault = f"the translator fails: {type(error).__name__}: {error}"
        forward = _draft(oracle, target, False, on_gpu, caution) if backward else Draft(code=None)
        return forward if forward.lack else replace(forward, lack=fault, failed=True)
    return Draft(code=made.code, lack=made.no_backward if backward else lack, doubt=made.doubt, for_other_target=other)


def _result(kernel_id: str, basis: Basis, draft: Draft, attempt: Attempt | None) -> StandaloneResult:
    """Keep the texts that passed, and say why the others are missing."""
    code, lack, failed = None, draft.lack, draft.failed
    if attempt is not None:
        # A wrong gradient is excused only where Warp cannot give a right one either.
        verdicts, is_warp_wrong = attempt.verdicts, basis.backward_check == Verdict.MISMATCH
        if verdicts.forward:
            code = attempt.code if verdicts.backward else replace(attempt.code, backward=None)
        if verdicts.untested:
            lack, failed = verdicts.untested, False
        elif verdicts.failure and code and draft.doubt and verdicts.launched and is_warp_wrong:
            lack = draft.doubt
        elif code and verdicts.at_an_edge and is_warp_wrong:
            lack = _NO_CHAIN_RULE
        elif verdicts.failure:
            kind, _, particulars = verdicts.failure.partition(": ")
            lack, failed = f"{kind}: {first_error(particulars)}", True
    direction = "backward: " if code else "forward: " * failed
    return StandaloneResult(
        kernel_id=kernel_id, basis=basis, code=code, detail=lack and direction + lack, failed=failed
    )


def _worth(result: StandaloneResult) -> tuple[bool, bool]:
    return result.code is not None, result.code is not None and result.code.backward is not None


def _check_batch(
    kernels: Sequence[Kernel],
    bases: Mapping[str, Basis],
    request: CheckRequest,
    compiler: CompilerProcess,
    oracles: Oracles,
    sharing: Sharing,
) -> list[StandaloneResult]:
    """Check the kernels' plain translations, and then more cautious ones of those that failed.

    A kernel that meets the memory limit gets no result, and so is left to `recheck`.
    """
    best, arch = dict[str, StandaloneResult](), compiler.card.arch if request.on_gpu else request.arch
    # Each kernel with its next caution, and its last attempt.
    waiting: list[tuple[Kernel, Caution, Attempt | None]] = [(kernel, PLAIN, None) for kernel in kernels]
    while waiting:
        tries, fresh = list[tuple[Kernel, Caution, Draft, Attempt]](), list[Attempt]()
        for kernel, caution, last in waiting:
            basis = bases[kernel.id]
            options = (request.target, basis.has_backward, request.on_gpu, caution)
            shared = (sharing.received.translations.get(kernel.id), sharing.other_target) if caution == PLAIN else ()
            try:
                draft = oracles.ask(kernel.source, basis.cases, _draft, *options, *shared)
            except OverLimitError:
                best.pop(kernel.id, None)
                continue
            if draft.for_other_target:
                sharing.left.translations[kernel.id] = draft.for_other_target
            if draft.code is None:
                best.setdefault(kernel.id, _result(kernel.id, basis, draft, None))
                continue
            if last is None or last.code != draft.code:
                fresh.append(last := Attempt(source=kernel.source, cases=basis.cases, code=draft.code))
            tries.append((kernel, caution, draft, last))
        run_attempts(compiler, oracles, request.target, arch, request.on_gpu, fresh)
        waiting = []
        for kernel, caution, draft, attempt in tries:
            result = _result(kernel.id, bases[kernel.id], draft, attempt)
            if attempt.over_limit:
                best.pop(kernel.id, None)
                continue
            if kernel.id not in best or _worth(result) > _worth(best[kernel.id]):
                best[kernel.id] = result
            if attempt.verdicts.failure and (higher := caution.raised(attempt.verdicts.forward)):
                waiting.append((kernel, higher, attempt))
    return list(best.values())


def add_standalone(
    kernels: Sequence[Kernel],
    stored: Mapping[str, Basis],
    request: CheckRequest,
    compiler: CompilerProcess,
    oracles: Oracles,
    results: Results,
    sharing: Sharing | None = None,
) -> None:
    """Add to the results the standalone code of those kernels that have just passed, or that have a `stored` basis."""
    bases = {**stored, **{check.kernel_id: basis for check in results.checks if (basis := Basis.of(check))}}
    # The text runs on a card only if the IR did. Some kernels' results are known only for the host.
    bases = {key: replace(basis, on_gpu=basis.on_gpu and request.on_gpu) for key, basis in bases.items()}
    with results.timing(Step.STANDALONE):
        for on_gpu in (False, True):
            if batch := [kernel for kernel in kernels if kernel.id in bases and bases[kernel.id].on_gpu == on_gpu]:
                wanted = replace(request, has_gpu=on_gpu)
                results.standalone += _check_batch(batch, bases, wanted, compiler, oracles, sharing or Sharing())
