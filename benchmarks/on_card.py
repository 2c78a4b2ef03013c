"""Everything that only a real card can show, in under ten minutes on 16 cores.

Each step has a time limit and a log in --out, and runs whatever became of the others. `--device none` rehearses the
steps without a card; give it a small --count.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import options, print_table
from warpmill.compiler.devices import choose_gpus
from warpmill.errors import WarpmillError
from warpmill.system.settings import Settings
from warpmill.system.usage import cores

# For a step to clean up once it is told to stop, and for the last step to report on a run that it has stopped.
_GRACE_SECONDS, _REPORT_SECONDS = 5, 20
_LINES_SHOWN = 20


class Step(NamedTuple):
    name: str
    # The module to run, and its arguments.
    arguments: str
    seconds: float


class Ending(NamedTuple):
    result: str
    seconds: float
    log: Path


def rounds(count, device, seconds):
    """List the steps that run side by side. The last has the machine to itself, since it measures the card's load."""
    half, share = seconds / 2 - _GRACE_SECONDS, max(1, cores() // 8)
    commands = f"benchmarks.card_commands --device {device} --jobs {share} --count {min(count, 16)} --command"
    kernels = f"benchmarks.card --device {device} --count {count} --seconds {half - _REPORT_SECONDS}"
    return [
        [
            Step("tests", f"pytest -m gpu -v -n {max(1, cores() // 2)} tests/test_gpu.py", half),
            Step("eval", f"{commands} eval", half),
            Step("capture", f"{commands} capture", half),
            Step("speed", f"benchmarks.speed --paths gpu --rounds 1 --count {min(count, 63)}", half),
        ],
        [Step("kernels", kernels, half)],
    ]


def take(step, folder, interrupted):
    """Run a step to its end or its limit, and leave none of its processes behind."""
    path, start = folder / f"{step.name}.log", time.monotonic()
    with path.open("w") as log:
        command = [sys.executable, "-u", "-m", *step.arguments.split()]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    while process.poll() is None and time.monotonic() < start + step.seconds and not interrupted.is_set():
        time.sleep(0.05)
    if (status := process.poll()) is not None:
        result = f"failed with status {status}" if status else "passed"
    else:
        result = "ran out of time"
        os.killpg(process.pid, signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    return Ending(result, time.monotonic() - start, path)


def take_all(steps_by_round, folder):
    """Take every step, print the end of each one's log and a table, and return whether all passed."""
    folder.mkdir(parents=True, exist_ok=True)
    endings = {}
    for steps in steps_by_round:
        with ThreadPoolExecutor(len(steps)) as threads, ExitStack() as on_leaving:
            # Ctrl-C does not reach the steps, which have sessions of their own.
            on_leaving.callback((interrupted := threading.Event()).set)
            taken = threads.map(partial(take, folder=folder, interrupted=interrupted), steps)
            for step, ending in zip(steps, taken, strict=True):
                lines = ending.log.read_text(errors="replace").splitlines()[-_LINES_SHOWN:]
                print(f"## {step.name}: {ending.result}", *lines, "", sep="\n", flush=True)
                endings[step.name] = ending
    rows = [(name, ending.result, f"{ending.seconds:.0f}", ending.log) for name, ending in endings.items()]
    print_table(("step", "result", "seconds", "log"), rows)
    return all(ending.result == "passed" for ending in endings.values())


def main():
    given = options(__doc__, count=2_000, seconds=570.0, device="0", out="build/card")
    if given.device != "none":
        try:
            # Or else the tests would pass by skipping, and the speed would be measured without a card.
            choose_gpus(Settings(), given.device, required=True)
        except WarpmillError as error:
            raise SystemExit(f"this needs a GPU, or --device none for a rehearsal; {error}") from None
    sys.exit(0 if take_all(rounds(given.count, given.device, given.seconds), Path(given.out)) else 1)


if __name__ == "__main__":
    main()
