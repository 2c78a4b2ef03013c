"""The ledger: cutting, claiming, finishing and taking back chunks. docs/operations.md draws the state machine.

Every change is one conditional UPDATE, so a doubled message or a worker that wakes too late changes nothing.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Update, case, func, insert, select, update

from warpmill.models import answers, store, twins
from warpmill.models.database import SWEEP_LOCK, Database, lock, now
from warpmill.models.jobs import Job, load_job
from warpmill.models.sources import Seeded
from warpmill.models.tables import IS_PENDING, IS_PENDING_IN_PROGRESS, IS_TRUSTED, chunks, progress
from warpmill.records.results import ChunkResult
from warpmill.records.states import ChunkState, Outcome
from warpmill.records.targets import Target, target_named
from warpmill.records.versions import Versions

# A chunk that has outlasted this many workers is given up, in case it is what kills them.
MAX_EXPIRED_LEASES = 10


@dataclass(frozen=True, kw_only=True)
class Claim:
    """The right to finish a chunk, good while the chunk's attempt number is still this one."""

    chunk_id: int
    attempt: int
    job: Job
    target: Target
    positions: range


def _progress_of(job_id: int, target: str) -> Update:
    return update(progress).where(progress.c.job_id == job_id, progress.c.target == target)


def _advance(job_id: int, target: str, finished: int, **added: float) -> Update:
    totals = {name: progress.c[name] + amount for name, amount in added.items()}
    left = progress.c.remaining - finished
    still_waiting = case((left > 0, progress.c.waiting_since))
    return _progress_of(job_id, target).values(remaining=left, waiting_since=still_waiting, **totals)


def cut(connection: Connection, job: Job, target: str, wanted: int) -> list[int]:
    """Add up to `wanted` pending chunks to a job, and return their ids. The caller holds SWEEP_LOCK."""
    size = job.chunk_size
    marks = select(*progress.c["cut", "trusted", "total"]).filter_by(job_id=job.id, target=target)
    first, trusted, total = connection.execute(marks).one()
    # No chunk holds both kernels that need the sandbox and kernels that do not.
    end = min(trusted if first < trusted else total, first + wanted * size)
    if end == first:
        return []
    connection.execute(_progress_of(job.id, target).values(cut=end))
    rows = [
        {
            "job_id": job.id,
            "target": target,
            "start": start,
            "count": min(size, end - start),
            "state": ChunkState.PENDING,
        }
        for start in range(first, end, size)
    ]
    return sorted(connection.scalars(insert(chunks).returning(chunks.c.id), rows))


def ready(connection: Connection, job: Job, target: str, wanted: int) -> list[int]:
    """Return the ids of up to `wanted` pending chunks, cutting more as needed. The caller holds SWEEP_LOCK.

    Those whose twin is busy are passed over while there are others, so that they can use its work. Then the last of
    them come first, since their twins will be the last to start.
    """
    pending = select(chunks.c.id).filter_by(job_id=job.id, target=target).where(IS_PENDING)
    free = pending.where(~twins.is_busy(job, target)).order_by(chunks.c.id)
    found = list(connection.scalars(free.limit(wanted)))
    while len(found) < wanted and (new := cut(connection, job, target, wanted - len(found))):
        found += connection.scalars(free.where(chunks.c.id.in_(new)))
    if len(found) < wanted:
        rest = pending.where(chunks.c.id.not_in(found)).order_by(chunks.c.id.desc())
        found += connection.scalars(rest.limit(wanted - len(found)))
    return found


def _take(connection: Connection, chunk_id: int, worker: str, lease: float) -> Claim | None:
    waiting = update(chunks).where(chunks.c.state.in_((ChunkState.PENDING, ChunkState.QUEUED)), chunks.c.id == chunk_id)
    taken = waiting.values(
        state=ChunkState.RUNNING, attempt=chunks.c.attempt + 1, lease_ends_at=now(connection) + lease, worker=worker
    )
    row = connection.execute(taken.returning(chunks)).mappings().first()
    if row is None:
        return None
    job = load_job(connection, row["job_id"])
    positions = range(row["start"], row["start"] + row["count"])
    return Claim(
        chunk_id=row["id"], attempt=row["attempt"], job=job, target=target_named(row["target"]), positions=positions
    )


def claim(
    database: Database,
    chunk_id: int,
    target: Target,
    versions: Versions,
    worker: str,
    lease: float,
    scores: bool = False,
    sandbox: bool = False,
) -> Claim | None:
    """Claim a chunk for a fleet worker. None if it is taken, done or cancelled, or needs what the worker lacks."""
    with database.transaction() as connection:
        wanted = select(chunks.c.job_id).filter_by(id=chunk_id, target=target.name)
        job_id = connection.scalar(wanted if sandbox else wanted.join(progress).where(IS_TRUSTED))
        job = None if job_id is None else load_job(connection, job_id)
        suitable = job and job.fleet and not job.cancelled and job.suits(versions) and (scores or not job.is_scoring)
        taken = _take(connection, chunk_id, worker, lease) if suitable else None
        if taken is None:
            # Its message is used up. If it still waits, let a worker that can do it publish it again.
            connection.execute(
                update(chunks).filter_by(id=chunk_id, state=ChunkState.QUEUED).values(state=ChunkState.PENDING)
            )
        return taken


def claim_next(database: Database, job_id: int, worker: str, lease: float) -> Claim | None:
    """Claim a local job's next chunk, of the target that has more chunks waiting."""
    with database.transaction() as connection:
        lock(connection, SWEEP_LOCK)
        job = load_job(connection, job_id)
        if job.cancelled:
            return None
        waiting = _count_waiting(connection, job)
        found = ready(connection, job, max(waiting, key=waiting.__getitem__), 1)
        return _take(connection, found[0], worker, lease) if found else None


def _count_waiting(connection: Connection, job: Job) -> dict[str, int]:
    """Count each target's chunks that are pending or still to be cut."""
    pending = select(func.count()).where(IS_PENDING_IN_PROGRESS).scalar_subquery()
    query = select(progress.c.target, pending, progress.c.total - progress.c.cut).where(progress.c.job_id == job.id)
    rows = connection.execute(query.order_by(progress.c.target))
    return {target: count + job.count_chunks(uncut) for target, count, uncut in rows}


def _while_held(connection: Connection, held: Claim, **values: Any) -> bool:
    """Update the chunk if the claim is still good, and return whether it was."""
    own = update(chunks).filter_by(id=held.chunk_id, attempt=held.attempt, state=ChunkState.RUNNING)
    # A chunk's id can be given out again: by SQLite after a deletion, or by a standby that had missed some commits.
    own = own.filter_by(job_id=held.job.id, target=held.target.name, start=held.positions.start)
    return connection.execute(own.values(values)).rowcount == 1


def renew(database: Database, held: Claim, lease: float) -> bool:
    with database.transaction() as connection:
        return _while_held(connection, held, lease_ends_at=now(connection) + lease)


def release(database: Database, held: Claim) -> None:
    """Hand a chunk back for another worker. Unlike an expired lease, this does not count towards giving it up."""
    with database.transaction() as connection:
        _while_held(connection, held, state=ChunkState.PENDING)


def finish(database: Database, held: Claim, result: ChunkResult) -> store.Counts | None:
    """Store the results and end the chunk, both or neither. Return None if it has passed to another worker."""
    with database.transaction() as connection:
        if not _while_held(connection, held, state=ChunkState.DONE, finished_at=now(connection)):
            return None
        store.store_kernels(connection, result.entries)
        if isinstance(held.job.spec.source, Seeded):
            store.store_members(connection, held.job.id, held.target, held.positions.start, result.kernel_ids)
        store.store_domains(connection, result.domains)
        counts = store.store_results(connection, held.target, result.kernel_ids, result)
        twins.hand_over(connection, held.job, held.target, held.positions.start, result.handover)
        seconds = {f"{step}_seconds": time for step, time in result.seconds.items()}
        _count(connection, held, counts.outcomes, changed=counts.changed, **seconds)
        return counts


def finish_scoring(
    database: Database, held: Claim, judgements: Mapping[int, str], outcomes: Mapping[Outcome, int]
) -> bool:
    """Store a chunk's scores and end it, both or neither. Return False if it has passed to another worker."""
    with database.transaction() as connection:
        if not _while_held(connection, held, state=ChunkState.DONE, finished_at=now(connection)):
            return False
        answers.store_judgements(connection, held.job.id, held.target.name, judgements)
        _count(connection, held, outcomes)
        return True


def _count(connection: Connection, held: Claim, outcomes: Mapping[Outcome, int], **more: float) -> None:
    """Add a chunk's outcomes to the job's counters. Call it last, since all the job's workers lock that row."""
    counts = {outcome.value: outcomes.get(outcome, 0) for outcome in Outcome}
    connection.execute(update(chunks).filter_by(id=held.chunk_id).values(counts))
    connection.execute(_advance(held.job.id, held.target.name, len(held.positions), **counts, **more))


def has_lost_its_lease(connection: Connection) -> ColumnElement[bool]:
    return (chunks.c.state == ChunkState.RUNNING) & (chunks.c.lease_ends_at < now(connection))


def expire(connection: Connection) -> None:
    """Take back the chunks whose lease has ended."""
    overdue = select(chunks).where(has_lost_its_lease(connection))
    # A locked chunk is being finished at this moment.
    for chunk in connection.execute(overdue.with_for_update(skip_locked=True)).mappings().all():
        expiries = chunk["expired_leases"] + 1
        lost = chunk["count"] if expiries >= MAX_EXPIRED_LEASES else 0
        changes = {
            "state": ChunkState.ABANDONED if lost else ChunkState.PENDING,
            "expired_leases": expiries,
            "failed": lost,
        }
        connection.execute(update(chunks).filter_by(id=chunk["id"]).values(changes))
        connection.execute(_advance(chunk["job_id"], chunk["target"], lost, expired_leases=1, failed=lost))


def take_back(database: Database, job: Job, has_ended: Callable[[str], bool]) -> int:
    """Free a local job's chunks whose process has ended, and return how many chunks now wait for a process."""
    with database.transaction() as connection:
        running = select(chunks.c.worker).filter_by(job_id=job.id, state=ChunkState.RUNNING)
        ended = [worker for worker in connection.scalars(running) if has_ended(worker)]
        interrupted = (
            update(chunks).where(chunks.c.worker.in_(ended)).filter_by(job_id=job.id, state=ChunkState.RUNNING)
        )
        connection.execute(interrupted.values(state=ChunkState.PENDING))
        expire(connection)
        return sum(_count_waiting(connection, job).values())
