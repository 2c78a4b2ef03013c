"""Moving SQLite's write-ahead log into the database file when a command ends, so that a copy of the file is whole.

SQLite does so by itself only when the last connection to the file is closed in good order.
"""

import logging
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Protocol
from weakref import WeakSet

log = logging.getLogger(__name__)

# How long a command that wrote waits for other processes to end the transactions that are in the way.
_PATIENCE_SECONDS = 15.0


class _Closable(Protocol):
    def close(self) -> None: ...


_databases: WeakSet[_Closable] = WeakSet()
# The files that this process has used and may write, each with whether it wrote to it.
_files: dict[Path, bool] = {}


def note_use(database: _Closable, file: Path, writes: bool) -> None:
    """Remember a file for `checkpoint_all`."""
    _databases.add(database)
    _files[file] = writes or _files.get(file, False)


def _checkpoint(file: Path, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True)) as connection:
        while True:
            # The other modes would stop every writer while they wait for a reader.
            busy, logged, moved = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            if not busy and moved == logged:
                return
            if time.monotonic() >= deadline:
                raise TimeoutError("another process is in a long transaction")
            time.sleep(0.02)


def checkpoint_all() -> None:
    """Close this process's SQLite databases, and move each one's log into its file.

    A process that only read tries once, in case a writer was killed, and does not wait for other processes.
    """
    for database in list(_databases):
        database.close()
    while _files:
        file, wrote = _files.popitem()
        try:
            if Path(f"{file}-wal").exists():
                _checkpoint(file, _PATIENCE_SECONDS if wrote else 0.0)
        except (sqlite3.Error, TimeoutError) as error:
            if wrote:
                log.warning(
                    "warning: the latest rows are still in %s-wal: %s; "
                    "the next warpmill command to end moves them, so do not copy the file alone before that",
                    file,
                    error,
                )
