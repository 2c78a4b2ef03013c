"""A fleet under a seeded random mix of faults, against a quiet local run of the same jobs.

Kernels are ingested, derived, generated, compiled and then rechecked, and answers to them are scored.
"""

import json
import random
import time
from collections import Counter
from itertools import chain

from benchmarks.common import options, print_table, temporary_folder
from tests.support.commands import read_rows, wait_until, warpmill
from tests.support.faults import FAULTS, Chaos
from tests.support.fleet import running_fleet
from tests.support.ledgers import execute
from warpmill import prompts
from warpmill.models.schema import open_database
from warpmill.models.status import fleet_status


def commands(given, database):
    """Each job's name, and its command for this machine and for the fleet. Run each before taking the next."""
    count, size = ("--count", given.count), ("--size", given.size)

    def latest():
        # After a crash Postgres skips some numbers.
        return fleet_status(open_database(database)).jobs[-1].job.id

    def seeded(*selection):
        return ("run", *count, *selection), ("submit", *count, *selection)

    def submitted(*command):
        return command, (*command, "--submit")

    yield "ingest", *submitted("ingest", given.library)
    yield "derive", *seeded("--derive", latest())
    yield "generate", *seeded(*size)
    yield "compile", *seeded(*size, "--seed", 10**6, "--check", "compile")
    yield "recheck", *submitted("recheck", "--job", latest())


def write_answers(path, rows, count):
    """Each row's own IR, and every other one with its sums spoilt."""
    lines = []
    for number, row in enumerate(random.Random(0).sample(rows, min(count, len(rows)))):
        own = prompts.answer(row, "forward")
        completion = own.replace("wp::add(", "wp::sub(") if number % 2 else own
        lines.append(
            json.dumps({"id": row["id"], "target": row["target"], "task": "forward", "completion": completion})
        )
    path.write_text("\n".join(lines))


def verdicts(output):
    return [(each["id"], each["verdict"], each["reward"]) for each in json.loads(output.splitlines()[-1])["results"]]


def quiet_run(given, folder):
    for _, command, _ in commands(given, str(folder / "warpmill.db")):
        warpmill(*command, "--no-device", cwd=folder, timeout=None)
    warpmill("export", "--out", "quiet", "--include-mismatches", cwd=folder)
    rows = read_rows(folder / "quiet")
    write_answers(folder / "answers.jsonl", rows, given.answers)
    scoring = ("eval", folder / "answers.jsonl", "--dataset", folder / "quiet", "--json")
    return rows, scoring, verdicts(warpmill(*scoring, "--no-device", timeout=None).stdout)


def main():
    given = options(
        __doc__, count=500, answers=400, seed=0, pause=8.0, slots=1, size="small", library="warp.examples.core"
    )
    dice, suffered, during = random.Random(given.seed), Counter(), Counter()
    with temporary_folder() as folder, running_fleet(folder / "fleet") as fleet:
        quiet, scoring, quiet_verdicts = quiet_run(given, folder)
        chaos = Chaos(fleet, dice, ("cpu", "gpu"), given.slots, ["--score"])
        making = ((name, (*command, "--wait")) for name, _, command in commands(given, fleet.url))
        for number, (name, command) in enumerate(chain(making, [("score", (*scoring, "--submit"))]), 1):
            client = fleet.start(*command)
            # A command needs both servers to start.
            while client.poll() is None and len(fleet_status(fleet.database).jobs) < number:
                time.sleep(0.2)
            while client.poll() is None:
                time.sleep(dice.uniform(0.5, 1.5) * given.pause)
                fault = dice.choice(FAULTS)
                getattr(chaos, fault)()
                suffered[fault] += 1
                during[name] += 1
            assert client.returncode == 0, fleet.log(client)
        scored, survived = verdicts(fleet.log(client)), all(worker.poll() is None for worker in chaos.workers.values())
        for worker in chaos.workers.values():
            worker.terminate()
        wait_until(lambda: not fleet.processes())
        leftovers, rows = fleet.leftovers(), fleet.rows()
        ((checks,),) = execute(fleet.database, "SELECT count(*) FROM checks")
        ((quiet_checks,),) = execute(open_database(str(folder / "warpmill.db")), "SELECT count(*) FROM checks")
    keys, quiet_keys = (Counter((row["id"], row["target"]) for row in some) for some in (rows, quiet))
    print_table(("fault", "times"), sorted(suffered.items()))
    print_table(("job", "faults"), during.items())
    figures = {
        "faults": suffered.total(),
        "rows": len(rows),
        "lost": (quiet_keys - keys).total(),
        "doubled": (keys - quiet_keys).total(),
        "checks stored, and by the quiet run": f"{checks}, {quiet_checks}",
        "equal to the quiet run's in every column": rows == quiet,
        "answers": dict(Counter(verdict for _, verdict, _ in scored)),
        "scored otherwise than in the quiet run": [
            (a, b) for a, b in zip(scored, quiet_verdicts, strict=True) if a != b
        ],
        "no worker died unasked": survived,
        "processes and folders left": len(leftovers),
    }
    print_table(("figure", "measured"), figures.items())
    raise SystemExit((rows, scored, checks) != (quiet, quiet_verdicts, quiet_checks) or bool(leftovers) or not survived)


if __name__ == "__main__":
    main()
