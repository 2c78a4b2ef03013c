"""Whether an export is a repeat of the one in a folder, and so may replace it without --overwrite."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from warpmill.dataset.options import ExportOptions
from warpmill.models.rows import Reader

_KEYS, _AT_ONCE = ("id", "target", "checked_on"), 500
_OF_ANOTHER = "holds the export of another database, or of this one before a job was deleted"


def _digest(jobs: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(jobs).encode()).hexdigest()


def _batches(shard: Path) -> Iterator[list[dict[str, Any]]]:
    if shard.suffix == ".parquet":
        with pq.ParquetFile(shard) as file:
            keys = [key for key in _KEYS if key in file.schema_arrow.names]
            yield from (batch.to_pylist() for batch in file.iter_batches(_AT_ONCE, columns=keys))
    else:
        with shard.open("rb") as lines:
            while batch := list(map(json.loads, islice(lines, _AT_ONCE))):
                yield batch


@dataclass(frozen=True, kw_only=True)
class Successor:
    """An export to come. A database is known by its jobs, not by a random id, so that equal rows give equal bytes."""

    # None while the kernels of an ingest or a capture are not yet known.
    request: str | None
    # The jobs that made its rows, oldest first.
    history: Sequence[str] = ()
    # Where the earlier rows must still be. None if the request alone decides the kernels, and all of them are made.
    reader: Reader | None = None

    @classmethod
    def of_stored(cls, reader: Reader, options: ExportOptions) -> "Successor":
        if options.rows.job is None:
            return cls(request=options.request(None), history=reader.history(), reader=reader)
        (job,) = reader.jobs(options.rows.job)
        is_whole = job.spec.source.stands_alone and reader.is_finished(job)
        return cls(request=options.request(job.spec, reader.listed_ids(job)), reader=None if is_whole else reader)

    @property
    def manifest(self) -> dict[str, Any]:
        return {"request": self.request, "jobs": [len(self.history), _digest(self.history)]}

    def objection(self, manifest: Mapping[str, Any]) -> str | None:
        lists_kernels = re.search("[0-9a-f]{64}", manifest["request"])
        if not (lists_kernels if self.request is None else self.request == manifest["request"]):
            return "holds a different export"
        # The first release did not record them.
        count, digest = manifest.get("jobs", (0, _digest(())))
        return None if _digest(self.history[:count]) == digest else _OF_ANOTHER

    def would_lose(self, shards: Sequence[Path]) -> bool:
        """Whether the shards hold a row or a check that the database lacks."""
        reader = self.reader
        return reader is not None and not all(reader.has_checks(rows) for shard in shards for rows in _batches(shard))
