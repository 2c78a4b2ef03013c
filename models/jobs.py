"""Creating, finding, cancelling and retrying jobs."""

import math
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, delete, exists, func, insert, select, update

from warpmill.errors import WarpmillError
from warpmill.kernels.selection import Selection
from warpmill.models import store
from warpmill.models.database import SUBMIT_LOCK, Database, lock, now
from warpmill.models.records import Entry, Job, Versions, installed_versions
from warpmill.models.tables import OUTCOMES, chunks, failures, jobs, members, progress

_CHUNK_SIZES = (16, 64)
# Real kernels can be a hundred times the size of generated ones.
_INGESTED_CHUNK_SIZES = (8, 16)
_CHUNKS_EACH = 3
_SMALL_FLEET = 8


def job_from(row: Row[Any]) -> Job:
    column = row._mapping
    types, targets = (tuple(filter(None, column[name].split(","))) for name in ("kernel_types", "targets"))
    selection = Selection(column["count"], row.seed, types, row.size, targets, row.arch, row.check_level)
    return Job(
        row.id, selection, Versions(row.generator_version, row.warp_version), row.fleet, row.cancelled, row.chunk_size
    )


def load_job(connection: Connection, job_id: int) -> Job:
    row = connection.execute(select(jobs).where(jobs.c.id == job_id)).first() if 0 < job_id < 2**63 else None
    if row is None:
        raise WarpmillError(f"there is no job {job_id}; `warpmill status` lists the jobs")
    return job_from(row)


def _chunk_size(selection: Selection, processes: int) -> int:
    """A larger chunk shares the compiler's fixed costs among more kernels, but every process needs a few chunks."""
    least, most = _CHUNK_SIZES if selection.kernel_types else _INGESTED_CHUNK_SIZES
    return max(least, min(most, math.ceil(selection.count * len(selection.targets) / (_CHUNKS_EACH * processes))))


def open_job(database: Database, selection: Selection, processes: int | None, ingested: Sequence[Entry] = ()) -> Job:
    """The unfinished job with this very selection, so that a command run again goes on; or else a new one.

    `processes` is how many will work on it on this machine, or None for a job of the fleet's.
    """
    versions = installed_versions()
    values = {
        "fleet": processes is None,
        "cancelled": False,
        "count": selection.count,
        "seed": selection.seed,
        "kernel_types": ",".join(selection.kernel_types),
        "size": selection.size,
        "targets": ",".join(selection.targets),
        "arch": selection.arch,
        "check_level": selection.check,
        "generator_version": versions.generator,
        "warp_version": versions.warp,
    }
    with database.transaction() as connection:
        lock(connection, SUBMIT_LOCK)
        unfinished = exists().where(progress.c.job_id == jobs.c.id, progress.c.remaining > 0)
        same = select(jobs.c.id).where(unfinished, *(jobs.c[name] == value for name, value in values.items()))
        job_id = None if ingested else connection.scalar(same)
        if job_id is None:
            own = {"created_at": now(connection), "chunk_size": _chunk_size(selection, processes or _SMALL_FLEET)}
            job_id = connection.scalar(insert(jobs).values(**own, **values).returning(jobs.c.id))
            assert job_id is not None
            store.store_kernels(connection, ingested)
            for target in selection.targets:
                connection.execute(insert(progress).values(job_id=job_id, target=target, remaining=selection.count))
                store.store_members(connection, job_id, target, 0, ingested)
        return load_job(connection, job_id)


def cancel(database: Database, job_id: int) -> bool:
    """Chunks that are running still finish. False if the job had nothing left to do."""
    with database.transaction() as connection:
        load_job(connection, job_id)
        if not connection.scalar(select(func.sum(progress.c.remaining)).where(progress.c.job_id == job_id)):
            return False
        connection.execute(update(jobs).where(jobs.c.id == job_id).values(cancelled=True))
        return True


def retry(database: Database, job_id: int) -> tuple[Job, int]:
    """Lift a cancellation, and reopen the chunks with failures. Returns the job and how many failures there were."""
    with database.transaction() as connection:
        job = load_job(connection, job_id)
        connection.execute(update(jobs).where(jobs.c.id == job_id).values(cancelled=False))
        same_kernel = (members.c.kernel_id == failures.c.kernel_id, members.c.target == failures.c.target)
        in_job = exists().where(members.c.job_id == job_id, *same_kernel)
        connection.execute(delete(failures).where(in_job, failures.c.warp_version == job.versions.warp))
        failed = select(chunks).where(chunks.c.job_id == job_id, chunks.c.failed > 0).order_by(chunks.c.target)
        reopened = connection.execute(failed.with_for_update()).mappings().all()
        for chunk in reopened:
            undone = {outcome: progress.c[outcome] - chunk[outcome] for outcome in OUTCOMES}
            own = update(progress).where(progress.c.job_id == job_id, progress.c.target == chunk["target"])
            connection.execute(own.values(remaining=progress.c.remaining + chunk["count"], **undone))
            fresh = {"state": "pending", "expired_leases": 0, **dict.fromkeys(OUTCOMES, 0)}
            connection.execute(update(chunks).where(chunks.c.id == chunk["id"]).values(fresh))
        return job, sum(chunk["failed"] for chunk in reopened)
