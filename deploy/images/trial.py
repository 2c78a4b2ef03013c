"""Runs inside an image: one job on both targets, and then a right and a wrong answer to each, in the sandbox."""

import json
import subprocess
import sys
from pathlib import Path

from warpmill import Scorer

KERNEL = """import warp as wp


@wp.kernel
def scale(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = 3.0 * x[i]
"""


def warpmill(command: str) -> None:
    subprocess.run(["warpmill", *command.split()], check=True)


def main() -> None:
    Path("scale.py").write_text(KERNEL)
    warpmill("run --count 2 --size small --jobs 1 --no-device")
    warpmill("ingest scale.py --strict-unchecked --jobs 1 --no-device --out data")
    warpmill("export --job 2 --task standalone --format jsonl --out tasks")
    right = [json.loads(path.read_text()) for path in sorted(Path("tasks").glob("*/*.jsonl"))]
    wrong = [answer | {"completion": answer["completion"].replace("3.0f", "4.0f")} for answer in right]
    with Scorer("data", jobs=1, device=False) as scorer:
        verdicts = [str(score.verdict) for score in scorer.score(right + wrong)]
    print("a right and a wrong answer on each target:", *verdicts)
    if verdicts != ["passed", "passed", "wrong", "wrong"]:
        sys.exit("these are not the verdicts that the answers deserve")


if __name__ == "__main__":
    main()
