"""Reading stored rows, for exports, reports and `show`."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Select,
    and_,
    distinct,
    exists,
    false,
    func,
    select,
    tuple_,
)

from warpmill.errors import UsageError, WarpmillError
from warpmill.models.database import Database, among
from warpmill.models.jobs import Job, job_from, load_job
from warpmill.models.problems import Problem, failures_where, never_run, problems_of, ptx_problems, standalone_problems
from warpmill.models.sources import Listed
from warpmill.models.standing import (
    STANDING_ROWS,
    checked_on,
    in_job,
    is_newest,
    is_open_mismatch,
    mismatched,
    outcome,
    same_row,
    stored_versions,
    with_standing_check,
)
from warpmill.models.status import JobStatus
from warpmill.models.store import artifact_key
from warpmill.models.tables import (
    ancestors,
    artifacts,
    checks,
    failures,
    jobs,
    kernels,
    members,
    progress,
    ptx,
    standalone,
    test_cases,
)
from warpmill.records.licenses import joint_license
from warpmill.records.states import CheckLevel, OriginKind, Outcome, Verdict
from warpmill.records.targets import BACKENDS, CUDA, GPU, Target

Row = dict[str, Any]
_PAGE = 250


@dataclass(frozen=True, kw_only=True)
class RowFilter:
    job: int | None = None
    kernel_types: tuple[str, ...] | None = None
    sizes: tuple[str, ...] | None = None
    min_check: str = "none"
    min_coverage: float | None = None
    include_mismatches: bool = False
    # Also take the rows that only their gradient would keep out. They come with `forward_only` set.
    include_forward_only: bool = False
    # None takes each kernel's newest.
    warp_version: str | None = None
    # The rows come with `shape_is_held_out` set if a stored kernel of their shape is of one of these domains.
    held_out_domains: tuple[str, ...] = ()


_PASSED_FORWARD = checks.c.forward_check == Verdict.PASSED
_PASSED_WHOLE = and_(_PASSED_FORWARD, checks.c.backward_check.in_((Verdict.PASSED, Verdict.NO_BACKWARD)))


def _has_wrong_result(check: FromClause) -> ColumnElement[bool]:
    return check.c.forward_check == Verdict.MISMATCH


def _has_any_fault(check: FromClause) -> ColumnElement[bool]:
    # Where a captured program wants no gradient, a wrong one is recorded but gives no verdict.
    return mismatched(check) | check.c.mismatch.is_not(None)


def _is_suspect(
    has_fault: Callable[[FromClause], ColumnElement[bool]], passed: ColumnElement[bool]
) -> ColumnElement[bool]:
    """Whether the row has the fault on either target, since both come from one code generator.

    The other target's fault does not count if a checker at least as new has passed this row.
    """
    twin, its = artifacts.alias(), checks.alias()
    found = exists().select_from(with_standing_check(twin, its))
    found = found.where(*(twin.c[name] == artifacts.c[name] for name in ("kernel_id", "warp_version")))
    return found.where(has_fault(its), ~passed | (its.c.checker_version > checks.c.checker_version))


def _is_forward_only(wanted: RowFilter) -> ColumnElement[bool]:
    """Whether a row that the filter takes may be used only without its gradient."""
    can_be = wanted.include_forward_only and not wanted.include_mismatches
    return _is_suspect(_has_any_fault, _PASSED_WHOLE) if can_be else false()


def _conditions(targets: Sequence[Target], wanted: RowFilter) -> list[ColumnElement[bool]]:
    check, forward, whole = checks.c, _PASSED_FORWARD, _PASSED_WHOLE
    failed = exists().where(same_row(failures, artifacts))
    conditions = [artifacts.c.target.in_([t.name for t in targets]), ~failed, *in_job(artifacts, wanted.job)]
    if not wanted.include_mismatches:
        fault, passed = (_has_wrong_result, forward) if wanted.include_forward_only else (_has_any_fault, whole)
        conditions.append(~_is_suspect(fault, passed))
    for column, values in ((kernels.c.kernel_type, wanted.kernel_types), (kernels.c.size, wanted.sizes)):
        if values is not None:
            conditions.append(column.in_(values))
    if wanted.min_coverage:
        conditions.append(check.coverage >= wanted.min_coverage)
    strength: dict[str, list[ColumnElement[bool]]] = {
        "none": [],
        "compile": [check.level != CheckLevel.NONE],
        "forward": [forward],
        "run": [whole],
        "gpu": [whole, check.backend.not_in([backend.name for backend in BACKENDS if backend.emulated])],
    }
    return conditions + strength[wanted.min_check]


def _heads(held_out_domains: Collection[str] = ()) -> Select[*tuple[Any, ...]]:
    other = kernels.alias("other").c
    same_shape = exists().where(other.structure_hash == kernels.c.structure_hash)
    held_out = same_shape.where(other.domain.in_(held_out_domains)) if held_out_domains else false()
    return select(
        *(column for column in kernels.c if column is not kernels.c.python_source),
        *artifacts.c["target", "warp_version"],
        *checks.c[
            "checker_version", "device", "arch", "compiler", "forward_check", "backward_check", "detail", "coverage"
        ],
        (checks.c.level != CheckLevel.NONE).label("compiled"),
        checked_on(checks).label("checked_on"),
        outcome(checks).label("outcome"),
        *checks.c["mismatch", "test_case_id"],
        checks.c.launch_id.label("launch_id_of_check"),
        same_shape.where(other.origin_kind == OriginKind.INGESTED).label("shape_is_real"),
        held_out.label("shape_is_held_out"),
    ).select_from(STANDING_ROWS)


class Reader:
    """Reads rows from one snapshot of the database."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def jobs(self, job_id: int | None = None) -> list[Job]:
        if job_id is not None:
            return [load_job(self._connection, job_id)]
        return [job_from(row) for row in self._connection.execute(select(jobs).order_by(jobs.c.id))]

    def history(self) -> list[str]:
        """List what the jobs that made kernels asked for, oldest first and without repeats."""
        asked = select(*jobs.c["source", "count", "seed", "kernel_types", "size", "generator_version", "targets"])
        rows = self._connection.execute(asked.where(jobs.c["count"].is_not(None)).order_by(jobs.c.id))
        return list(dict.fromkeys(json.dumps(list(row)) for row in rows))

    def is_finished(self, job: Job) -> bool:
        return not self._connection.scalar(select(func.sum(progress.c.remaining)).filter_by(job_id=job.id))

    def has_checks(self, exported: Sequence[Row]) -> bool:
        """Whether each of these exported rows is stored, with a check from the place that the row names."""
        query = select(checks.c.kernel_id, checks.c.target, checked_on(checks))
        found = self._connection.execute(query.where(checks.c.kernel_id.in_({row["id"] for row in exported})))
        stored = {(kernel, target, each) for kernel, target, place in found for each in (place, None)}
        return all((row["id"], row["target"], row.get("checked_on")) in stored for row in exported)

    def listed_ids(self, job: Job) -> list[str]:
        query = select(members.c.kernel_id).filter_by(job_id=job.id, target=job.spec.targets[0].name)
        return list(self._connection.scalars(query)) if isinstance(job.spec.source, Listed) else []

    def count_gpu_mismatches(self, job_id: int | None) -> int:
        """Count the installed Warp's rows that have a mismatch from a GPU which nothing has overruled."""
        query = select(func.count(distinct(checks.c.kernel_id))).filter_by(backend=GPU.name, **artifact_key(CUDA))
        return self._connection.execute(query.where(is_open_mismatch(checks), *in_job(checks, job_id))).scalar_one()

    def count_wrong_gradients(self, job_id: int) -> int:
        """Count the job's kernel-targets that passed forward and mismatched backward."""
        same = and_(members.c.kernel_id == artifacts.c.kernel_id, members.c.target == artifacts.c.target)
        query = select(func.count()).select_from(with_standing_check(artifacts).join(members, same))
        query = query.where(members.c.job_id == job_id, is_newest(artifacts, self._ranked_for(job_id)))
        wrong = and_(_PASSED_FORWARD, checks.c.backward_check == Verdict.MISMATCH)
        return self._connection.execute(query.where(wrong)).scalar_one()

    @cached_property
    def warp_versions(self) -> list[str]:
        return stored_versions(self._connection)

    def _of_version(self, version: str | None) -> ColumnElement[bool]:
        if version is None:
            return is_newest(artifacts, self.warp_versions)
        if version not in self.warp_versions:
            stored = ", ".join(self.warp_versions) or "none"
            raise UsageError(f"no stored row is of Warp {version!r:.40}; the stored versions are: {stored}")
        return artifacts.c.warp_version == version

    def _ranked_for(self, job_id: int | None) -> list[str]:
        """Order the versions so that a job's own comes last, and so counts as the newest."""
        own = None if job_id is None else load_job(self._connection, job_id).needs.warp
        return sorted(self.warp_versions, key=lambda version: version == own)

    def at_most(self, targets: Sequence[Target], wanted: RowFilter) -> int:
        """Return an upper bound on the number of rows. An exact count would take nearly as long as reading them."""
        among = (artifacts.c.target.in_([target.name for target in targets]), *in_job(artifacts, wanted.job))
        return self._connection.execute(select(func.count()).select_from(artifacts).where(*among)).scalar_one()

    def rows(self, targets: Sequence[Target], wanted: RowFilter) -> Iterator[Row]:
        return self.with_texts(self.heads(targets, wanted))

    def with_texts(self, heads: Iterable[Row]) -> Iterator[Row]:
        """Add the source, code, test case and licence to each head, which may come from an earlier snapshot."""
        beside = standalone.c["prelude", "forward", "backward", "detail"]
        code = select(artifacts, kernels.c.python_source, *(part.label(f"standalone_{part.name}") for part in beside))
        code = code.add_columns(*ptx.c["ptx", "registers"])
        code = code.select_from(artifacts.join(kernels).outerjoin(standalone, same_row(standalone, artifacts)))
        code = code.outerjoin(ptx, same_row(ptx, artifacts))
        heads = iter(heads)
        while page := list(islice(heads, _PAGE)):
            ids, targets, case_ids = ({head[key] for head in page} for key in ("id", "target", "test_case_id"))
            own = self._dicts(self._of_kernels(code, ids).where(artifacts.c.target.in_(targets)))
            texts = {(row["kernel_id"], row["target"], row["warp_version"]): row for row in own}
            cases = select(*test_cases.c["id", "test_case"]).where(
                among(self._connection, test_cases.c.id, filter(None, case_ids))
            )
            found = {row.id: row.test_case for row in self._connection.execute(cases).all()}
            licenses = self._derived_licenses({head["id"] for head in page if head["parent_id"] is not None})
            for head in page:
                key, case = (head["id"], head["target"], head["warp_version"]), found.get(head["test_case_id"])
                yield head | texts[key] | {"test_case": case, "license": licenses.get(head["id"], head["license"])}

    def with_lengths(self, heads: Iterable[Row]) -> Iterator[Row]:
        """Add to each head the `lengths` of its chief texts, in characters. The texts stay in the database."""
        texts = {
            "python_source": kernels.c.python_source,
            "standalone_forward": standalone.c.forward,
            "ir_forward": artifacts.c.ir_forward,
            "ir_backward": artifacts.c.ir_backward,
        }
        query = select(*artifacts.primary_key, *map(func.length, texts.values()))
        query = query.select_from(artifacts.join(kernels).outerjoin(standalone, same_row(standalone, artifacts)))
        heads = iter(heads)
        while page := list(islice(heads, _PAGE)):
            found = self._connection.execute(self._of_kernels(query, {head["id"] for head in page}))
            lengths = {row[:3]: dict(zip(texts, row[3:], strict=True)) for row in found}
            yield from (head | {"lengths": lengths[head["id"], head["target"], head["warp_version"]]} for head in page)

    def _derived_licenses(self, ids: Collection[str]) -> dict[str, str | None]:
        """Join the licences that the ancestors have now, so that a correction reaches what was derived before it."""
        query = select(ancestors.c.kernel_id, kernels.c.license).join(kernels, kernels.c.id == ancestors.c.ancestor_id)
        query = query.where(among(self._connection, ancestors.c.kernel_id, ids)).order_by(ancestors.c.kernel_id)
        by_kernel = groupby(self._connection.execute(query).all() if ids else (), lambda row: row.kernel_id)
        return {kernel_id: joint_license([row.license for row in rows]) for kernel_id, rows in by_kernel}

    def heads(self, targets: Sequence[Target], wanted: RowFilter) -> Iterator[Row]:
        """Read the rows without their long texts, ordered by shape and id.

        It asks for a page of ids at a time, since for all at once a database may sort every row on disk.
        """
        order = (kernels.c.structure_hash, kernels.c.id)
        query = _heads(wanted.held_out_domains).add_columns(_is_forward_only(wanted).label("forward_only"))
        query = query.where(*_conditions(targets, wanted), self._of_version(wanted.warp_version))
        query = query.order_by(*order, artifacts.c.target, artifacts.c.warp_version)
        ids, last = select(*order).order_by(*order).limit(_PAGE), ("", "")
        while page := self._connection.execute(ids.where(tuple_(*order) > last)).all():
            last = page[-1].structure_hash, page[-1].id
            yield from self._dicts(self._of_kernels(query, [row.id for row in page]))

    def _of_kernels(self, query: Select[*tuple[Any, ...]], ids: Collection[str]) -> Select[*tuple[Any, ...]]:
        """Limit a query to these kernels. Both tables get the condition, or the planner may read all of one."""
        return query.where(*(among(self._connection, key, ids) for key in (kernels.c.id, artifacts.c.kernel_id)))

    def _dicts(self, query: Select[*tuple[Any, ...]]) -> list[Row]:
        result = self._connection.execute(query)
        names = [str(name) for name in result.keys()]  # noqa: SIM118
        return [dict(zip(names, row, strict=True)) for row in result.all()]

    def kernel(self, prefix: str) -> tuple[Row, list[Row], list[Problem]]:
        """Find the kernel whose id starts with the prefix, and return it with its rows and its failures."""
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
        rows = self.with_texts(self._dicts(_heads().where(own).order_by(artifacts.c.target, artifacts.c.warp_version)))
        return dict(found[0]), list(rows), list(failures_where(self._connection, own))

    def never_run(self, job_id: int) -> Iterator[Problem]:
        return never_run(self._connection, job_id, self._ranked_for(job_id))

    def problems(self, job_id: int | None = None, not_run: bool = False) -> Iterator[Problem]:
        return problems_of(self._connection, job_id, not_run, self._ranked_for(job_id))

    def standalone_problems(self, job_id: int | None = None, not_run: bool = False) -> Iterator[Problem]:
        return standalone_problems(self._connection, job_id, not_run, self._ranked_for(job_id))

    def ptx_problems(self, job_id: int | None = None) -> Iterator[Problem]:
        return ptx_problems(self._connection, job_id, self._ranked_for(job_id))


@contextmanager
def reading(database: Database) -> Iterator[Reader]:
    with database.snapshot() as connection:
        yield Reader(connection)


def wrong_gradients(database: Database, status: JobStatus) -> int:
    """Count the mismatches of a job whose only fault is the gradient."""
    if not status.outcomes[Outcome.MISMATCHED]:
        return 0
    with reading(database) as reader:
        return reader.count_wrong_gradients(status.job.id)
