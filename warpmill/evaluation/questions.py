"""Reading the rows that answers refer to from an exported dataset."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from warpmill.errors import WarpmillError
from warpmill.evaluation.predictions import Prediction
from warpmill.models.records import PLACE_SEPARATOR
from warpmill.models.versions import installed_versions
from warpmill.targets import TARGETS

Row = dict[str, Any]
# By id and target.
Questions = dict[tuple[str, str], Row]
_NEEDED = {"id", "target", "python_source", "ir_prelude", "ir_forward", "ir_backward", "test_case", "warp_version"}


def _shards(folder: Path, pattern: str = "*") -> list[Path]:
    kinds = ("parquet", "jsonl")
    return [path for target in TARGETS for kind in kinds for path in (folder / target.name).glob(f"{pattern}.{kind}")]


def _rows(path: Path, ids: set[str] | None = None, columns: list[str] | None = None) -> Iterator[Row]:
    try:
        if path.suffix == ".parquet":
            filters = None if ids is None else [("id", "in", sorted(ids))]
            yield from pq.read_table(path, columns=columns, filters=filters, partitioning=None).to_pylist()
            return
        with path.open("rb") as lines:
            yield from (row for row in map(json.loads, filter(bytes.strip, lines)) if ids is None or row["id"] in ids)
    except (ValueError, LookupError, TypeError, pa.ArrowException) as error:
        raise WarpmillError(f"{path} is not a shard of an export: {str(error).splitlines()[0]}") from None


def count_relatives(folder: Path, questions: Questions) -> dict[str, int]:
    """For each real kernel among the questions, how many derived kernels of the export have some of its code."""
    real = {row["id"]: row["origin"] for row in questions.values() if row.get("split") == "real"}
    descendants: dict[str, set[str]] = {key: set() for pair in real.items() for key in pair}
    for path in _shards(folder, "derived-*") if real else ():
        for row in _rows(path, columns=["id", "parent_id", "origin"]):
            # By place too: that names a donor, and the other kernels that one definition gave.
            for ancestor in descendants.keys() & {row["parent_id"], *row["origin"].split(PLACE_SEPARATOR)}:
                descendants[ancestor].add(row["id"])
    return {kernel_id: len(descendants[kernel_id] | descendants[place]) for kernel_id, place in real.items()}


def read_questions(folder: Path, predictions: Sequence[Prediction], source: Path) -> Questions:
    files = _shards(folder)
    if not files:
        raise WarpmillError(f"{folder} holds no dataset; make one with `warpmill export --out {folder}`")
    ids, questions = {prediction.id for prediction in predictions}, Questions()
    for path in sorted(files):
        for row in _rows(path, ids):
            if not row.keys() >= _NEEDED:
                raise WarpmillError(f"{folder} lacks the IR and the test cases; eval needs an export without --task")
            # Of one kernel under several versions of Warp, the one that is installed.
            if (row["id"], row["target"]) not in questions or row["warp_version"] == installed_versions().warp:
                questions[row["id"], row["target"]] = row
    for prediction in predictions:
        if (prediction.id, prediction.target) not in questions:
            what = f"{folder} has no {prediction.target} row with the id {prediction.id[:64]!r}"
            raise WarpmillError(f"{source}, line {prediction.line}: {what}")
    return questions
