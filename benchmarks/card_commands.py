"""Whether `eval` or `capture` works on a card, as a user would run it. `--device none` uses the host instead."""

import json
import sys

from benchmarks.common import options, temporary_folder
from tests.support.commands import environment, read_rows, warpmill
from tests.support.kernels import CASES
from warpmill import prompts


def ran_where_asked(rows, device):
    places = {row["checked_on"] for row in rows if row["forward_check"] != "not_run"}
    print(f"{len(rows)} rows, checked on {' and '.join(sorted(places)) or 'nothing'}")
    return bool(places) and (device == "none") == ("cuda-on-host" in places)


def evaluate(given, where, folder):
    """The rows' own answers must pass, for every task."""
    selection = ("--count", given.count, "--size", "small", "--target", "cuda")
    warpmill("run", *selection, *where, "--out", "data", cwd=folder)
    rows = read_rows(folder / "data")
    answers = [
        {"id": row["id"], "target": "cuda", "task": task, "completion": prompts.answer(row, task)}
        for row in rows
        for task in prompts.TASKS
        if row["backward_check" if task == "backward" else "forward_check"] == "passed" and prompts.answer(row, task)
    ]
    (folder / "answers.jsonl").write_text("\n".join(map(json.dumps, answers)))
    scored = warpmill("eval", "answers.jsonl", "--dataset", "data", "--json", *where, cwd=folder)
    others = [result for result in json.loads(scored.stdout)["results"] if result["verdict"] != "passed"]
    print(f"{len(answers) - len(others)} of {len(answers)} answers passed", *others, sep="\n")
    return ran_where_asked(rows, given.device) and not others


def capture(given, where, folder):
    """A program that launches on the card must have its kernels checked there, on its own arguments."""
    env = environment(SIMULATION_DEVICE="cpu" if given.device == "none" else f"cuda:{given.device}")
    program = (sys.executable, CASES / "simulation.py", 0)
    print(warpmill("capture", "--target", "cuda", *where, "--", *program, cwd=folder, env=env).stdout)
    warpmill("export", "--out", "data", "--captured-inputs", cwd=folder)
    rows = read_rows(folder / "data")
    captured = sum("captured" in json.loads(row["test_case"] or "{}") for row in rows)
    print(f"{captured} of them on the program's own arguments")
    return ran_where_asked(rows, given.device) and captured > 0


def main():
    given = options(__doc__, command="eval", count=16, jobs=4, device="0")
    where = ["--jobs", given.jobs, *(["--no-device"] if given.device == "none" else ["--device", given.device])]
    with temporary_folder() as folder:
        has_worked = {"eval": evaluate, "capture": capture}[given.command](given, where, folder)
    sys.exit(0 if has_worked else 1)


if __name__ == "__main__":
    main()
