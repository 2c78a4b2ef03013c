"""How much of one GPU all the cores of a machine take, while they check CUDA rows of the default mix."""

import statistics
import subprocess
import time

from benchmarks.common import options, print_table, temporary_folder
from tests.support.commands import warpmill
from warpmill.compiler.devices import usable_gpus
from warpmill.system.settings import Settings
from warpmill.system.usage import cores

_WATCH = "nvidia-smi --id=0 --query-gpu=name,utilization.gpu,memory.used --format=csv,noheader,nounits --loop-ms=200"


def main():
    given = options(__doc__, count=2_000, jobs=cores())
    if not usable_gpus(Settings()):
        raise SystemExit("this benchmark needs a GPU")
    with temporary_folder() as folder, (folder / "samples").open("w+") as log:
        with subprocess.Popen(_WATCH.split(), stdout=log) as watcher:
            start, selection = time.monotonic(), ("--count", given.count, "--target", "cuda")
            try:
                print(warpmill("run", *selection, "--jobs", given.jobs, "--device", 0, cwd=folder, timeout=None).stdout)
            finally:
                watcher.terminate()
        seconds = time.monotonic() - start
        names, busy, memory = zip(
            *(line.split(", ") for line in (folder / "samples").read_text().splitlines()[:-1]), strict=True
        )
    figures = {
        "card": names[0],
        "kernels a second": f"{given.count / seconds:.1f}, on {given.jobs} cores",
        "utilization, mean": f"{statistics.fmean(map(int, busy)):.2f}%",
        "memory, mean and peak": f"{statistics.fmean(map(int, memory)):,.0f} and {max(map(int, memory)):,} MB",
    }
    print_table(("figure", "measured"), figures.items())


if __name__ == "__main__":
    main()
