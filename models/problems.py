"""Listing failures, mismatches and rows that were not run, and grouping them by cause."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Connection, FromClause, Select, Table, and_, exists, func, literal, select

from warpmill.models.ledger import MAX_EXPIRED_LEASES
from warpmill.models.standing import (
    STANDING_ROWS,
    has_latest_launch,
    in_job,
    is_newest,
    mismatched,
    same_row,
    with_standing_check,
)
from warpmill.models.tables import artifacts, captures, checks, chunks, failures, kernels, ptx, standalone
from warpmill.records.program import PROGRAM_FAULT, without_particulars
from warpmill.records.states import ChunkState, Verdict
from warpmill.system.text import headline

# The part of a mismatch's description that follows the array's name.
_VALUES = re.compile(r"(?:\[[\d, ]*\]| fails: the value) is \S+, expected \S+ \([^)]*\)")
_NOT_TRANSLATED = "it has not been translated, or met the memory limit; `warpmill recheck` translates it"


def without_values(message: str, ran: bool) -> str:
    """Take the values out of a check's detail or a failure's message.

    If the kernel did not run to its end, the message may quote anything, so only its opening words are kept.
    """
    message = without_particulars(message)
    return _VALUES.sub(" differs from the reference", message) if ran else re.split(r": |\n", message)[0]


class ProblemKind(StrEnum):
    """What is wrong with a stored row."""

    FORWARD_MISMATCH = "forward mismatch"
    BACKWARD_MISMATCH = "backward mismatch"
    NOT_RUN = "not run"
    # These are about what is kept beside the row, and never count against the kernel.
    FAILED_TRANSLATION = "failed translation"
    NO_STANDALONE = "no standalone code"
    NO_PTX = "no PTX"


@dataclass(frozen=True, kw_only=True)
class Problem:
    # A ProblemKind, or the stage at which the kernel failed.
    stage: str
    message: str
    target: str
    kernel_id: str | None = None
    kernel_name: str | None = None
    origin: str | None = None
    kernels: int = 1
    # Whether it was met on a captured program's arguments, which the message may then quote.
    captured: bool = False
    # Whether it was met on other inputs than those of the kernel's latest capture.
    on_other_inputs: bool = False

    def without_captured_values(self) -> Problem:
        is_mismatch = self.stage in (ProblemKind.FORWARD_MISMATCH, ProblemKind.BACKWARD_MISMATCH)
        ran = is_mismatch or self.message.startswith("backward: ")
        return replace(self, message=without_values(self.message, ran)) if self.captured else self


def _listed(
    connection: Connection, query: Select[*tuple[Any, ...]], source: FromClause, table: Table
) -> Iterator[Problem]:
    query = query.add_columns(table.c.target, table.c.kernel_id, kernels.c.kernel_name, kernels.c.origin)
    query = query.select_from(source).order_by(kernels.c.id, table.c.target).execution_options(yield_per=500)
    return (Problem(**row) for row in connection.execute(query).mappings())


def failures_where(connection: Connection, *conditions: ColumnElement[bool]) -> Iterator[Problem]:
    captured = (failures.c.stage == "run") & exists().where(captures.c.kernel_id == failures.c.kernel_id)
    query = select(failures.c.stage, failures.c.message, captured.label("captured")).where(*conditions)
    return _listed(connection, query, failures.join(kernels), failures)


def never_run(connection: Connection, job_id: int, versions: list[str]) -> Iterator[Problem]:
    """List the rows of the kernels that ran on none of the job's targets."""
    twin, its = artifacts.alias("twin"), checks.alias("twin_check")
    ran = exists().select_from(with_standing_check(twin, its)).where(twin.c.kernel_id == artifacts.c.kernel_id)
    ran = ran.where(its.c.forward_check != Verdict.NOT_RUN, *in_job(twin, job_id), is_newest(twin, versions))
    why = func.coalesce(checks.c.detail, "no run was asked for").label("message")
    query = select(literal(ProblemKind.NOT_RUN.value).label("stage"), why).where(~ran, *in_job(artifacts, job_id))
    return _listed(connection, query.where(is_newest(artifacts, versions)), STANDING_ROWS, artifacts)


def problems_of(connection: Connection, job_id: int | None, not_run: bool, versions: list[str]) -> Iterator[Problem]:
    """List the failures and mismatches, but for those of a Warp version whose row a later version has replaced."""
    yield from failures_where(connection, *in_job(failures, job_id), is_newest(failures, versions))
    check = checks.c
    findings = {
        ProblemKind.FORWARD_MISMATCH: check.forward_check == Verdict.MISMATCH,
        ProblemKind.BACKWARD_MISMATCH: check.backward_check == Verdict.MISMATCH,
    }
    if not_run:
        unjudged = (check.forward_check == Verdict.NOT_RUN) | (check.backward_check == Verdict.NOT_RUN)
        findings[ProblemKind.NOT_RUN] = and_(unjudged, ~mismatched(checks), check.detail.is_not(None))
    for finding, condition in findings.items():
        query: Select[*tuple[Any, ...]] = select(literal(finding.value).label("stage"), check.detail.label("message"))
        query = query.add_columns(check.launch_id.is_not(None).label("captured"))
        query = query.add_columns((~has_latest_launch(checks)).label("on_other_inputs"))
        query = query.where(condition, *in_job(artifacts, job_id), is_newest(artifacts, versions))
        yield from _listed(connection, query, STANDING_ROWS, artifacts)
    given_up = select(*chunks.c["target", "count"]).filter_by(state=ChunkState.ABANDONED)
    message = f"the chunk was given up after {MAX_EXPIRED_LEASES} workers vanished with it"
    for target, count in connection.execute(given_up if job_id is None else given_up.filter_by(job_id=job_id)):
        yield Problem(stage="fleet", message=message, target=target, kernels=count)


def standalone_problems(
    connection: Connection, job_id: int | None, not_run: bool, versions: list[str]
) -> Iterator[Problem]:
    """List the failed translations. With `not_run`, also say why other rows that passed lack a standalone text."""
    own = standalone.c
    findings: dict[ProblemKind, tuple[ColumnElement[str], ColumnElement[bool]]] = {
        ProblemKind.FAILED_TRANSLATION: (own.detail, own.failed.is_(True))
    }
    if not_run:
        is_missing = own.kernel_id.is_(None) & (checks.c.forward_check == Verdict.PASSED)
        findings[ProblemKind.NO_STANDALONE] = (
            func.coalesce(own.detail, _NOT_TRANSLATED),
            is_missing | (own.detail.is_not(None) & ~own.failed),
        )
    source = STANDING_ROWS.outerjoin(standalone, same_row(standalone, artifacts))
    for finding, (message, condition) in findings.items():
        query: Select[*tuple[Any, ...]] = select(literal(finding.value).label("stage"), message.label("message"))
        query = query.where(condition, *in_job(artifacts, job_id), is_newest(artifacts, versions))
        yield from _listed(connection, query, source, artifacts)


def ptx_problems(connection: Connection, job_id: int | None, versions: list[str]) -> Iterator[Problem]:
    """List the rows whose PTX was asked for and could not be made."""
    query = select(literal(ProblemKind.NO_PTX.value).label("stage"), ptx.c.detail.label("message"))
    query = query.where(ptx.c.ptx.is_(None), *in_job(ptx, job_id), is_newest(ptx, versions))
    return _listed(connection, query, ptx.join(kernels, kernels.c.id == ptx.c.kernel_id), ptx)


_EXAMPLES = 5
_MISMATCHES: dict[str, str] = {
    ProblemKind.FORWARD_MISMATCH: "the results differ from the reference's",
    ProblemKind.BACKWARD_MISMATCH: "the gradients differ from finite differences",
}


@dataclass(kw_only=True)
class Group:
    stage: str
    cause: str
    count: int = 0
    examples: list[str] = field(default_factory=list)


def group_by_cause(problems: Iterable[Problem]) -> list[Group]:
    """Group problems by their cause, largest group first, each with a few examples."""
    groups: dict[tuple[str, str], Group] = {}
    for problem in problems:
        cause = _MISMATCHES.get(problem.stage) or headline(problem.message)
        if problem.stage == ProblemKind.FAILED_TRANSLATION:
            # Its direction and its kind. The particulars differ from kernel to kernel.
            cause = ": ".join(problem.message.split(": ")[:2])
        elif problem.message.startswith(PROGRAM_FAULT):
            cause = "a captured program uses the kernel wrongly"
        # Names and numbers differ from kernel to kernel where the cause does not.
        general = re.sub(r"'[^']*'|\"[^\"]*\"|`[^`]*`|\b\d+\b", "_", cause)
        group = groups.setdefault((problem.stage, general), Group(stage=problem.stage, cause=cause))
        group.count += problem.kernels
        if problem.kernel_id is not None and len(group.examples) < _EXAMPLES:
            origin = "" if problem.origin is None else f" ({problem.origin})"
            values = f": {problem.message}" if problem.stage in (*_MISMATCHES, ProblemKind.FAILED_TRANSLATION) else ""
            group.examples.append(f"{problem.kernel_id} {problem.target} {problem.kernel_name}{origin}{values}")
    return sorted(groups.values(), key=lambda group: -group.count)
