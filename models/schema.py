"""Opening a database: the schema is created on first use, and checked on every other.

A SQLite file upgrades itself. A server waits for `db upgrade`, since a fleet of the older release may be at work on it.
"""

import atexit
import logging
import shutil
import tempfile
from pathlib import Path

from sqlalchemy import Connection, inspect, text

from warpmill.errors import WarpmillError
from warpmill.models.compression import choose_compression
from warpmill.models.database import SCHEMA_LOCK, Database, lock, require_unicode
from warpmill.models.tables import metadata

log = logging.getLogger(__name__)

# Oldest first. Listed here so that opening a database need not import Alembic.
REVISIONS = ("0001", "0002", "0003")
VERSION_TABLE = "warpmill_version"


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return revision


def open_database(url: str, create: bool = True) -> Database:
    """Open the database, creating or upgrading its schema if need be. Without `create`, a file must exist."""
    database = Database(url)
    if database.file and not create and not database.file.exists():
        raise WarpmillError(f"there is no database at {database.file}; give --db, or make one with `warpmill run`")
    with database.snapshot() as connection:
        revision = _revision(connection)
    if revision is None:
        upgrade(database)
    elif revision != REVISIONS[-1]:
        _refuse_if_newer(database, revision)
        if not database.file:
            raise WarpmillError(f"database {database.label} has the older schema {revision}; run `warpmill db upgrade`")
        if database.read_only:
            return _upgraded_copy(database)
        log.warning("upgrading %s from schema %s to %s", database.label, revision, REVISIONS[-1])
        upgrade(database)
    return database


def _upgraded_copy(database: Database) -> Database:
    folder = tempfile.mkdtemp(prefix="warpmill-copy-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    log.warning("%s is read-only and has an older schema, so a copy in %s is read", database.label, folder)
    path = Path(folder, "warpmill.db")
    database.copy_to(path)
    upgrade(Database(str(path)))
    copy = Database(str(path), read_only=True)
    copy.label = database.label
    return copy


def _refuse_if_newer(database: Database, revision: str | None) -> None:
    if revision is not None and revision not in REVISIONS:
        raise WarpmillError(
            f"database {database.label} has schema {revision}, newer than this warpmill's {REVISIONS[-1]}; "
            "upgrade warpmill"
        )


def upgrade(database: Database) -> str | None:
    """Create the schema or migrate it, in one transaction. Return the revision that the database had before."""
    with database.migration() as connection:
        lock(connection, SCHEMA_LOCK)
        before = _revision(connection)
        _refuse_if_newer(database, before)
        if before is None:
            _create(database, connection)
        else:
            _migrate(connection)
        # Not for a schema that is up to date, since it would lock the tables of a fleet at work.
        if before != REVISIONS[-1] and not database.file:
            choose_compression(connection)
    return before


def _create(database: Database, connection: Connection) -> None:
    if taken := set(inspect(connection).get_table_names()) & set(metadata.tables):
        raise WarpmillError(f"database {database.label} has a table `{min(taken)}` of something else; use another")
    require_unicode(connection)
    metadata.create_all(connection, checkfirst=False)
    # As Alembic would make it.
    connection.execute(text(f"CREATE TABLE IF NOT EXISTS {VERSION_TABLE} (version_num VARCHAR(32) PRIMARY KEY)"))
    connection.execute(text(f"INSERT INTO {VERSION_TABLE} VALUES (:revision)"), {"revision": REVISIONS[-1]})


def _migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, "head")
