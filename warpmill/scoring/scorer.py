"""The entry points of scoring: `Scorer` for programs and trainers, and the functions that the commands share."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from warpmill.compiler.devices import choose_gpus
from warpmill.compiler.sandbox.entry import WITHOUT_SANDBOX, require_sandbox
from warpmill.errors import UsageError
from warpmill.scoring.export import Export
from warpmill.scoring.fleet import FleetPool
from warpmill.scoring.pool import ClosedError, LocalPool
from warpmill.scoring.predictions import Prediction, predictions_of
from warpmill.scoring.protocol import Limits
from warpmill.scoring.questions import MAX_ANSWER_CHARACTERS, Answer, Key, Question, Row, Rules, Score
from warpmill.scoring.replies.code import extract_code
from warpmill.system.settings import Settings, load_settings
from warpmill.system.usage import cores

MAX_SECONDS = 3600
_JSON_OBJECT = re.compile(r'\s*\{\s*"')
Pool = LocalPool | FleetPool
# Takes how many answers are done, and how many there are.
Progress = Callable[[int, int], None]


@dataclass(frozen=True, kw_only=True)
class _Options:
    """What a scorer was made with. A pickle holds only this, and so none of the fleet's passwords."""

    dataset: Path
    rules: Rules
    jobs: int | None
    sandbox: bool
    fleet: bool
    device: str | bool


class _Resources:
    """A scorer's export and pool in one process. They are opened when first needed, and again after `close`."""

    def __init__(self, options: _Options) -> None:
        self._options, self._lock = options, threading.Lock()
        self._opened: tuple[Export, Pool] | None = None

    def open(self) -> tuple[Export, Pool]:
        given = self._options
        with self._lock:
            if self._opened is None:
                export = Export(given.dataset)
                pool = open_pool(
                    load_settings(),
                    jobs=given.jobs,
                    sandbox=given.sandbox,
                    fleet=given.fleet,
                    device=given.device,
                    hidden=(given.dataset,),
                )
                self._opened = export, pool
            return self._opened

    def close(self) -> None:
        with self._lock:
            opened, self._opened = self._opened, None
        if opened is not None:
            opened[1].close()


# A process pool unpickles a scorer anew for each task, so the copies in a process share their warm processes.
_RESOURCES_OF_COPIES: dict[_Options, dict[int, _Resources]] = {}


class Scorer:
    """Compiles and runs answers to the rows of `dataset`, an export made without `--task`, and stays warm.

    `seed` decides the fresh inputs, and `timeout` is the seconds that one answer may take. CUDA runs on a GPU if there
    is one; `device` can name the card, as in "1", or be False. With `fleet`, workers started with `--score` do the
    work, found through WARPMILL_DATABASE_URL and WARPMILL_BROKER_URL.

    It can be pickled, and it survives a fork: in another process it starts processes of its own when it is first used.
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
        self._options = _Options(
            dataset=Path(dataset).resolve(),
            rules=Rules(seed=int(seed), seconds=timeout),
            jobs=jobs,
            sandbox=sandbox,
            fleet=fleet,
            device=device if isinstance(device, bool) else str(device),
        )
        self._by_process: dict[int, _Resources] = {}
        self._closed = False
        self._resources().open()

    def __getstate__(self) -> _Options:
        return self._options

    def __setstate__(self, options: _Options) -> None:
        self._options, self._closed = options, False
        self._by_process = _RESOURCES_OF_COPIES.setdefault(options, {})

    def _resources(self) -> _Resources:
        """Return this process's own resources. Those that a fork inherited are its parent's, and are left alone."""
        return self._by_process.setdefault(os.getpid(), _Resources(self._options))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._resources().close()

    def score(self, answers: Iterable[Mapping[str, Any]]) -> list[Score]:
        """Score answers that have an `id`, `target`, `task` and `completion`. The scores come in the same order."""
        if self._closed:
            raise ClosedError
        predictions, (export, pool) = predictions_of(answers), self._resources().open()
        rows = export.rows([prediction.key for prediction in predictions])
        return score_all(pool, predictions, rows, self._options.rules, lambda *_: None)

    def reward(
        self, completions: Sequence[Any], id: Sequence[str], target: Sequence[str], task: Sequence[str], **_: Any
    ) -> list[float | None]:
        """Give rewards to TRL, which passes a dataset's columns by name. A question that cannot be run gives None."""
        if len({len(column) for column in (completions, id, target, task)}) > 1:
            raise UsageError("completions, id, target and task must be equally long")
        names = ("completion", "id", "target", "task")
        answers = (dict(zip(names, values, strict=True)) for values in zip(completions, id, target, task, strict=True))
        return [score.reward_or_none for score in self.score(answers)]

    def compute_score(
        self,
        data_source: str,
        solution_str: Any,
        ground_truth: Any,
        extra_info: Mapping[str, Any] | None = None,
        **_: Any,
    ) -> float:
        """Give a reward to verl. It cannot take None, so a question that cannot be run gives 0.

        The row's `id`, `target` and `task` are in `ground_truth`, as a mapping or as JSON, or in `extra_info`.
        """
        (score,) = self.score([_verl_question(ground_truth, extra_info or {}) | {"completion": solution_str}])
        return score.reward_or_none or 0.0


def _verl_question(ground_truth: Any, extra_info: Mapping[str, Any]) -> dict[str, Any]:
    """Merge verl's two fields. A ground truth that is text but not JSON is the id, unless `extra_info` has one."""
    if not isinstance(ground_truth, str):
        return {**extra_info, **(ground_truth or {})}
    if not _JSON_OBJECT.match(ground_truth):
        return {"id": ground_truth, **extra_info}
    try:
        return {**extra_info, **json.loads(ground_truth)}
    except ValueError as error:
        raise UsageError(f"ground_truth is not valid JSON: {error}") from None


def _local_rank() -> tuple[int, int]:
    """Return this process's rank among a trainer's processes on this machine, and how many there are."""
    rank, ranks = os.environ.get("LOCAL_RANK", ""), os.environ.get("LOCAL_WORLD_SIZE", "")
    return int(rank) if rank.isdecimal() else 0, max(1, int(ranks)) if ranks.isdecimal() else 1


def open_pool(
    settings: Settings,
    *,
    jobs: int | None,
    sandbox: bool,
    fleet: bool,
    device: str | bool,
    hidden: tuple[Path, ...] = (),
) -> Pool:
    """Open the fleet's pool or a local one. `device` names a card, or says whether to use any that is there.

    Under torchrun the ranks take the cards in turn, and by default each takes its share of the cores.
    """
    if fleet:
        if not sandbox:
            raise UsageError("the fleet scores only in the sandbox")
        return FleetPool(settings)
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs must be at least 1, not {jobs}")
    if sandbox:
        require_sandbox(f"{WITHOUT_SANDBOX}; for a Scorer it is sandbox=False")
    gpus = {} if device is False else choose_gpus(settings, None if device is True else device, required=False)
    limits = Limits(
        sandboxed=sandbox, memory_mb=settings.memory_limit_mb, scratch_dir=settings.scratch_dir, hidden=hidden
    )
    (rank, ranks), cards = _local_rank(), list(gpus.items())
    return LocalPool(limits, cards[rank % len(cards)] if cards else None, jobs or max(1, cores() // ranks))


def score_all(
    pool: Pool, predictions: Sequence[Prediction], rows: Mapping[Key, Row], rules: Rules, on_progress: Progress
) -> list[Score]:
    """Extract each prediction's code and score it, in order. Predictions that hold the same code are run once."""
    asked = {prediction.question for prediction in predictions}
    questions = {(id, target, task): Question.of(rows[id, target], task) for id, target, task in asked}
    answers = []
    for prediction in predictions:
        question, text = questions[prediction.question], prediction.completion[: MAX_ANSWER_CHARACTERS + 1]
        kernel = question.function_name if question.is_standalone else None
        code = text if len(text) > MAX_ANSWER_CHARACTERS else extract_code(text, question.in_python, kernel)
        answers.append(Answer(question, code))
    distinct = list(dict.fromkeys(answers))
    scores = pool.score(distinct, rules, lambda done: on_progress(done, len(distinct))) if distinct else {}
    scores = {answer: replace(score, exact=answer.is_exact) for answer, score in scores.items()}
    return [scores[answer] for answer in answers]


def result_of(score: Score) -> dict[str, Any]:
    """Give a score as `eval` and `serve` show it. The reward is None if the question cannot be run."""
    return {
        "verdict": score.verdict,
        "reason": score.reason,
        "log": score.log,
        "compiled": score.compiled,
        "exact_match": score.exact,
        "reward": score.reward_or_none,
    }
