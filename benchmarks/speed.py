"""Kernels per CPU-second against the plain Warp loop, on the same medium kernels.

Our side is `warpmill run`, with every process counted from spec to stored row. Its start-up is the same command on
one kernel, and is given apart, as the plain loop's first kernel is left out. The two sides take turns, in rounds,
because a shared machine's speed drifts. Without a GPU, the path `gpu` is measured up to its launches.
"""

import statistics
import subprocess
import sys
from typing import NamedTuple

from benchmarks.common import children_cpu_seconds, options, print_table, temporary_folder
from tests.support.commands import warpmill
from tests.support.kernels import generated
from warpmill.compiler.devices import usable_gpus
from warpmill.system.settings import Settings


class Path(NamedTuple):
    title: str
    flags: str
    # What the plain loop compiles each kernel to.
    peers: tuple[str, ...]
    floor: float


PATHS = {
    "default": Path("default job", "--no-device", ("cpu", "ptx"), 3.5),
    "cpu-run": Path("`cpu`, run", "--target cpu", ("cpu",), 4.5),
    "cuda-compile": Path("`cuda`, compile", "--target cuda --check compile --no-device", ("ptx",), 3),
    "cpu-compile": Path("`cpu`, compile", "--target cpu --check compile", ("cpu",), 7),
    "none": Path("both targets, `--check none`", "--check none --no-device", ("cpu", "ptx"), 30),
    "gpu": Path("`cuda`, run on a GPU", "--target cuda", ("cubin",), 1.5),
}
WITHOUT_CARD = PATHS["gpu"]._replace(title="`cuda`, the IR for a GPU, up to its launch")


def plain_seconds(peer, kernels):
    with temporary_folder() as folder:
        for number, kernel in enumerate(kernels):
            (folder / f"kernel_{number:06}.py").write_text(kernel.source)
        command = [sys.executable, "-m", "benchmarks.plain_loop", peer, folder]
        return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-1])


def our_seconds(path, first, count):
    if path is WITHOUT_CARD:
        before = children_cpu_seconds()
        subprocess.run([sys.executable, "-m", "benchmarks.without_card", str(first), str(count)], check=True)
        return children_cpu_seconds() - before
    with temporary_folder() as folder:
        before = children_cpu_seconds()
        selection = ("--seed", first, "--count", count, "--size", "medium")
        summary = warpmill("run", *selection, *path.flags.split(), "--jobs", 1, cwd=folder).stdout
        assert ", 0 failed" in summary, summary
        return children_cpu_seconds() - before


def one_round(paths, first, count):
    """For each path, CPU seconds: the plain loop's and ours for one kernel, and our start-up."""
    kernels, plain = generated(count + 1, first, "medium"), {}
    for path in paths:
        plain |= {peer: plain_seconds(peer, kernels) / count for peer in path.peers if peer not in plain}
        start_up = our_seconds(path, first, 1)
        ours = (our_seconds(path, first, count + 1) - start_up) / count
        yield sum(plain[peer] for peer in path.peers), ours, start_up


def main():
    given, rows = options(__doc__, count=191, rounds=3, paths=",".join(PATHS)), []
    known = PATHS if usable_gpus(Settings()) else PATHS | {"gpu": WITHOUT_CARD}
    paths = [known[name] for name in given.paths.split(",")]
    firsts = range(0, given.rounds * (given.count + 1), given.count + 1)
    rounds = [list(one_round(paths, first, given.count)) for first in firsts]
    for path, figures in zip(paths, zip(*rounds, strict=True), strict=True):
        plain, ours, start_up = map(statistics.fmean, zip(*figures, strict=True))
        ratios = [theirs / own for theirs, own, _ in figures]
        times = (f"{plain / ours:.1f}", f"{min(ratios):.1f} to {max(ratios):.1f}", path.floor)
        rows.append((path.title, f"{1000 * plain:.0f}", f"{1000 * ours:.0f}", *times, f"{start_up:.1f}"))
    print_table(("path", "plain loop, ms", "warpmill, ms", "times", "by round", "floor", "start-up, s"), rows)


if __name__ == "__main__":
    main()
