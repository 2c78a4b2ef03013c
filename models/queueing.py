"""The scheduler's queries: which jobs wait for a queue, which chunks lost their message, and marking chunks queued."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, case, exists, false, func, or_, select, true, update

from warpmill.models import ledger
from warpmill.models.database import SWEEP_LOCK, Database, lock, now
from warpmill.models.jobs import Job, job_from
from warpmill.models.sources import SCORING, Seeded
from warpmill.models.tables import IS_OPEN, IS_PENDING_IN_PROGRESS, IS_TRUSTED, chunks, jobs, progress
from warpmill.models.workers import live_workers
from warpmill.records.states import ChunkState
from warpmill.records.targets import Queue
from warpmill.records.versions import Versions

# Time for a message to be published after its commit, or claimed after it is taken.
_GRACE_SECONDS = 3.0
# Keeps the order of the turns that one sweep gives.
_TICK_SECONDS = 1e-6


class Waiting(NamedTuple):
    """A job, and how many chunks it has ready for a queue."""

    job: Job
    chunks: int


class Ticket(NamedTuple):
    """What a message says about its chunk."""

    chunk: int
    job: int
    queue: Queue
    # Positions, in a job that has no seeds.
    seeds: range


def _feeds(queue: Queue) -> ColumnElement[bool]:
    return SCORING if queue.scoring else ~SCORING


def _is_queued_on(queue: Queue) -> ColumnElement[bool]:
    is_queued = (chunks.c.state == ChunkState.QUEUED) & (chunks.c.target == queue.target.name)
    return is_queued & (jobs.c.id == chunks.c.job_id) & _feeds(queue)


class Sweep:
    """The transaction of the one process that is sweeping. It sees only the jobs that suit its `versions`."""

    def __init__(self, connection: Connection, versions: Versions) -> None:
        self._connection, self._versions = connection, versions
        self.workers = live_workers(connection)

    def reopen_lost(self, queue: Queue, length: int) -> None:
        """Make the chunks whose message was lost pending again.

        A queue is first in, first out. So if it holds n messages, all but the n newest queued chunks have lost theirs.
        """
        is_overdue = chunks.c.queued_at < now(self._connection) - _GRACE_SECONDS
        queued = select(chunks.c.id, is_overdue).where(_is_queued_on(queue))
        older = self._connection.execute(queued.order_by(chunks.c.queued_at.desc(), chunks.c.id.desc()).offset(length))
        if lost := [chunk for chunk, overdue in older if overdue]:
            reopen = update(chunks).where(chunks.c.id.in_(lost)).filter_by(state=ChunkState.QUEUED)
            self._connection.execute(reopen.values(state=ChunkState.PENDING))

    def waiting(self, queue: Queue, sandbox: bool, most: int, below: int | None = None) -> list[Waiting]:
        """List the first jobs that have a chunk ready: by priority, or for those `below` one, by their wait alone."""
        if most <= 0:
            return []
        is_allowed = true() if sandbox else IS_TRUSTED
        pending = select(func.count()).where(IS_PENDING_IN_PROGRESS, is_allowed).scalar_subquery()
        end = progress.c.total if sandbox else progress.c.trusted
        uncut = case((end > progress.c.cut, end - progress.c.cut), else_=0)
        query = select(jobs, uncut.label("uncut"), pending.label("pending")).join(progress)
        query = query.where(IS_OPEN, progress.c.target == queue.target.name, jobs.c.fleet, _feeds(queue))
        query = query.order_by(jobs.c.priority.desc()) if below is None else query.where(jobs.c.priority < below)
        query = query.order_by(progress.c.waiting_since, jobs.c.id).execution_options(yield_per=most)
        with self._connection.execute(query) as rows:
            ready = ((job_from(row), row) for row in rows if row.uncut or row.pending)
            found = (Waiting(job, row.pending + job.count_chunks(row.uncut)) for job, row in ready)
            return list(islice((each for each in found if each.job.suits(self._versions)), most))

    def count_queued_below(self, queue: Queue, priority: int) -> int:
        query = select(func.count()).where(_is_queued_on(queue), jobs.c.priority < priority)
        return self._connection.execute(query).scalar_one()

    def mark_queued(self, queue: Queue, order: Sequence[Job]) -> list[Ticket]:
        """Mark a chunk as queued for each time that a job is listed, and send those jobs to the back of the line."""
        if not order:
            return []
        connection, target, shares, ready = self._connection, queue.target.name, Counter(job.id for job in order), {}
        moment = connection.execute(select(now(connection))).scalar_one()
        for last_turn, job in {job.id: (turn, job) for turn, job in enumerate(order)}.values():
            ready[job.id] = ledger.ready(connection, job, target, shares[job.id])
            own = update(progress).filter_by(job_id=job.id, target=target).where(IS_OPEN)
            connection.execute(own.values(waiting_since=moment + last_turn * _TICK_SECONDS))
        chosen = {ready[job.id].pop(0): job for job in order if ready[job.id]}
        mark = update(chunks).where(chunks.c.id.in_(chosen)).filter_by(state=ChunkState.PENDING)
        mark = mark.values(state=ChunkState.QUEUED, queued_at=now(connection))
        marked = connection.execute(mark.returning(*chunks.c["id", "start", "count"]))
        positions = {chunk: range(start, start + count) for chunk, start, count in marked}
        return [_ticket(chunk, job, queue, positions[chunk]) for chunk, job in chosen.items() if chunk in positions]


def _ticket(chunk: int, job: Job, queue: Queue, positions: range) -> Ticket:
    source = job.spec.source
    return Ticket(chunk, job.id, queue, source.seeds(positions) if isinstance(source, Seeded) else positions)


def may_need_sweep(database: Database, queues: Sequence[Queue]) -> bool:
    """Whether a lease has ended, or a chunk for one of these queues has yet to be claimed.

    This is one small query, and it is true whenever a sweep could take back a lease or publish to those queues.
    """

    def is_for_one(target: ColumnElement[str]) -> ColumnElement[bool]:
        return or_(false(), *((target == queue.target.name) & _feeds(queue) for queue in queues))

    pending = exists().where(IS_PENDING_IN_PROGRESS)
    unpublished = exists().where(IS_OPEN, jobs.c.id == progress.c.job_id, jobs.c.fleet, is_for_one(progress.c.target))
    unpublished = unpublished.where((progress.c.cut < progress.c.total) | pending)
    # Its message may be lost.
    queued = exists().where(chunks.c.state == ChunkState.QUEUED, jobs.c.id == chunks.c.job_id)
    with database.snapshot() as connection:
        expired = exists().where(ledger.has_lost_its_lease(connection))
        return bool(connection.scalar(select(expired | unpublished | queued.where(is_for_one(chunks.c.target)))))


@contextmanager
def sweeping(database: Database, versions: Versions, wait: bool) -> Iterator[Sweep | None]:
    """Begin a sweep by taking back expired leases. Gives None if another process is sweeping, unless told to `wait`."""
    with database.transaction() as connection:
        if lock(connection, SWEEP_LOCK, wait):
            ledger.expire(connection)
            yield Sweep(connection, versions)
        else:
            yield None
