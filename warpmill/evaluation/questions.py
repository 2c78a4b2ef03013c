"""Reading the rows that answers refer to from an exported dataset."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from warpmill.errors import WarpmillError
from warpmill.evaluation.predictions import Prediction
from warpmill.models.versions import installed_versions
from warpmill.targets import TARGETS

Row = dict[str, Any]
# By id and target.
Questions = dict[tuple[str, str], Row]
_NEEDED = {"id", "target", "python_source", "ir_prelude", "ir_forward", "ir_backward", "test_case", "warp_version"}


def _rows(path: Path, ids: set[str]) -> Iterator[Row]:
    if path.suffix == ".parquet":
        yield from pq.read_table(path, filters=[("id", "in", sorted(ids))], partitioning=None).to_pylist()
        return
    with path.open("rb") as lines:
        yield from (row for row in map(json.loads, filter(bytes.strip, lines)) if row["id"] in ids)


def read_questions(folder: Path, predictions: Sequence[Prediction], source: Path) -> Questions:
    files = [
        path for target in TARGETS for kind in ("parquet", "jsonl") for path in (folder / target.name).glob(f"*.{kind}")
    ]
    if not files:
        raise WarpmillError(f"{folder} holds no dataset; make one with `warpmill export --out {folder}`")
    ids, questions = {prediction.id for prediction in predictions}, Questions()
    for path in sorted(files):
        try:
            found = list(_rows(path, ids))
        except (ValueError, LookupError, TypeError, pa.ArrowException) as error:
            raise WarpmillError(f"{path} is not a shard of an export: {str(error).splitlines()[0]}") from None
        for row in found:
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
