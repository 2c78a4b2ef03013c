"""A question, with all that its answers are judged by, and a judgement."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, NamedTuple

from warpmill import prompts
from warpmill.compiler.ir import Ir
from warpmill.records.states import Verdict


@dataclass(frozen=True, kw_only=True)
class Question:
    target: str
    task: str
    source: str
    ir: Ir
    # The dataset's own answer. None for the backward task of a kernel without a backward pass.
    truth: str | None
    test_case: str | None
    # Whether Warp's own code is known to be wrong.
    mismatched: bool

    @classmethod
    def of(cls, row: Mapping[str, Any], task: str) -> "Question":
        return cls(
            target=row["target"],
            task=task,
            source=row["python_source"],
            ir=Ir(row["ir_prelude"], row["ir_forward"], row["ir_backward"]),
            truth=prompts.answer(row, task),
            test_case=row["test_case"],
            mismatched=row.get("backward_check" if task == "backward" else "forward_check") == Verdict.MISMATCH,
        )

    @property
    def direction(self) -> str:
        return "backward" if self.task == "backward" else "forward"

    @property
    def in_python(self) -> bool:
        return self.task == "python"


class Answer(NamedTuple):
    question: Question
    # As taken out of a completion.
    code: str


class Grade(StrEnum):
    """An answer's verdict."""

    PASSED = auto()
    WRONG = auto()
    COMPILE_ERROR = auto()
    CRASHED = auto()
    TIMEOUT = auto()
    # The question or the answer cannot be run here.
    NOT_RUN = auto()


@dataclass(frozen=True, kw_only=True)
class Judgement:
    verdict: Grade
    reason: str
    # From 0 to 1, and 1 only if it passed.
    reward: float = 0.0
    compiled: bool = False
    # Whether it is the dataset's own answer, but for comments and layout.
    exact: bool = False
    # Whether the question can be run here.
    scored: bool = False
