"""Running warpmill as a user does."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq

WARPMILL = [sys.executable, "-P", "-m", "warpmill"]
# Long kernels take several times as long to check, and show nothing more about commands.
SHORT = ("--size", "small:2,medium")


def environment(**settings):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("WARPMILL_")}
    return inherited | {key: str(value) for key, value in settings.items()}


@cache
def _forkserver():
    command = [sys.executable, "-P", Path(__file__).with_name("forkserver.py")]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment(), text=True)


def _in_a_fork(args, cwd, env, timeout):
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
        streams = [os.devnull, out.name, err.name]
        request = {"args": args, "cwd": str(cwd or Path.cwd()), "env": env, "streams": streams, "timeout": timeout}
        print(json.dumps(request), file=_forkserver().stdin, flush=True)
        return subprocess.CompletedProcess(args, int(_forkserver().stdout.readline()), out.read(), err.read())


def _needs_a_new_python(env):
    """Tell whether a command has variables that count only as a Python starts, or a benchmark is timing it."""
    at_start = (name for name in env.keys() | os.environ.keys() if name.startswith(("PYTHON", "LANG", "LC_", "LD_")))
    return "PYTEST_VERSION" not in os.environ or any(env.get(name) != os.environ.get(name) for name in at_start)


def warpmill(*args, cwd=None, env=None, status=0, timeout=900):
    args, env = list(map(str, args)), env or environment()
    if _needs_a_new_python(env):
        options = {"cwd": cwd, "env": env, "timeout": timeout}
        done = subprocess.run([*WARPMILL, *args], input="", capture_output=True, text=True, **options)
    else:
        done = _in_a_fork(args, cwd, env, timeout)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return result


def read_rows(folder):
    rows = [row for path in sorted(Path(folder).glob("*/*.parquet")) for row in pq.read_table(path).to_pylist()]
    for path in sorted(Path(folder).glob("*/*.jsonl")):
        rows += map(json.loads, path.read_text().splitlines())
    return rows


def file_bytes(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def processes_marked(marker):
    """The command line and parent of each live process whose environment holds the marker, by process id."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if marker.encode() in (entry / "environ").read_bytes():
                parent = int((entry / "stat").read_text().rpartition(") ")[2].split()[1])
                found[int(entry.name)] = (entry / "cmdline").read_text().replace("\0", " "), parent
        except OSError:
            continue
    return found
