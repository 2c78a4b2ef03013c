"""Doing a whole job on this machine, with a pool of processes that claim its chunks from the ledger."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection, wait

from warpmill.compiler.cards import CardError
from warpmill.errors import WarpmillError
from warpmill.models import ledger
from warpmill.models.database import Database
from warpmill.models.jobs import Job
from warpmill.models.status import JobStatus, job_status
from warpmill.records.states import CheckLevel
from warpmill.records.targets import CUDA
from warpmill.system.processes import Child, end_with_parent
from warpmill.system.scratch import remove_abandoned
from warpmill.system.settings import Settings
from warpmill.worker.cards import Cards
from warpmill.worker.lease import has_ended, holder_name, through_outage
from warpmill.worker.pipeline import Compilers, work

log = logging.getLogger(__name__)

_LEASE_SECONDS = 60.0
_POLL_SECONDS = 1.0
# Pool processes that may fail in a row, for each place in the pool, before the run gives up.
_FAILURES_IN_A_ROW = 3


def _work_until_done(compilers: Compilers, cards: Cards, job_id: int, parent: int, connection: Connection) -> None:
    """In a pool process: work until no chunk is left. Then send None, or else the error that stopped it."""
    end_with_parent(parent)
    try:
        with closing(Database(compilers.trusted.settings.database_url)) as database, closing(compilers):
            while claim := ledger.claim_next(database, job_id, holder_name(), _LEASE_SECONDS):
                with cards.counting_failures(compilers.trusted.gpu if claim.target.for_gpu else None):
                    work(database, claim, compilers, _LEASE_SECONDS)
    except WarpmillError as error:
        connection.send((CardError if isinstance(error, CardError) else WarpmillError)(str(error)[:2000]))
    else:
        connection.send(None)


def _ending_of(child: Child) -> WarpmillError | None:
    """Collect a pool process that has ended, and return its error if it had one."""
    with closing(child), suppress(EOFError, OSError):
        error: WarpmillError | None = child.connection.recv()
        return error
    return WarpmillError("pool processes keep dying")


def _proven_cards(settings: Settings, gpus: Sequence[int], status: JobStatus) -> Cards:
    """Try the cards before any work is done for them, if the job has something left to launch there."""
    cards = Cards(settings, gpus)
    if status.remaining.get(CUDA.name) and status.job.spec.level is CheckLevel.RUN:
        for error in cards.prove_all():
            log.warning("%s. The other cards do its work", error)
    return cards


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
    errors: list[WarpmillError] = []
    cards, finished = _proven_cards(settings, gpus, through_outage(lambda: job_status(database, job.id))), 0
    set_aside = cards.set_aside
    try:
        while True:
            for place in [place for place, child in pool.items() if child.connection.poll()]:
                error = _ending_of(pool.pop(place))
                if not isinstance(error, CardError):
                    errors += filter(None, [error])
                elif cards.all_set_aside:
                    raise WarpmillError(f"{error}; the same command will go on from here")
                elif cards.set_aside != set_aside:
                    log.warning("%s. The other cards do its work", error)
                    set_aside = cards.set_aside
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
                compilers = Compilers(settings, cards.card_for(place), sandbox)
                pool[place] = Child.fork(partial(_work_until_done, compilers, cards, job.id, os.getpid()))
            wait([child.connection for child in pool.values()], timeout=_POLL_SECONDS)
    finally:
        for child in pool.values():
            child.close()
        remove_abandoned(settings.scratch_dir)
