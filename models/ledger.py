"""The life of a chunk. docs/operations.md draws the state machine.

Every change is one conditional UPDATE, so a doubled message or a worker that wakes too late changes nothing.
"""

from collections.abc import Callable
from typing import Any

from sqlalchemy import ColumnElement, Connection, Update, case, exists, func, insert, select, update

from warpmill.models.database import SWEEP_LOCK, Database, lock, now
from warpmill.models.jobs import load_job
from warpmill.models.records import ChunkResult, Claim, Job, Versions
from warpmill.models.store import store_result
from warpmill.models.tables import OUTCOMES, chunks, jobs, progress

# A chunk that has outlasted this many workers is given up, in case it is what kills them.
MAX_EXPIRED_LEASES = 10


def _progress_of(job_id: int, target: str) -> Update:
    return update(progress).where(progress.c.job_id == job_id, progress.c.target == target)


def uncut_chunks(job: Job, already_cut: int) -> int:
    return -((already_cut - job.selection.count) // job.chunk_size)


def cut(connection: Connection, job: Job, target: str, wanted: int) -> list[int]:
    """Make up to `wanted` more chunks, pending. The caller holds SWEEP_LOCK."""
    size, total = job.chunk_size, job.selection.count
    first = connection.execute(select(progress.c.cut).filter_by(job_id=job.id, target=target)).scalar_one()
    end = min(total, first + wanted * size)
    if end == first:
        return []
    connection.execute(_progress_of(job.id, target).values(cut=end))
    rows = [
        {"job_id": job.id, "target": target, "start": start, "count": min(size, total - start), "state": "pending"}
        for start in range(first, end, size)
    ]
    return sorted(connection.scalars(insert(chunks).returning(chunks.c.id), rows))


def _take(connection: Connection, worker: str, lease: float, *conditions: ColumnElement[bool]) -> Claim | None:
    waiting = update(chunks).where(chunks.c.state.in_(("pending", "queued")), *conditions)
    taken = waiting.values(state="running", attempt=chunks.c.attempt + 1, moment=now(connection) + lease, worker=worker)
    row = connection.execute(taken.returning(chunks)).mappings().first()
    if row is None:
        return None
    job = load_job(connection, row["job_id"])
    return Claim(row["id"], row["attempt"], job, row["target"], row["start"], row["count"])


def claim(
    database: Database, chunk_id: int, target: str, versions: Versions, worker: str, lease: float
) -> Claim | None:
    """For a fleet worker. None if the chunk is taken, done, cancelled, or for other versions than the worker's."""
    suitable = exists().where(
        jobs.c.id == chunks.c.job_id,
        jobs.c.fleet,
        ~jobs.c.cancelled,
        jobs.c.generator_version == versions.generator,
        jobs.c.warp_version == versions.warp,
    )
    with database.transaction() as connection:
        taken = _take(connection, worker, lease, chunks.c.id == chunk_id, chunks.c.target == target, suitable)
        if taken is None:
            # Its message is used up. If it still waits, let a worker that can do it publish it again.
            connection.execute(update(chunks).filter_by(id=chunk_id, state="queued").values(state="pending"))
        return taken


def claim_next(database: Database, job_id: int, worker: str, lease: float, head_start: int) -> Claim | None:
    """For a local process. `cpu` keeps `head_start` chunks ahead, so that `cuda` finds its test cases made."""
    with database.transaction() as connection:
        lock(connection, SWEEP_LOCK)
        job = load_job(connection, job_id)
        if job.cancelled:
            return None
        chunk_id = connection.scalar(select(chunks.c.id).filter_by(job_id=job_id, state="pending").limit(1))
        behind = progress.c.cut + case((progress.c.target == "cpu", 0), else_=head_start * job.chunk_size)
        uncut = select(progress.c.target).where(progress.c.job_id == job_id, progress.c.cut < job.selection.count)
        if chunk_id is None and (target := connection.scalar(uncut.order_by(behind).limit(1))):
            (chunk_id,) = cut(connection, job, target, 1)
        return None if chunk_id is None else _take(connection, worker, lease, chunks.c.id == chunk_id)


def _while_held(connection: Connection, held: Claim, **values: Any) -> bool:
    own = update(chunks).filter_by(id=held.chunk_id, attempt=held.attempt, state="running")
    return connection.execute(own.values(values)).rowcount == 1


def renew(database: Database, held: Claim, lease: float) -> bool:
    with database.transaction() as connection:
        return _while_held(connection, held, moment=now(connection) + lease)


def release(database: Database, held: Claim) -> None:
    """Hand a chunk back. That does not count against it."""
    with database.transaction() as connection:
        _while_held(connection, held, state="pending")


def finish(database: Database, held: Claim, result: ChunkResult) -> bool:
    """Store the results and end the chunk, both or neither. False if the chunk has passed to someone else."""
    counts = {outcome: result.count(outcome) for outcome in OUTCOMES}
    added = {**counts, **{f"{stage}_seconds": time for stage, time in result.seconds.items()}, "remaining": -held.count}
    with database.transaction() as connection:
        if not _while_held(connection, held, state="done", moment=now(connection), **counts):
            return False
        store_result(connection, held, result)
        # Last, because every worker of the job wants this row.
        totals = {name: progress.c[name] + amount for name, amount in added.items()}
        connection.execute(_progress_of(held.job.id, held.target).values(totals))
        return True


def expire(connection: Connection) -> None:
    """Take back the chunks whose lease has ended."""
    overdue = select(chunks).where(chunks.c.state == "running", chunks.c.moment < now(connection))
    # A locked chunk is being finished at this moment.
    for chunk in connection.execute(overdue.with_for_update(skip_locked=True)).mappings().all():
        expiries = chunk["expired_leases"] + 1
        lost = chunk["count"] if expiries >= MAX_EXPIRED_LEASES else 0
        changes = {"state": "abandoned" if lost else "pending", "expired_leases": expiries, "failed": lost}
        connection.execute(update(chunks).filter_by(id=chunk["id"]).values(changes))
        added = {"expired_leases": 1, "failed": lost, "remaining": -lost}
        totals = {name: progress.c[name] + amount for name, amount in added.items()}
        connection.execute(_progress_of(chunk["job_id"], chunk["target"]).values(totals))


def take_back(database: Database, job: Job, has_ended: Callable[[str], bool]) -> int:
    """For a local job: free the chunks of processes that are known to have ended, without waiting for their leases.

    Returns how many chunks then wait for a process.
    """
    with database.transaction() as connection:
        running = select(chunks.c.worker).filter_by(job_id=job.id, state="running")
        ended = [worker for worker in connection.scalars(running) if has_ended(worker)]
        interrupted = update(chunks).where(chunks.c.worker.in_(ended)).filter_by(job_id=job.id, state="running")
        connection.execute(interrupted.values(state="pending"))
        expire(connection)
        pending = connection.execute(select(func.count(chunks.c.id)).filter_by(job_id=job.id, state="pending"))
        cuts = connection.scalars(select(progress.c.cut).filter_by(job_id=job.id))
        return pending.scalar_one() + sum(uncut_chunks(job, done) for done in cuts)
