"""Choosing which chunks should have a message on a queue now."""

import heapq
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, func, select, update

from warpmill.models import ledger
from warpmill.models.database import SWEEP_LOCK, Database, lock, now
from warpmill.models.job_records import Job
from warpmill.models.jobs import job_from
from warpmill.models.sources import SCORING
from warpmill.models.states import ChunkState
from warpmill.models.tables import chunks, jobs, progress
from warpmill.models.versions import Versions
from warpmill.models.workers import live_workers
from warpmill.targets import Queue, target_named

# Messages kept waiting on a queue. More would not feed the workers better, and would make a new job wait longer.
_WAITING_PER_SLOT = 2
_LEAST_WAITING = 8
# Time for a message to be published after its commit, or claimed after it is taken.
_GRACE_SECONDS = 3.0


@dataclass(frozen=True, kw_only=True)
class Ticket:
    chunk: int
    job: int
    queue: Queue
    # Positions, in a job that has no seeds.
    seeds: range


def plan(database: Database, versions: Versions, queue_lengths: Callable[[], dict[Queue, int]]) -> list[Ticket]:
    """Expire leases, and mark the chunks to publish as queued. Nothing if another process is doing the same."""
    with database.transaction() as connection:
        if not lock(connection, SWEEP_LOCK, wait=False):
            return []
        ledger.expire(connection)
        live = live_workers(connection)
        ids = []
        for queue, length in queue_lengths().items():
            _reopen_lost(connection, queue, length)
            slots = sum(worker.slots for worker in live if worker.serves(queue))
            ids += _choose(connection, queue, versions, max(_LEAST_WAITING, _WAITING_PER_SLOT * slots) - length)
        if not ids:
            return []
        waiting = update(chunks).where(chunks.c.id.in_(ids), chunks.c.state == ChunkState.PENDING)
        connection.execute(waiting.values(state=ChunkState.QUEUED, queued_at=now(connection)))
        columns = (
            *chunks.c["id", "job_id", "target", "count"],
            SCORING,
            func.coalesce(jobs.c.seed, 0) + chunks.c.start,
        )
        found = connection.execute(select(*columns).where(jobs.c.id == chunks.c.job_id, chunks.c.id.in_(ids)))
        tickets = {
            chunk: Ticket(
                chunk=chunk, job=job, queue=Queue(target_named(name), bool(scoring)), seeds=range(first, first + count)
            )
            for chunk, job, name, count, scoring, first in found
        }
        return [tickets[chunk] for chunk in ids]


def _feeds(queue: Queue) -> ColumnElement[bool]:
    return SCORING if queue.scoring else ~SCORING


def _reopen_lost(connection: Connection, queue: Queue, queue_length: int) -> None:
    """A queue is first in, first out: if it holds n messages, all but the n newest queued chunks have lost theirs."""
    queued = select(chunks.c.id, chunks.c.queued_at < now(connection) - _GRACE_SECONDS).filter_by(
        state=ChunkState.QUEUED, target=queue.target.name
    )
    queued = queued.where(jobs.c.id == chunks.c.job_id, _feeds(queue))
    older = connection.execute(queued.order_by(chunks.c.queued_at.desc(), chunks.c.id.desc()).offset(queue_length))
    if lost := [chunk for chunk, overdue in older if overdue]:
        connection.execute(
            update(chunks)
            .where(chunks.c.id.in_(lost), chunks.c.state == ChunkState.QUEUED)
            .values(state=ChunkState.PENDING)
        )


def _choose(connection: Connection, queue: Queue, versions: Versions, free_places: int) -> list[int]:
    """Each place goes to the job with the fewest chunks under way, so that no job waits for another to end."""
    if free_places <= 0:
        return []
    target = queue.target.name
    active = (
        select(jobs, (progress.c.total - progress.c.cut).label("uncut"))
        .join(progress)
        .where(jobs.c.fleet, ~jobs.c.cancelled, _feeds(queue), progress.c.target == target, progress.c.remaining > 0)
    )
    open_chunks = select(chunks.c.job_id, chunks.c.id, chunks.c.state).where(
        chunks.c.target == target, chunks.c.state.in_((ChunkState.PENDING, ChunkState.QUEUED, ChunkState.RUNNING))
    )
    under_way, pending = Counter[int](), dict[int, list[int]]()
    for job_id, chunk, state in connection.execute(open_chunks.order_by(chunks.c.id)):
        if state == ChunkState.PENDING:
            pending.setdefault(job_id, []).append(chunk)
        else:
            under_way[job_id] += 1
    candidates: dict[int, Job] = {}
    places: list[tuple[int, int]] = []
    for row in connection.execute(active).all():
        job = candidates[row.id] = job_from(row)
        if not job.suits(versions):
            continue
        left = len(pending.get(job.id, ())) + ledger.uncut_chunks(job, row.uncut)
        places += [(under_way[job.id] + turn, job.id) for turn in range(min(free_places, left))]
    order = [job_id for _, job_id in heapq.nsmallest(free_places, places)]
    for job_id, share in Counter(order).items():
        ready = pending.setdefault(job_id, [])
        if share > len(ready):
            ready += ledger.cut(connection, candidates[job_id], target, share - len(ready))
    return [pending[job_id].pop(0) for job_id in order]
