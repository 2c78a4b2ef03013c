"""Choosing among the rows that several versions of Warp gave for one kernel and target."""

from packaging.version import Version
from sqlalchemy import ColumnElement, Connection, FromClause, case, exists, select, true, union

from warpmill.models.tables import artifacts, failures


def stored_versions(connection: Connection) -> list[str]:
    """List the versions of Warp that have a row or a failure, oldest first."""
    return sorted(connection.scalars(union(*(select(t.c.warp_version) for t in (artifacts, failures)))), key=Version)


def is_newest(table: FromClause, versions: list[str]) -> ColumnElement[bool]:
    """Whether no version that comes later in `versions` has a row for the same kernel and target."""
    if len(versions) < 2:
        return true()
    other, ranks = artifacts.alias(), {version: rank for rank, version in enumerate(versions)}
    is_later = case(ranks, value=other.c.warp_version) > case(ranks, value=table.c.warp_version)
    same = (other.c.kernel_id == table.c.kernel_id, other.c.target == table.c.target)
    return ~exists().where(*same, is_later).correlate(table)
