"""What that release stored, under today's code."""

import json
import shutil

import pytest

from tests.released.restoring import UNFILLED, Release, with_their_warp
from tests.released.store import KILLED, PARENTS
from tests.support.commands import read_rows, wait_until, warpmill
from tests.support.kernels import CASES
from tests.support.ledgers import execute
from tests.support.warps import WARP, needs_warp
from warpmill import prompts
from warpmill.models.database import Database
from warpmill.records.versions import CHECKER_VERSION

RELEASE = Release("1885e27")
# The captured program's numbers, and the two values of its wrong gradient.
PRIVATE = ("1.640625", "2.578125", "3.921875", "0.296875", "0.3619531", "1.2889062")


@pytest.fixture
def command(database_url, tmp_path):
    return RELEASE.command_on(database_url, tmp_path)


@pytest.fixture
def on_file(tmp_path):
    return RELEASE.command_on(str(tmp_path / "warpmill.db"), tmp_path)


def numbers_of(row):
    """The row with its test case read, and without the one tolerance and the two sections that an export decides."""
    case = json.loads(row["test_case"] or "{}")
    for part in (case, case.get("atols", {})):
        part["expected_grads"] = part.get("expected_grads", {}) | part.pop("partial_grads", {})
    case.pop("atol", None)
    return row | {"test_case": json.dumps(case, sort_keys=True).replace("null", "1e+30")}


def test_an_upgrade_keeps_every_row_failure_and_job(command, database_url, tmp_path):
    warnings = RELEASE.assert_upgrade_keeps_jobs_and_failures(command, database_url)
    assert warnings == json.loads((RELEASE.folder / "said.json").read_text())["status"]["warnings"]
    command("export", "--out", "everything", "--include-mismatches", "--captured-inputs")
    rows = read_rows(tmp_path / "everything")
    assert list(map(numbers_of, rows)) == [numbers_of(row) | UNFILLED for row in RELEASE.rows]
    was, now = ([json.loads(row["test_case"] or "{}").get("atol", 0) for row in some] for some in (RELEASE.rows, rows))
    assert (was.count(1e30), max(now) < 0.1) == (2, True)
    if WARP != "1.20.1":
        pytest.skip(f"the job that was killed can go on only with Warp 1.20.1, and this is {WARP}")
    assert "job 4 done: 20 kernel-targets" in command(*KILLED).stdout


def test_its_captured_arguments_are_kept_out_of_exports_and_can_be_deleted(command, database_url, tmp_path):
    def quoted(text):
        return [number for number in PRIVATE if number in text]

    command("db", "upgrade")
    assert quoted(str(RELEASE.rows)) == list(PRIVATE)
    shutil.copytree(RELEASE.folder / "everything", tmp_path / "everything")
    command("export", "--out", "everything", "--include-mismatches", "--overwrite")
    rows = read_rows(tmp_path / "everything")
    command("report", "--out", "report.html")
    assert (len(rows), quoted(str(rows) + (tmp_path / "report.html").read_text())) == (len(RELEASE.rows), [])
    wrong = next(row for row in rows if row["kernel_name"] == "fractions")
    assert wrong["check_detail"].startswith("x.grad differs from the reference; it was checked on a program's own")
    assert len(json.loads(wrong["test_case"])["args"]["x"]) >= 12

    assert "with 2 kernels and 2 captured launches" in command("delete", 6, "--yes").stdout
    command("export", "--out", "rest", "--include-mismatches", "--captured-inputs")
    assert read_rows(tmp_path / "rest") == [row for row in rows if "released_program" not in row["origin"]]
    if "://" not in database_url:
        assert quoted("".join(path.read_text("latin-1") for path in tmp_path.glob("test.db*"))) == []


def test_a_corrected_licence_reaches_what_it_derived_from_a_parent_or_a_donor(on_file, tmp_path):
    # The last kernel of the released file, alone.
    (text,) = (part for part in (CASES / "answers" / "kernels.py").read_text().split("\n\n\n") if "def cubic(" in part)
    (tmp_path / "kernels.py").write_text(f"import warp as wp\n\n\n{text}\n")
    on_file(*PARENTS, "--license", "gpl-3.0-only", "--check", "none")
    on_file("export", "--out", "data", "--job", 8)
    expected = {
        "kernels.py:50": "GPL-3.0-only",
        "kernels.py:7; kernels.py:50": "GPL-3.0-only AND (MIT OR Apache-2.0)",
        "kernels.py:25; kernels.py:7": "MIT OR Apache-2.0",
    }
    assert {row["origin"]: row["license"] for row in read_rows(tmp_path / "data")}.items() >= expected.items()


@with_their_warp
def test_a_card_s_mismatch_outlasts_a_recheck_and_a_faulty_machine_s_does_not(on_file, tmp_path):
    on_file("db", "upgrade")
    wrong = "UPDATE checks SET backward_check = 'mismatch', detail = 'made up'"
    of_one = "kernel_id IN (SELECT id FROM kernels WHERE kernel_name = 'passed_rightly')"
    database = Database(str(tmp_path / "warpmill.db"))
    # As from today's checker, since a recheck would overrule an older one's mismatch.
    execute(database, f"UPDATE checks SET checker_version = {CHECKER_VERSION}")
    execute(database, f"UPDATE failures SET checker_version = {CHECKER_VERSION}")
    execute(database, f"{wrong} WHERE {of_one} AND target = 'cpu'")
    execute(
        database, f"{wrong}, checker_version = 1, backend = 'gpu', device = 'H1' WHERE {of_one} AND target = 'cuda'"
    )
    options = ("--job", 3, "--no-device", "--jobs", 1)
    done = on_file("recheck", *options)
    assert "0 verdicts changed" in done.stdout and "1 mismatch from a GPU can be cleared only on a GPU" in done.stderr
    said = on_file("recheck", "--mismatches", *options).stdout
    assert "5 kernel-targets, 1 passed, 0 not run, 4 mismatched, 0 failed\n1 verdict changed" in said
    on_file("export", "--out", "data")
    rows = read_rows(tmp_path / "data")
    assert [row["target"] for row in rows if row["kernel_name"] == "passed_rightly"] == ["cpu"]


@needs_warp("1.20", "the headers that these rows were made for")
def test_old_and_new_exports_of_captured_and_kinked_rows_are_scored(on_file, tmp_path):
    on_file("export", "--out", "new", "--target", "cpu")
    rows = [row for row in RELEASE.rows if row["target"] == "cpu"]
    rows = [row for row in rows if row["kernel_name"] == "blend" or row["seed"] == 7301]
    lines = [json.dumps(row | {"task": "backward", "completion": prompts.answer(row, "backward")}) for row in rows]
    (tmp_path / "answers.jsonl").write_text("\n".join(lines))
    for dataset in (RELEASE.folder / "everything", "new"):
        done = warpmill("eval", "answers.jsonl", "--dataset", dataset, "--json", "--jobs", 1, cwd=tmp_path)
        assert [result["verdict"] for result in json.loads(done.stdout)["results"]] == ["passed"] * 2


@with_their_warp
def test_a_fleet_finishes_the_waiting_jobs(sandbox, fleet):
    RELEASE.restore(fleet.url)
    fleet.command("db", "upgrade")
    fleet.command("cancel", 5)
    fleet.worker("cpu", lease=30)
    assert fleet.finish(10).outcomes["passed"] == 3
    wait_until(lambda: fleet.status(11).remaining["cpu"] == 0)
    assert fleet.status(11).changed == 2
