"""A whole job on this machine: a pool of processes that claim its chunks from the ledger."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from warpmill.errors import WarpmillError
from warpmill.models import ledger
from warpmill.models.database import Database
from warpmill.models.job_records import Job
from warpmill.models.status import JobStatus, job_status
from warpmill.system.forking import follow
from warpmill.system.scratch import remove_abandoned
from warpmill.system.settings import Settings
from warpmill.worker.compilers import Compilers
from warpmill.worker.lease import has_ended, holder_name, through_outage, work

_LEASE_SECONDS = 60.0
_POLL_SECONDS = 1.0
# Pool processes that may fail in a row, for each place in the pool, before the run gives up.
_FAILURES_IN_A_ROW = 3


def _pool_process(compilers: Compilers, job_id: int, size: int, parent: int, errors: Connection) -> None:
    follow(parent)
    database = Database(compilers.trusted.settings.database_url)
    try:
        with closing(compilers):
            while claim := ledger.claim_next(database, job_id, holder_name(), _LEASE_SECONDS, head_start=size):
                work(database, claim, compilers, _LEASE_SECONDS)
    except WarpmillError as error:
        errors.send(str(error)[:2000])
        raise SystemExit(1) from None
    finally:
        database.close()


def run_locally(
    settings: Settings,
    database: Database,
    job: Job,
    size: int,
    gpus: Sequence[int],
    sandbox: bool,
    on_progress: Callable[[JobStatus], None],
) -> JobStatus:
    """Returns when the job is done or cancelled. Stopped at any moment, it loses only the chunks in hand."""
    context = multiprocessing.get_context("fork")
    errors, error_sink = context.Pipe(duplex=False)
    pool: dict[int, BaseProcess] = {}
    failures, finished, cause = 0, 0, "pool processes keep dying"
    try:
        while True:
            for place in [place for place, process in pool.items() if not process.is_alive()]:
                failures += pool.pop(place).exitcode != 0
            while errors.poll():
                cause = errors.recv()
            waiting = through_outage(lambda: ledger.take_back(database, job, has_ended))
            status = through_outage(lambda: job_status(database, job.id))
            on_progress(status)
            if status.state.is_over:
                for process in pool.values():
                    process.join(timeout=5.0)
                return status
            if status.done + status.failed > finished:
                failures, finished = 0, status.done + status.failed
            if failures >= _FAILURES_IN_A_ROW * size:
                raise WarpmillError(f"{cause}; the same command will go on from here")
            for place in [place for place in range(size) if place not in pool][:waiting]:
                # A connection must not cross a fork.
                database.close()
                compilers = Compilers(settings, gpus[place % len(gpus)] if gpus else None, sandbox)
                pool[place] = context.Process(
                    target=_pool_process, args=(compilers, job.id, size, os.getpid(), error_sink)
                )
                pool[place].start()
            wait([process.sentinel for process in pool.values()], timeout=_POLL_SECONDS)
    finally:
        for process in pool.values():
            process.kill()
            process.join()
        remove_abandoned(settings.scratch_dir)
