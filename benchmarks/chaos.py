"""A fleet under a seeded random mix of faults, against a quiet local run of the same seeds."""

import random
import time
from collections import Counter

from benchmarks.common import options, print_table, temporary_folder
from tests.support.commands import read_rows, wait_until, warpmill
from tests.support.faults import FAULTS, Chaos
from tests.support.fleet import running_fleet


def main():
    given = options(__doc__, count=5_000, seed=0, pause=8.0, slots=1, check="run", size="small")
    dice, suffered = random.Random(given.seed), Counter()
    selection = ("--count", given.count, "--check", given.check, "--size", given.size)
    with temporary_folder() as folder, running_fleet(folder / "fleet") as fleet:
        chaos, job = Chaos(fleet, dice, ("cpu", "gpu"), slots=given.slots), fleet.submit(*selection)
        while fleet.status(job).state != "done":
            time.sleep(dice.uniform(0.5, 1.5) * given.pause)
            fault = dice.choice(FAULTS)
            getattr(chaos, fault)()
            suffered[fault] += 1
        survived = all(worker.poll() is None for worker in chaos.workers.values())
        for worker in chaos.workers.values():
            worker.terminate()
        wait_until(lambda: not fleet.processes())
        leftovers, status, rows = fleet.leftovers(), fleet.status(job), fleet.rows()
        warpmill("run", *selection, "--no-device", cwd=folder)
        warpmill("export", "--out", "quiet", "--include-mismatches", cwd=folder)
        quiet = read_rows(folder / "quiet")
    keys, quiet_keys = (Counter((row["id"], row["target"]) for row in some) for some in (rows, quiet))
    print_table(("fault", "times"), sorted(suffered.items()))
    figures = {
        "faults": suffered.total(),
        "rows": len(rows),
        "lost": (quiet_keys - keys).total(),
        "doubled": (keys - quiet_keys).total(),
        "recorded as failed": status.failed,
        "equal to the quiet run's in every column": rows == quiet,
        "no worker died unasked": survived,
        "processes and folders left": len(leftovers),
    }
    print_table(("figure", "measured"), figures.items())
    raise SystemExit(rows != quiet or bool(leftovers) or not survived)


if __name__ == "__main__":
    main()
