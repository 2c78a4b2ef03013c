"""Keeping the lease on a claimed chunk, handing the chunk back, and waiting for a database that is down."""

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
from warpmill.models.ledger import Claim

log = logging.getLogger(__name__)

# How long finished results wait for the database to come back. After that the lease runs out and the work is redone.
_PATIENCE_SECONDS = 45.0
Done = TypeVar("Done")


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
def holding(database: Database, claim: Claim, lease: float) -> Iterator[None]:
    """Keep renewing the claim's lease. Hand the chunk back if the machine or the database fails meanwhile."""
    over = threading.Event()

    def renew() -> None:
        while not over.wait(lease / 4):
            with suppress(DatabaseError):
                ledger.renew(database, claim, lease)

    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield
    except (MachineError, DatabaseError):
        with suppress(DatabaseError):
            ledger.release(database, claim)
        raise
    finally:
        over.set()
        thread.join()


def retried(claim: Claim, store: Callable[[], Done]) -> Done:
    """Call `store`, and keep trying for a while if the database fails, so that finished work is not thrown away."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return store()
        except DatabaseError as error:
            if time.monotonic() > deadline:
                raise
            log.warning("chunk %d waits to be stored: %s", claim.chunk_id, error)
            time.sleep(1.0)
