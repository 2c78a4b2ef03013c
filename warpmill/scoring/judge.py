"""The judge: it turns what the runner reports into a score. This is the only place that passes an answer.

The dataset's own answer is the yardstick. No answer is blamed for a failure, a race or a busy thread that it has too.
"""

import re
import signal
from dataclasses import replace
from functools import cached_property, lru_cache

from warpmill.compiler.launch import SHARED_MEMORY, Trace
from warpmill.compiler.protocol import MachineError
from warpmill.compiler.standalone import first_error
from warpmill.records.states import Verdict
from warpmill.scoring.protocol import SANDBOX_LOST, Report
from warpmill.scoring.questions import MAX_ANSWER_CHARACTERS, Question, Rules, Score
from warpmill.scoring.runner import Runner
from warpmill.scoring.standalone import programs_of
from warpmill.scoring.trials import trials_for
from warpmill.standalone.signature import SignatureError

_QUESTIONS_KEPT = 256
# The rewards for coming this far. Code that runs also earns _ALL_LAUNCHES x the share of launches that are right.
_HAS_THE_FUNCTION, _COMPILES, _RUNS, _ALL_LAUNCHES = 0.05, 0.1, 0.3, 0.5
# A thread may do this many times its share of the work. A launch with fewer threads than the second is not checked.
_MOST_SHARES, _FEWEST_THREADS = 16, 8
_FIRST_ERROR = re.compile(r"^(?P<file>\S*?)[:(]\d+[^\n]*?\berror\b", re.MULTILINE)
_MODULE_NAME = re.compile(r"warpmill_kernel_\d+(\.py)?")
# On a GPU these can order or share memory in ways that the host does not copy.
_LOCKS, _LOCKSTEP = re.compile(r"\batomic(CAS|Exch|_cas|_exch)"), re.compile(r"\bvolatile\b")
_NO_ANSWER = {
    "backward": "the kernel has no backward pass",
    "standalone": "the row has no standalone code",
    "gradient": "the row has no standalone gradient",
}
_KILLED = f"it crashed: {signal.strsignal(signal.SIGKILL)}"
_DIVIDED_BY_ZERO = f"it crashed: {signal.strsignal(signal.SIGFPE)}"


def _failure(report: Report) -> str:
    """Say in one line why the answer's process stopped."""
    said = report.ending or first_error(report.error) or "its process ended without a result"
    return _MODULE_NAME.sub("answer", said)


class Judge:
    """Prepares one question's trials, and scores its answers."""

    def __init__(self, runner: Runner, question: Question, rules: Rules) -> None:
        self._runner, self._question, self._seconds = runner, question, rules.seconds
        self._emulated = runner.emulates(question)
        has_no_answer = question.truth is None and not question.mismatched
        made = _NO_ANSWER[question.task] if has_no_answer else trials_for(question, rules.seed)
        self._trials, self._why_no_trials = ([], made) if isinstance(made, str) else (made, "")

    def score(self, code: str) -> Score:
        # Standalone code is bound to a trial's arguments before it is compiled.
        if self._question.truth is None or (self._question.is_standalone and not self._trials):
            return Score(Verdict.NOT_RUN, self._why_no_trials)
        if not code:
            report = Report(error="it holds no code")
        elif len(code) > MAX_ANSWER_CHARACTERS:
            report = Report(error=f"it is longer than {MAX_ANSWER_CHARACTERS:,} characters")
        else:
            report = self._own if code == self._question.truth else self._run(code)
        score = self._score_compiled(code, report) if report.compiled else self._score_uncompiled(code, report)
        unscored = "" if score.verdict is Verdict.PASSED else self._why_unscored()
        if unscored and (report.compiled or (self._trials and not self._own.compiled)):
            score = Score(Verdict.NOT_RUN, unscored, _COMPILES * report.compiled)
        return replace(score, compiled=report.compiled, scored=not unscored)

    def _run(self, code: str) -> Report:
        question = self._question
        if not question.is_standalone:
            return self._runner.run(question, code, [trial.launch for trial in self._trials], self._seconds)
        reports = []
        try:
            for text, launches in programs_of(question, code, self._trials):
                reports.append(self._runner.run_standalone(question, text, launches, self._seconds))
                if reports[-1].compiled or reports[-1].ending:
                    return reports[-1]
        except SignatureError as error:
            return Report(error=str(error))
        return reports[0]

    @cached_property
    def _own(self) -> Report:
        """The report on the dataset's own answer, which is run only once there is something to excuse."""
        report = self._run(self._question.truth or "")
        # Caching such a report would excuse every later answer.
        if report.ending in (SANDBOX_LOST, _KILLED):
            raise MachineError("the sandbox was killed with the dataset's own answer; is the machine short of memory?")
        return report

    def _own_trace(self, position: int) -> Trace | None:
        return self._own.runs[position].trace if position < len(self._own.runs) else None

    def _differences(self, report: Report) -> list[str]:
        """Describe how each finished launch differs from the reference. A right one gives an empty string."""
        found = (trial.difference(run) for trial, run in zip(self._trials, report.runs, strict=False))
        return [str(difference or "") for difference in found]

    @cached_property
    def _fair(self) -> list[int]:
        """The positions of the trials that the dataset's own answer gets right, or had no time left for."""
        right = [position for position, difference in enumerate(self._differences(self._own)) if not difference]
        was_slow = right and self._own.ending == "timeout"
        return [*right, *range(len(self._own.runs), len(self._trials))] if was_slow else right

    def _why_unscored(self) -> str:
        """Say why the question cannot be run on this machine, or return an empty string if it can."""
        if not self._trials:
            return self._why_no_trials
        if self._fair:
            return ""
        fault = next(iter(self._differences(self._own)), None) or _failure(self._own)
        return f"the dataset's own answer fails on this machine: {fault}"

    def _score_uncompiled(self, code: str, report: Report) -> Score:
        question = self._question
        name = question.function_name
        has_function = len(code) <= MAX_ANSWER_CHARACTERS and ("kernel" if question.in_python else name) in code
        reward = _HAS_THE_FUNCTION * has_function
        if report.ending == "timeout":
            return Score(Verdict.TIMEOUT, "it did not compile in time", reward)
        reason = _failure(report)
        first = _FIRST_ERROR.search(report.error)
        if first and first["file"] == "launcher" and not (question.in_python or question.is_standalone):
            reason = f"it does not define `{name}` with the signature that Warp gives it: {reason}"
        return Score(Verdict.COMPILE_ERROR, reason, reward)

    def _score_compiled(self, code: str, report: Report) -> Score:
        if not self._trials:
            return Score(Verdict.NOT_RUN, self._why_no_trials, _COMPILES)
        failed = self._check_finished(report) or self._check_numbers(report) or self._check_races_and_work(code, report)
        if failed is None:
            return Score(Verdict.PASSED, "it matches the reference", 1.0)
        doubtful = _LOCKSTEP.search(code) or any(run.trace and run.trace.doubtful for run in report.runs)
        if self._emulated and doubtful:
            reason = f"it needs a GPU, whose warps the host cannot copy exactly; here, {failed.reason}"
            return Score(Verdict.NOT_RUN, reason, _COMPILES)
        return failed

    def _check_finished(self, report: Report) -> Score | None:
        """Fail an answer that did not get through its launches."""
        for trial, run in zip(self._trials, report.runs, strict=False):
            if run.trace and run.trace.deadlocked and (self._emulated or not run.trace.doubtful):
                return Score(Verdict.WRONG, f"on {trial.label}, its threads wait at different barriers", _COMPILES)
        done = len(report.runs)
        if done == len(self._trials) or len(self._own.runs) <= done > 0:
            return None
        if report.ending == "timeout":
            return Score(Verdict.TIMEOUT, "it did not finish in time", _COMPILES)
        # A GPU divides an integer by zero without a fault.
        if self._emulated and (not report.linked or report.ending == _DIVIDED_BY_ZERO):
            return Score(Verdict.NOT_RUN, f"it needs a GPU; on the host, {_failure(report)}", _COMPILES)
        if report.error and not report.ending and "CUDA error" not in report.error:
            return Score(Verdict.WRONG, _failure(report), _COMPILES)
        return Score(Verdict.CRASHED, _failure(report), _COMPILES)

    def _check_numbers(self, report: Report) -> Score | None:
        """Fail an answer whose results differ from the reference's on a fair trial."""
        differences = self._differences(report)
        if not any(differences):
            return None
        fair = [position for position in self._fair if position < len(differences)] or range(len(differences))
        wrong = [position for position in fair if differences[position]]
        if not wrong:
            return None
        reward = _RUNS + _ALL_LAUNCHES * (1 - len(wrong) / len(fair))
        return Score(Verdict.WRONG, f"on {self._trials[wrong[0]].label}, {differences[wrong[0]]}", reward)

    def _check_races_and_work(self, code: str, report: Report) -> Score | None:
        """Fail an answer with right numbers if one thread does too much of the work, or if its threads race."""
        traces = {position: run.trace for position, run in enumerate(report.runs[: len(self._trials)]) if run.trace}
        for position in sorted(traces, key=lambda position: -self._trials[position].threads):
            trace = traces[position]
            if reason := self._serial_work(position, trace):
                return Score(Verdict.WRONG, reason, _RUNS)
            if reason := self._race(position, trace):
                if not (trace.fenced or _LOCKS.search(code)):
                    return Score(Verdict.WRONG, reason, _RUNS)
                if self._emulated:
                    return Score(Verdict.NOT_RUN, "it needs a GPU, since it orders its threads by hand", _COMPILES)
        return None

    def _race(self, position: int, trace: Trace) -> str | None:
        own = self._own_trace(position) if trace.races else None
        if own is None or not (races := set(trace.races) - set(own.races)):
            return None
        buffer = max(races)
        where = "shared memory" if buffer == SHARED_MEMORY else self._trials[position].marshal.name_of(buffer)
        return f"its threads race on {where}: one stores where another loads or stores, without an atomic or a barrier"

    def _serial_work(self, position: int, trace: Trace) -> str | None:
        threads = self._trials[position].threads
        if threads < _FEWEST_THREADS:
            return None
        factor = min(_MOST_SHARES, threads / 2)
        # The second test catches a launch in which every thread does all the work.
        suspect = trace.busiest > factor * trace.accesses / threads or trace.busiest >= threads
        own = self._own_trace(position) if suspect else None
        if own is None or trace.busiest <= factor * max(1, own.busiest):
            return None
        return (
            f"it is not parallel: one of {threads:,} threads loads and stores {trace.busiest:,} words, "
            f"where the kernel's busiest needs {own.busiest:,}"
        )


_judge_for = lru_cache(_QUESTIONS_KEPT)(Judge)


def score_answer(runner: Runner, question: Question, code: str, rules: Rules) -> Score:
    """Score one answer. The judges of recent questions are kept, since trials cost as much as several answers."""
    return _judge_for(runner, question, rules).score(code)
