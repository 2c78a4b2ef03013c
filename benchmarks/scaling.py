"""What the fleet costs over a local run, how it grows with workers, and whether a worker stays the same size.

All on small `cpu` kernels with the full check, where overheads weigh most. --workers 0 leaves out the rate of
several workers, --idle 0 the idle fleet, and --long 0 the long job.
"""

import os
import statistics
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

from benchmarks.common import children_cpu_seconds, options, print_table, temporary_folder
from tests.support.commands import wait_until, warpmill
from tests.support.fleet import running_fleet
from warpmill.producer.submit import wait_for
from warpmill.system.usage import memory_mb, process_tree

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
    return [fleet.redis.process.pid, *process_tree(fleet.postgres.process.pid)]


def finish(fleet, job):
    while fleet.status(job).state != "done":
        time.sleep(0.5)


def fleet_cost(count, idle_seconds):
    """CPU seconds of a job on one worker, by part of the fleet; and the share of a core that it uses while idle."""
    with temporary_folder() as folder, running_fleet(folder) as fleet:
        worker = fleet.worker(lease=60)
        # One kernel, as is taken off the local run for its start.
        finish(fleet, fleet.submit("--count", 1, *SELECTION))

        def spent():
            pool = set(fleet.processes()) - {worker.pid}
            parts = {"pool": pool, "main": [worker.pid], "Postgres": servers(fleet)[1:], "Redis": servers(fleet)[:1]}
            return Counter({name: cpu_seconds(pids) for name, pids in parts.items()})

        before = spent()
        # Followed as `submit --wait` follows it.
        wait_for(fleet.database, fleet.submit("--count", count, "--seed", 1, *SELECTION), lambda _: None)
        after = spent()
        time.sleep(idle_seconds)
        return after - before, (spent() - after).total() / max(idle_seconds, 1)


def fleet_rate(count, workers):
    """Kernels a second, on the clock."""
    with temporary_folder() as folder, running_fleet(folder) as fleet:
        for _ in range(workers):
            fleet.worker(lease=60)
        fleet.finish(fleet.submit("--count", 96 * workers, *WARM_UP))
        job = fleet.submit("--count", count, *SELECTION)
        wait_until(lambda: fleet.status(job).state != "queued")
        start = time.monotonic()
        finish(fleet, job)
        return count / (time.monotonic() - start)


def local_cost(count):
    with temporary_folder() as folder:
        before = children_cpu_seconds()
        warpmill("run", "--count", count, *SELECTION, "--jobs", 1, cwd=folder)
        return children_cpu_seconds() - before


def local_cost_after_start_up(count):
    start_up = local_cost(1)
    return local_cost(count + 1) - start_up


def costs_side_by_side(count, idle_seconds):
    """Local and one worker, a core each, so that both meet the same drift in the machine's speed."""
    with ProcessPoolExecutor(1) as beside:
        local = beside.submit(local_cost_after_start_up, count)
        parts, idle = fleet_cost(count, idle_seconds)
        return local.result(), parts, idle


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


def compared(figure, firsts, seconds):
    first, second = statistics.fmean(firsts), statistics.fmean(seconds)
    ratios = [after / before for before, after in zip(firsts, seconds, strict=True)]
    return figure, f"{first:.1f} and {second:.1f}", f"{second / first:.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"


def print_costs(given):
    local, parts, idle = zip(*(costs_side_by_side(given.count, given.idle) for _ in range(given.rounds)), strict=True)
    costs = ([1000 * seconds / given.count for seconds in each] for each in (local, map(Counter.total, parts)))
    rows = [compared("CPU ms a kernel, local and through Celery, Redis and Postgres", *costs)]
    if given.workers:
        rates = [[fleet_rate(given.count, workers) for workers in (1, given.workers)] for _ in range(given.rounds)]
        rows.append(compared(f"kernels a second, one worker and {given.workers}", *zip(*rates, strict=True)))
    print_table(("figure", "measured", "times", "by round"), rows)
    total = sum(parts, Counter())
    shares = [f"{total[part] / total.total():.1%}" for part in ("main", "Postgres", "Redis")]
    head = ("share of the worker's main process", "of Postgres", "of Redis", "an idle fleet uses, of one core")
    print_table(head, [(*shares, f"{statistics.fmean(idle):.1%}" if given.idle else "not measured")])


def main():
    given = options(__doc__, count=384, rounds=3, workers=2, idle=20, long=4_000)
    if given.count:
        print_costs(given)
    if given.long:
        print_table(("up to kernel", "CPU ms a kernel", "peak memory, MB", "peak disk, MB"), growth(given.long))


if __name__ == "__main__":
    main()
