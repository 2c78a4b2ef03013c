"""The sweep: finding lost messages, and marking the chunks that should have a message on a queue now."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection, func, select, update

from warpmill.models import ledger
from warpmill.models.database import SWEEP_LOCK, Database, lock, now
from warpmill.models.sources import SCORING
from warpmill.models.tables import chunks, jobs
from warpmill.models.workers import live_workers
from warpmill.producer import scheduler as turns
from warpmill.records.states import ChunkState
from warpmill.records.targets import Queue, target_named
from warpmill.records.versions import Versions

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
            serving = [worker for worker in live if worker.serves(queue)]
            places = max(_LEAST_WAITING, _WAITING_PER_SLOT * sum(worker.slots for worker in serving))
            abilities = turns.Abilities(versions, sandbox=not serving or any(worker.sandbox for worker in serving))
            ids += turns.choose(connection, queue, abilities, places, free=places - length)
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


def _reopen_lost(connection: Connection, queue: Queue, queue_length: int) -> None:
    """A queue is first in, first out: if it holds n messages, all but the n newest queued chunks have lost theirs."""
    queued = select(chunks.c.id, chunks.c.queued_at < now(connection) - _GRACE_SECONDS).filter_by(
        state=ChunkState.QUEUED, target=queue.target.name
    )
    queued = queued.where(jobs.c.id == chunks.c.job_id, turns.feeds(queue))
    older = connection.execute(queued.order_by(chunks.c.queued_at.desc(), chunks.c.id.desc()).offset(queue_length))
    if lost := [chunk for chunk, overdue in older if overdue]:
        connection.execute(
            update(chunks)
            .where(chunks.c.id.in_(lost), chunks.c.state == ChunkState.QUEUED)
            .values(state=ChunkState.PENDING)
        )
