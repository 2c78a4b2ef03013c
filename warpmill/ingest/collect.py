"""Lifting the kernels of many files, in child processes."""

import queue
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from warpmill.compiler.process import CompilerProcess
from warpmill.ingest.files import Candidate, inspect_file
from warpmill.ingest.harvest import Harvest, add_lifted
from warpmill.ingest.lifting import Lifting, lift_file
from warpmill.system.settings import Settings


def collect(
    files: Sequence[Candidate],
    settings: Settings,
    license_: str | None,
    jobs: int,
    on_progress: Callable[[int, int], None],
) -> Harvest:
    harvest, wanted = Harvest(), []
    for candidate in {candidate.file.path: candidate for candidate in files}.values():
        worth_importing, fault = inspect_file(candidate)
        if fault is not None:
            harvest.skip_file(candidate, fault)
        elif worth_importing:
            wanted.append(candidate)
    idle: queue.Queue[tuple[CompilerProcess, str]] = queue.Queue()

    def lift(candidate: Candidate) -> Lifting:
        compiler, last_root = idle.get()
        # The modules of one package share a process. Anything else might clash with what is imported there.
        root = candidate.file.root if candidate.file.module else candidate.file.path
        try:
            if root != last_root:
                compiler.stop()
            return lift_file(compiler, candidate.file)
        finally:
            idle.put((compiler, root))

    with ExitStack() as stack:
        for _ in range(jobs):
            idle.put((stack.enter_context(CompilerProcess(settings)), ""))
        pool = ThreadPoolExecutor(jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        for done, (candidate, answer) in enumerate(zip(wanted, pool.map(lift, wanted), strict=True), 1):
            add_lifted(harvest, candidate, answer, license_)
            on_progress(done, len(wanted))
    return harvest
