"""Whose chunks get a queue's free places.

Jobs of the highest priority take turns. An eighth of the places goes to the others, longest waiting first, so that none
starves. Only open jobs are looked at, through their index.
"""

from collections import Counter
from itertools import groupby, islice
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, case, func, select, true, update

from warpmill.models import ledger
from warpmill.models.database import now
from warpmill.models.job_records import Job
from warpmill.models.jobs import job_from
from warpmill.models.sources import SCORING
from warpmill.models.tables import IS_OPEN, IS_PENDING, IS_TRUSTED, chunks, jobs, progress
from warpmill.records.states import ChunkState
from warpmill.records.targets import Queue
from warpmill.records.versions import Versions

_PLACES_FOR_ONE_KEPT = 8
# Keeps the order of the turns that one sweep gives.
_TICK_SECONDS = 1e-6


class Abilities(NamedTuple):
    """What the workers of a queue are taken to have. Chunks that need more are not published."""

    versions: Versions
    sandbox: bool


class _Waiting(NamedTuple):
    job: Job
    chunks: int


def feeds(queue: Queue) -> ColumnElement[bool]:
    return SCORING if queue.scoring else ~SCORING


def _waiting(
    connection: Connection, queue: Queue, abilities: Abilities, most: int, below: int | None = None
) -> list[_Waiting]:
    """The first jobs that have a chunk to give: by priority, or of those below a priority, by their wait alone."""
    same = (chunks.c.job_id == progress.c.job_id, chunks.c.target == progress.c.target)
    pending = select(func.count()).where(*same, IS_PENDING, true() if abilities.sandbox else IS_TRUSTED)
    end = progress.c.total if abilities.sandbox else progress.c.trusted
    uncut = case((end > progress.c.cut, end - progress.c.cut), else_=0)
    query = select(jobs, uncut.label("uncut"), pending.scalar_subquery().label("pending")).join(progress)
    query = query.where(IS_OPEN, progress.c.target == queue.target.name, jobs.c.fleet, feeds(queue))
    query = query.order_by(jobs.c.priority.desc()) if below is None else query.where(jobs.c.priority < below)
    query = query.order_by(progress.c.waiting_since, jobs.c.id).execution_options(yield_per=most)
    with connection.execute(query) as rows:
        found = ((job_from(row), row) for row in rows if row.uncut or row.pending)
        suitable = (
            _Waiting(job, row.pending + ledger.uncut_chunks(job, row.uncut))
            for job, row in found
            if job.suits(abilities.versions)
        )
        return list(islice(suitable, most))


def _in_turns(waiting: list[_Waiting], places: int) -> list[Job]:
    rounds = (job for turn in range(places) for job, left in waiting if turn < left)
    return list(islice(rounds, places))


def _order(connection: Connection, queue: Queue, abilities: Abilities, places: int, free: int) -> list[Job]:
    waiting = _waiting(connection, queue, abilities, free)
    if not waiting:
        return []
    top = waiting[0].job.priority
    lower = select(func.count()).where(chunks.c.job_id == jobs.c.id, jobs.c.priority < top, feeds(queue))
    lower = lower.where(chunks.c.state == ChunkState.QUEUED, chunks.c.target == queue.target.name)
    owed = min(free, places // _PLACES_FOR_ONE_KEPT - connection.execute(lower).scalar_one())
    kept = _in_turns(_waiting(connection, queue, abilities, owed, below=top), owed) if owed > 0 else []
    order: list[Job] = []
    for _, equals in groupby(waiting, lambda each: each.job.priority):
        rest = [_Waiting(job, left - kept.count(job)) for job, left in equals]
        order += _in_turns(rest, free - len(kept) - len(order))
    return order + kept


def choose(connection: Connection, queue: Queue, abilities: Abilities, places: int, free: int) -> list[int]:
    """Pending chunks for the free ones of a queue's places, in order. The caller holds SWEEP_LOCK."""
    order = _order(connection, queue, abilities, places, free) if free > 0 else []
    target, shares, ready = queue.target.name, Counter(job.id for job in order), {}
    moment = connection.execute(select(now(connection))).scalar_one()
    for position, job in {job.id: (position, job) for position, job in enumerate(order)}.values():
        pending = select(chunks.c.id).filter_by(job_id=job.id, target=target).where(IS_PENDING)
        found = list(connection.scalars(pending.order_by(chunks.c.id).limit(shares[job.id])))
        ready[job.id] = found + ledger.cut(connection, job, target, shares[job.id] - len(found))
        own = update(progress).filter_by(job_id=job.id, target=target).where(IS_OPEN)
        connection.execute(own.values(waiting_since=moment + position * _TICK_SECONDS))
    return [ready[job.id].pop(0) for job in order if ready[job.id]]
