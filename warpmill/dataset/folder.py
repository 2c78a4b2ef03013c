"""Putting a dataset into its folder without harming what is there, and without ever looking complete too early.

Files are made in a hidden folder inside and moved into place at the end, the card last. A manifest lists them, so
that a later export knows which files are an export's and which are someone's.
"""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from warpmill.dataset.succession import Successor
from warpmill.errors import WarpmillError
from warpmill.records.targets import TARGET_NAMES

CARD = "README.md"
_MANIFEST = ".warpmill-export.json"
_STAGING = ".warpmill-partial"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of_shards(folder: Path) -> str:
    """Hash the files of one target's folder."""
    return hashlib.sha256(" ".join(f"{p.name} {_digest(p)}" for p in sorted(folder.glob("*"))).encode()).hexdigest()


def _dataset_files(folder: Path) -> list[Path]:
    """Those that an export would replace, or that would be read as part of it."""
    shards = [path for target in TARGET_NAMES for path in sorted((folder / target).glob("*-?????-of-?????.*"))]
    return [path for path in (folder / CARD, *shards) if os.path.lexists(path)]


def check_creatable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise WarpmillError(f"cannot write to {folder}: a file is in the way of a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise WarpmillError(f"cannot write to {folder}: {nearest} is read-only")


def check_writable(folder: Path, successor: Successor, overwrite: bool, database: Path | None) -> None:
    """The folder must be new, or hold nothing but the database, or hold an untouched export that this one repeats."""
    for path in (folder, *(folder / target for target in TARGET_NAMES)):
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
        objection, digests = successor.objection(manifest), dict(manifest["files"])
    except (OSError, ValueError, LookupError, TypeError):
        objection = "is not empty"
    if objection:
        raise WarpmillError(f"{folder} {objection}; choose another folder, or add --overwrite")
    for path in _dataset_files(folder):
        if digests.get(path.relative_to(folder).as_posix()) != _digest(path):
            raise WarpmillError(f"{path} was changed since it was exported; move it away, or add --overwrite")
    if successor.would_lose([path for path in _dataset_files(folder) if path.name != CARD]):
        whose = "another database, or of a deleted job"
        raise WarpmillError(f"{folder} holds rows of {whose}; choose another folder, or add --overwrite")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise WarpmillError(f"another export is writing to {folder}") from None
        yield
    finally:
        os.close(descriptor)


@contextmanager
def staging(folder: Path, successor: Successor, overwrite: bool, database: Path | None) -> Iterator[Path]:
    """Gives the folder to write into. Only an earlier card and earlier shards are ever replaced."""
    check_writable(folder, successor, overwrite, database)
    created, partial = not folder.exists(), folder / _STAGING
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        try:
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            yield partial
            _move_in(partial, folder, successor)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
            if created:
                with suppress(OSError):
                    folder.rmdir()


def _move_in(partial: Path, folder: Path, successor: Successor) -> None:
    files = {path.relative_to(partial).as_posix(): _digest(path) for path in _dataset_files(partial)}
    (partial / _MANIFEST).write_text(json.dumps(successor.manifest | {"files": files}, indent=1) + "\n")
    for name in (_MANIFEST, *files):
        with (partial / name).open("rb") as file:
            os.fsync(file.fileno())
    for path in _dataset_files(folder):
        path.unlink()
    for name in (_MANIFEST, *reversed(files)):
        (folder / name).parent.mkdir(exist_ok=True)
        (partial / name).replace(folder / name)
    for target in TARGET_NAMES:
        with suppress(OSError):
            (folder / target).rmdir()
