"""Reading the rows that answers refer to from an exported dataset."""

import json
import sys
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from warpmill.errors import WarpmillError
from warpmill.records.layout import FORWARD_ONLY, shard_folders
from warpmill.records.results import PLACE_SEPARATOR
from warpmill.records.versions import installed_versions
from warpmill.scoring.questions import Key, Row

_NEEDED = {"id", "target", "python_source", "ir_prelude", "ir_forward", "ir_backward", "test_case", "warp_version"}
# What `count_relatives` needs of a row.
FAMILY_COLUMNS = ("id", "parent_id", "structure_hash", "origin")


class Place(NamedTuple):
    """Where a row is. `position` is its row group in Parquet, or its byte offset in JSON Lines."""

    shard: Path
    position: int
    split: str


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn the errors of a damaged file into one that names it."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, pa.ArrowException) as error:
        raise WarpmillError(f"{path} is not a shard of an export: {str(error).splitlines()[0]}") from None


def _scan(path: Path, columns: list[str]) -> Iterator[tuple[int, Row]]:
    """Yield each row with its position in the shard. Of Parquet, only these columns are read."""

    def require_plain(names: Collection[str]) -> None:
        if not _NEEDED.issubset(names):
            raise WarpmillError(f"{path.parents[1]} lacks the IR and the test cases; give an export without --task")

    with _reading(path), path.open("rb") as file:
        if path.suffix == ".parquet":
            # Opened by path: Arrow's threads may release a Python file while Python exits, which aborts it.
            shard = pq.ParquetFile(path)
            require_plain(shard.schema_arrow.names)
            for group in range(shard.num_row_groups):
                yield from ((group, row) for row in shard.read_row_group(group, columns).to_pylist())
            return
        for line in iter(file.readline, b""):
            if line.strip():
                require_plain((row := json.loads(line)).keys())
                yield file.tell() - len(line), row


def _rows_at(path: Path, position: int, ids: list[str]) -> list[Row]:
    with _reading(path), path.open("rb") as file:
        if path.suffix == ".parquet":
            group = pq.ParquetFile(path).read_row_group(position)
            return list(group.take([n for n, own in enumerate(group["id"].to_pylist()) if own in ids]).to_pylist())
        file.seek(position)
        return [json.loads(file.readline())]


def _family(row: Row) -> set[str]:
    """Return what can link a kernel to a relative: its id, its parent's id, its shape, and where its code was written.

    Two kernels are relatives if they have any of these in common.
    """
    places = row["origin"].split(PLACE_SEPARATOR) if row.get("origin", "generated") != "generated" else ()
    return set(filter(None, (row["id"], row.get("parent_id"), row.get("structure_hash"), *places)))


class Export:
    """An exported dataset. Only each row's place is kept in memory, and rows are read when they are asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        kinds = ("*.parquet", "*.jsonl")
        self._shards = [
            path for parent in shard_folders(folder) for kind in kinds for path in sorted(parent.glob(kind))
        ]
        if not self._shards:
            raise WarpmillError(f"{folder} holds no dataset; make one with `warpmill export --out {folder}`")
        self.places: dict[Key, Place] = {}
        for path in self._shards:
            for position, row in _scan(path, ["id", "target", "warp_version", "split"]):
                key = row["id"], sys.intern(row["target"])
                # If a kernel has rows for several versions of Warp, prefer the installed version's.
                if key not in self.places or row["warp_version"] == installed_versions().warp:
                    self.places[key] = Place(path, position, sys.intern(row.get("split") or ""))

    def lacks(self, key: Key) -> str | None:
        """Return an error message if there is no such row. It names no path, since the server's callers get it too."""
        id, target = key
        return None if key in self.places else f"the dataset has no {target} row with the id {id[:64]!r}"

    def rows(self, keys: Collection[Key]) -> dict[Key, Row]:
        """Read the rows. Each gets the extra key `forward_only`, which says whether it lies in that folder."""
        wanted = defaultdict(list)
        for key in set(keys):
            if complaint := self.lacks(key):
                raise WarpmillError(complaint)
            wanted[self.places[key]].append(key[0])
        found: list[Row] = [
            row | {"forward_only": path.is_relative_to(self.folder / FORWARD_ONLY)}
            for (path, position, _), ids in wanted.items()
            for row in _rows_at(path, position, ids)
        ]
        found.sort(key=lambda row: row["warp_version"] == installed_versions().warp)
        rows = {(row["id"], row["target"]): row for row in found}
        if not rows.keys() >= set(keys):
            raise WarpmillError(f"{self.folder} has changed since it was opened")
        return rows

    def count_relatives(self, rows: Collection[Row]) -> dict[str, int]:
        """Count, for each row's kernel, the others in the split `derived` that share an ancestor or a shape with it."""
        families = {row["id"]: _family(row) for row in rows}
        members: dict[str, set[str]] = {key: set() for family in families.values() for key in family}
        for path in (path for path in self._shards if path.name.startswith("derived-")):
            for _, row in _scan(path, list(FAMILY_COLUMNS)):
                for key in members.keys() & _family(row):
                    members[key].add(row["id"])
        return {own: len(set().union(*map(members.__getitem__, family)) - {own}) for own, family in families.items()}


class CachedExport(Export):
    """An export that keeps its latest rows, for a server. To read a row again would take its whole row group."""

    def __init__(self, folder: Path, rows_kept: int = 1024) -> None:
        super().__init__(folder)
        self._rows_kept, self._lock = rows_kept, threading.Lock()
        self._latest: dict[Key, Row] = {}

    def rows(self, keys: Collection[Key]) -> dict[Key, Row]:
        with self._lock:
            found = {key: self._latest[key] for key in keys if key in self._latest}
        found |= super().rows([key for key in keys if key not in found])
        with self._lock:
            older = [(key, row) for key, row in self._latest.items() if key not in found]
            self._latest = dict([*older, *found.items()][-self._rows_kept :])
        return found
