"""Capture five steps of a small mujoco_warp model, and count the launched kernels that are stored and run.

`mujoco-warp` must be installed. With --db the database is kept.
"""

import json
import sys
from pathlib import Path

from benchmarks.common import options, print_table, temporary_folder
from tests.support.commands import read_rows, warpmill
from warpmill.records.program import PROGRAM_FAULT

PROGRAM = Path(__file__).with_name("mujoco_steps.py")


def main():
    given = options(__doc__, db=None)
    with temporary_folder() as folder:
        db = ("--db", Path(given.db).absolute() if given.db else "captured.db")
        done = warpmill("capture", "--target", "cpu", *db, "--", sys.executable, PROGRAM, cwd=folder)
        warpmill("export", "--out", "data", "--include-mismatches", "--captured-inputs", *db, cwd=folder)
        rows, launched = read_rows(folder / "data"), int(done.stdout.split()[-1])
    ran = [row for row in rows if row["forward_check"] != "not_run"]
    figures = [
        ("launched", launched),
        ("stored", f"{len(rows)} ({len(rows) / launched:.1%})"),
        ("run forward", f"{len(ran)} ({len(ran) / len(rows):.1%})"),
        ("of those, on the program's own arguments", sum("captured" in json.loads(row["test_case"]) for row in ran)),
        ("mismatched", sum("mismatch" in (row["forward_check"], row["backward_check"]) for row in rows)),
        ("faults of the program", done.stderr.count(PROGRAM_FAULT)),
    ]
    print_table(("kernels", "count"), figures)
    print(*(line for line in done.stderr.splitlines() if line.startswith(("skipped", "wrong", "failed"))), sep="\n")


if __name__ == "__main__":
    main()
