"""Judging the answers to one question."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from warpmill import tasks
from warpmill.evaluation.code import extract_code, same_code
from warpmill.evaluation.questions import Row
from warpmill.evaluation.sandbox import Reply
from warpmill.models.causes import headline
from warpmill.reference.compare import backward_difference, forward_difference
from warpmill.worker.attempt import Attempt
from warpmill.worker.checking import Check, prepare
from warpmill.worker.interface import interfaces, needs_whole_blocks
from warpmill.worker.protocol import Ir, Launch, Outcome

MAX_ANSWER_CHARACTERS = 2_000_000
# Rows do not say how much shared memory their tiles take. Every card grants this much.
_SHARED_MEMORY = 48 << 10
_FRESH_SALTS = ("fresh",)


class Judgement(NamedTuple):
    # passed, wrong, compile_error, crashed, timeout; or not_run if it compiles and the question cannot be run.
    verdict: str
    reason: str
    compiled: bool
    exact: bool
    # Whether the question counts towards the pass rates.
    scored: bool


class Judge:
    def __init__(self, row: Row, task: str, arch: int, on_gpu: bool, run: Callable[[Attempt], Reply]) -> None:
        self._row, self._task, self._arch, self._on_gpu, self._run = row, task, arch, on_gpu, run
        self._ir = Ir(row["ir_prelude"], row["ir_forward"], row["ir_backward"])
        self._direction = "backward" if task == "backward" else "forward"
        self._checks, self._why_unscored = self._make_checks()

    def _make_checks(self) -> tuple[list[Check], str]:
        """On the stored inputs, and on fresh ones that no model was trained on."""
        row = self._row
        if row["target"] == "cuda" and not self._on_gpu and needs_whole_blocks(self._ir.text):
            return [], "tiles need a GPU"
        if row.get(f"{self._direction}_check") == "mismatch":
            return [], "Warp's own code is wrong for this kernel"
        made = [prepare(row["python_source"], row["test_case"])]
        made += [prepare(row["python_source"], salt=salt) for salt in _FRESH_SALTS]
        checks = [check for check in made if isinstance(check, Check)]
        usable = [check for check in checks if self._direction == "forward" or check.case.expected_grads]
        return usable, (checks[0].case.note or "") if checks else str(made[0])

    def _launch(self, check: Check) -> Launch:
        if self._direction == "backward":
            return check.marshal.backward_launch(self._on_gpu)
        return check.marshal.launch(self._on_gpu, backward=False)

    def _send(self, code: str) -> Reply:
        launches, shared = tuple(map(self._launch, self._checks)), _SHARED_MEMORY * needs_whole_blocks(self._ir.text)
        interface, target = interfaces(self._ir)[self._direction], self._row["target"]
        return self._run(
            Attempt(code, self._task == "python", target, self._arch, interface, launches, (shared, shared))
        )

    def _difference(self, check: Check, buffers: list[bytes]) -> str | None:
        if list(map(len, buffers)) != list(map(len, self._launch(check).buffers)):
            return "its results have the wrong size"
        outcome = Outcome(buffers, buffers)
        if self._direction == "backward":
            return backward_difference(check.case, check.marshal.grads(outcome))
        return forward_difference(check.case, check.marshal.arrays(outcome))

    def _differences(self, reply: Reply) -> list[str | None]:
        return [self._difference(check, buffers) for check, buffers in zip(self._checks, reply.results, strict=True)]

    @cached_property
    def _own(self) -> Reply:
        """How the dataset's own answer fares. No answer is blamed for what goes wrong with that one too."""
        return self._send(tasks.answer(self._row, self._task) or "")

    def judge(self, completion: str) -> Judgement:
        truth, is_python, scored = tasks.answer(self._row, self._task), self._task == "python", bool(self._checks)
        if truth is None:
            return Judgement("not_run", "the kernel has no backward pass", False, False, False)
        if len(completion) > MAX_ANSWER_CHARACTERS:
            return Judgement(
                "compile_error", f"it is longer than {MAX_ANSWER_CHARACTERS:,} characters", False, False, scored
            )
        code = extract_code(completion, is_python)
        forms = [truth, *([self._ir.prelude + self._ir.forward] if self._task == "forward" else [])]
        exact = any(same_code(code, form, is_python) for form in forms)
        reply = self._send(code)
        verdict, reason = self._verdict(reply)
        return Judgement(verdict, reason, reply.compiled, exact, scored and verdict != "not_run")

    def _breakdown(self, reply: Reply) -> tuple[str, str] | None:
        """The verdict and its reason, if there are no results to compare."""
        if reply.ending == "timeout":
            return "timeout", "it did not finish in time"
        if not reply.compiled:
            return "compile_error", reply.ending or headline(reply.error) or "its process ended without a result"
        if not self._checks:
            return "not_run", self._why_unscored
        if reply.error and not reply.ending:
            return "wrong", headline(reply.error)
        if reply.ending or len(reply.results) != len(self._checks):
            return "crashed", reply.ending or "its process ended without a result"
        return None

    def _verdict(self, reply: Reply) -> tuple[str, str]:
        breakdown = self._breakdown(reply)
        wrong = [] if breakdown else self._differences(reply)
        if (breakdown or any(wrong)) and self._checks and (own := self._breakdown(self._own)):
            return "not_run", f"the dataset's own answer fails on this machine: {own[1]}"
        if breakdown:
            return breakdown
        for position, difference in enumerate(wrong):
            if difference and not self._differences(self._own)[position]:
                return "wrong", f"on {'fresh' if position else 'the stored'} inputs, {difference}"
        if all(wrong):
            return "not_run", f"the dataset's own answer fails on this machine: {self._differences(self._own)[0]}"
        return "passed", "it matches the reference"
