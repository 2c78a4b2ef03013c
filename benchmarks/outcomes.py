"""How the checks come out over the default mix, on both targets."""

from collections import Counter

from benchmarks.common import options, print_table, temporary_folder
from tests.support.commands import read_rows, warpmill


def tabulate(rows):
    table = []
    for place in sorted({(row["target"], row["checked_on"] or "") for row in rows}):
        own = [row for row in rows if (row["target"], row["checked_on"] or "") == place]
        forward, backward = (Counter(row[column] for row in own) for column in ("forward_check", "backward_check"))
        mismatched = forward["mismatch"] + backward["mismatch"]
        counts = (len(own), forward["passed"], backward["passed"], backward["no_backward"], mismatched)
        table.append((place[0], place[1] or "not run", *counts))
    print_table(("target", "run on", "rows", "forward passed", "backward passed", "no backward", "mismatched"), table)


def main():
    given = options(__doc__, count=2_000, target="cpu,cuda")
    with temporary_folder() as folder:
        print(warpmill("run", "--count", given.count, "--target", given.target, cwd=folder, timeout=None).stdout)
        warpmill("export", "--out", "data", "--include-mismatches", cwd=folder)
        tabulate(read_rows(folder / "data"))
        print(warpmill("failures", "--not-run", cwd=folder).stdout)


if __name__ == "__main__":
    main()
