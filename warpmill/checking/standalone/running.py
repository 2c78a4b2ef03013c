"""Compiles and launches many kernels' standalone code together, and has the results judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from warpmill.checking.oracles import Answer, Oracles
from warpmill.checking.standalone.judge import Runnable, TextCheck, judge, prepare
from warpmill.compiler.isolation import answer_each
from warpmill.compiler.launch import LaunchResult
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Build, Fault, Stage
from warpmill.records.results import StoredCases
from warpmill.records.standalone import StandaloneCode
from warpmill.records.targets import Backend, Target
from warpmill.system.bounded import OverLimitError


@dataclass(kw_only=True)
class Attempt:
    """One text of one kernel, and how far its check has come."""

    source: str
    cases: StoredCases
    code: StandaloneCode
    # None once nothing of it can pass.
    runnable: Runnable | None = None
    verdicts: TextCheck = field(default_factory=TextCheck)
    # Whether it is untested only because of this machine's memory limit.
    over_limit: bool = False

    def end(self, verdicts: TextCheck) -> None:
        self.runnable, self.verdicts = None, verdicts

    def meet_limit(self, message: str) -> None:
        self.end(TextCheck(untested=message))
        self.over_limit = True


def backends_for(target: Target, on_gpu: bool) -> tuple[Backend, ...]:
    """List the backends that must all accept a text. Before a card comes the host, where races show."""
    return target.backends(has_gpu=False) + (target.backends(has_gpu=True) if on_gpu and target.for_gpu else ())


def _failure(fault: Fault, build: Build, forward: bool) -> TextCheck:
    launched = fault.stage is Stage.RUN
    kind = "a launch fails on" if launched else "it does not compile for"
    return TextCheck(forward=forward, failure=f"{kind} {build.backend.name}: {fault.message}", launched=launched)


def _run_on(compiler: CompilerProcess, oracles: Oracles, build: Build, attempts: Sequence[Attempt]) -> None:
    """Take the attempts through one backend. What fails is tried again without its backward text."""
    alive, again = [(each, each.runnable) for each in attempts if each.runnable], []
    items = [(each.text, each.launches if build.backend.launcher else []) for _, each in alive]
    for (attempt, runnable), answer in zip(alive, answer_each(compiler, build, items), strict=True):
        if not isinstance(answer, Fault):
            if build.backend.launcher:
                _judge(oracles, attempt, runnable, answer)
        elif answer.over_limit:
            attempt.meet_limit(answer.message)
        elif runnable.at_best.backward:
            attempt.runnable = runnable.without_backward(_failure(answer, build, forward=True))
            again.append(attempt)
        else:
            attempt.end(_failure(answer, build, forward=False))
    if again:
        _run_on(compiler, oracles, build, again)


def _ask(oracles: Oracles, attempt: Attempt, function: Callable[..., Answer], *args: object) -> Answer | TextCheck:
    """Call a function of judge.py. An error in it costs this text, and not the chunk with its rows."""
    try:
        return oracles.ask(attempt.source, attempt.cases, function, *args)
    except OverLimitError as error:
        attempt.meet_limit(str(error))
        return attempt.verdicts
    except Exception as error:
        return TextCheck(failure=f"its check fails: {type(error).__name__}: {error}")


def _judge(oracles: Oracles, attempt: Attempt, runnable: Runnable, results: list[LaunchResult]) -> None:
    attempt.verdicts = _ask(oracles, attempt, judge, results, runnable.at_best)
    if not attempt.verdicts.forward:
        attempt.runnable = None
    elif attempt.verdicts != runnable.at_best:
        attempt.runnable = runnable.without_backward(attempt.verdicts)


def run_attempts(
    compiler: CompilerProcess, oracles: Oracles, target: Target, arch: int, on_gpu: bool, attempts: Sequence[Attempt]
) -> None:
    """Give each attempt its verdicts."""
    for attempt in attempts:
        prepared = _ask(oracles, attempt, prepare, attempt.code, target, on_gpu)
        if isinstance(prepared, Runnable):
            attempt.runnable = prepared
        else:
            attempt.end(prepared)
    for backend in backends_for(target, on_gpu):
        _run_on(compiler, oracles, Build(backend=backend, arch=arch, standalone=True), attempts)
