"""How far the work has come. Reads counters, so it costs the same for a thousand rows as for a billion."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection, distinct, func, select

from warpmill.models.database import Database, now
from warpmill.models.job_records import Job
from warpmill.models.jobs import job_from, load_job
from warpmill.models.sources import SCORING
from warpmill.models.states import ChunkState, JobState, Outcome, Step
from warpmill.models.tables import chunks, jobs, members, progress
from warpmill.models.workers import Worker, live_workers
from warpmill.targets import TARGET_NAMES

_RATE_SECONDS = 60.0
_FINISHED_JOBS_LISTED = 20


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    """Counts are in kernel-targets."""

    job: Job
    total: int
    outcomes: dict[Outcome, int]
    changed: int
    remaining: dict[str, int]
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


def _job_status(connection: Connection, job: Job) -> JobStatus:
    parts = connection.execute(select(progress).filter_by(job_id=job.id)).mappings().all()
    status = JobStatus(
        job=job,
        total=sum(part["total"] for part in parts),
        outcomes={outcome: sum(part[outcome] for part in parts) for outcome in Outcome},
        changed=sum(part["changed"] for part in parts),
        remaining={part["target"]: part["remaining"] for part in parts},
    )
    if status.state.is_over:
        return status
    running = connection.scalar(select(func.sum(chunks.c["count"])).filter_by(state=ChunkState.RUNNING, job_id=job.id))
    age = connection.execute(select(now(connection) - jobs.c.created_at).where(jobs.c.id == job.id)).scalar_one()
    recent = select(func.sum(chunks.c["count"])).filter_by(state=ChunkState.DONE, job_id=job.id)
    finished = connection.scalar(recent.where(chunks.c.finished_at > now(connection) - _RATE_SECONDS))
    return replace(status, running=running or 0, rate=(finished or 0) / max(1.0, min(age, _RATE_SECONDS)))


def _backlog(connection: Connection) -> dict[str, int]:
    left = select(progress.c.target, func.sum(progress.c.remaining)).join(jobs)
    left = left.where(jobs.c.fleet, ~jobs.c.cancelled, ~SCORING)
    return dict.fromkeys(TARGET_NAMES, 0) | {row[0]: int(row[1]) for row in connection.execute(left.group_by("target"))}


def job_status(database: Database, job_id: int) -> JobStatus:
    with database.snapshot() as connection:
        return _job_status(connection, load_job(connection, job_id))


def fleet_status(database: Database, job_id: int | None = None) -> FleetStatus:
    """For one job; or for every unfinished job and the latest others."""
    with database.snapshot() as connection:
        if job_id is None:
            unfinished = jobs.c.id.in_(select(progress.c.job_id).where(progress.c.remaining > 0)) & ~jobs.c.cancelled
            latest = jobs.c.id.in_(select(jobs.c.id).order_by(jobs.c.id.desc()).limit(_FINISHED_JOBS_LISTED))
            listed = [
                job_from(row) for row in connection.execute(select(jobs).where(unfinished | latest).order_by("id"))
            ]
        else:
            listed = [load_job(connection, job_id)]
        return FleetStatus(
            jobs=[_job_status(connection, job) for job in listed],
            workers=live_workers(connection),
            backlog=_backlog(connection),
        )


def totals(database: Database) -> dict[str, dict[str, float]]:
    """Every counter of `progress` for each target, summed over all jobs that make rows."""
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
    """How many of a job's seeds gave a source that another of its seeds gave too."""
    query = select(func.count() - func.count(distinct(members.c.kernel_id)))
    with database.snapshot() as connection:
        own = query.where(members.c.job_id == job.id, members.c.target == job.spec.targets[0].name)
        return connection.execute(own).scalar_one()
