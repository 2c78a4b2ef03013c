"""Deleting a job, with the captured launches and the kernels that no other job has."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, case, delete, exists, insert, literal, select, tuple_, update

from warpmill.errors import WarpmillError
from warpmill.models import tables
from warpmill.models.database import SUBMIT_LOCK, SWEEP_LOCK, Database, lock, lock_table
from warpmill.models.jobs import Job, load_job
from warpmill.models.sources import Captured, Stored
from warpmill.models.standing import same_row
from warpmill.models.tables import ancestors, artifacts, captures, checks, failures, jobs, kernels, launches, members
from warpmill.models.translations import drop_stale
from warpmill.records.states import CheckLevel, ChunkState, Verdict
from warpmill.records.versions import CHECKER_VERSION

_PAGE = 1000
_WITHOUT_CHECK = "its check was deleted with the capture that made it; `warpmill recheck` makes another"


class Deleted(NamedTuple):
    kernels: int
    launches: int


def deletable_job(connection: Connection, job_id: int) -> Job:
    """Load the job, or raise an error if another job's kernels are made of its code."""
    job = load_job(connection, job_id)
    derived = select(jobs.c.id).filter_by(parent_job=job_id).where(jobs.c.source != Stored.name).order_by(jobs.c.id)
    if (other := connection.scalar(derived.limit(1))) is not None:
        raise WarpmillError(f"job {other} was derived from job {job_id} and holds its code; delete that job first")
    return job


def delete_job(database: Database, job_id: int) -> Deleted:
    """Delete the job in one transaction, during which no worker can claim or finish a chunk."""
    with database.transaction() as connection:
        for key in (SUBMIT_LOCK, SWEEP_LOCK):
            lock(connection, key)
        lock_table(connection, tables.chunks)
        source = deletable_job(connection, job_id).spec.source
        # A running chunk may have skipped a kernel because it was stored. It is done again.
        running = update(tables.chunks).filter_by(state=ChunkState.RUNNING)
        connection.execute(running.values(state=ChunkState.PENDING))
        connection.execute(delete(captures).filter_by(job_id=job_id))
        removed = 0
        for ids in () if isinstance(source, Stored) else _take_members(connection, job_id):
            removed += _delete_unowned(connection, ids)
            if isinstance(source, Captured):
                _forget_launches(connection, ids)
        _delete_from_ledger(connection, job_id)
        unused = (~exists().where(table.c.launch_id == launches.c.id) for table in (captures, checks, kernels))
        dropped = connection.execute(delete(launches).where(*unused)).rowcount
    database.erase_deleted()
    return Deleted(kernels=removed, launches=dropped)


def _take_members(connection: Connection, job_id: int) -> Iterator[set[str]]:
    """Delete the job's members a page at a time, and yield each page's kernel ids."""
    place, own = tuple_(members.c.target, members.c.position), members.c.job_id == job_id
    first = select(members).where(own).order_by(members.c.target, members.c.position).limit(_PAGE)
    last = ("", 0)
    while page := connection.execute(first.where(place > last)).all():
        previous, last = last, (page[-1].target, page[-1].position)
        connection.execute(delete(members).where(own, place > previous, place <= last))
        yield {member.kernel_id for member in page}


def _delete_unowned(connection: Connection, ids: Collection[str]) -> int:
    """Delete those of these kernels that no job has, and return how many. To have rechecked one is not to have it."""
    owned = select(members.c.kernel_id).join(jobs).where(members.c.kernel_id.in_(ids), jobs.c.source != Stored.name)
    unowned = set(ids) - set(connection.scalars(owned))
    if not unowned:
        return 0
    _delete_checks(connection, checks.c.kernel_id.in_(unowned))
    for table in (members, captures, failures, tables.standalone, tables.ptx, artifacts):
        connection.execute(delete(table).where(table.c.kernel_id.in_(unowned)))
    links = delete(ancestors).where(ancestors.c.kernel_id.in_(unowned)).returning(ancestors.c.ancestor_id)
    former_ancestors = set(connection.scalars(links))
    # Two jobs can derive one kernel from different parents. Both stay, without rows, for as long as it does.
    is_ancestor = exists().where(ancestors.c.ancestor_id == kernels.c.id)
    count = connection.execute(delete(kernels).where(kernels.c.id.in_(unowned), ~is_ancestor)).rowcount
    return count + _delete_unowned(connection, former_ancestors - unowned)


def _delete_checks(connection: Connection, *conditions: ColumnElement[bool]) -> None:
    """Delete these checks, and the test cases that no other check shares."""
    case_ids = set(connection.scalars(delete(checks).where(*conditions).returning(checks.c.test_case_id))) - {None}
    is_shared = exists().where(checks.c.test_case_id == tables.test_cases.c.id)
    connection.execute(delete(tables.test_cases).where(tables.test_cases.c.id.in_(case_ids), ~is_shared))


def _forget_launches(connection: Connection, ids: Collection[str]) -> None:
    """For kernels that stay: delete all that came of the launches which no remaining job captured."""

    def is_forgotten(kernel_id: ColumnElement[str], launch_id: ColumnElement[str]) -> ColumnElement[bool]:
        is_captured = exists().where(captures.c.kernel_id == kernel_id, captures.c.launch_id == launch_id)
        return kernel_id.in_(ids) & launch_id.is_not(None) & ~is_captured

    _delete_checks(connection, is_forgotten(checks.c.kernel_id, checks.c.launch_id))
    latest = select(captures.c.launch_id).where(captures.c.kernel_id == kernels.c.id).order_by(captures.c.job_id.desc())
    outdated = update(kernels).where(is_forgotten(kernels.c.id, kernels.c.launch_id))
    connection.execute(outdated.values(launch_id=latest.limit(1).scalar_subquery()))
    # What a kernel printed before it crashed may quote its arguments.
    crashed = update(failures).where(failures.c.kernel_id.in_(ids)).filter_by(stage="run")
    connection.execute(crashed.values(message="its message was deleted with a capture; `warpmill retry` runs it again"))
    # A row without any check would vanish.
    blank = {
        **{name: artifacts.c[name] for name in ("kernel_id", "target", "warp_version")},
        "checker_version": literal(CHECKER_VERSION),
        "level": literal(CheckLevel.NONE.value),
        **dict.fromkeys(("optimized", "decisive"), literal(False)),
        "forward_check": literal(Verdict.NOT_RUN.value),
        "backward_check": case((artifacts.c.ir_backward.is_(None), Verdict.NO_BACKWARD), else_=Verdict.NOT_RUN),
        "detail": literal(_WITHOUT_CHECK),
    }
    bare = select(*blank.values()).where(artifacts.c.kernel_id.in_(ids), ~exists().where(same_row(checks, artifacts)))
    connection.execute(insert(checks).from_select(list(blank), bare))
    drop_stale(connection, ids)


def _delete_from_ledger(connection: Connection, job_id: int) -> None:
    """Delete the job's own records, and the rechecks of just this job."""
    for recheck in connection.scalars(select(jobs.c.id).filter_by(parent_job=job_id)).all():
        _delete_from_ledger(connection, recheck)
    for table in (members, tables.answers, tables.questions, tables.handovers, tables.chunks, tables.progress):
        connection.execute(delete(table).filter_by(job_id=job_id))
    connection.execute(delete(jobs).filter_by(id=job_id))
