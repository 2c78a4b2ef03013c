"""Scoring a file of answers, for `eval`. Only two batches of answers, and each question's counts, are in memory."""

from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from warpmill.errors import WarpmillError
from warpmill.scoring.export import FAMILY_COLUMNS, Export
from warpmill.scoring.predictions import Prediction, read_predictions
from warpmill.scoring.questions import MAX_ANSWER_CHARACTERS, Key, Row, Rules, Score
from warpmill.scoring.rates import Tally, rates
from warpmill.scoring.scorer import Pool, Progress, result_of, score_all
from warpmill.scoring.spool import Spool

# A batch ends when it has this many questions, answers or characters.
_BATCH_QUESTIONS, _BATCH_ANSWERS, _BATCH_CHARACTERS = 512, 8192, 8_000_000
# The second batch keeps the pool busy while the first waits for its slowest answer.
_BATCHES_AT_ONCE = 2
# The groups that get rates of their own, and the column that tells a question's group.
_GROUPS = {"task": "task", "target": "target", "type": "kernel_type", "size": "size"}
_KEPT_COLUMNS = (*FAMILY_COLUMNS, "target", "split", "kernel_type", "size")


@dataclass(slots=True)
class _Asked:
    """A question that the file answers. The spool knows it by its number."""

    number: int
    tally: Tally = field(default_factory=Tally)


class Evaluation:
    """One run of `eval`. Call `read`, then `score`, and then `summary` and `results`."""

    def __init__(self, export: Export, spool: Spool) -> None:
        self._export, self._spool = export, spool
        self._asked: dict[tuple[str, str, str], _Asked] = {}
        self._total = 0
        # The few columns of each row that the summary needs.
        self._facts: dict[Key, Row] = {}
        # For each kernel's id, how many relatives it has in the split `derived`.
        self._relatives: dict[str, int] = {}

    def read(self, path: Path, splits: Collection[str] | None) -> tuple[int, int]:
        """Check every line, and keep the answers to these splits. Return the counts of all answers and of those."""
        given = 0
        for answer in read_predictions(path):
            given += 1
            if complaint := self._export.lacks(answer.key):
                raise WarpmillError(f"{path}, line {answer.line}: {complaint}")
            if splits is None or self._export.places[answer.key].split in splits:
                asked = self._asked.setdefault(answer.question, _Asked(len(self._asked)))
                self._spool.add_answer(answer.line, asked.number, answer.completion[: MAX_ANSWER_CHARACTERS + 1])
                self._total += 1
        return given, self._total

    def _batches(self) -> Iterator[list[Prediction]]:
        """Yield the answers in the export's order, so that a question's row is read and its trials are built once."""
        batch: list[Prediction] = []
        questions, characters = set[int](), 0
        for (id, target, task), asked in sorted(self._asked.items(), key=lambda each: self._export.places[each[0][:2]]):
            for line, completion in self._spool.answers_to(asked.number):
                batch.append(
                    Prediction.model_construct(line=line, id=id, target=target, task=task, completion=completion)
                )
                questions.add(asked.number)
                characters += len(completion)
                if (
                    len(questions) >= _BATCH_QUESTIONS
                    or len(batch) >= _BATCH_ANSWERS
                    or characters >= _BATCH_CHARACTERS
                ):
                    yield batch
                    batch, questions, characters = [], set(), 0
        if batch:
            yield batch

    def score(self, pool: Pool, rules: Rules, on_progress: Progress) -> None:
        """Score the answers. After an error, close the pool, which ends the batches that are still under way."""
        # How many of each batch's answers are done, under the line number of the batch's first answer.
        done: dict[int, int] = {}

        def score_batch(batch: list[Prediction], rows: dict[Key, Row]) -> list[tuple[Prediction, Score]]:
            def count(scored: int, distinct: int) -> None:
                done[batch[0].line] = len(batch) * scored // distinct
                on_progress(sum(done.values()), self._total)

            return list(zip(batch, score_all(pool, batch, rows, rules, count), strict=True))

        threads, under_way = ThreadPoolExecutor(_BATCHES_AT_ONCE), deque[Future[list[tuple[Prediction, Score]]]]()
        try:
            for batch in self._batches():
                rows = self._export.rows([answer.key for answer in batch])
                self._facts |= {
                    key: {name: row[name] for name in _KEPT_COLUMNS if name in row} for key, row in rows.items()
                }
                under_way.append(threads.submit(score_batch, batch, rows))
                if len(under_way) == _BATCHES_AT_ONCE:
                    self._keep(under_way.popleft().result())
            for scoring in under_way:
                self._keep(scoring.result())
        finally:
            threads.shutdown(wait=False)
        self._relatives = self._export.count_relatives(self._facts.values())

    def _keep(self, judged: list[tuple[Prediction, Score]]) -> None:
        for answer, score in judged:
            self._asked[answer.question].tally.add(score)
            named = {"line": answer.line, "id": answer.id, "target": answer.target, "task": answer.task}
            self._spool.add_result(answer.line, named | result_of(score))

    def summary(self) -> dict[str, Any]:
        """Compute the rates, overall and for each group."""
        document = rates([asked.tally for asked in self._asked.values()])
        rows = [self._facts[question[:2]] for question in self._asked]
        document["questions_with_relatives"] = sum(bool(self._relatives[row["id"]]) for row in rows)
        document["questions_in_train"] = sum(row.get("split") == "train" for row in rows)
        for name, column in _GROUPS.items():
            groups: dict[str, list[Tally]] = {}
            for (id, target, task), asked in self._asked.items():
                facts = self._facts[id, target] | {"task": task}
                group = facts.get(column) or ("derived" if facts.get("parent_id") else "real")
                groups.setdefault(group, []).append(asked.tally)
            document[f"by_{name}"] = {group: rates(groups[group]) for group in sorted(groups)}
        return document

    def results(self) -> Iterator[dict[str, Any]]:
        """Yield each answer's result, in the order of the file."""
        return (result | {"relatives": self._relatives[result["id"]]} for result in self._spool.results())
