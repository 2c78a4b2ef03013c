"""Puts an export into its folder without harming what is there, and without ever looking complete too early.

Files are made in a hidden folder inside and moved into place at the end, the card last. A manifest lists them, so
that a later export knows which files it may replace and which are the user's.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from warpmill.dataset.options import ExportOptions
from warpmill.errors import WarpmillError
from warpmill.models.rows import Reader
from warpmill.records.layout import FORWARD_ONLY, shard_folders

_KEYS = ("id", "target", "checked_on")
_BATCH_ROWS = 500
_OF_ANOTHER = "holds the export of another database, or of this one before a job was deleted"
CARD = "README.md"
_MANIFEST = ".warpmill-export.json"
_STAGING = ".warpmill-partial"


def _jobs_digest(jobs: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(jobs).encode()).hexdigest()


def _batches(shard: Path) -> Iterator[list[dict[str, Any]]]:
    """Read a shard's rows in batches, with at least the columns that identify a row and its check."""
    if shard.suffix == ".parquet":
        with pq.ParquetFile(shard) as file:
            keys = [key for key in _KEYS if key in file.schema_arrow.names]
            yield from (batch.to_pylist() for batch in file.iter_batches(_BATCH_ROWS, columns=keys))
    else:
        with shard.open("rb") as lines:
            while batch := list(map(json.loads, islice(lines, _BATCH_ROWS))):
                yield batch


@dataclass(frozen=True, kw_only=True)
class PlannedExport:
    """An export that is planned but not yet written.

    It decides whether it repeats the export in a folder, and so may replace that without --overwrite. It knows a
    database by its jobs, not by a random id, so that equal rows give equal bytes.
    """

    # From `ExportOptions.request`. None while the kernels of an ingest or a capture are not yet known.
    request: str | None
    # The jobs that made its rows, oldest first.
    history: Sequence[str] = ()
    # The database that must still hold the earlier rows. None if the request alone guarantees the same rows.
    reader: Reader | None = None

    @classmethod
    def of_stored(cls, reader: Reader, options: ExportOptions) -> "PlannedExport":
        """Plan an export of rows that are already stored."""
        if options.rows.job is None:
            return cls(request=options.request(None), history=reader.history(), reader=reader)
        (job,) = reader.jobs(options.rows.job)
        is_whole = job.spec.source.stands_alone and reader.is_finished(job)
        return cls(request=options.request(job.spec, reader.listed_ids(job)), reader=None if is_whole else reader)

    @property
    def manifest(self) -> dict[str, Any]:
        return {"request": self.request, "jobs": [len(self.history), _jobs_digest(self.history)]}

    def objection(self, manifest: Mapping[str, Any]) -> str | None:
        """Return why this export is no repeat of the manifest's, or None if it is one."""
        lists_kernels = re.search("[0-9a-f]{64}", manifest["request"])
        if not (lists_kernels if self.request is None else self.request == manifest["request"]):
            return "holds a different export"
        # The first release did not record the jobs.
        count, digest = manifest.get("jobs", (0, _jobs_digest(())))
        return None if _jobs_digest(self.history[:count]) == digest else _OF_ANOTHER

    def would_lose(self, shards: Sequence[Path]) -> bool:
        """Return whether the shards hold a row or a check that the database lacks."""
        reader = self.reader
        return reader is not None and not all(reader.has_checks(rows) for shard in shards for rows in _batches(shard))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of_shards(folder: Path) -> str:
    """Hash the files of one target's folder."""
    return hashlib.sha256(" ".join(f"{p.name} {_digest(p)}" for p in sorted(folder.glob("*"))).encode()).hexdigest()


def _dataset_files(folder: Path) -> list[Path]:
    """List the files that an export would replace, or that would be read as part of it."""
    shards = [path for parent in shard_folders(folder) for path in sorted(parent.glob("*-?????-of-?????.*"))]
    return [path for path in (folder / CARD, *shards) if os.path.lexists(path)]


def check_creatable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise WarpmillError(f"cannot write to {folder}: a file is in the way of a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise WarpmillError(f"cannot write to {folder}: {nearest} is read-only")


def check_writable(folder: Path, plan: PlannedExport, overwrite: bool, database: Path | None) -> None:
    """Raise unless the folder is new, holds nothing but the database, or holds an unedited export that is repeated."""
    for path in (folder, *shard_folders(folder)):
        check_creatable(path)
    if not folder.exists():
        return
    if taken := [path for path in _dataset_files(folder) if path.is_dir() and not path.is_symlink()]:
        raise WarpmillError(f"cannot export to {folder}: the folder {taken[0].name} is in the way of a file")
    ours = {folder.resolve() / _STAGING}
    ours |= {Path(f"{database.resolve()}{end}") for end in ("", "-wal", "-shm")} if database else set()
    if overwrite or set(folder.resolve().iterdir()) <= ours:
        return
    try:
        manifest = json.loads((folder / _MANIFEST).read_text())
        objection, digests = plan.objection(manifest), dict(manifest["files"])
    except (OSError, ValueError, LookupError, TypeError):
        objection = "is not empty"
    if objection:
        raise WarpmillError(f"{folder} {objection}; choose another folder, or add --overwrite")
    for path in _dataset_files(folder):
        if digests.get(path.relative_to(folder).as_posix()) != _digest(path):
            raise WarpmillError(f"{path} was changed since it was exported; move it away, or add --overwrite")
    if plan.would_lose([path for path in _dataset_files(folder) if path.name != CARD]):
        whose = "another database, or of a deleted job"
        raise WarpmillError(f"{folder} holds rows of {whose}; choose another folder, or add --overwrite")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise WarpmillError(f"another export is writing to {folder}") from None
    else:
        yield
    finally:
        os.close(descriptor)


@contextmanager
def staging(folder: Path, plan: PlannedExport, overwrite: bool, database: Path | None) -> Iterator[Path]:
    """Yield a hidden folder to write into, then move its files in. Only an earlier card and shards are replaced."""
    check_writable(folder, plan, overwrite, database)
    created, partial = not folder.exists(), folder / _STAGING
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        try:
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            yield partial
            _move_in(partial, folder, plan)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
            if created:
                with suppress(OSError):
                    folder.rmdir()


def _move_in(partial: Path, folder: Path, plan: PlannedExport) -> None:
    files = {path.relative_to(partial).as_posix(): _digest(path) for path in _dataset_files(partial)}
    (partial / _MANIFEST).write_text(json.dumps(plan.manifest | {"files": files}, indent=1) + "\n")
    for name in (_MANIFEST, *files):
        with (partial / name).open("rb") as file:
            os.fsync(file.fileno())
    for path in _dataset_files(folder):
        path.unlink()
    for name in (_MANIFEST, *reversed(files)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (partial / name).replace(folder / name)
    for path in (*shard_folders(folder), folder / FORWARD_ONLY):
        with suppress(OSError):
            path.rmdir()
