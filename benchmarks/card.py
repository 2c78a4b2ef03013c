"""What comes of CUDA rows of the default mix on one GPU, and how much of it all the cores of a machine take.

After --seconds the run is stopped, and what it has done by then is reported. `--device none` uses no card, which
only shows that this benchmark works.
"""

import shutil
import statistics
import subprocess
import time
from contextlib import closing, contextmanager

from benchmarks.common import options, print_table, temporary_folder
from tests.support.commands import WARPMILL, environment, warpmill
from warpmill.compiler.devices import choose_gpus
from warpmill.errors import WarpmillError
from warpmill.models.schema import open_database
from warpmill.models.status import job_status, standalone_counts
from warpmill.system.settings import Settings
from warpmill.system.usage import cores

_WATCH = "nvidia-smi --query-gpu=utilization.gpu,memory.used --format=csv,noheader,nounits --loop-ms=200"


@contextmanager
def watching(card, path):
    """Have nvidia-smi write samples of the card to a file, if there are both."""
    with path.open("w") as log:
        if card is None or not shutil.which("nvidia-smi"):
            yield
            return
        with subprocess.Popen([*_WATCH.split(), f"--id={card.uuid}"], stdout=log) as watcher:
            try:
                yield
            finally:
                watcher.terminate()


def load_figures(samples):
    """Sum the samples up. A slice of a card has `[N/A]` for a number, and the last line may be cut short."""
    columns = list(zip(*(line.split(", ") for line in samples.splitlines()[:-1] if ", " in line), strict=False))
    busy, memory = ([int(each) for each in column if each.isdecimal()] for column in columns[:2] or ((), ()))
    figures = {
        "utilization, mean": busy and f"{statistics.fmean(busy):.2f}%",
        "memory, mean and peak": memory and f"{statistics.fmean(memory):,.0f} and {max(memory):,} MB",
    }
    return {name: figure or "not measured" for name, figure in figures.items()}


def run_for(seconds, command, folder):
    with subprocess.Popen(command, cwd=folder, env=environment()) as run:
        try:
            run.wait(seconds)
        except subprocess.TimeoutExpired:
            run.terminate()


def main():
    given = options(__doc__, count=2_000, jobs=cores(), seconds=86_400.0, device="0")
    card, where = None, ["--no-device"]
    if given.device != "none":
        try:
            (card,), where = choose_gpus(Settings(), given.device, required=True).values(), ["--device", given.device]
        except WarpmillError as error:
            raise SystemExit(f"this benchmark needs a GPU; {error}") from None
    command = [*WARPMILL, "run", "--count", str(given.count), "--target", "cuda", "--jobs", str(given.jobs), *where]
    with temporary_folder() as folder:
        with watching(card, folder / "samples"):
            start = time.monotonic()
            run_for(given.seconds, command, folder)
            seconds = time.monotonic() - start
        if not (folder / "warpmill.db").exists():
            raise SystemExit("the run did not start")
        print(warpmill("failures", 1, cwd=folder).stdout)
        with closing(open_database(str(folder / "warpmill.db"))) as database:
            status = job_status(database, 1)
            texts = standalone_counts(database, status.job)
        load = load_figures((folder / "samples").read_text())
    figures = {
        "card": card.name if card else "none",
        "kernels": f"{status.done + status.failed:,} of {status.total:,}",
        "outcomes": ", ".join(f"{count:,} {outcome}" for outcome, count in status.outcomes.items()),
        "standalone code": f"{texts.forward:,} forward, {texts.backward:,} backward, {texts.failed:,} failed",
        "kernels a second": f"{(status.done + status.failed) / seconds:.1f}, on {given.jobs} cores",
    }
    print_table(("figure", "measured"), (figures | load).items())
    if status.done < status.total or texts.failed or not texts.forward:
        raise SystemExit("some kernels or their standalone code failed, or were not reached")


if __name__ == "__main__":
    main()
