"""Notes and progress bars, on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

# Where stderr is no terminal, progress is a line this often.
_LINE_SECONDS = 10.0


def duration(seconds: float | None) -> str:
    return "-" if seconds is None else str(timedelta(seconds=round(min(seconds, 1e10))))


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(label: str, total_is_bound: bool = False) -> Iterator[Callable[[int, int], None]]:
    """Show a progress bar, and give the function that updates it. It has no thread, so forking stays safe.

    With `total_is_bound` the total is only an upper bound, so the bar is made full when the work ends.
    """
    console = Console(stderr=True)
    columns = (TextColumn(label), BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"))
    bar = Progress(*columns, console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
    task, started, first, shown = bar.add_task(""), time.monotonic(), -1, -_LINE_SECONDS

    def update(done: int, total: int) -> None:
        nonlocal first, shown
        bar.update(task, completed=done, total=total)
        first, elapsed = done if first < 0 else first, time.monotonic() - started
        if elapsed - shown < (0.2 if console.is_terminal else _LINE_SECONDS) and done < total:
            return
        shown, rate = elapsed, (done - first) / max(elapsed, 1e-3)
        pace = f"{rate:,.1f}/s, {duration((total - done) / rate if rate else None)} left"
        if console.is_terminal:
            bar.update(task, description=pace, refresh=True)
        else:
            note(f"{label} {done:,}/{total:,}, {pace}")

    if console.is_terminal:
        bar.start()
    try:
        yield update
        if total_is_bound and (done := int(bar.tasks[0].completed)) and done != bar.tasks[0].total:
            update(done, done)
    finally:
        if console.is_terminal:
            bar.stop()
