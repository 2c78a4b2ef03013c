"""Judging the answers to one question."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property

from warpmill import prompts
from warpmill.checking.oracle import Oracle, oracle_for
from warpmill.compiler.ir import Ir, interfaces, needs_whole_blocks
from warpmill.compiler.protocol import Attempt, Launch, LaunchResult
from warpmill.compiler.sandbox import Reply
from warpmill.evaluation.code import extract_code, same_code
from warpmill.evaluation.questions import Row
from warpmill.models.causes import headline
from warpmill.models.states import Verdict
from warpmill.reference.compare import Mismatch, backward_mismatch, forward_mismatch
from warpmill.targets import target_named

MAX_ANSWER_CHARACTERS = 2_000_000
# Rows do not say how much shared memory their tiles take. Every card grants this much.
_SHARED_MEMORY = 48 << 10
_FRESH_SALTS = ("fresh",)


class Grade(StrEnum):
    """An answer's verdict."""

    PASSED = auto()
    WRONG = auto()
    COMPILE_ERROR = auto()
    CRASHED = auto()
    TIMEOUT = auto()
    # It compiles, and the question cannot be run.
    NOT_RUN = auto()


@dataclass(frozen=True, kw_only=True)
class Judgement:
    verdict: Grade
    reason: str
    compiled: bool = False
    exact: bool = False
    # Whether the question counts towards the pass rates.
    scored: bool = False


class Judge:
    def __init__(self, row: Row, task: str, arch: int, on_gpu: bool, run: Callable[[Attempt], Reply]) -> None:
        self._row, self._task, self._arch, self._on_gpu, self._run = row, task, arch, on_gpu, run
        self._target = target_named(row["target"])
        self._ir = Ir(row["ir_prelude"], row["ir_forward"], row["ir_backward"])
        self._direction = "backward" if task == "backward" else "forward"
        self._oracles, self._why_unscored = self._make_oracles()

    def _make_oracles(self) -> tuple[list[Oracle], str]:
        """On the stored inputs, and on fresh ones that no model was trained on."""
        row = self._row
        if row.get(f"{self._direction}_check") == Verdict.MISMATCH:
            return [], "Warp's own code is wrong for this kernel"
        made = [oracle_for(row["python_source"], row["test_case"])]
        made += [oracle_for(row["python_source"], salt=salt) for salt in _FRESH_SALTS]
        oracles = [oracle for oracle in made if isinstance(oracle, Oracle)]
        usable = [
            oracle
            for oracle in oracles
            if self._direction == "forward" or (oracle.case.expected_grads and not oracle.case.note)
        ]
        return usable, (oracles[0].case.note or "") if oracles else str(made[0])

    def _launch(self, oracle: Oracle) -> Launch:
        if self._direction == "backward":
            return oracle.marshal.backward_launch(self._target.for_gpu)
        return oracle.marshal.launch(self._target.for_gpu, backward=False)

    def _send(self, code: str) -> Reply:
        launches, shared = tuple(map(self._launch, self._oracles)), _SHARED_MEMORY * needs_whole_blocks(self._ir.text)
        interface = interfaces(self._ir)[self._direction]
        return self._run(
            Attempt(
                code=code,
                is_python=self._task == "python",
                target=self._target,
                arch=self._arch,
                interface=interface,
                launches=launches,
                shared_memory=(shared, shared),
            )
        )

    def _difference(self, oracle: Oracle, buffers: list[bytes]) -> Mismatch | str | None:
        if list(map(len, buffers)) != list(map(len, self._launch(oracle).buffers)):
            return "its results have the wrong size"
        result = LaunchResult(forward=buffers, backward=buffers)
        if self._direction == "backward":
            return backward_mismatch(oracle.case, oracle.marshal.grads(result))
        return forward_mismatch(oracle.case, oracle.marshal.arrays(result))

    def _differences(self, reply: Reply) -> list[Mismatch | str | None]:
        return [self._difference(oracle, buffers) for oracle, buffers in zip(self._oracles, reply.results, strict=True)]

    @cached_property
    def _own(self) -> Reply:
        """How the dataset's own answer fares. No answer is blamed for what goes wrong with that one too."""
        return self._send(prompts.answer(self._row, self._task) or "")

    def judge(self, completion: str) -> Judgement:
        truth, is_python, scored = prompts.answer(self._row, self._task), self._task == "python", bool(self._oracles)
        if truth is None:
            return Judgement(verdict=Grade.NOT_RUN, reason="the kernel has no backward pass")
        if len(completion) > MAX_ANSWER_CHARACTERS:
            return Judgement(
                verdict=Grade.COMPILE_ERROR,
                reason=f"it is longer than {MAX_ANSWER_CHARACTERS:,} characters",
                scored=scored,
            )
        code = extract_code(completion, is_python)
        forms = [truth, *([self._ir.prelude + self._ir.forward] if self._task == "forward" else [])]
        exact = any(same_code(code, form, is_python) for form in forms)
        reply = self._send(code)
        verdict, reason = self._verdict(reply)
        return Judgement(
            verdict=verdict,
            reason=reason,
            compiled=reply.compiled,
            exact=exact,
            scored=scored and verdict is not Grade.NOT_RUN,
        )

    def _breakdown(self, reply: Reply) -> tuple[Grade, str] | None:
        """The verdict and its reason, if there are no results to compare."""
        if reply.ending == "timeout":
            return Grade.TIMEOUT, "it did not finish in time"
        if not reply.compiled:
            return Grade.COMPILE_ERROR, reply.ending or headline(reply.error) or "its process ended without a result"
        if not self._oracles:
            return Grade.NOT_RUN, self._why_unscored
        if reply.error and not reply.ending:
            return Grade.WRONG, headline(reply.error)
        if reply.ending or len(reply.results) != len(self._oracles):
            return Grade.CRASHED, reply.ending or "its process ended without a result"
        return None

    def _verdict(self, reply: Reply) -> tuple[Grade, str]:
        breakdown = self._breakdown(reply)
        wrong = [] if breakdown else self._differences(reply)
        if (breakdown or any(wrong)) and self._oracles and (own := self._breakdown(self._own)):
            return Grade.NOT_RUN, f"the dataset's own answer fails on this machine: {own[1]}"
        if breakdown:
            return breakdown
        for position, difference in enumerate(wrong):
            if difference and not self._differences(self._own)[position]:
                return Grade.WRONG, f"on {'fresh' if position else 'the stored'} inputs, {difference}"
        if all(wrong):
            return Grade.NOT_RUN, f"the dataset's own answer fails on this machine: {self._differences(self._own)[0]}"
        return Grade.PASSED, "it matches the reference"
