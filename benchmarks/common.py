"""What the benchmarks share."""

import argparse
import os
import platform
import re
import resource
import tempfile
from contextlib import contextmanager
from pathlib import Path


def options(description, **defaults):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=str if default is None else type(default), default=default)
    parsed = parser.parse_args()
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    print(f"{description.splitlines()[0]} ({cores} cores of {model[1] if model else platform.machine()})\n", flush=True)
    return parsed


def print_table(head, rows):
    for row in (head, ["---"] * len(head), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)


@contextmanager
def temporary_folder():
    with tempfile.TemporaryDirectory(prefix="warpmill-bench-") as folder:
        yield Path(folder)


def children_cpu_seconds():
    """Of every descendant that has ended and been waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
