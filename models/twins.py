"""Twins: a job's two chunks that hold the same kernels, one for each target.

The twin that runs first does the work that both need. It stores the kernels and their test cases, and leaves a handover
with the rest. So the ledger keeps twins from running at the same time, for as long as the job has other work.
"""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, delete, exists, false, select

from warpmill.models.database import Database, upsert
from warpmill.models.jobs import Job
from warpmill.models.tables import chunks, handovers
from warpmill.records.states import ChunkState
from warpmill.records.targets import Target, target_named


@dataclass(frozen=True, kw_only=True)
class Twin:
    """How far a chunk's twin has come."""

    target: Target
    has_begun: bool
    is_done: bool
    # What it left for this chunk.
    handover: str | None


def _twin_target(job: Job, target: Target) -> Target | None:
    return next((other for other in job.spec.targets if other != target), None) if job.has_twins else None


def is_busy(job: Job, target: str) -> ColumnElement[bool]:
    """In SQL, whether the twin of a chunk of this job and target is queued or running."""
    if (other := _twin_target(job, target_named(target))) is None:
        return false()
    twin = chunks.alias()
    same = (twin.c.job_id == job.id, twin.c.target == other.name, twin.c.start == chunks.c.start)
    return exists().where(*same, twin.c.state.in_((ChunkState.QUEUED, ChunkState.RUNNING)))


def _state(connection: Connection, job: Job, target: Target, start: int) -> str | None:
    own = select(chunks.c.state).filter_by(job_id=job.id, target=target.name, start=start)
    state: str | None = connection.scalar(own)
    return state


def _has_begun(state: str | None) -> bool:
    return state not in (None, ChunkState.PENDING, ChunkState.QUEUED)


def twin_of(database: Database, job: Job, target: Target, start: int) -> Twin | None:
    """Look up the twin of the chunk that starts at this position. Return None if the job has no twins."""
    if (other := _twin_target(job, target)) is None:
        return None
    with database.snapshot() as connection:
        state = _state(connection, job, other, start)
        left = select(handovers.c.handover).filter_by(job_id=job.id, target=target.name, start=start)
        is_done = state == ChunkState.DONE
        handover = connection.scalar(left.execution_options(binary_results=True)) if is_done else None
    return Twin(target=other, has_begun=_has_begun(state), is_done=is_done, handover=handover)


def hand_over(connection: Connection, job: Job, target: Target, start: int, handover: str | None) -> None:
    """As a chunk finishes: drop what was left for it, and leave this for its twin, unless that has begun."""
    if (other := _twin_target(job, target)) is None:
        return
    connection.execute(delete(handovers).filter_by(job_id=job.id, target=target.name, start=start))
    if handover and not _has_begun(_state(connection, job, other, start)):
        row = {"job_id": job.id, "target": other.name, "start": start, "handover": handover}
        connection.execute(upsert(connection, handovers).on_conflict_do_nothing(), row)
