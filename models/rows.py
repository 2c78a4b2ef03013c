"""Reading stored rows and failures, for exports, reports and `show`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, Table, and_, exists, func, literal, or_, select, tuple_

from warpmill.errors import UsageError, WarpmillError
from warpmill.models.database import Database
from warpmill.models.jobs import job_from, load_job
from warpmill.models.ledger import MAX_EXPIRED_LEASES
from warpmill.models.records import GENERATED, Job
from warpmill.models.tables import chunks, failures, jobs, kernels, members, samples

Row = dict[str, Any]
_PAGE = 250


@dataclass(frozen=True)
class RowFilter:
    job: int | None = None
    kernel_types: tuple[str, ...] | None = None
    sizes: tuple[str, ...] | None = None
    min_check: str = "none"
    include_mismatches: bool = False


class Problem(NamedTuple):
    """A failure, a mismatch or a check that was not run."""

    stage: str
    message: str
    target: str
    kernel_id: str | None
    kernel_name: str | None
    origin: str | None
    kernels: int = 1


def _in_job(table: Table, job_id: int | None) -> list[ColumnElement[bool]]:
    same = (members.c.kernel_id == table.c.kernel_id, members.c.target == table.c.target)
    return [] if job_id is None else [exists().where(members.c.job_id == job_id, *same)]


def _conditions(wanted: RowFilter) -> list[ColumnElement[bool]]:
    row, twin = samples.c, samples.alias("twin").c
    proven = and_(row.forward_check == "passed", row.backward_check.in_(("passed", "no_backward")))
    failed = exists().where(*(failures.c[name] == row[name] for name in ("kernel_id", "target", "warp_version")))
    conditions = [~failed, *_in_job(samples, wanted.job)]
    if not wanted.include_mismatches:
        # Both targets come from one code generator: a row not proven itself falls with the other target's mismatch.
        suspect = exists().where(twin.kernel_id == row.kernel_id, twin.outcome == "mismatched")
        conditions.append(or_(proven, ~suspect))
    for column, values in ((kernels.c.kernel_type, wanted.kernel_types), (kernels.c.size, wanted.sizes)):
        if values is not None:
            conditions.append(column.in_(values))
    strength: dict[str, list[ColumnElement[bool]]] = {
        "none": [],
        "compile": [row.compiled],
        "forward": [row.forward_check == "passed"],
        "run": [proven],
        "gpu": [proven, row.checked_on != "cuda-on-host"],
    }
    return conditions + strength[wanted.min_check]


def _rows() -> Select[Any]:
    other = kernels.alias("other").c
    real_shape = exists().where(other.structure_hash == kernels.c.structure_hash, other.origin != GENERATED)
    return select(kernels, samples, real_shape.label("shape_is_real")).select_from(kernels.join(samples))


class Reader:
    """All its reads see one moment of the database."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def jobs(self, job_id: int | None = None) -> list[Job]:
        if job_id is not None:
            return [load_job(self._connection, job_id)]
        return [job_from(row) for row in self._connection.execute(select(jobs).order_by(jobs.c.id))]

    def ingested_ids(self, job: Job) -> list[str]:
        query = select(members.c.kernel_id).filter_by(job_id=job.id, target=job.selection.targets[0])
        return [] if job.selection.kernel_types else list(self._connection.scalars(query))

    def count(self, targets: tuple[str, ...], wanted: RowFilter) -> int:
        query = select(func.count()).select_from(kernels.join(samples)).where(samples.c.target.in_(targets))
        return self._connection.execute(query.where(*_conditions(wanted))).scalar_one()

    def rows(self, targets: tuple[str, ...], wanted: RowFilter) -> Iterator[Row]:
        """With the kernels of one shape together, in an order that depends on the rows alone.

        A page of ids at a time, off their index: asked for all at once, a database may sort every row's text on disk.
        """
        order = (kernels.c.structure_hash, kernels.c.id)
        query = _rows().where(samples.c.target.in_(targets), *_conditions(wanted))
        query = query.order_by(*order, samples.c.target, samples.c.warp_version)
        ids, last = select(*order).order_by(*order).limit(_PAGE), ("", "")
        while page := self._connection.execute(ids.where(tuple_(*order) > last)).all():
            last, on_page = (page[-1].structure_hash, page[-1].id), [row.id for row in page]
            own = query.where(kernels.c.id.in_(on_page), samples.c.kernel_id.in_(on_page))
            yield from map(dict, self._connection.execute(own).mappings())

    def kernel(self, prefix: str) -> tuple[Row, list[Row], list[Problem]]:
        """The kernel whose id begins so, its rows, and its failures."""
        prefix = prefix.lower()
        if len(prefix) < 4 or prefix.strip("0123456789abcdef"):
            raise UsageError(f"{prefix!r} is not a kernel's id: give at least its first 4 hexadecimal digits")
        query = select(kernels).where(kernels.c.id.between(prefix, prefix + "f" * 32)).limit(2)
        found = self._connection.execute(query).mappings().all()
        if len(found) != 1:
            raise WarpmillError(
                f"{'more than one' if found else 'no'} stored kernel has an id that begins with {prefix}"
            )
        own = kernels.c.id == found[0]["id"]
        rows = self._connection.execute(_rows().where(own).order_by(samples.c.target)).mappings()
        return dict(found[0]), [dict(row) for row in rows], list(self._problems(failures, own))

    def _problems(self, table: Table, *conditions: ColumnElement[bool], stage: Any = None) -> Iterator[Problem]:
        what = (failures.c.stage, failures.c.message) if stage is None else (literal(stage), samples.c.detail)
        query = select(*what, table.c.target, kernels.c.id, kernels.c.kernel_name, kernels.c.origin)
        query = query.select_from(table.join(kernels)).where(*conditions).order_by(kernels.c.id, table.c.target)
        return (Problem._make((*row, 1)) for row in self._connection.execute(query.execution_options(yield_per=500)))

    def problems(self, job_id: int | None = None, not_run: bool = False) -> Iterator[Problem]:
        yield from self._problems(failures, *_in_job(failures, job_id))
        row, in_job = samples.c, _in_job(samples, job_id)
        yield from self._problems(samples, row.forward_check == "mismatch", *in_job, stage="forward mismatch")
        yield from self._problems(samples, row.backward_check == "mismatch", *in_job, stage="backward mismatch")
        if not_run:
            yield from self._problems(
                samples, row.outcome != "mismatched", row.detail.is_not(None), *in_job, stage="not run"
            )
        given_up = select(chunks.c.target, chunks.c["count"]).where(chunks.c.state == "abandoned")
        message = f"the chunk was given up after {MAX_EXPIRED_LEASES} workers vanished with it"
        for target, count in self._connection.execute(
            given_up if job_id is None else given_up.filter_by(job_id=job_id)
        ):
            yield Problem("fleet", message, target, None, None, None, count)


@contextmanager
def reading(database: Database) -> Iterator[Reader]:
    with database.snapshot() as connection:
        yield Reader(connection)
