"""The `warpmill` command."""

import gc
import os
import re
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from warpmill.cli import datasets, fleet, ingesting, jobs, making, scoring, serving, viewing
from warpmill.cli.bench import bench
from warpmill.cli.command_line import hide_passwords
from warpmill.cli.doctor import database, doctor
from warpmill.errors import UsageError, WarpmillError
from warpmill.models.checkpoint import checkpoint_all

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _add(command: Callable[..., None], **options: Any) -> None:
    """Add a command. `--help` lists it with its whole first sentence, which Typer would cut off at the line's end."""
    sentence = re.split(r"(?<=\.)\s", command.__doc__ or "")[0]
    app.command(short_help=sentence, **options)(command)


for command in (
    making.run,
    jobs.submit,
    making.recheck,
    fleet.worker,
    jobs.status,
    jobs.cancel,
    jobs.retry,
    jobs.delete,
    viewing.failures,
    viewing.show,
    datasets.export,
    ingesting.ingest,
    datasets.report,
    fleet.flower,
    fleet.metrics,
    doctor,
    bench,
    serving.serve,
):
    _add(command)
# Options after the program's name belong to the program.
_add(ingesting.capture, options_metavar="[OPTIONS] --", context_settings={"allow_interspersed_args": False})
_add(scoring.evaluate, name="eval")
app.add_typer(database, name="db")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"warpmill {version('warpmill')}")
        raise typer.Exit


@app.callback()
def _warpmill(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Make training data for language models: NVIDIA Warp kernels with their C++ and CUDA, checked by running."""


def _reopen_closed_streams() -> None:
    """Open /dev/null for any closed standard stream, or the next file opened would get a child's output."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)


def _flush_results() -> None:
    """Flush stdout now, while a failure can still be reported in words."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _leave_databases_whole() -> None:
    """Move each SQLite write-ahead log into its file. That is quick, so signals are ignored meanwhile."""
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    checkpoint_all()
    for number, handler in handlers.items():
        signal.signal(number, handler)


def main() -> None:
    hide_passwords()
    # One thread each: the work is spread over processes, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Exit in the ordinary way, so that partial files are removed. As a container's process 1, it would also ignore
    # SIGTERM if it had no handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    # Imports make many objects that live for good, and each collection would walk them.
    gc.set_threshold(20_000)
    _reopen_closed_streams()
    try:
        try:
            app(prog_name="warpmill")
        finally:
            _leave_databases_whole()
            _flush_results()
            # Spare Python a last garbage collection over all objects as it exits.
            gc.freeze()
    except WarpmillError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        print(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}", file=sys.stderr)
        sys.exit(1)
