"""The judge: it turns what the runner reports into a score. This is the only place that passes an answer.

The dataset's own answer is run too. A failure, a race or a busy thread that it also has is not held against a model.
"""

import signal
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from warpmill.compiler.protocol import MachineError
from warpmill.compiler.standalone import first_error
from warpmill.records.states import Verdict
from warpmill.reference.case import Arrays
from warpmill.scoring import logs, parallelism
from warpmill.scoring.other_warps import why_not_with_this_warp
from warpmill.scoring.precision import imprecision, is_in_float64
from warpmill.scoring.protocol import SANDBOX_LOST, TIMED_OUT, Report
from warpmill.scoring.questions import MAX_ANSWER_CHARACTERS, Answer, Question, Rules, Score
from warpmill.scoring.rewards import NOTHING_ACHIEVED, partial_reward
from warpmill.scoring.runner import Runner
from warpmill.scoring.standalone import programs_of
from warpmill.scoring.trials import CHANGES_AN_ARRAY, Trials, trials_for
from warpmill.standalone.signature import SignatureError

_QUESTIONS_KEPT = 256
_NO_ANSWER = {
    "backward": "the kernel has no backward pass",
    "standalone": "the row has no standalone code",
    "gradient": "the row has no standalone gradient",
}
_KILLED = f"it crashed: {signal.strsignal(signal.SIGKILL)}"
_DIVIDED_BY_ZERO = f"it crashed: {signal.strsignal(signal.SIGFPE)}"


class _Fault(NamedTuple):
    """What is wrong with an answer that compiled."""

    verdict: Verdict
    reason: str
    # The position of the trial that showed it.
    position: int | None = None


def _failure(report: Report) -> str:
    """Say in one line why the answer's process stopped."""
    said = report.ending or first_error(report.error) or "its process ended without a result"
    return logs.without_paths(said)


class Judge:
    """Prepares one question's trials, and scores its answers."""

    def __init__(self, runner: Runner, question: Question, rules: Rules) -> None:
        self._runner, self._question, self._seconds = runner, question, rules.seconds
        self._emulated = runner.emulates(question)
        # With the wrong release of Warp, even a compiler's error says nothing about an answer.
        self._needs_other_warp = bool(why_not_with_this_warp(question.task, question.warp_version))
        has_no_answer = question.truth is None and not question.mismatched
        trials = Trials([], _NO_ANSWER[question.task]) if has_no_answer else trials_for(question, rules.seed)
        self._trials, self._why_no_trials = trials.each, trials.why_none
        self._missed = trials.missed if rules.needs_full_coverage else ""

    def score(self, code: str) -> Score:
        # An answer is compiled even if there are no trials, so that a model learns of its errors. But standalone code
        # cannot be, since its launcher is written for a trial's arguments.
        if (
            self._question.truth is None
            or (self._question.is_standalone and not self._trials)
            or self._needs_other_warp
        ):
            return Score(Verdict.NOT_RUN, self._why_no_trials)
        if not code:
            report = Report(error="it holds no code")
        elif len(code) > MAX_ANSWER_CHARACTERS:
            report = Report(error=f"it is longer than {MAX_ANSWER_CHARACTERS:,} characters")
        else:
            report = self._own if code == self._question.truth else self._run(code)
        score = self._score_compiled(code, report) if report.compiled else self._score_uncompiled(code, report)
        why_unscored = self._why_unscored()
        if why_unscored and score.verdict is not Verdict.PASSED:
            # A compiler's error is still the answer's fault, unless the dataset's own answer does not compile either.
            own_does_not_compile = bool(self._trials) and not self._own.compiled
            if report.compiled or own_does_not_compile:
                score = Score(Verdict.NOT_RUN, why_unscored)
        # `scored` must not depend on the answer, or wrong answers could take themselves out of a pass rate.
        return replace(score, compiled=report.compiled, scored=not (why_unscored or self._missed))

    def _run(self, code: str) -> Report:
        """Compile and launch the code. Standalone code may have a second way to be compiled, if the first fails."""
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
        """The report on the dataset's own answer."""
        report = self._run(self._question.truth or "")
        # If such a report were kept, every later answer to the question would be excused.
        if report.ending in (SANDBOX_LOST, _KILLED):
            raise MachineError("the sandbox was killed with the dataset's own answer; is the machine short of memory?")
        return report

    def _results(self, report: Report, position: int) -> Arrays | None:
        return self._trials[position].results(report.runs[position]) if position < len(report.runs) else None

    def _differences(self, report: Report) -> list[str]:
        """Describe how each finished launch differs from the reference. A right one gives an empty string."""
        found = (trial.difference(run) for trial, run in zip(self._trials, report.runs, strict=False))
        return [str(difference or "") for difference in found]

    @cached_property
    def _fair(self) -> list[int]:
        """The positions of the trials that count: the dataset's own answer gets them right, or had no time for them."""
        differences = self._differences(self._own)
        # It then gets only those right in which it adds zeros, and an empty answer would too.
        if any(difference.startswith(CHANGES_AN_ARRAY) for difference in differences):
            return []
        right = [position for position, difference in enumerate(differences) if not difference]
        was_slow = right and self._own.ending == TIMED_OUT
        return [*right, *range(len(self._own.runs), len(self._trials))] if was_slow else right

    def _why_unscored(self) -> str:
        """Say why the question cannot be run on this machine, or return an empty string if it can."""
        if not self._trials:
            return self._why_no_trials
        if self._fair:
            return ""
        fault = next(filter(None, self._differences(self._own)), None) or _failure(self._own)
        return f"the dataset's own answer fails on this machine: {fault}"

    def _score_uncompiled(self, code: str, report: Report) -> Score:
        question = self._question
        name = question.function_name
        has_function = len(code) <= MAX_ANSWER_CHARACTERS and ("kernel" if question.in_python else name) in code
        reward = NOTHING_ACHIEVED * has_function
        if report.ending == TIMED_OUT:
            return Score(Verdict.TIMEOUT, "it did not compile in time", reward, log="It did not compile in time.")
        reason = _failure(report)
        log = logs.diagnostics(report.error) or reason
        if log.startswith(("launcher:", "launcher(")):
            # The diagnostics are about our own code, which the model has not seen.
            if not (question.in_python or question.is_standalone):
                reason = f"it does not define `{name}` with the signature that Warp gives it: {reason}"
            log = reason
        return Score(Verdict.COMPILE_ERROR, reason, reward, log=logs.shortened(log))

    def _score_compiled(self, code: str, report: Report) -> Score:
        if not self._trials:
            return Score(Verdict.NOT_RUN, self._why_no_trials)
        deadlock = self._check_barriers(report)
        broken_rule = deadlock or self._check_rules(report)
        fault = deadlock or self._check_numbers(report) or self._check_finished(report) or broken_rule
        if fault is None:
            if self._missed and not Answer(self._question, code).is_exact:
                return Score(
                    Verdict.NOT_RUN, f"it matches, but the launches miss a part of the kernel ({self._missed})"
                )
            return Score(Verdict.PASSED, "it matches the reference", 1.0)
        if self._emulated and any(run.trace and run.trace.doubtful for run in report.runs):
            reason = f"it needs a GPU, whose warps the host cannot copy exactly; here, {fault.reason}"
            fault = _Fault(Verdict.NOT_RUN, reason, fault.position)
        trials, results = [self._trials[n] for n in self._fair], [self._results(report, n) for n in self._fair]
        if fault.verdict is Verdict.NOT_RUN:
            reward = NOTHING_ACHIEVED
        else:
            reward = partial_reward(trials, results, keeps_the_rules=broken_rule is None)
        return Score(fault.verdict, fault.reason, reward, log=self._log(fault, report))

    def _log(self, fault: _Fault, report: Report) -> str:
        parts = [f"{fault.reason[0].upper()}{fault.reason[1:]}."]
        if fault.position is not None:
            trial, results = self._trials[fault.position], self._results(report, fault.position)
            parts += [logs.launch_log(trial), logs.numbers_log(trial, results) if results else ""]
        return logs.shortened("\n".join(parts))

    def _check_barriers(self, report: Report) -> _Fault | None:
        """Fail an answer whose threads wait for each other for ever."""
        for position, (trial, run) in enumerate(zip(self._trials, report.runs, strict=False)):
            if run.trace and run.trace.deadlocked and (self._emulated or not run.trace.doubtful):
                return _Fault(Verdict.WRONG, f"on {trial.label}, its threads wait at different barriers", position)
        return None

    def _check_finished(self, report: Report) -> _Fault | None:
        """Fail an answer that did not get through its launches, unless it came as far as the dataset's own answer."""
        done = len(report.runs)
        if done >= len(self._trials) or done >= max(1, len(self._own.runs)):
            return None
        at, launch = (done, f"on {self._trials[done].label}, ") if report.linked else (None, "")
        if report.ending == TIMED_OUT:
            return _Fault(Verdict.TIMEOUT, f"{launch}it did not finish in time", at)
        # A GPU divides an integer by zero without a fault.
        if self._emulated and (not report.linked or report.ending == _DIVIDED_BY_ZERO):
            return _Fault(Verdict.NOT_RUN, f"it needs a GPU; on the host, {_failure(report)}", at)
        if report.why_not_launched:
            return _Fault(Verdict.WRONG, report.why_not_launched)
        has_crashed = report.ending or not report.error or "CUDA error" in report.error
        return _Fault(Verdict.CRASHED if has_crashed else Verdict.WRONG, launch + _failure(report), at)

    def _check_numbers(self, report: Report) -> _Fault | None:
        """Fail an answer whose results differ from the reference's on a fair trial."""
        for position, difference in enumerate(self._differences(report)):
            if difference and (position in self._fair or not self._fair):
                return _Fault(Verdict.WRONG, f"on {self._trials[position].label}, {difference}", position)
        return None

    def _check_rules(self, report: Report) -> _Fault | None:
        """Fail an answer if one thread does too much of the work, its threads race, or it loses digits of float64."""
        finished = range(min(len(report.runs), len(self._trials)))
        for position in sorted(finished, key=lambda position: -self._trials[position].threads):
            if fault := self._check_threads(report, position) or self._check_precision(report, position):
                return fault
        return None

    def _check_threads(self, report: Report, position: int) -> _Fault | None:
        trial, trace = self._trials[position], report.runs[position].trace
        own_trace = self._own.runs[position].trace if position < len(self._own.runs) else None
        if trace is None or own_trace is None:
            return None
        if reason := parallelism.serial_work(trial, trace, own_trace):
            return _Fault(Verdict.WRONG, reason, position)
        if reason := parallelism.race(trial, trace, own_trace):
            if not trace.ordered_by_hand:
                return _Fault(Verdict.WRONG, reason, position)
            if self._emulated:
                return _Fault(Verdict.NOT_RUN, "it needs a GPU, since it orders its threads by hand", position)
        return None

    def _check_precision(self, report: Report, position: int) -> _Fault | None:
        trial = self._trials[position]
        if not is_in_float64(trial) or position not in self._fair or trial.difference(report.runs[position]):
            return None
        results, own = self._results(report, position), self._results(self._own, position)
        if not (results and own and (mismatch := imprecision(trial, results, own))):
            return None
        return _Fault(Verdict.WRONG, f"it is less precise than float64: on {trial.label}, {mismatch}", position)


_judge_for = lru_cache(_QUESTIONS_KEPT)(Judge)


def score_answer(runner: Runner, question: Question, code: str, rules: Rules) -> Score:
    """Score one answer. The judges of recent questions are kept, since trials cost as much as several answers."""
    return _judge_for(runner, question, rules).score(code)
