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


def _family(row: Row) -> set[str]:
    """What a kernel has in common with a relative. A place also names a donor, and a definition's other kernels."""
    places = row["origin"].split(PLACE_SEPARATOR) if row.get("origin", "generated") != "generated" else ()
    return set(filter(None, (row["id"], row.get("parent_id"), row.get("structure_hash"), *places)))


def count_relatives(folder: Path, questions: Questions) -> dict[str, int]:
    """For each question's kernel, how many others in the split `derived` share an ancestor or a shape with it."""
    families = {row["id"]: _family(row) for row in questions.values()}
    members: dict[str, set[str]] = {key: set() for family in families.values() for key in family}
    for path in _shards(folder, "derived-*"):
        for row in _rows(path, columns=["id", "parent_id", "structure_hash", "origin"]):
            for key in members.keys() & _family(row):
                members[key].add(row["id"])
    return {own: len(set().union(*map(members.__getitem__, family)) - {own}) for own, family in families.items()}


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
