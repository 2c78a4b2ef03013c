"""Connecting to Postgres or SQLite, and the few things that the two do differently."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Double,
    Insert,
    Row,
    Table,
    Text,
    any_,
    create_engine,
    event,
    exc,
    func,
    literal,
    literal_column,
    make_url,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite

from warpmill.errors import UsageError, WarpmillError
from warpmill.models.checkpoint import note_use
from warpmill.system.settings import split_url

_POSTGRES_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")
# A worker that freezes inside a transaction would otherwise hold its locks against the whole fleet.
_IDLE_LIMIT = "SET LOCAL idle_in_transaction_session_timeout = '{}s'"
_MAX_IDLE_SECONDS = 10
_ROWS_A_STATEMENT = 500
SCHEMA_LOCK, SWEEP_LOCK, SUBMIT_LOCK = range(0x7761_7270_0000, 0x7761_7270_0003)


class DatabaseError(WarpmillError):
    """The database could not be reached, or refused. Nothing of the transaction was stored."""


class OutageError(DatabaseError):
    """Postgres is down or read-only, as it is during a restart or a failover."""


def _sqlite_url(text: str) -> URL:
    if "://" not in text:
        if any(mark in text for mark in ("@", ":/", "password=")) or not text.strip():
            raise UsageError("bad database URL: give a file's path, or postgresql://USER:PASSWORD@HOST:PORT/NAME")
        return URL.create("sqlite", database=str(Path(text).expanduser()))
    split_url(text, "database", (*_POSTGRES_SCHEMES, "sqlite"))
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        url = None
    if url is None or url.drivername != "sqlite" or url.host or url.username:
        raise UsageError("bad database URL: it must start with postgresql:// or sqlite:///")
    if url.database in (None, "", ":memory:"):
        raise UsageError("the database must be a file, since several processes share it")
    return url


def _one_line(error: BaseException) -> str:
    """Return the first line of a driver's message; or, if several hosts were tried, the first about each."""
    lines = str(error).strip().splitlines()
    return "; ".join([line.removeprefix("- ") for line in lines if line.startswith("- host")] or lines[:1])


def _is_read_only(file: Path) -> bool:
    """Whether the file or its folder cannot be written. A writer needs the folder for its log."""
    return file.exists() and not all(os.access(path, os.W_OK) for path in (file, file.resolve().parent))


def _for_reading(file: Path) -> URL:
    # Without a log nobody is writing. A reader could not make one, or would leave one that the owner cannot write.
    mode = {"mode": "ro"} if Path(f"{file.resolve()}-wal").exists() else {"immutable": "1"}
    return URL.create("sqlite", database=file.resolve().as_uri(), query={"uri": "true", **mode})


class Database:
    """A SQLite file or a Postgres database. It holds one connection at most, which must not cross a fork."""

    def __init__(self, text: str, read_only: bool = False) -> None:
        options: dict[str, Any] = {"pool_size": 1, "max_overflow": 0, "hide_parameters": True}
        self.file: Path | None = None
        self._is_outage: Callable[[BaseException], bool] = lambda _: False
        if text.startswith(tuple(f"{scheme}://" for scheme in _POSTGRES_SCHEMES)):
            # Imported here, because psycopg would slow the start of every command on SQLite.
            from warpmill.models import postgres

            parameters = postgres.parameters_from(text)
            self.label, self.read_only = postgres.label_of(parameters), read_only
            self._engine, self._is_outage = postgres.engine_for(parameters, **options), postgres.is_outage
        else:
            url = _sqlite_url(text)
            self.file = Path(url.database or "")
            self.label, self.read_only = str(self.file), read_only or _is_read_only(self.file)
            url = _for_reading(self.file) if self.read_only else url
            self._engine = create_engine(url, connect_args={"timeout": 120}, **options)
            event.listen(self._engine, "connect", self._prepare_sqlite)

    def _prepare_sqlite(self, connection: Any, _: object) -> None:
        # Transactions are opened by hand, so that a writer takes its lock before it reads.
        connection.isolation_level = None
        for pragma in () if self.read_only else ("journal_mode = WAL", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {pragma}")

    def require_writable(self) -> None:
        if self.read_only:
            raise WarpmillError(f"database {self.label} is read-only, or its folder is")

    def copy_to(self, path: Path) -> None:
        """Copy a SQLite file, with what its log holds."""
        with self._begin() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(path),))

    def erase_deleted(self) -> None:
        """Write a SQLite file anew, since its free pages and its log still hold what was deleted."""
        if self.file:
            with self._begin("VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)", writes=True):
                pass

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _begin(self, *statements: str, writes: bool = False) -> Iterator[Connection]:
        if self.file and not self.read_only:
            note_use(self, self.file.resolve(), writes)
        try:
            with self._engine.begin() as connection:
                for statement in statements:
                    connection.exec_driver_sql(statement)
                yield connection
        except exc.IntegrityError:
            raise
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = getattr(error, "orig", error)
            lost = isinstance(error, exc.DBAPIError) and error.connection_invalidated
            kind = OutageError if lost or self._is_outage(cause) else DatabaseError
            raise kind(f"database {self.label}: {_one_line(cause)}") from None

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        self.require_writable()
        opening = "BEGIN IMMEDIATE" if self.file else _IDLE_LIMIT.format(_MAX_IDLE_SECONDS)
        with self._begin(opening, writes=True) as connection:
            yield connection

    @contextmanager
    def migration(self) -> Iterator[Connection]:
        """Open a transaction in which SQLite may rebuild a table that others refer to, as it must to alter one."""
        self.require_writable()
        opening = ("PRAGMA foreign_keys = OFF", "BEGIN IMMEDIATE") if self.file else ()
        try:
            with self._begin(*opening, writes=True) as connection:
                yield connection
        finally:
            self.close()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Open a read-only transaction. It sees one moment, however long it takes, and keeps no writer waiting."""
        opening = "BEGIN" if self.file else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
        with self._begin(opening) as connection:
            yield connection


def _is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def require_unicode(connection: Connection) -> None:
    """Refuse a database whose encoding could reject some kernel's text in the middle of a job."""
    encoding = "UTF8" if _is_sqlite(connection) else connection.scalar(select(func.getdatabaseencoding()))
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise WarpmillError(
            f"the database has the encoding {encoding}, which cannot hold every kernel's text; make one with "
            "`createdb --encoding UTF8 --template template0 NAME`, and move any rows there with pg_dump"
        )


def now(connection: Connection) -> ColumnElement[float]:
    """Return the time on the database's clock, which all workers share."""
    if _is_sqlite(connection):
        return literal_column("((julianday('now') - 2440587.5) * 86400.0)", Double)
    return literal_column("date_part('epoch', statement_timestamp())", Double)


def upsert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    return sqlite.insert(table) if _is_sqlite(connection) else postgresql.insert(table)


def overwriting(statement: postgresql.Insert | sqlite.Insert, wins: ColumnElement[bool]) -> Insert:
    """Have an upsert replace a stored row as a whole, if the new one `wins`."""
    table = statement.table
    changes = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes, where=wins)


def storable(message: str | None) -> str | None:
    """Take out any NUL, which Postgres cannot hold. A crashing compiler may print anything."""
    return message and message.replace("\0", "")


def plan_without_values(connection: Connection) -> None:
    """For the rest of the transaction, spare Postgres from copying a statement's long values into its plan.

    This suits only statements that find their rows by key.
    """
    if not _is_sqlite(connection):
        connection.exec_driver_sql("SET LOCAL plan_cache_mode = force_generic_plan")


def insert_rows(connection: Connection, statement: Insert, rows: Sequence[Mapping[str, Any]]) -> list[Row[Any]]:
    """Run an INSERT for these rows, in their order, and return what its RETURNING clause gives, if it has one.

    Postgres gets an array for each column, since it takes longer to plan a row than to store it. So no two rows may
    have the same key, if the statement updates on a conflict.
    """
    returned: list[Row[Any]] = []
    for start in range(0, len(rows), _ROWS_A_STATEMENT):
        page = rows[start : start + _ROWS_A_STATEMENT]
        if _is_sqlite(connection):
            result = connection.execute(statement, page)
        else:
            columns = [column for column in statement.table.c if column.name in page[0]]
            arrays = (literal([row[each.name] for row in page], postgresql.ARRAY(each.type)) for each in columns)
            result = connection.execute(statement.from_select(columns, select(*map(func.unnest, arrays))))
        returned += result.all() if result.returns_rows else ()
    return returned


def among(connection: Connection, column: ColumnElement[str], texts: Iterable[str]) -> ColumnElement[bool]:
    """Write `column IN texts`. Postgres gets one array, which is far cheaper to plan than a parameter for each."""
    if _is_sqlite(connection):
        return column.in_(list(texts))
    return column == any_(literal(list(texts), postgresql.ARRAY(Text)))


def lock(connection: Connection, key: int, wait: bool = True) -> bool:
    """Take an advisory lock until the transaction ends. A SQLite writer has locked the whole file already."""
    if _is_sqlite(connection):
        return True
    function = func.pg_advisory_xact_lock if wait else func.pg_try_advisory_xact_lock
    return connection.scalar(select(function(key))) is not False


def lock_table(connection: Connection, table: Table) -> None:
    """Keep other transactions from changing the table until this one ends."""
    if not _is_sqlite(connection):
        connection.exec_driver_sql(f"LOCK TABLE {table.name} IN EXCLUSIVE MODE")
