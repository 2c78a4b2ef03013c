"""Telling Postgres how to compress long values. That applies to new rows only, so it rewrites no table."""

from sqlalchemy import Column, Connection, text

from warpmill.models.tables import artifacts, handovers, kernels, ptx, standalone, test_cases

LONG_TEXTS: tuple[Column[str], ...] = (
    kernels.c.python_source,
    *artifacts.c["ir_prelude", "ir_forward", "ir_backward", "line_map"],
    *standalone.c["prelude", "forward", "backward"],
)
# These arrive compressed.
COMPRESSED_ALREADY: tuple[Column[str], ...] = (
    *test_cases.c["test_case", "other_cases"],
    ptx.c.ptx,
    handovers.c.handover,
)


def _has_lz4(connection: Connection) -> bool:
    """Whether the server has lz4, which takes Postgres 14 and a build with that library."""
    query = "SELECT 'lz4' = ANY(enumvals) FROM pg_settings WHERE name = 'default_toast_compression'"
    return bool(connection.scalar(text(query)))


def choose_compression(connection: Connection) -> None:
    """Use lz4 for long texts if the server has it. Its default, pglz, costs more CPU time than all else it does."""
    for column in LONG_TEXTS if _has_lz4(connection) else ():
        connection.execute(text(f"ALTER TABLE {column.table} ALTER {column.name} SET COMPRESSION lz4"))
    for column in COMPRESSED_ALREADY:
        connection.execute(text(f"ALTER TABLE {column.table} ALTER {column.name} SET STORAGE EXTERNAL"))
