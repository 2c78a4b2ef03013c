"""When a command has ended, a copy of the SQLite file alone holds everything."""

import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.commands import WARPMILL, environment, wait_until, warpmill
from tests.support.ledgers import job_spec
from warpmill.models import jobs
from warpmill.models.schema import open_database
from warpmill.models.status import fleet_status


@pytest.fixture
def watcher(tmp_path):
    """A connection that stays open, which keeps SQLite from moving the log by itself."""
    with closing(open_database(str(tmp_path / "warpmill.db"))) as database:
        with database.snapshot() as connection:
            connection.exec_driver_sql("SELECT * FROM jobs").all()
        yield database


def contents(file):
    with closing(sqlite3.connect(file)) as connection:
        return list(connection.iterdump())


def is_whole(folder):
    # In another process, because closing the file here would release the watcher's locks on it.
    subprocess.run(["cp", "warpmill.db", "copy.db"], cwd=folder, check=True)
    return contents(folder / "copy.db") == contents(folder / "warpmill.db")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_leaves_the_file_whole(tmp_path, watcher, stop):
    command = ["run", "--count", "100000", "--size", "small", "--target", "cpu", "--check", "none", "--jobs", "1"]
    run = subprocess.Popen(["env", "--default-signal=INT", *WARPMILL, *command], cwd=tmp_path, env=environment())
    try:
        wait_until(lambda: any(job.running for job in fleet_status(watcher).jobs))
    finally:
        run.send_signal(stop)
    run.wait(60)
    assert is_whole(tmp_path)


def test_a_reader_moves_what_a_writer_left_in_the_log_even_if_it_fails(tmp_path, watcher):
    jobs.open_job(watcher, job_spec(1), None)
    assert not is_whole(tmp_path)
    warpmill("status", 99, cwd=tmp_path, status=1)
    assert is_whole(tmp_path)


def test_a_writer_waits_for_a_transaction_that_is_in_the_way(tmp_path, watcher):
    job = jobs.open_job(watcher, job_spec(1), None)
    with closing(sqlite3.connect(tmp_path / "warpmill.db")) as reader:
        reader.executescript("BEGIN; SELECT * FROM jobs")
        unbuffered = environment(PYTHONUNBUFFERED=1)
        cancel = subprocess.Popen([*WARPMILL, "cancel", "1"], cwd=tmp_path, env=unbuffered, stdout=subprocess.PIPE)
        assert b"cancelled" in cancel.stdout.readline()
        # Meanwhile a command that only reads ends as usual.
        assert warpmill("status", job.id, cwd=tmp_path).stderr == ""
    assert cancel.wait(60) == 0
    assert is_whole(tmp_path)
