"""What the fleet costs over a local run, how it grows with workers, and whether a worker stays the same size.

All on small `cpu` kernels with the full check, where overheads weigh most.
"""

import os
import statistics
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.common import children_cpu_seconds, options, print_table, temporary_folder
from tests.support.commands import wait_until, warpmill
from tests.support.fleet import running_fleet
from warpmill.compiler.usage import children, memory_mb

SELECTION = ("--size", "small", "--target", "cpu")
WARM_UP = ("--seed", 10**9, *SELECTION)


def cpu_seconds(pids):
    """Of these processes and the children that they have waited for."""
    ticks = 0
    for pid in pids:
        # The time of one that has ended is its parent's now.
        with suppress(FileNotFoundError, ProcessLookupError):
            ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def servers(fleet):
    postgres = fleet.postgres.process.pid
    return [fleet.redis.process.pid, postgres, *children(postgres)]


def warm_workers(fleet, count):
    for _ in range(count):
        fleet.worker(lease=60)
    fleet.finish(fleet.submit("--count", 96 * count, *WARM_UP))


def finish(fleet, job):
    while fleet.status(job).state != "done":
        time.sleep(0.5)


def fleet_cost(count, workers):
    """CPU seconds of the workers, Redis and Postgres together, and seconds on the clock."""
    with temporary_folder() as folder, running_fleet(folder) as fleet:
        warm_workers(fleet, workers)
        before, job = cpu_seconds([*fleet.processes(), *servers(fleet)]), fleet.submit("--count", count, *SELECTION)
        wait_until(lambda: fleet.status(job).state != "queued")
        start = time.monotonic()
        finish(fleet, job)
        return cpu_seconds([*fleet.processes(), *servers(fleet)]) - before, time.monotonic() - start


def local_cost(count):
    with temporary_folder() as folder:
        before = children_cpu_seconds()
        warpmill("run", "--count", count, *SELECTION, "--jobs", 1, cwd=folder)
        return children_cpu_seconds() - before


def growth(count):
    """For each tenth of a long job: CPU time a kernel, and a worker's peak memory and disk."""
    with temporary_folder() as folder, running_fleet(folder) as fleet:
        worker = fleet.worker(slots=2, lease=60)
        fleet.finish(fleet.submit("--count", 96, *WARM_UP))
        job, samples = fleet.submit("--count", count, *SELECTION), []
        while not samples or samples[-1][0] < count:
            time.sleep(1.0)
            try:
                family = fleet.family(worker.pid)
                disk = sum(path.stat().st_size for path in fleet.scratch.rglob("*")) >> 20
                memory = sum(memory_mb(pid).resident for pid in family)
                samples.append((fleet.status(job).done, cpu_seconds(family), memory, disk))
            except OSError:
                # A file or a compile process went away in mid-count.
                continue
    for tenth in range(10):
        part = [sample for sample in samples if tenth * count / 10 <= sample[0] <= (tenth + 1) * count / 10]
        done, seconds, memory, disk = zip(*part, strict=True)
        slope = statistics.linear_regression(done, seconds).slope
        yield f"{(tenth + 1) * count // 10:,}", f"{1000 * slope:.0f}", max(memory), max(disk)


def main():
    given = options(__doc__, count=1_536, long=20_000)
    if given.count:
        local = local_cost(given.count + 1) - local_cost(1)
        (one_cpu, one_clock), (_, two_clock) = (fleet_cost(given.count, workers) for workers in (1, 2))
        rows = [
            ("CPU time a kernel, local", f"{1000 * local / given.count:.1f} ms"),
            (
                "the same through Celery, Redis and Postgres",
                f"{1000 * one_cpu / given.count:.1f} ms ({one_cpu / local - 1:+.1%})",
            ),
            (
                "kernels a second, one worker and two",
                f"{given.count / one_clock:.1f} and {given.count / two_clock:.1f}",
            ),
            ("two workers against one", f"{one_clock / two_clock:.2f} times"),
        ]
        print_table(("figure", "measured"), rows)
    if given.long:
        print_table(("up to kernel", "CPU ms a kernel", "peak memory, MB", "peak disk, MB"), growth(given.long))


if __name__ == "__main__":
    main()
