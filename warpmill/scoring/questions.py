"""The records that all of scoring shares: a question, an answer to it, and the answer's score."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from pydantic import TypeAdapter

from warpmill import prompts
from warpmill.compiler.ir import Ir, interfaces
from warpmill.records.states import Verdict
from warpmill.scoring.replies.code import same_code
from warpmill.standalone.signature import function_name, read_signature

MAX_ANSWER_CHARACTERS = 2_000_000
# A row of an export.
Row = dict[str, Any]
# A row's id and target.
Key = tuple[str, str]


@dataclass(frozen=True, kw_only=True)
class Question:
    """One task on one row, with everything that its answers are judged by."""

    target: str
    task: str
    source: str
    ir: Ir
    # The dataset's own answer. None if the row has no such code.
    truth: str | None
    test_case: str | None
    # Whether Warp's own code is known to be wrong.
    mismatched: bool
    # Whether Warp's gradient of the kernel passed its check. A Python answer's must then be right too.
    has_gradient: bool = False
    kernel_name: str = ""
    # The standalone code that the prompt showed. An answer is compiled after it.
    given: str = ""
    # Whether a person wrote the kernel. Such a kernel is launched on more inputs at edges.
    thorough: bool = False
    # The Warp that generated the IR, and that the prompt names.
    warp_version: str | None = None

    @classmethod
    def of(cls, row: Mapping[str, Any], task: str) -> Self:
        if task == "backward":
            mismatched = row.get("forward_only", False) or row.get("backward_check") == Verdict.MISMATCH
        else:
            mismatched = row.get("forward_check") == Verdict.MISMATCH
        given = {"standalone": ["prelude"], "gradient": ["prelude", "forward"]}.get(task, [])
        return cls(
            target=row["target"],
            task=task,
            source=row["python_source"],
            ir=Ir(row["ir_prelude"], row["ir_forward"], row["ir_backward"]),
            truth=prompts.answer(row, task),
            test_case=row["test_case"],
            mismatched=mismatched,
            has_gradient=bool(row["ir_backward"]) and row.get("backward_check") in (Verdict.PASSED, None),
            kernel_name=row.get("kernel_name", ""),
            given="\n".join(row.get(f"standalone_{part}") or "" for part in given),
            thorough=row.get("origin", "generated") != "generated" and not row.get("parent_id"),
            warp_version=row.get("warp_version"),
        )

    @property
    def direction(self) -> str:
        return "backward" if self.task in ("backward", "gradient") else "forward"

    @property
    def directions(self) -> tuple[str, ...]:
        """The passes that are launched. Warp makes both of a Python answer."""
        return ("forward", "backward") if self.in_python and self.has_gradient else (self.direction,)

    @property
    def shows_python(self) -> bool:
        return self.task not in ("python", "gradient")

    @property
    def is_standalone(self) -> bool:
        return self.task in prompts.STANDALONE_TASKS

    @cached_property
    def function_name(self) -> str:
        """The name of the function that an answer in C++ or CUDA must define."""
        if not self.is_standalone:
            return interfaces(self.ir)[self.direction].name
        name = function_name(self.kernel_name, self.direction)
        return read_signature(self.truth, name, self.given).name if self.truth else name

    @property
    def in_python(self) -> bool:
        return self.task == "python"


class Answer(NamedTuple):
    question: Question
    # The code that was extracted from the model's completion.
    code: str

    @property
    def is_exact(self) -> bool:
        """Whether it is the dataset's own answer, ignoring comments and layout."""
        question, ir = self.question, self.question.ir
        forms = [question.truth, ir.prelude + ir.forward if question.task == "forward" else None]
        return len(self.code) <= MAX_ANSWER_CHARACTERS and any(
            form and same_code(self.code, form, question.in_python) for form in forms
        )


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The settings that all answers of a run are scored with."""

    # The seed of the fresh inputs.
    seed: int
    # The time limit for one answer.
    seconds: float
    # Whether a question is scored only if its launches take every branch. `bench` scores all of its frozen questions.
    needs_full_coverage: bool = True


@dataclass(frozen=True)
class Score:
    """The result of judging one answer."""

    verdict: Verdict
    reason: str
    # From 0 to 1, and 1 only if the answer passed.
    reward: float = 0.0
    compiled: bool = False
    # Whether it equals the dataset's own answer, ignoring comments and layout.
    exact: bool = False
    # False if the question cannot be run here, in which case the reward means nothing.
    scored: bool = False
    # For the model's next attempt: the compiler's diagnostics, or the launch that failed. Empty if it passed.
    log: str = ""

    @property
    def reward_or_none(self) -> float | None:
        """The reward, or None if the question cannot be run."""
        return self.reward if self.scored else None


# The fleet passes these through the database as JSON. Even the code is JSON, since Postgres refuses a raw NUL.
QUESTION_JSON = TypeAdapter(tuple[Question, Rules])
CODE_JSON = TypeAdapter(str)
SCORE_JSON = TypeAdapter(Score)
