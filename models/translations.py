"""Standalone code in the database: which rows need it, storing it, and dropping it once its evidence is gone."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, FromClause, delete, exists, false, select, true, tuple_

from warpmill.models.database import among, insert_rows, overwriting, storable, upsert
from warpmill.models.standing import has_latest_launch, is_on_gpu, same_row, with_standing_check
from warpmill.models.tables import artifacts, checks, standalone, test_cases
from warpmill.records.results import Basis, CheckRequest, StandaloneResult, StoredCases
from warpmill.records.states import CheckLevel, Verdict
from warpmill.records.versions import CHECKER_VERSION, TRANSLATOR_VERSION

# Whether a card ran the text. Only a card may then take its verdict away.
_HELD_BY_A_CARD = standalone.c.on_gpu & (standalone.c.forward.is_not(None) | standalone.c.failed)


def _versions(table: Any) -> ColumnElement[Any]:
    return tuple_(table.checker_version, table.translator_version)


def _is_basis(check: FromClause) -> ColumnElement[bool]:
    """Whether the check passed forward on the test cases that the kernel would get today."""
    return (
        (check.c.forward_check == Verdict.PASSED)
        & (check.c.checker_version == CHECKER_VERSION)
        & has_latest_launch(check)
    )


def _stands_as_passed(row: FromClause) -> ColumnElement[bool]:
    artifact, check = artifacts.alias(), checks.alias()
    standing = exists().select_from(with_standing_check(artifact, check)).where(same_row(artifact, row))
    return standing.where(check.c.forward_check == Verdict.PASSED).correlate(row)


def lacks_standalone(row: FromClause, request: CheckRequest) -> ColumnElement[bool]:
    """Whether a row has passed, and its standalone code is missing, older or less well checked than the request's."""
    if request.level is not CheckLevel.RUN:
        return false()
    check = checks.alias()
    basis = exists().where(same_row(check, row), _is_basis(check)).correlate(row)
    wants_card = basis.where(is_on_gpu(check)) if request.on_gpu else false()
    own = exists().where(same_row(standalone, row)).correlate(row)
    if request.mismatches:
        is_due: ColumnElement[bool] = own.where(standalone.c.failed, ~standalone.c.on_gpu | wants_card)
    else:
        is_current = _versions(standalone.c) >= (CHECKER_VERSION, TRANSLATOR_VERSION)
        is_enough = is_current & (standalone.c.on_gpu | ~wants_card) | _HELD_BY_A_CARD & ~wants_card
        is_due = ~own.where(is_enough)
    return is_due & basis & _stands_as_passed(row)


def bases_of(
    connection: Connection, key: Mapping[str, str], ids: Collection[str], request: CheckRequest
) -> dict[str, Basis]:
    """Find which of these kernels lack standalone code, and the test cases that it is to face."""
    lacking = select(artifacts.c.kernel_id).filter_by(**key).where(among(connection, artifacts.c.kernel_id, ids))
    if not ids or not (ids := connection.scalars(lacking.where(lacks_standalone(artifacts, request))).all()):
        return {}
    query = select(*checks.c["kernel_id", "backward_check"], is_on_gpu(checks).label("on_gpu")).filter_by(**key)
    query = query.add_columns(*test_cases.c["test_case", "other_cases"]).join(test_cases)
    query = query.execution_options(binary_results=True)
    query = query.where(checks.c.kernel_id.in_(ids), _is_basis(checks)).order_by(is_on_gpu(checks), checks.c.id)
    return {
        row.kernel_id: Basis(
            cases=StoredCases(row.test_case, row.other_cases or ""),
            backward_check=row.backward_check,
            on_gpu=row.on_gpu,
        )
        for row in connection.execute(query)
    }


def drop_stale(connection: Connection, ids: Collection[str], target: str | None = None) -> None:
    """Delete these kernels' standalone code where the row no longer passes, or now has other test cases."""
    artifact, standing, other = artifacts.alias(), checks.alias(), checks.alias()
    # A card's check can stand beside a later one of the host's, whose test cases are then as good.
    as_good = exists().where(same_row(other, standing), other.c.test_case_id == standalone.c.test_case_id)
    as_good = as_good.where(has_latest_launch(other), other.c.checker_version >= standing.c.checker_version)
    holds = exists().select_from(with_standing_check(artifact, standing)).where(same_row(artifact, standalone))
    holds = holds.where(
        standing.c.forward_check == Verdict.PASSED,
        (standing.c.test_case_id == standalone.c.test_case_id) | as_good.correlate(standing, standalone),
    )
    own = among(connection, standalone.c.kernel_id, ids) & (true() if target is None else standalone.c.target == target)
    connection.execute(delete(standalone).where(own, ~holds.correlate(standalone)))


def store_standalone(connection: Connection, key: Mapping[str, str], results: Sequence[StandaloneResult]) -> None:
    """Store the results, except over a newer release's, or over a card's if they are the host's."""
    rows = [
        {
            "kernel_id": result.kernel_id,
            **key,
            "checker_version": CHECKER_VERSION,
            "translator_version": TRANSLATOR_VERSION,
            "test_case_id": result.basis.cases.id,
            "on_gpu": result.basis.on_gpu,
            **{name: getattr(result.code, name, None) for name in ("prelude", "forward", "backward")},
            "detail": storable(result.detail),
            "failed": result.failed,
        }
        for result in sorted(results, key=lambda result: result.kernel_id)
    ]
    statement = upsert(connection, standalone)
    new = statement.excluded
    wins = (_versions(new) >= _versions(standalone.c)) & (new.on_gpu | ~_HELD_BY_A_CARD)
    insert_rows(connection, overwriting(statement, wins), rows)
