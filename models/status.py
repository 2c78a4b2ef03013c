"""Reading how far the work has come. It reads counters, so it costs the same for a thousand rows as for a billion."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, distinct, func, select

from warpmill.models.database import Database, now
from warpmill.models.jobs import Job, job_from, load_job
from warpmill.models.sources import SCORING
from warpmill.models.tables import IS_OPEN, chunks, jobs, members, progress, standalone
from warpmill.models.workers import Worker, live_workers
from warpmill.records.states import ChunkState, JobState, Outcome, Step
from warpmill.records.targets import TARGET_NAMES

_RATE_SECONDS = 60.0
_FINISHED_JOBS_LISTED = 20


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    """A job's progress. Each kernel counts once for each target."""

    job: Job
    total: int
    outcomes: dict[Outcome, int]
    changed: int
    remaining: dict[str, int]
    # Whether it has kernels that warpmill did not generate, for each target.
    needs_sandbox: dict[str, bool]
    running: int = 0
    # A second, over the last minute.
    rate: float = 0.0

    @property
    def failed(self) -> int:
        return self.outcomes[Outcome.FAILED]

    @property
    def done(self) -> int:
        return sum(self.outcomes.values()) - self.failed

    @property
    def state(self) -> JobState:
        if self.job.cancelled:
            return JobState.CANCELLED
        if not any(self.remaining.values()):
            return JobState.DONE
        return JobState.RUNNING if self.running or self.done or self.failed else JobState.QUEUED

    @property
    def succeeded(self) -> bool:
        """Whether it is done, and not everything in it failed."""
        return self.state is JobState.DONE and bool(self.done or not self.total)

    @property
    def seconds_left(self) -> float | None:
        return sum(self.remaining.values()) / self.rate if self.rate and self.state is JobState.RUNNING else None


@dataclass(frozen=True, kw_only=True)
class FleetStatus:
    jobs: list[JobStatus]
    workers: list[Worker]
    # Kernels left to do for each target, over all the fleet's jobs.
    backlog: dict[str, int]


def _kernels_in_chunks(connection: Connection, *conditions: ColumnElement[bool]) -> dict[int, int]:
    query = select(chunks.c.job_id, func.sum(chunks.c["count"])).where(*conditions).group_by(chunks.c.job_id)
    return dict(connection.execute(query).all())


def _statuses(connection: Connection, wanted: ColumnElement[bool]) -> list[JobStatus]:
    """Read the status of the wanted jobs in four queries, however many there are."""
    listed = select(jobs.c.id).where(wanted)
    counters = select(*progress.c["job_id", "target", "remaining", "trusted", "total", "changed", *Outcome])
    remaining: dict[int, dict[str, int]] = defaultdict(dict)
    needs_sandbox: dict[int, dict[str, bool]] = defaultdict(dict)
    counts: dict[int, list[list[int]]] = defaultdict(list)
    for job_id, target, left, trusted, *rest in connection.execute(counters.where(progress.c.job_id.in_(listed))).all():
        remaining[job_id][target], needs_sandbox[job_id][target] = left, trusted < rest[0]
        counts[job_id].append(rest)
    own, lately = chunks.c.job_id.in_(listed), chunks.c.finished_at > now(connection) - _RATE_SECONDS
    running = _kernels_in_chunks(connection, own, chunks.c.state == ChunkState.RUNNING)
    finished = _kernels_in_chunks(connection, own, chunks.c.state == ChunkState.DONE, lately)
    statuses, kinds = [], tuple(Outcome)
    aged = select(jobs, (now(connection) - jobs.c.created_at).label("age"))
    for row in connection.execute(aged.where(wanted).order_by("id")).all():
        job = job_from(row)
        total, changed, *outcomes = map(sum, zip(*counts[job.id], strict=True))
        status = JobStatus(
            job=job,
            total=total,
            outcomes=dict(zip(kinds, outcomes, strict=True)),
            changed=changed,
            remaining=remaining[job.id],
            needs_sandbox=needs_sandbox[job.id],
        )
        if (job.id in running or job.id in finished) and not status.state.is_over:
            rate = finished.get(job.id, 0) / max(1.0, min(row.age, _RATE_SECONDS))
            status = replace(status, running=running.get(job.id, 0), rate=rate)
        statuses.append(status)
    return statuses


def _fleet(connection: Connection, statuses: list[JobStatus]) -> FleetStatus:
    left = select(progress.c.target, func.sum(progress.c.remaining)).join(jobs).where(IS_OPEN, jobs.c.fleet, ~SCORING)
    backlog = {target: int(kernels) for target, kernels in connection.execute(left.group_by("target"))}
    return FleetStatus(
        jobs=statuses, workers=live_workers(connection), backlog=dict.fromkeys(TARGET_NAMES, 0) | backlog
    )


def job_status(database: Database, job_id: int) -> JobStatus:
    with database.snapshot() as connection:
        return _statuses(connection, jobs.c.id == load_job(connection, job_id).id)[0]


def fleet_status(database: Database, job_id: int | None = None) -> FleetStatus:
    """Read the fleet's state, with one job or else with every unfinished job and the latest others."""
    with database.snapshot() as connection:
        if job_id is not None:
            return _fleet(connection, _statuses(connection, jobs.c.id == load_job(connection, job_id).id))
        unfinished = select(progress.c.job_id).where(IS_OPEN)
        latest = select(jobs.c.id).order_by(jobs.c.id.desc()).limit(_FINISHED_JOBS_LISTED).subquery()
        return _fleet(connection, _statuses(connection, jobs.c.id.in_(unfinished.union(select(latest)))))


def queue_status(database: Database) -> FleetStatus:
    """Read the fleet's state without any job."""
    with database.snapshot() as connection:
        return _fleet(connection, [])


def totals(database: Database) -> dict[str, dict[str, float]]:
    """Sum every counter of `progress` for each target, over all jobs that make rows."""
    names = (*Outcome, "expired_leases", *(f"{step}_seconds" for step in Step))
    query = select(progress.c.target, *(func.sum(progress.c[name]) for name in names))
    query = query.join(jobs).where(~SCORING).group_by("target")
    with database.snapshot() as connection:
        found = {row[0]: row[1:] for row in connection.execute(query)}
    return {
        target: dict(zip(names, map(float, found.get(target, [0] * len(names))), strict=True))
        for target in TARGET_NAMES
    }


def duplicates(database: Database, job: Job) -> int:
    """Count a job's seeds that gave the same source as another of its seeds."""
    query = select(func.count() - func.count(distinct(members.c.kernel_id)))
    with database.snapshot() as connection:
        own = query.where(members.c.job_id == job.id, members.c.target == job.spec.targets[0].name)
        return connection.execute(own).scalar_one()


class StandaloneCounts(NamedTuple):
    """How many rows have a forward text, how many a backward one too, and how many translations failed."""

    forward: int = 0
    backward: int = 0
    failed: int = 0


def standalone_counts(database: Database, job: Job) -> StandaloneCounts:
    """Count the standalone code of a job's kernel-targets. Unlike the counters, this reads a row for each."""
    own = standalone.c
    query = select(func.count(own.forward), func.count(own.backward), func.count().filter(own.failed))
    query = query.select_from(
        members.join(standalone, (members.c.kernel_id == own.kernel_id) & (members.c.target == own.target))
    )
    with database.snapshot() as connection:
        return StandaloneCounts(
            *connection.execute(query.where(members.c.job_id == job.id, own.warp_version == job.needs.warp)).one()
        )
