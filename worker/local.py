"""Doing a whole job on this machine, with a pool of processes that claim its chunks from the ledger."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection, wait

from warpmill.errors import WarpmillError
from warpmill.models import ledger
from warpmill.models.database import Database
from warpmill.models.jobs import Job
from warpmill.models.status import JobStatus, job_status
from warpmill.system.processes import Child, end_with_parent
from warpmill.system.scratch import remove_abandoned
from warpmill.system.settings import Settings
from warpmill.worker.lease import has_ended, holder_name, through_outage
from warpmill.worker.pipeline import Compilers, work

_LEASE_SECONDS = 60.0
_POLL_SECONDS = 1.0
# Pool processes that may fail in a row, for each place in the pool, before the run gives up.
_FAILURES_IN_A_ROW = 3


def _work_until_done(compilers: Compilers, job_id: int, size: int, parent: int, connection: Connection) -> None:
    """In a pool process: work until no chunk is left. Then send None, or else the error that stopped it."""
    end_with_parent(parent)
    try:
        with closing(Database(compilers.trusted.settings.database_url)) as database, closing(compilers):
            while claim := ledger.claim_next(database, job_id, holder_name(), _LEASE_SECONDS, head_start=size):
                work(database, claim, compilers, _LEASE_SECONDS)
    except WarpmillError as error:
        connection.send(str(error)[:2000])
    else:
        connection.send(None)


def _ending_of(child: Child) -> str | None:
    """Collect a pool process that has ended, and return its error if it had one."""
    with closing(child), suppress(EOFError, OSError):
        error: str | None = child.connection.recv()
        return error
    return "pool processes keep dying"


def run_locally(
    settings: Settings,
    database: Database,
    job: Job,
    size: int,
    gpus: Sequence[int],
    sandbox: bool,
    on_progress: Callable[[JobStatus], None],
) -> JobStatus:
    """Work until the job is done or cancelled. Stopped at any moment, it loses only the chunks in hand."""
    pool: dict[int, Child] = {}
    errors: list[str] = []
    finished = 0
    try:
        while True:
            for place in [place for place, child in pool.items() if child.connection.poll()]:
                errors += filter(None, [_ending_of(pool.pop(place))])
            waiting = through_outage(lambda: ledger.take_back(database, job, has_ended))
            status = through_outage(lambda: job_status(database, job.id))
            on_progress(status)
            if status.state.is_over:
                for child in pool.values():
                    child.exit_code(5.0)
                return status
            if status.done + status.failed > finished:
                errors, finished = [], status.done + status.failed
            if len(errors) >= _FAILURES_IN_A_ROW * size:
                raise WarpmillError(f"{errors[-1]}; the same command will go on from here")
            for place in [place for place in range(size) if place not in pool][:waiting]:
                # A database connection must not cross a fork.
                database.close()
                compilers = Compilers(settings, gpus[place % len(gpus)] if gpus else None, sandbox)
                pool[place] = Child.fork(partial(_work_until_done, compilers, job.id, size, os.getpid()))
            wait([child.connection for child in pool.values()], timeout=_POLL_SECONDS)
    finally:
        for child in pool.values():
            child.close()
        remove_abandoned(settings.scratch_dir)
