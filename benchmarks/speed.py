"""Kernels per CPU-second against the plain Warp loop, on the same medium kernels.

Our side is `warpmill run`, with every process counted from spec to stored row. Its start-up is the same command on
one kernel, and is given apart, as the plain loop's first kernel is left out. The two sides take turns, in rounds,
because a shared machine's speed drifts.
"""

import statistics
import subprocess
import sys

from benchmarks.common import children_cpu_seconds, options, print_table, temporary_folder
from tests.support.commands import warpmill
from tests.support.kernels import generated

PATHS = (("cpu", "compile", 6), ("cpu", "run", 4.5), ("cpu", "none", 25), ("cuda", "compile", 1.6), ("cuda", "run", 1))


def plain_seconds(target, kernels):
    with temporary_folder() as folder:
        for number, kernel in enumerate(kernels):
            (folder / f"kernel_{number:06}.py").write_text(kernel.source)
        command = [sys.executable, "-m", "benchmarks.plain_loop", target, folder]
        return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-1])


def our_seconds(target, check, first, count):
    with temporary_folder() as folder:
        before = children_cpu_seconds()
        selection = ("--seed", first, "--count", count, "--size", "medium", "--target", target, "--check", check)
        summary = warpmill("run", *selection, "--jobs", 1, "--no-device", cwd=folder).stdout
        assert " 0 mismatched, 0 failed" in summary, summary
        return children_cpu_seconds() - before


def one_round(first, count):
    """For each path, CPU seconds: the plain loop's and ours for one kernel, and our start-up."""
    kernels, plain = generated(count + 1, first, "medium"), {}
    for target, check, _ in PATHS:
        plain[target] = plain.get(target) or plain_seconds(target, kernels) / count
        start_up = our_seconds(target, check, first, 1)
        yield plain[target], (our_seconds(target, check, first, count + 1) - start_up) / count, start_up


def main():
    given = options(__doc__, count=191, rounds=3)
    rounds = [list(one_round(number * (given.count + 1), given.count)) for number in range(given.rounds)]
    rows = []
    for (target, check, goal), figures in zip(PATHS, zip(*rounds, strict=True), strict=True):
        plain, ours, start_up = map(statistics.fmean, zip(*figures, strict=True))
        ratios = [theirs / own for theirs, own, _ in figures]
        times = (f"{plain / ours:.1f}", f"{min(ratios):.1f} to {max(ratios):.1f}", goal)
        path = f"`--target {target} --check {check}`"
        rows.append((path, f"{1000 * plain:.0f}", f"{1000 * ours:.0f}", *times, f"{start_up:.1f}"))
    print_table(("path", "plain loop, ms", "warpmill, ms", "times", "by round", "goal", "start-up, s"), rows)


if __name__ == "__main__":
    main()
