"""What the launches besides the ordinary one add to the CPU time of the default job.

The same job runs with and without them, side by side, since a shared machine's speed drifts. Every process is counted,
and the start-up, which is the same job on one kernel, is taken off.
"""

import os
import subprocess
import sys

from benchmarks.common import options, print_table, temporary_folder
from tests.support.commands import environment

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
WITH = "from warpmill.cli.main import main; main()"
WITHOUT = f"import warpmill.checking.oracle as oracle; oracle.other_cases = lambda *_: []; {WITH}"


def cpu_seconds(first, count):
    """Run the job without and with the other launches at once, and return the CPU time of each."""
    with temporary_folder() as folder:
        jobs = []
        for name, program in (("without", WITHOUT), ("with", WITH)):
            flags = f"run --seed {first} --count {count} --jobs 1 --no-device --db {name}.db".split()
            command = [sys.executable, "-P", "-c", program, *flags]
            jobs.append(subprocess.Popen(command, cwd=folder, env=environment(), **QUIET))
        endings = [os.wait4(job.pid, 0) for job in jobs]
    assert not any(status for _, status, _ in endings)
    return [usage.ru_utime + usage.ru_stime for _, _, usage in endings]


def main():
    given, rows = options(__doc__, count=200, rounds=3), []
    start_up = cpu_seconds(0, 1)
    for first in range(0, given.rounds * given.count, given.count):
        totals = cpu_seconds(first, given.count + 1)
        without, whole = (1000 * (total - fixed) / given.count for total, fixed in zip(totals, start_up, strict=True))
        rows.append((first, f"{without:.0f}", f"{whole:.0f}", f"{whole / without - 1:.1%}"))
    print_table(("first seed", "ordinary launch alone, ms a kernel", "all launches", "added"), rows)


if __name__ == "__main__":
    main()
