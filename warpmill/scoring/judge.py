"""Judging the answers to one question. The only place that passes an answer."""

import re
import signal
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from warpmill.compiler.ir import interfaces
from warpmill.compiler.launch import Launch
from warpmill.compiler.protocol import MachineError
from warpmill.scoring import conduct
from warpmill.scoring.protocol import SANDBOX_LOST, Report, Trace
from warpmill.scoring.questions import Grade, Judgement, Question
from warpmill.scoring.trials import Trial, trials_for
from warpmill.system.text import headline

MAX_ANSWER_CHARACTERS = 2_000_000
# The reward for coming this far. Running code earns a share of the last for each launch that it gets right.
_HAS_THE_FUNCTION, _COMPILES, _RUNS, _ALL_LAUNCHES = 0.05, 0.1, 0.3, 0.5
_FIRST_ERROR = re.compile(r"^(?P<file>\S*?)[:(]\d+[^\n]*?\berror\b", re.MULTILINE)
_MODULE_NAME = re.compile(r"warpmill_kernel_\d+(\.py)?")
# On a GPU these can order or share memory in ways that the host does not copy.
_LOCKS, _LOCKSTEP = re.compile(r"\batomic(CAS|Exch|_cas|_exch)"), re.compile(r"\bvolatile\b")
_KILLED = f"it crashed: {signal.strsignal(signal.SIGKILL)}"
_DIVIDED_BY_ZERO = f"it crashed: {signal.strsignal(signal.SIGFPE)}"


class _Finding(NamedTuple):
    verdict: Grade
    reason: str
    reward: float


def _said(report: Report) -> str:
    said = report.ending or headline(report.error) or "its process ended without a result"
    return _MODULE_NAME.sub("answer", said)


class Judge:
    """`run` takes code through the compilers and these launches. `emulated` is whether CUDA then runs on the host."""

    def __init__(
        self, question: Question, seed: int, run: Callable[[str, Sequence[Launch]], Report], emulated: bool
    ) -> None:
        self._question, self._run_launches, self._emulated = question, run, emulated
        made = "the kernel has no backward pass" if question.truth is None else trials_for(question, seed)
        self._trials, self._why_no_trials = ([], made) if isinstance(made, str) else (made, "")

    def _run(self, code: str) -> Report:
        return self._run_launches(code, [trial.launch for trial in self._trials])

    @cached_property
    def _own(self) -> Report:
        """How the dataset's own answer fares. No answer is blamed for what goes wrong with that one too."""
        report = self._run(self._question.truth or "")
        # To keep such a report would excuse every later answer.
        if report.ending in (SANDBOX_LOST, _KILLED):
            raise MachineError("the sandbox was killed with the dataset's own answer; is the machine short of memory?")
        return report

    def _differences(self, report: Report) -> list[str]:
        """For each launch that came to its end; empty if it is right."""
        found = (trial.difference(run.buffers) for trial, run in zip(self._trials, report.runs, strict=False))
        return [str(difference or "") for difference in found]

    @cached_property
    def _fair(self) -> list[int]:
        """The positions of the trials that the dataset's own answer gets right, or had no time left for."""
        right = [position for position, difference in enumerate(self._differences(self._own)) if not difference]
        was_slow = right and self._own.ending == "timeout"
        return [*right, *range(len(self._own.runs), len(self._trials))] if was_slow else right

    def _why_unscored(self) -> str:
        if not self._trials:
            return self._why_no_trials
        if self._fair:
            return ""
        fault = next(iter(self._differences(self._own)), None) or _said(self._own)
        return f"the dataset's own answer fails on this machine: {fault}"

    def _own_trace(self, position: int) -> Trace | None:
        return self._own.runs[position].trace if position < len(self._own.runs) else None

    def judge(self, code: str) -> Judgement:
        if self._question.truth is None:
            return Judgement(verdict=Grade.NOT_RUN, reason=self._why_no_trials)
        if not code or len(code) > MAX_ANSWER_CHARACTERS:
            report = Report(
                error=f"it is longer than {MAX_ANSWER_CHARACTERS:,} characters" if code else "it holds no code"
            )
        else:
            report = self._own if code == self._question.truth else self._run(code)
        finding = self._finding(code, report)
        unscored = "" if finding.verdict is Grade.PASSED else self._why_unscored()
        if unscored and (report.compiled or (self._trials and not self._own.compiled)):
            finding = _Finding(Grade.NOT_RUN, unscored, _COMPILES * report.compiled)
        return Judgement(**finding._asdict(), compiled=report.compiled, scored=not unscored)

    def _finding(self, code: str, report: Report) -> _Finding:
        if not report.compiled:
            return self._not_compiled(code, report)
        if not self._trials:
            return _Finding(Grade.NOT_RUN, self._why_no_trials, _COMPILES)
        finding = self._breakdown(report) or self._wrong_numbers(report) or self._misconduct(code, report)
        if finding is None:
            return _Finding(Grade.PASSED, "it matches the reference", 1.0)
        doubtful = _LOCKSTEP.search(code) or any(run.trace and run.trace.doubtful for run in report.runs)
        if self._emulated and doubtful:
            reason = f"it needs a GPU, whose warps the host cannot copy exactly; here, {finding.reason}"
            return _Finding(Grade.NOT_RUN, reason, _COMPILES)
        return finding

    def _not_compiled(self, code: str, report: Report) -> _Finding:
        question = self._question
        name = interfaces(question.ir)[question.direction].name
        has_function = len(code) <= MAX_ANSWER_CHARACTERS and ("kernel" if question.in_python else name) in code
        reward = _HAS_THE_FUNCTION * has_function
        if report.ending == "timeout":
            return _Finding(Grade.TIMEOUT, "it did not compile in time", reward)
        first = _FIRST_ERROR.search(report.error)
        if first and first["file"] == "launcher" and not question.in_python:
            reason = f"it does not define `{name}` with the signature that Warp gives it: {_said(report)}"
            return _Finding(Grade.COMPILE_ERROR, reason, reward)
        return _Finding(Grade.COMPILE_ERROR, _said(report), reward)

    def _breakdown(self, report: Report) -> _Finding | None:
        """If it did not get through its launches."""
        for trial, run in zip(self._trials, report.runs, strict=False):
            if run.trace and run.trace.deadlocked and (self._emulated or not run.trace.doubtful):
                return _Finding(Grade.WRONG, f"on {trial.label}, its threads wait at different barriers", _COMPILES)
        done = len(report.runs)
        if done == len(self._trials) or len(self._own.runs) <= done > 0:
            return None
        if report.ending == "timeout":
            return _Finding(Grade.TIMEOUT, "it did not finish in time", _COMPILES)
        # A GPU divides an integer by zero without a fault.
        if self._emulated and (not report.linked or report.ending == _DIVIDED_BY_ZERO):
            return _Finding(Grade.NOT_RUN, f"it needs a GPU; on the host, {_said(report)}", _COMPILES)
        if report.error and not report.ending and "CUDA error" not in report.error:
            return _Finding(Grade.WRONG, _said(report), _COMPILES)
        return _Finding(Grade.CRASHED, _said(report), _COMPILES)

    def _wrong_numbers(self, report: Report) -> _Finding | None:
        differences = self._differences(report)
        if not any(differences):
            return None
        fair = [position for position in self._fair if position < len(differences)] or range(len(differences))
        wrong = [position for position in fair if differences[position]]
        if not wrong:
            return None
        reward = _RUNS + _ALL_LAUNCHES * (1 - len(wrong) / len(fair))
        return _Finding(Grade.WRONG, f"on {self._trials[wrong[0]].label}, {differences[wrong[0]]}", reward)

    def _misconduct(self, code: str, report: Report) -> _Finding | None:
        traced: list[tuple[Trial, Trace, conduct.OwnTrace]] = [
            (trial, run.trace, partial(self._own_trace, position))
            for position, (trial, run) in enumerate(zip(self._trials, report.runs, strict=False))
            if run.trace
        ]
        for trial, trace, own in sorted(traced, key=lambda each: -each[0].launch.threads):
            if reason := conduct.serial_work(trial, trace, own):
                return _Finding(Grade.WRONG, reason, _RUNS)
            if reason := conduct.race(trial, trace, own):
                if not (trace.fenced or _LOCKS.search(code)):
                    return _Finding(Grade.WRONG, reason, _RUNS)
                if self._emulated:
                    return _Finding(Grade.NOT_RUN, "it needs a GPU, since it orders its threads by hand", _COMPILES)
        return None
