"""Kernels per CPU-second against the plain Warp loop, on the same medium kernels.

Our side is `warpmill run`, with every process counted from spec to stored row. Its start-up is the same command on
one kernel, and is given apart, as the plain loop's first kernel is left out.
"""

import subprocess
import sys

from benchmarks.common import children_cpu_seconds, options, print_table, temporary_folder
from tests.support.commands import warpmill
from tests.support.kernels import generated

PATHS = (("cpu", "compile", 6), ("cpu", "run", 4.5), ("cuda", "compile", 1.6), ("cuda", "run", 1), ("cpu", "none", 25))


def plain_seconds(target, kernels):
    with temporary_folder() as folder:
        for number, kernel in enumerate(kernels):
            (folder / f"kernel_{number:06}.py").write_text(kernel.source)
        command = [sys.executable, "-m", "benchmarks.plain_loop", target, folder]
        return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-1])


def our_seconds(target, check, count):
    with temporary_folder() as folder:
        before = children_cpu_seconds()
        selection = ("--count", count, "--size", "medium", "--target", target, "--check", check)
        summary = warpmill("run", *selection, "--jobs", 1, "--no-device", cwd=folder).stdout
        assert " 0 mismatched, 0 failed" in summary, summary
        return children_cpu_seconds() - before


def main():
    count = options(__doc__, count=400).count
    kernels = generated(count + 1, size="medium")
    plain = {target: plain_seconds(target, kernels) / count for target in ("cpu", "cuda")}
    rows = []
    for target, check, floor in PATHS:
        start_up = our_seconds(target, check, 1)
        ours = (our_seconds(target, check, count + 1) - start_up) / count
        figures = (f"{1000 * plain[target]:.0f}", f"{1000 * ours:.1f}", f"{plain[target] / ours:.1f}", floor)
        rows.append((f"`--target {target} --check {check}`", *figures, f"{start_up:.1f}"))
    print_table(("path", "plain loop, ms", "warpmill, ms", "times", "floor", "start-up, s"), rows)


if __name__ == "__main__":
    main()
