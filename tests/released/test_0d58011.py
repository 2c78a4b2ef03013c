"""What that release stored, under today's code. store.py made the files."""

import json
import shutil
import signal
import subprocess
import sys

import pytest

from tests.released.restoring import UNFILLED, Release, with_their_warp
from tests.released.store import GENERATED, INGESTED
from tests.support.commands import read_rows, warpmill
from tests.support.kernels import CASES
from tests.support.ledgers import execute, stored
from tests.support.warps import needs_warp
from warpmill import prompts
from warpmill.models import schema
from warpmill.models.database import Database
from warpmill.records.versions import CHECKER_VERSION

RELEASE = Release("0d58011")
KEPT, ROWS = RELEASE.folder, RELEASE.rows
NEW_COLUMNS = {"checker_version": 1, "coverage": None, "parent_id": None} | UNFILLED


@pytest.fixture
def command(database_url, tmp_path):
    return RELEASE.command_on(database_url, tmp_path)


@pytest.fixture
def on_file(tmp_path):
    return RELEASE.command_on(str(tmp_path / "warpmill.db"), tmp_path)


def test_an_upgrade_keeps_every_row_failure_and_job(command, database_url, tmp_path):
    warnings = RELEASE.assert_upgrade_keeps_jobs_and_failures(command, database_url)
    assert [warning[:31] for warning in warnings] == [f"job {job} needs generator version 1" for job in (4, 5)]
    command("export", "--out", "everything", "--include-mismatches")
    assert read_rows(tmp_path / "everything") == [row | NEW_COLUMNS for row in ROWS]

    database = Database(database_url)
    assert execute(database, "SELECT count(*) FROM test_cases") == [(len({row["test_case"] for row in ROWS} - {None}),)]

    advice = "job 4 needs generator version 1, which was removed (see CHANGELOG.md); its stored rows stay, so run"
    assert advice in command("retry", 4, status=1).stderr
    assert advice in command("run", "--count", 1, "--target", "cpu", "--check", "none").stderr
    command("cancel", 4)
    assert advice not in command("status").stdout
    assert sorted(row["seed"] for row in stored(database, job=4)) == list(range(100, 116))


# Dies at the migration's last step, with every other table changed.
INTERRUPTED = """
import os, sys
from sqlalchemy import Engine, event
from warpmill.models import database, schema

@event.listens_for(Engine, "before_cursor_execute")
def die(connection, cursor, statement, *_):
    if statement.startswith("UPDATE workers"):
        os.kill(os.getpid(), 9)

schema.upgrade(database.Database(sys.argv[1]))
"""


def test_an_upgrade_that_is_killed_changes_nothing(database_url):
    def contents():
        names = ("warpmill_version", "jobs", "progress", "chunks", "kernels", "members", "samples", "failures")
        return {name: set(execute(database, f"SELECT * FROM {name}")) for name in names}

    RELEASE.restore(database_url)
    database = Database(database_url)
    before = contents()
    assert subprocess.run([sys.executable, "-c", INTERRUPTED, database_url]).returncode == -signal.SIGKILL
    assert contents() == before
    assert schema.upgrade(database) == "0001"
    assert len(stored(database, include_mismatches=True)) == len(ROWS)


@needs_warp("1.20", "the headers that these rows were made for")
def test_an_old_export_is_scored(tmp_path):
    rows = [row for row in ROWS if row["backward_check"] == "passed" and row["target"] == "cpu"]
    lines = [
        json.dumps({"id": row["id"], "target": "cpu", "task": task, "completion": prompts.answer(row, task)})
        for row in rows
        for task in ("forward", "backward")
    ]
    (tmp_path / "answers.jsonl").write_text("\n".join(lines))
    done = warpmill("eval", "answers.jsonl", "--dataset", KEPT / "everything", "--json", "--no-sandbox", cwd=tmp_path)
    assert [result["verdict"] for result in json.loads(done.stdout)["results"]] == ["passed"] * len(lines) != []


@with_their_warp
def test_recheck_judges_the_stored_text_and_then_has_nothing_to_do(on_file, tmp_path):
    on_file("db", "upgrade")
    database = Database(str(tmp_path / "warpmill.db"))
    spoilt = "ir_forward = replace(ir_forward, 'wp::array_store', '// wp::array_store')"
    execute(database, f"UPDATE artifacts SET {spoilt} WHERE kernel_id IN (SELECT id FROM kernels WHERE seed = 30)")
    said = on_file("recheck", "--job", 2, "--target", "cpu", "--out", "data").stdout
    assert "2 kernel-targets, 1 passed, 0 not run, 1 mismatched, 0 failed\n2 verdicts changed" in said
    assert {(row["seed"], row["target"], row["checker_version"]) for row in read_rows(tmp_path / "data")} == {
        (31, "cpu", CHECKER_VERSION),
        (31, "cuda", 1),
    }
    assert execute(database, "SELECT seed FROM standalone JOIN kernels ON id = kernel_id") == [(31,)]
    ((mismatch,),) = execute(database, "SELECT mismatch FROM checks WHERE mismatch IS NOT NULL")
    assert json.loads(mismatch).keys() == {"role", "array", "index", "got", "expected", "differing", "size"}
    assert "done: 0 kernel-targets" in on_file("recheck", "--job", 2, "--target", "cpu").stdout
    assert (
        "1 passed, 0 not run, 0 mismatched, 0 failed\n0 verdicts"
        in on_file("recheck", "--job", 2, "--target", "cpu", "--optimize").stdout
    )


@with_their_warp
def test_recheck_corrects_old_verdicts_and_old_commands_replace_their_old_exports(on_file, tmp_path):
    assert "2 failed\n6 verdicts changed" in on_file("recheck", "--job", 3, "--no-device", "--jobs", 1).stdout
    rows = stored(Database(str(tmp_path / "warpmill.db")), job=3, include_mismatches=True)
    assert {(row["kernel_name"], row["outcome"], row["checker_version"]) for row in rows} == {
        ("passed_rightly", "passed", CHECKER_VERSION),
        ("passed_wrongly", "mismatched", CHECKER_VERSION),
        ("mismatched_rightly", "mismatched", CHECKER_VERSION),
        ("mismatched_wrongly", "passed", CHECKER_VERSION),
        ("not_run_rightly", "unchecked", CHECKER_VERSION),
        ("failed_wrongly", "passed", CHECKER_VERSION),
    }

    shutil.copy(CASES / "released.py", tmp_path)
    for name, args in (("generated", GENERATED), ("ingested", INGESTED)):
        shutil.copytree(KEPT / name, tmp_path / name)
        on_file(*args, "--out", name, "--jobs", 1)
        assert {row["checker_version"] for row in read_rows(tmp_path / name)} == {CHECKER_VERSION}
    assert {row["generator_version"] for row in read_rows(tmp_path / "generated")} == {2}


@with_their_warp
def test_a_fleet_leaves_the_waiting_job_of_version_1_and_rechecks_its_rows(fleet):
    RELEASE.restore(fleet.url)
    fleet.command("db", "upgrade")
    fleet.worker("cpu"), fleet.worker("gpu")
    done = fleet.command("recheck", "--job", 2, "--submit", "--wait")
    assert (done.stdout, "4 verdicts changed" in done.stderr) == ("6\n", True)
    assert json.loads(fleet.command("status", 6, "--json").stdout)["changed"] == 4
    assert fleet.status(5).state == "queued"
    assert "job 5 needs generator version 1" in fleet.command("status", 5).stdout
