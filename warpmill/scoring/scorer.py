"""Scoring a model's answers from Python, and the reward functions that trainers take."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from warpmill.errors import UsageError, WarpmillError
from warpmill.scoring.examiner import Rules
from warpmill.scoring.export import Export
from warpmill.scoring.judging import Pool, judge_all, open_pool
from warpmill.scoring.predictions import prediction_of
from warpmill.scoring.questions import Judgement
from warpmill.system.settings import load_settings

MAX_SECONDS = 3600


class Scorer:
    """Compiles and runs answers to the rows of `dataset`, an export made without `--task`, and stays warm.

    `seed` decides the fresh inputs, and `timeout` is the seconds that one answer may take. CUDA runs on a GPU if there
    is one; `device` can name the card, as in "1", or be False. With `fleet`, workers started with `--score` do the
    work, found through WARPMILL_DATABASE_URL and WARPMILL_BROKER_URL.
    """

    def __init__(
        self,
        dataset: str | os.PathLike[str],
        *,
        seed: int = 0,
        jobs: int | None = None,
        sandbox: bool = True,
        timeout: float = 30,
        fleet: bool = False,
        device: str | bool = True,
    ) -> None:
        if not 1 <= timeout <= MAX_SECONDS:
            raise UsageError(f"the timeout must be from 1 to {MAX_SECONDS} seconds, not {timeout}")
        self._export, self._rules = Export(Path(dataset).resolve()), Rules(seed=int(seed), seconds=timeout)
        self._pool: Pool | None = open_pool(
            load_settings(),
            jobs=jobs,
            sandbox=sandbox,
            fleet=fleet,
            device=device if isinstance(device, bool) else str(device),
            hidden=(self._export.folder,),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.close()

    def score(self, answers: Iterable[Mapping[str, Any]]) -> list[Judgement]:
        """Each answer has an `id`, `target`, `task` and `completion`, and gets a `verdict`, `reason` and `reward`."""
        if self._pool is None:
            raise WarpmillError("the scorer is closed")
        predictions = []
        for position, answer in enumerate(answers):
            try:
                predictions.append(prediction_of(answer, position))
            except UsageError as error:
                raise UsageError(f"answer {position}: {error}") from None
        rows = self._export.rows([prediction.key for prediction in predictions])
        return judge_all(self._pool, predictions, rows, self._rules, lambda *_: None)

    def reward(
        self, completions: Sequence[Any], id: Sequence[str], target: Sequence[str], task: Sequence[str], **_: Any
    ) -> list[float | None]:
        """A reward function for TRL, which passes a dataset's columns by name. None where a question cannot be run."""
        if len({len(column) for column in (completions, id, target, task)}) > 1:
            raise UsageError("completions, id, target and task must be equally long")
        names = ("completion", "id", "target", "task")
        answers = (dict(zip(names, values, strict=True)) for values in zip(completions, id, target, task, strict=True))
        return [judgement.reward if judgement.scored else None for judgement in self.score(answers)]

    def compute_score(
        self,
        data_source: str,
        solution_str: Any,
        ground_truth: Any,
        extra_info: Mapping[str, Any] | None = None,
        **_: Any,
    ) -> float:
        """A reward function for verl, which has no None: a question that cannot be run gives 0.

        `ground_truth` or `extra_info` holds the row's `id`, `target` and `task`; the first may be JSON.
        """
        if isinstance(ground_truth, str):
            is_json = ground_truth.lstrip().startswith('{"')
            ground_truth = json.loads(ground_truth) if is_json else {"id": (extra_info or {}).get("id", ground_truth)}
        (judgement,) = self.score([{**(extra_info or {}), **(ground_truth or {}), "completion": solution_str}])
        return judgement.reward if judgement.scored else 0.0
