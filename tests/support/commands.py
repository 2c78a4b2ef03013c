"""Running warpmill as a user does."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet as pq

WARPMILL = [sys.executable, "-P", "-m", "warpmill"]
# Long kernels take several times as long to check, and show nothing more about commands.
SHORT = ("--size", "small:2,medium")


def environment(**settings):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("WARPMILL_")}
    return inherited | {key: str(value) for key, value in settings.items()}


def warpmill(*args, cwd=None, env=None, status=0, timeout=900):
    done = subprocess.run(
        [*WARPMILL, *map(str, args)],
        input="",
        cwd=cwd,
        env=env or environment(),
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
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
