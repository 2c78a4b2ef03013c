"""What a warm scorer spends on an answer, against the plain Warp loop, and its rate here and on two workers.

The answers are the rows' own code for medium kernels, each with a comment of its own, so that every one is compiled
and faces all its launches. A question's first answer also pays for building those. `--group 0` leaves out the rates.
"""

import os
import time
from unittest.mock import patch

from benchmarks.common import options, print_table, temporary_folder
from benchmarks.scaling import cpu_seconds
from benchmarks.speed import plain_seconds
from tests.support.commands import read_rows, warpmill
from tests.support.fleet import running_fleet
from tests.support.kernels import generated
from warpmill import Scorer, prompts
from warpmill.records.targets import TARGET_NAMES
from warpmill.system.usage import process_tree

WARM_UP = 8
TASKS = ("standalone", "forward")


def score(scorer, rows, variants):
    """The CPU seconds of an answer, over all our processes, and the answers a minute."""
    answers = [
        row | {"completion": f"// variant {variant}\n{prompts.answer(row, row['task'])}"}
        for row in rows
        for variant in variants
    ]
    used, started = cpu_seconds(process_tree(os.getpid())), time.monotonic()
    scores = scorer.score(answers)
    assert all(each.verdict == "passed" for each in scores), [each.reason for each in scores if each.reward < 1]
    used = cpu_seconds(process_tree(os.getpid())) - used
    return used / len(answers), 60 * len(answers) / (time.monotonic() - started)


def costs(data, rows):
    with Scorer(data, jobs=1, device=False) as scorer:
        score(scorer, rows[:WARM_UP], [0])
        return [score(scorer, rows[WARM_UP:], [variant])[0] for variant in (1, 2)]


def rate(data, rows, group, **how):
    with Scorer(data, device=False, **how) as scorer:
        score(scorer, rows[:WARM_UP], range(group))
        return score(scorer, rows[WARM_UP:], range(group))[1]


def fleet_rate(data, rows, group, queue):
    with temporary_folder() as folder, running_fleet(folder) as fleet, patch.dict(os.environ, fleet.env):
        for _ in range(2):
            fleet.worker(queue, "--score", lease=60)
        return rate(data, rows, group, fleet=True)


def main():
    given, table = options(__doc__, count=64, group=8), []
    kernels = generated(WARM_UP + given.count, 0, "medium")
    with temporary_folder() as folder:
        warpmill("run", "--count", len(kernels), "--size", "medium", "--no-device", "--out", "data", cwd=folder)
        data = folder / "data"
        usable = (row for row in read_rows(data) if row["standalone_forward"] and row["coverage"] == 1)
        questions = {(row["id"], row["target"]): row for row in usable}
        for target, queue in zip(TARGET_NAMES, ("cpu", "gpu"), strict=True):
            asked = [kernel for kernel in kernels if (kernel.id, target) in questions]
            # The plain loop leaves out its first kernel.
            plain = plain_seconds("cpu" if target == "cpu" else "ptx", asked[WARM_UP - 1 :]) / len(asked[WARM_UP:])
            for task in TASKS:
                rows = [questions[kernel.id, target] | {"task": task} for kernel in asked]
                spent = (f"{1000 * seconds:.0f} ({seconds / plain:.2f})" for seconds in costs(data, rows))
                rates = ["", ""]
                if given.group:
                    local, remote = rate(data, rows, given.group, jobs=2), fleet_rate(data, rows, given.group, queue)
                    rates = [f"{local:.0f}", f"{remote:.0f}"]
                table.append((f"`{target}`", f"`{task}`", f"{1000 * plain:.0f}", *spent, *rates))
    head = ("first answer, ms (share)", "further answer", "answers a minute, 2 jobs", "on two workers")
    print_table(("target", "task", "plain loop, ms", *head), table)


if __name__ == "__main__":
    main()
