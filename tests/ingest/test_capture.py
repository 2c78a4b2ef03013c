import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.commands import WARPMILL, environment, read_rows, warpmill
from warpmill.dataset.cases import shown_check
from warpmill.dataset.repro import repro_script
from warpmill.models.rows import RowFilter, reading
from warpmill.models.schema import open_database
from warpmill.records.targets import TARGETS

PROGRAM = Path(__file__).parents[1] / "cases" / "simulation.py"
CHEAP = ("--target", "cpu", "--jobs", 1)
EXPORTING = (*CHEAP, "--out", "data", "--captured-inputs")
SMALL = """import sys, time
import warp as wp
@wp.kernel
def double(x: wp.array[float], y: wp.array[float]):
    y[wp.tid()] = 2.0 * wp.frac(x[wp.tid()])
y = wp.zeros(1, requires_grad=True)
wp.launch(double, 1, [wp.array([float(sys.argv[1])], dtype=float, requires_grad=True), y])
print("launched", flush=True)
time.sleep(float(sys.argv[2]))
"""


def run(command, folder):
    env = environment(WARP_CACHE_PATH=folder / "cache")
    return subprocess.run(list(map(str, command)), input="typed", cwd=folder, env=env, capture_output=True, text=True)


def test_a_program_runs_as_ever_and_its_kernels_are_checked_on_its_own_arguments(tmp_path):
    alone = run([sys.executable, PROGRAM, "crash"], tmp_path)
    done = run([*WARPMILL, "capture", *EXPORTING, "--", sys.executable, PROGRAM, "crash"], tmp_path)
    assert (done.returncode, done.stdout) == (128 + signal.SIGABRT, alone.stdout)
    assert "typed" in done.stdout and done.stderr.startswith(alone.stderr)
    assert "8 kernel-targets, 7 passed, 0 not run, 1 mismatched" in done.stderr
    line = PROGRAM.read_text().split("def power")[0].count("\n") + 1
    assert f"wrong gradient: tests/cases/simulation.py:{line} power" in done.stderr
    assert "gather: its arguments cannot be cut down to 20,000 numbers" in done.stderr

    rows = read_rows(tmp_path / "data")
    assert {(row["split"], row["backward_check"]) for row in rows} == {("real", "passed")}
    cases = {row["kernel_name"]: json.loads(row["test_case"]) for row in rows}
    assert [name for name, case in cases.items() if not case.get("captured")] == ["gather"]
    assert sum(row["kernel_name"] == "make_scale__locals__scale" for row in rows) == 2
    assert cases["square"]["args"] == {"x": [0.75, 1.25, 1.5], "y": [0.0, 0.0, 0.0]}
    assert cases["pull"]["args"]["springs"][1] == {"ends": [1, 0], "stiffness": 11.0}
    assert (cases["pull"]["args"]["weights"], cases["pull"]["expected"]["out"][0]) == ([], [20.0, 25.0, 30.0])
    # The first launch was at rest, and showed nothing.
    assert cases["drift"]["args"]["speeds"] == [0.75, 1.25, 1.5]
    corner = np.random.default_rng(0).random((300, 300), np.float32)[:16, :16]
    assert (cases["diffuse"]["dim"], cases["diffuse"]["args"]["n"]) == ([16, 16], 16)
    assert (np.float32(cases["diffuse"]["args"]["u"]) == corner).all()

    pull = next(row["id"] for row in rows if row["kernel_name"] == "pull")
    (tmp_path / "repro.py").write_text(warpmill("show", pull, "--repro", cwd=tmp_path).stdout)
    repeated = run([sys.executable, "repro.py"], tmp_path)
    assert repeated.returncode == 0 and "ok        body.forces.grad" in repeated.stdout, repeated.stderr


def test_a_programs_faults_are_reported_with_their_places_until_it_is_mended(tmp_path):
    program = PROGRAM.with_name("misuse.py")
    env, text = environment(WARP_CACHE_PATH=tmp_path / "cache"), program.read_text()

    def place(remark):
        return f"tests/cases/misuse.py:{text.split(f'# {remark}')[0].count(chr(10)) + 1}"

    def capture(*more, status):
        command = ("capture", "--strict", *CHEAP, "--", sys.executable, program, *more)
        return warpmill(*command, cwd=tmp_path, env=env, status=status).stderr

    def verdicts():
        with reading(open_database(f"sqlite:///{tmp_path}/warpmill.db")) as reader:
            rows = {row["kernel_name"]: row for row in reader.rows(TARGETS, RowFilter(include_mismatches=True))}
        return rows, {name: (row["forward_check"], row["backward_check"]) for name, row in rows.items()}

    said = capture(status=1)
    assert f"(launch at {place('needs x')}, overwritten by `zero_` at {place('loses x')})" in said
    assert "`x` and `y` share memory, and threads race" in said and f"(launch at {place('overlaps')}, threads" in said
    assert f"writes `path` out of bounds (launch at {place('overruns')}, thread 0 uses index [100]" in said
    rows, found = verdicts()
    right, wrong, unwanted = ("passed", "passed"), ("mismatch", "not_run"), ("passed", "not_run")
    assert found == {"weigh": ("passed", "mismatch"), "squash": wrong, "advance": wrong, "fraction": unwanted}
    assert "the program wants no gradient here, and would get a wrong one: x.grad" in rows["fraction"]["detail"]
    public = str(shown_check(rows["weigh"], captured_inputs=False))
    assert "`x` is overwritten" in public and "misuse.py" not in public and "0.4375" not in public
    assert "run the program under `warpmill capture`" in repro_script(rows["weigh"]["python_source"], [rows["weigh"]])

    capture("mended", status=0)
    assert verdicts()[1] == {"weigh": right, "squash": right, "advance": right, "fraction": unwanted}


def test_the_latest_capture_decides_which_inputs_are_stored(tmp_path):
    (tmp_path / "small.py").write_text(SMALL.replace("frac", "sin"))
    env = environment(WARP_CACHE_PATH=tmp_path / "cache")

    def stored(*options):
        warpmill("capture", *EXPORTING, *options, 0, cwd=tmp_path, env=env)
        (row,) = read_rows(tmp_path / "data")
        return json.loads(row["test_case"])["args"]["x"]

    assert 0.4375 not in stored("--no-inputs", sys.executable, "small.py", 0.4375)
    assert not any(b"0.4375" in path.read_bytes() for path in tmp_path.glob("warpmill.db*"))
    assert stored("--strict", sys.executable, "small.py", 0.5625) == [0.5625]
    warpmill("export", "--out", "public", cwd=tmp_path)
    assert "0.5625" not in str(read_rows(tmp_path / "public"))
    warpmill("delete", 2, "--yes", cwd=tmp_path)
    assert not any(b"0.5625" in path.read_bytes() for path in tmp_path.glob("warpmill.db*"))


def test_a_stopped_program_of_several_processes_is_still_checked(tmp_path):
    (tmp_path / "small.py").write_text(SMALL)
    (tmp_path / "sitecustomize.py").write_text("print('their own')")
    script = f"trap 'kill $!; exit 0' TERM; PYTHONPATH=$PYTHONPATH:. {sys.executable} small.py 0.5 100 & wait"
    command = [*WARPMILL, "capture", "--strict", *map(str, CHEAP), "--", "sh", "-c", script]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    env = environment(WARP_CACHE_PATH=tmp_path, PYTHONPATH="")
    with subprocess.Popen(command, cwd=tmp_path, env=env, **pipes) as capture:
        assert next(capture.stdout) == "their own\n"
        assert "launched\n" in capture.stdout
        capture.terminate()
        assert "wrong gradient: small.py:4 double" in capture.communicate()[1]
    assert capture.returncode == 1


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        (["true"], 0, "no kernel was captured"),
        (["--strict", "true"], 1, "no kernel was captured"),
        (["no-such-program"], 2, "cannot run no-such-program: No such file"),
        (["--out", ".", "false"], 1, "is not empty"),
        ([sys.executable, "-c", "import warp; exit(7)"], 7, "Warp 0.1, and warpmill has Python 3."),
    ],
)
def test_a_program_that_gives_nothing_keeps_its_status(tmp_path, command, status, said):
    (tmp_path / "warp.py").write_text("__version__ = '0.1'")
    assert said in warpmill("capture", *CHEAP, *command, cwd=tmp_path, status=status).stderr
