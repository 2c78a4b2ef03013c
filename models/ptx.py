"""PTX in the database: which rows lack it, storing it, and counting it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, exists, false, func, select

from warpmill.models.database import insert_rows, overwriting, storable, upsert
from warpmill.models.standing import in_job, same_row
from warpmill.models.tables import artifacts, ptx
from warpmill.records.results import CheckRequest, PtxResult


def lacks_ptx(row: FromClause, request: CheckRequest) -> ColumnElement[bool]:
    """Whether the request wants PTX, and the row has IR but no PTX for the request's architecture."""
    if not request.ptx:
        return false()
    artifact = artifacts.alias()
    has_ptx = exists().where(same_row(ptx, row), ptx.c.arch == request.arch, ptx.c.ptx.is_not(None))
    return exists().where(same_row(artifact, row)).correlate(row) & ~has_ptx.correlate(row)


def store_ptx(connection: Connection, key: Mapping[str, str], results: Sequence[PtxResult]) -> None:
    """Store the results. One without PTX never takes away the PTX that a row has."""
    rows = [
        {
            "kernel_id": result.kernel_id,
            **key,
            "arch": result.arch,
            "ptx": result.ptx and result.ptx.text,
            "registers": result.ptx and result.ptx.registers,
            "detail": storable(result.detail),
        }
        for result in sorted(results, key=lambda result: result.kernel_id)
    ]
    statement = upsert(connection, ptx)
    wins = statement.excluded.ptx.is_not(None) | ptx.c.ptx.is_(None)
    insert_rows(connection, overwriting(statement, wins), rows)


class PtxCounts(NamedTuple):
    made: int
    failed: int


def count_ptx(connection: Connection, job_id: int, warp_version: str) -> PtxCounts:
    """Count a job's rows that have PTX, and those for which it could not be made."""
    query = select(func.count(ptx.c.ptx), func.count(ptx.c.detail)).where(ptx.c.warp_version == warp_version)
    return PtxCounts(*connection.execute(query.where(*in_job(ptx, job_id))).one())
