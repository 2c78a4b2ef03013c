"""An OpenEnv episode: one question, and a few attempts at it."""

import random
from typing import Annotated, Any
from uuid import uuid4

from pydantic import AfterValidator, BaseModel, Field

from warpmill import prompts
from warpmill.errors import UsageError
from warpmill.records.states import Verdict
from warpmill.records.targets import target_named
from warpmill.scoring.export import Export
from warpmill.scoring.questions import Key, Question, Row, Score

# A random row may lack the task's code, so up to this many are tried.
_MOST_DRAWS = 64


class Reset(BaseModel):
    """Which question an episode asks. Without an `id`, one is drawn from `split`."""

    id: str | None = None
    target: Annotated[str, AfterValidator(lambda name: target_named(name).name)] | None = None
    task: Annotated[str, AfterValidator(prompts.task_named)] = "standalone"
    split: str | None = None
    seed: int | None = Field(None, ge=0)
    wording: int = 0
    attempts: int = Field(3, ge=1, le=100)
    episode_id: str | None = Field(None, max_length=255)


class Observation(BaseModel):
    """The question, and after a step the result of that attempt."""

    id: str
    target: str
    task: str
    prompt: str
    attempts_left: int
    verdict: str | None = None
    reason: str | None = None
    log: str | None = None


class State(BaseModel):
    episode_id: str | None = None
    step_count: int = 0


def _can_be_asked(row: Row, task: str) -> bool:
    """Tell whether the row has a sound answer to the task, and launches that would notice a dropped branch."""
    if row.get("coverage") is not None and row["coverage"] < 1:
        return False
    question = Question.of(row, task)
    return question.truth is not None and question.test_case is not None and not question.mismatched


class QuestionPicker:
    """Finds the row that a `Reset` asks for. It reads the export, so call it outside the event loop."""

    def __init__(self, export: Export) -> None:
        self._export = export
        # The rows of each split: under None for every target, and under each target's name.
        self._keys: dict[str, dict[str | None, list[Key]]] = {}
        for key, place in export.places.items():
            for target in (None, key[1]):
                self._keys.setdefault(place.split, {}).setdefault(target, []).append(key)

    def row_for(self, wanted: Reset) -> Row:
        if wanted.id is None:
            return self._draw(wanted)
        if wanted.target is None:
            raise UsageError("`target` must be given with `id`")
        key = wanted.id.strip().lower(), wanted.target
        if complaint := self._export.lacks(key):
            raise UsageError(complaint)
        return self._export.rows([key])[key]

    def _draw(self, wanted: Reset) -> Row:
        # A held-out split is drawn from only when it is named, or when the dataset has no other.
        split = wanted.split or (next(iter(self._keys)) if len(self._keys) == 1 else "train")
        if split not in self._keys:
            raise UsageError(
                f"the dataset has no split {split[:40]!r}; give a `split` of {', '.join(sorted(self._keys))}"
            )
        keys = self._keys[split].get(wanted.target, [])
        for key in random.Random(wanted.seed).sample(keys, min(len(keys), _MOST_DRAWS)):
            if _can_be_asked(row := self._export.rows([key])[key], wanted.task):
                return row
        raise UsageError(
            f"found no {wanted.target or 'cpu or cuda'} row in the split {split} for the task {wanted.task}"
        )


class Episode:
    """It ends when an answer passes, the attempts are used up, or the question cannot be run."""

    def __init__(self, row: Row, wanted: Reset) -> None:
        self.question = {"id": row["id"], "target": row["target"], "task": wanted.task}
        self.state = State(episode_id=wanted.episode_id or str(uuid4()))
        self.attempts_left = wanted.attempts
        self._prompt = prompts.prompt(row, wanted.task, wanted.wording)

    def start(self) -> dict[str, Any]:
        return self._reply(None)

    def after(self, score: Score) -> dict[str, Any]:
        """Count an attempt, and return the reply to it."""
        self.state.step_count += 1
        self.attempts_left = 0 if score.verdict is Verdict.PASSED or not score.scored else self.attempts_left - 1
        return self._reply(score.reward_or_none, verdict=score.verdict, reason=score.reason, log=score.log)

    def _reply(self, reward: float | None, **result: str) -> dict[str, Any]:
        seen = Observation(**self.question, prompt=self._prompt, attempts_left=self.attempts_left, **result)
        return {"observation": seen.model_dump(), "reward": reward, "done": not self.attempts_left}
