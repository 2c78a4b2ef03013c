"""Working a claimed chunk: keeping its lease, and then finishing it or handing it back."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from warpmill.compiler.protocol import MachineError
from warpmill.models import ledger
from warpmill.models.database import Database, DatabaseError, OutageError
from warpmill.models.job_records import Claim
from warpmill.models.store import Counts
from warpmill.records.results import ChunkResult
from warpmill.worker.compilers import Compilers
from warpmill.worker.pipeline import process_chunk

log = logging.getLogger(__name__)

# How long finished results wait for the database to come back. After that the lease runs out and the work is redone.
_PATIENCE_SECONDS = 45.0
Done = TypeVar("Done")
Stored = TypeVar("Stored")


def holder_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def has_ended(holder: str) -> bool:
    """Whether the holder is a process of this machine that no longer runs."""
    host, _, pid = holder.rpartition(":")
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][:1]
    except OSError:
        state = "Z"
    return host == socket.gethostname() and state == "Z"


def through_outage(action: Callable[[], Done]) -> Done:
    """Call `action` again and again until Postgres is back from a restart or a failover, and return its result."""
    trouble = ""
    while True:
        try:
            return action()
        except OutageError as error:
            if str(error) != trouble:
                log.warning("%s; trying again", error)
            trouble = str(error)
        time.sleep(1.0)


@contextmanager
def _renewing(database: Database, claim: Claim, lease: float) -> Iterator[None]:
    over = threading.Event()

    def renew() -> None:
        while not over.wait(lease / 4):
            with suppress(DatabaseError):
                ledger.renew(database, claim, lease)

    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def under_lease(
    database: Database, claim: Claim, lease: float, do: Callable[[], Done], finish: Callable[[Done], Stored]
) -> Stored:
    try:
        with _renewing(database, claim, lease):
            result = do()
    except (MachineError, DatabaseError):
        with suppress(DatabaseError):
            ledger.release(database, claim)
        raise
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return finish(result)
        except DatabaseError as error:
            if time.monotonic() > deadline:
                raise
            log.warning("chunk %d waits to be stored: %s", claim.chunk_id, error)
            time.sleep(1.0)


def work(database: Database, claim: Claim, compilers: Compilers, lease: float) -> tuple[ChunkResult, Counts] | None:
    """None if the chunk had passed to another worker by the time it was done."""

    def finish(result: ChunkResult) -> tuple[ChunkResult, Counts] | None:
        counts = ledger.finish(database, claim, result)
        return None if counts is None else (result, counts)

    return under_lease(database, claim, lease, lambda: process_chunk(database, claim, compilers), finish)
