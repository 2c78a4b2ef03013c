import json
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from deploy.local.servers import free_port
from tests.support.commands import SHORT, WARPMILL, environment, processes_marked, read_rows, wait_until, warpmill
from tests.support.ledgers import execute
from tests.support.warps import needs_warp
from warpmill import KernelGenerator, KernelSpec
from warpmill.errors import WarpmillError
from warpmill.models.schema import open_database
from warpmill.models.status import fleet_status
from warpmill.producer.dispatch import Dispatcher
from warpmill.records.spec import KERNEL_TYPES

# Released: a column may be added, but none may go or change its meaning.
CONTRACT = """id kernel_name python_source target ir_forward ir_backward ir_prelude compiled forward_check
backward_check checked_on check_detail test_case kernel_type seed size generator_version warp_version arch
structure_hash split features origin license checker_version coverage parent_id"""


@needs_warp("1.20", "fixes that some of these kernels need")
def test_run_gives_two_checked_rows_for_each_kernel(first_run, first_rows):
    rows = read_rows(first_run / "data")
    assert rows[0].keys() >= set(CONTRACT.split())
    assert Counter(row["target"] for row in first_rows) == {"cpu": 100, "cuda": 100}
    # Warp is wrong for a few of them, though on no ordinary launch. Those are left out.
    wrong = [row for row in first_rows if "mismatch" in (row["forward_check"], row["backward_check"])]
    assert sorted(row["seed"] for row in wrong) == [15, 15, 28, 28, 56, 56, 82, 82, 89, 89]
    assert all(row["check_detail"].startswith("where ") for row in wrong)
    assert rows == [row for row in first_rows if row not in wrong]
    assert {row["kernel_type"] for row in rows} == set(KERNEL_TYPES)
    assert all("the size of a block" in row["check_detail"] for row in rows if row["forward_check"] != "passed")
    assert Counter(row["target"] for row in rows if row["backward_check"] == "passed") == {"cpu": 66, "cuda": 66}
    for row in rows[::10]:
        spec = KernelSpec(row["kernel_type"], row["seed"], row["size"], row["generator_version"])
        assert KernelGenerator().generate(spec).source == row["python_source"]
    assert "exported 190 rows" in (first_run / "stdout").read_text()


def test_a_recheck_adds_missing_standalone_code_and_runs_no_ir_again(stocked):
    database = open_database(str(stocked / "warpmill.db"))
    every = ("SELECT * FROM standalone ORDER BY kernel_id, target", "SELECT count(*) FROM checks")
    before = [execute(database, query) for query in every]
    two = "SELECT kernel_id FROM standalone WHERE backward IS NOT NULL AND target = 'cpu' ORDER BY 1 LIMIT 2"
    execute(database, f"DELETE FROM standalone WHERE target = 'cpu' AND kernel_id IN ({two})")
    assert "2 x no standalone code: it has not been" in warpmill("failures", "--not-run", cwd=stocked).stdout
    said = warpmill("recheck", "--no-device", "--jobs", 1, cwd=stocked).stdout
    assert "done: 2 kernel-targets" in said and "\n2 with standalone code, 2 with its gradient\n" in said
    assert [execute(database, query) for query in every] == before


@pytest.mark.parametrize(
    ("stop", "database_url"), [(signal.SIGINT, "postgres"), (signal.SIGKILL, "sqlite")], indirect=["database_url"]
)
def test_a_stopped_run_goes_on_where_it_stopped(tmp_path, database_url, stop):
    command = ["run", "--count", "320", *SHORT, "--target", "cpu", "--check", "none", "--jobs", "1", "--out", "data"]
    database = open_database(database_url)
    env = environment(
        WARPMILL_DATABASE_URL=database_url, WARPMILL_SCRATCH_DIR=tmp_path / "scratch", MARK=f"{tmp_path};"
    )
    # A shell's background job inherits an ignored SIGINT, as a terminal's command does not.
    first = subprocess.Popen(
        ["env", "--default-signal=INT", *WARPMILL, *command], cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True
    )
    wait_until(lambda: any(job.done for job in fleet_status(database).jobs))
    first.send_signal(stop)
    assert "Traceback" not in first.communicate()[1]
    wait_until(lambda: not processes_marked(f"MARK={tmp_path};") and not list((tmp_path / "scratch").iterdir()))
    done = fleet_status(database).jobs[0].done
    assert 0 < done < 320
    assert f"kernels {done}/320" in warpmill(*command, cwd=tmp_path, env=env).stderr
    assert sorted(row["seed"] for row in read_rows(tmp_path / "data")) == list(range(320))


CLOSED = f"127.0.0.1:{free_port()}"


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        ("run --count 0", 2, "count must be"),
        ("run --count 1 --type loop,nope", 2, "unknown kernel type 'nope'"),
        ("run --count 1 --target metal", 2, "unknown target"),
        ("run --count 1 --size vast", 2, "unknown size"),
        ("run --count 1 --seed -1", 2, "seed"),
        ("run --count 1 --arch 12", 2, "unknown architecture"),
        ("run --count 1 --db mysql://u:hunter2@h/d", 2, "bad database URL"),
        ("run --count 1 --db postgresql://u:hunter2@h:port/d", 2, "bad database URL"),
        ("run --count 1 --db missing/folder/x.db", 1, "unable to open"),
        ("run --count 1 --db CLOSED_DB", 1, "refused"),
        ("submit --count 1", 2, "no broker"),
        ("submit --count 1 --broker amqp://u:hunter2@h", 2, "bad broker URL"),
        ("submit --count 1 --broker CLOSED_BROKER", 1, "refused"),
        ("worker --queue cpu --broker CLOSED_BROKER", 1, "refused"),
        ("submit --count 1 --broker redis://:hunter2@h?foo=1", 2, "'foo': there is no such option"),
        ("submit --count 1 --broker redis://h?socket_timeout=soon", 2, "socket_timeout"),
        ("submit --count 1 --broker redis://h?ssl_cert_reqs=none", 2, "needs rediss://"),
        ("run --count 1 --generator-version 99", 2, "unknown generator version"),
        ("run --count 1 --derive 1 --size small", 2, "do not go with --derive"),
        ("run --count 1 --derive 1", 1, "no database"),
        ("recheck", 1, "no database"),
        ("recheck --submit --jobs 2", 2, "the workers choose"),
        ("status", 1, "no database"),
        ("export --out data", 1, "no database"),
        ("show", 2, "either"),
        ("ingest nowhere.py", 2, "neither a file"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, args, status, cause):
    urls = {"CLOSED_DB": f"postgres://u:hunter2@{CLOSED}/d", "CLOSED_BROKER": f"redis://:hunter2@{CLOSED}/0"}
    done = warpmill(*(urls.get(word, word) for word in args.split()), cwd=tmp_path, status=status)
    (line,) = done.stderr.splitlines()
    assert cause in line
    assert "hunter2" not in line
    assert (done.stdout, list(tmp_path.iterdir())) == ("", [])


@pytest.mark.parametrize(
    "password", ["hunter 2", "hunter@2", "hunter/2", "hunter#2", "hunter?2", "[hunter]\t2", "hunter:2"]
)
def test_no_error_quotes_a_password_whatever_it_holds(password):
    attempts = [
        lambda: open_database(f"postgresql://u:{password}@{CLOSED}/d"),
        lambda: open_database(f"postgresql://{CLOSED}/d?password={password}"),
        lambda: open_database(f"host=127.0.0.1 password={password}"),
        lambda: Dispatcher(f"redis://:{password}@{CLOSED}/0").queue_lengths(),
        lambda: Dispatcher(f"redis://{CLOSED}/0?password={password}").queue_lengths(),
        lambda: Dispatcher(f"amqp://u:{password}@{CLOSED}").queue_lengths(),
    ]
    for attempt in attempts:
        with pytest.raises(WarpmillError) as refusal:
            attempt()
        assert "hunter" not in str(refusal.value)


def test_an_endless_timeout_and_a_closed_stdout_give_no_traceback(tmp_path):
    command = [
        *WARPMILL,
        "run",
        "--count",
        "1",
        "--size",
        "small",
        "--target",
        "cpu",
        "--check",
        "none",
        "--out",
        "data",
    ]
    env = environment(WARPMILL_KERNEL_TIMEOUT="inf")
    done = subprocess.run(["sh", "-c", 'exec "$@" >&-', "sh", *command], cwd=tmp_path, env=env, capture_output=True)
    assert (done.returncode, len(read_rows(tmp_path / "data"))) == (0, 1)
    unread, pipe = os.pipe()
    os.close(unread)
    with Path("/dev/full").open("w") as full:
        for stdout, complaint in ((pipe, ""), (full, "error: [Errno 28] No space left on device\n")):
            done = subprocess.run([*WARPMILL, "status"], cwd=tmp_path, stdout=stdout, stderr=subprocess.PIPE, text=True)
            assert (done.returncode, done.stderr) == (1, complaint)


def test_help_lists_each_command_with_a_whole_sentence():
    listed = warpmill("--help").stdout.partition("Commands:")[2]
    assert "and check their kernels on its own arguments." in " ".join(listed.split())
    assert "..." not in listed


def test_help_loads_nothing_heavy():
    heavy = "{'warp', 'numpy', 'sqlalchemy', 'celery', 'pyarrow', 'pydantic'}"
    script = f"import sys, warpmill.cli.main; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_show_prints_a_stored_kernel_and_an_unstored_one_alike(first_run, stocked):
    row = next(row for row in read_rows(first_run / "data") if row["target"] == "cuda" and row["standalone_backward"])
    stored = warpmill("show", row["id"][:10], cwd=stocked).stdout
    fresh = warpmill(
        "show", "--type", row["kernel_type"], "--seed", row["seed"], "--size", row["size"], cwd=stocked
    ).stdout
    columns = ("python_source", "ir_forward", "standalone_prelude", "standalone_forward", "standalone_backward")
    assert all(row[column] in text for column in columns for text in (stored, fresh))
    for command in (("show", "--type", "loop"), ("run", "--count", 1), ("submit", "--derive", 1, "--count", 1)):
        refusal = warpmill(*command, "--generator-version", 1, cwd=stocked, status=2).stderr
        assert refusal == "error: generator version 1 was removed; CHANGELOG.md names the commit that still has it\n"
    assert "no stored kernel" in warpmill("show", "0" * 20, cwd=stocked, status=1).stderr
    assert "no job 9" in warpmill("failures", 9, cwd=stocked, status=1).stderr
    assert json.loads(warpmill("status", "--json", cwd=stocked).stdout)["jobs"][0]["state"] == "done"


def test_show_lists_only_the_failures_of_the_targets_that_were_asked_for(first_run, stocked):
    row = read_rows(first_run / "data")[0]
    columns = "kernel_id, target, warp_version, checker_version, level, optimized, on_gpu, stage, message"
    values = f"'{row['id']}', 'cuda', '1.0.0', 1, 'run', 0, 0, 'compile', 'no such type'"
    execute(open_database(str(stocked / "warpmill.db")), f"INSERT INTO failures ({columns}) VALUES ({values})")
    cpu, cuda = (warpmill("show", row["id"], "--target", target, cwd=stocked).stdout for target in ("cpu", "cuda"))
    assert "cuda failed at compile: no such type" in cuda
    assert "cuda failed" not in cpu


@pytest.mark.parametrize("feature", ["struct", "tile_load", "float64", "transform"])
def test_a_stored_case_repeats_with_warp_and_numpy_alone(first_run, stocked, feature):
    row = next(
        row for row in read_rows(first_run / "data") if feature in row["features"] and row["backward_check"] == "passed"
    )
    script = warpmill("show", row["id"], "--repro", cwd=stocked).stdout
    assert "warpmill" not in script
    (stocked / "repeat.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "repeat.py"],
        cwd=stocked,
        env=environment(WARP_CACHE_PATH=stocked),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert ".grad" in done.stdout


def test_doctor_names_what_fails_and_how_to_mend_it(tmp_path):
    report = warpmill("doctor", "--broker", f"redis://{CLOSED}/0", cwd=tmp_path, status=1).stdout
    assert [line.split(":")[0] for line in report.splitlines() if line.startswith("FAIL")] == ["FAIL  broker"]
    assert "to fix it: start Redis" in report
    assert report.count("forward passed, backward passed") == 2
