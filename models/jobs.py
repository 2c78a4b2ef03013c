"""Jobs: what one asks for, and opening, finding, cancelling and retrying it."""

import math
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any

from sqlalchemy import Connection, Row, func, insert, select, update

from warpmill.errors import UsageError, WarpmillError
from warpmill.models.database import SUBMIT_LOCK, SWEEP_LOCK, Database, lock, now, require_unicode
from warpmill.models.sources import SOURCES, Answers, Listed, Seeded, Source, Stored, Unknown
from warpmill.models.store import store_kernels
from warpmill.models.tables import IS_OPEN, chunks, jobs, progress
from warpmill.models.workers import live_workers
from warpmill.records.results import CheckRequest
from warpmill.records.states import CheckLevel, ChunkState, Outcome
from warpmill.records.targets import DEFAULT_ARCH, TARGETS, Target, target_named
from warpmill.records.versions import CHECKER_VERSION, Versions, installed_versions

# The chunks that each process should get of a job.
_CHUNKS_EACH = 3
# A larger fleet has other jobs to keep it busy, so a job's chunks are made no smaller for it.
_MOST_FLEET_PROCESSES = 8


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    """Which kernels, for which targets, and how far each is checked."""

    source: Source
    targets: tuple[Target, ...] = TARGETS
    arch: int = DEFAULT_ARCH
    level: CheckLevel = CheckLevel.RUN
    optimize: bool = False
    # Whether the PTX of its `cuda` rows is kept.
    ptx: bool = False

    def request(self, target: Target) -> CheckRequest:
        return CheckRequest(
            target=target,
            level=self.level,
            arch=self.arch,
            optimize=self.optimize,
            mismatches=isinstance(self.source, Stored) and self.source.mismatches,
            ptx=self.ptx and target.for_gpu,
        )


@dataclass(frozen=True, kw_only=True)
class Job:
    id: int
    spec: JobSpec
    needs: Versions
    fleet: bool
    cancelled: bool
    retried: bool
    priority: int
    chunk_size: int

    @property
    def is_scoring(self) -> bool:
        return isinstance(self.spec.source, Answers)

    @property
    def has_twins(self) -> bool:
        """Whether it has both targets, with the same kernel at each position of both."""
        return len(self.spec.targets) > 1 and isinstance(self.spec.source, Seeded | Listed)

    def suits(self, worker: Versions) -> bool:
        return worker.meet(self.needs) and not isinstance(self.spec.source, Unknown)

    def count_chunks(self, kernels: int) -> int:
        return math.ceil(kernels / self.chunk_size)

    def request(self, target: Target, optimize: bool, has_gpu: bool) -> CheckRequest:
        """Return the check that a worker makes, given whether it always optimizes and whether it has a GPU."""
        request = self.spec.request(target)
        return replace(request, optimize=request.optimize or optimize, has_gpu=has_gpu, retry=self.retried)


@cache
def _stored_fields(source_name: str) -> list[str]:
    return [field.name for field in fields(SOURCES[source_name]) if field.name in jobs.c]


def _spec_from(row: Row[Any]) -> JobSpec:
    try:
        if row.source not in SOURCES:
            raise UsageError(f"unknown source of kernels {row.source!r}")
        stored = row._mapping
        source = SOURCES[row.source](**{name: stored[name] for name in _stored_fields(row.source)})
        targets, level = tuple(map(target_named, row.targets)), CheckLevel(row.check_level)
        return JobSpec(source=source, targets=targets, arch=row.arch, level=level, optimize=row.optimize, ptx=row.ptx)
    except ValueError as error:
        return JobSpec(source=Unknown(reason=str(error).partition(";")[0]))


def job_from(row: Row[Any]) -> Job:
    needs = Versions(generator=row.generator_version, checker=row.checker_version, warp=row.warp_version)
    return Job(
        id=row.id,
        spec=_spec_from(row),
        needs=needs,
        fleet=row.fleet,
        cancelled=row.cancelled,
        retried=row.retried,
        priority=row.priority,
        chunk_size=row.chunk_size,
    )


def load_job(connection: Connection, job_id: int) -> Job:
    row = connection.execute(select(jobs).where(jobs.c.id == job_id)).first() if 0 < job_id < 2**63 else None
    if row is None:
        raise WarpmillError(f"there is no job {job_id}; `warpmill status` lists the jobs")
    return job_from(row)


def _chunk_size(source: Source, rows: int, processes: int) -> int:
    """Choose a size: larger chunks share the compiler's fixed costs better, but every process needs a few."""
    least, most = source.chunk_sizes
    return max(least, min(most, math.ceil(rows / (_CHUNKS_EACH * processes))))


def _fleet_processes(connection: Connection) -> int:
    """Count the processes among which a fleet's job is shared out. With no worker yet, expect the most."""
    live = sum(worker.slots for worker in live_workers(connection))
    return min(live or _MOST_FLEET_PROCESSES, _MOST_FLEET_PROCESSES)


def _identity(spec: JobSpec, processes: int | None) -> dict[str, Any]:
    """Return the columns in which two jobs must agree for one to resume the other."""
    return {
        "fleet": processes is None,
        "targets": tuple(target.name for target in spec.targets),
        "arch": spec.arch,
        "check_level": spec.level,
        "optimize": spec.optimize,
        "ptx": spec.ptx,
        "warp_version": installed_versions().warp,
        "source": spec.source.name,
        **{name: getattr(spec.source, name) for name in _stored_fields(spec.source.name)},
    }


def _unfinished_id(connection: Connection, spec: JobSpec, identity: dict[str, Any]) -> int | None:
    unfinished = jobs.c.id.in_(select(progress.c.job_id).where(IS_OPEN))
    alike = connection.scalars(select(jobs.c.id).filter_by(**identity).where(unfinished)).all()
    return next((other for other in alike if spec.source.resumes(connection, other, spec.targets[0])), None)


def open_job(database: Database, spec: JobSpec, processes: int | None, priority: int | None = None) -> Job:
    """Open a new job, or resume the unfinished one that has this very spec.

    `processes` is how many will work on it on this machine, or None for a job of the fleet's. A `priority` applies
    to an unfinished job too.
    """
    source, values = spec.source, _identity(spec, processes)
    with database.transaction() as connection:
        require_unicode(connection)
        if (parent := values.get("parent_job")) is not None:
            load_job(connection, parent)
        lock(connection, SUBMIT_LOCK)
        job_id = _unfinished_id(connection, spec, values)
        if isinstance(source, Listed):
            # Also for an unfinished job, since the command may give another licence this time.
            store_kernels(connection, source.entries)
        if job_id is None:
            own = {"created_at": now(connection), "checker_version": CHECKER_VERSION, "chunk_size": 0}
            own |= {"cancelled": False, "retried": False, "priority": 0}
            job_id = connection.execute(insert(jobs).values(own | values).returning(jobs.c.id)).scalar_one()
            totals = {target: source.enlist(connection, job_id, spec.request(target)) for target in spec.targets}
            for target, total in totals.items():
                part = insert(progress).values(job_id=job_id, target=target.name, total=total, remaining=total)
                part = part.values(trusted=source.count_trusted(connection, job_id, target))
                connection.execute(part.values(waiting_since=now(connection) if total else None))
            chunk_size = _chunk_size(source, sum(totals.values()), processes or _fleet_processes(connection))
            connection.execute(update(jobs).filter_by(id=job_id).values(chunk_size=chunk_size))
        if priority is not None:
            connection.execute(update(jobs).filter_by(id=job_id).values(priority=priority))
        return load_job(connection, job_id)


def cancel(database: Database, job_id: int) -> bool:
    """Stop a job, letting its running chunks finish. Return False if it had nothing left to do."""
    with database.transaction() as connection:
        load_job(connection, job_id)
        if not connection.scalar(select(func.sum(progress.c.remaining)).where(progress.c.job_id == job_id)):
            return False
        lock(connection, SWEEP_LOCK)
        connection.execute(update(jobs).filter_by(id=job_id).values(cancelled=True))
        connection.execute(update(progress).filter_by(job_id=job_id).values(waiting_since=None))
        return True


def retry(database: Database, job_id: int) -> tuple[Job, int]:
    """Lift a cancellation, and reopen the chunks with failures. Returns the job and how many failures there were.

    The failures stay until a success replaces them, since other jobs may share them.
    """
    with database.transaction() as connection:
        load_job(connection, job_id)
        lock(connection, SWEEP_LOCK)
        connection.execute(update(jobs).filter_by(id=job_id).values(cancelled=False, retried=True))
        failed = select(chunks).where(chunks.c.job_id == job_id, chunks.c.failed > 0).order_by(chunks.c.target)
        reopened = connection.execute(failed.with_for_update()).mappings().all()
        for chunk in reopened:
            undone = {outcome: progress.c[outcome] - chunk[outcome] for outcome in Outcome}
            own = update(progress).where(progress.c.job_id == job_id, progress.c.target == chunk["target"])
            connection.execute(own.values(remaining=progress.c.remaining + chunk["count"], **undone))
            fresh: dict[str, object] = {
                "state": ChunkState.PENDING,
                "expired_leases": 0,
                **dict.fromkeys(map(str, Outcome), 0),
            }
            connection.execute(update(chunks).where(chunks.c.id == chunk["id"]).values(fresh))
        unfinished = update(progress).filter_by(job_id=job_id).where(progress.c.remaining > 0)
        connection.execute(unfinished.values(waiting_since=now(connection)))
        return load_job(connection, job_id), sum(chunk["failed"] for chunk in reopened)
