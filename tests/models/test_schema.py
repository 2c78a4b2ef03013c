import subprocess
from pathlib import Path

import pytest
from alembic.script import ScriptDirectory

from tests.support.commands import WARPMILL
from tests.support.ledgers import assert_schema_is_declared, execute
from warpmill.errors import WarpmillError
from warpmill.models import schema
from warpmill.models.database import Database


def test_a_new_database_has_the_declared_schema(database):
    assert_schema_is_declared(database)


def test_the_listed_revisions_are_alembics():
    scripts = ScriptDirectory(str(Path(schema.__file__).with_name("migrations")))
    assert tuple(script.revision for script in scripts.walk_revisions())[::-1] == schema.REVISIONS


def test_processes_that_start_at_once_do_not_race(database_url):
    command = [*WARPMILL, "db", "upgrade", "--db", database_url]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert sorted("already" in process.communicate()[0] for process in processes) == [False, True, True, True]
    assert [process.returncode for process in processes] == [0] * 4


def test_a_newer_schema_is_refused(database, database_url):
    execute(database, f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(WarpmillError, match="upgrade warpmill"):
        schema.open_database(database_url)


def test_someone_elses_tables_are_left_alone(database_url):
    execute(Database(database_url), "CREATE TABLE jobs (theirs integer)")
    with pytest.raises(WarpmillError, match="`jobs` of something else"):
        schema.open_database(database_url)
