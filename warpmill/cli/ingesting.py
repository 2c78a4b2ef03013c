"""The commands that take kernels which people wrote: `ingest` from files, and `capture` from a running program."""

import sys
from contextlib import closing, redirect_stdout
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from warpmill.cli import options as o
from warpmill.errors import WarpmillError
from warpmill.records.licenses import checked_license
from warpmill.system.usage import cores

if TYPE_CHECKING:
    from warpmill.ingest.collect import Collected
    from warpmill.models.database import Database


def _spdx(text: str | None) -> str | None:
    return None if text is None else checked_license(text)


License = Annotated[
    str | None,
    Option(
        "--license",
        metavar="SPDX",
        callback=_spdx,
        help="The code's licence, such as MIT. [default: the package's own]",
    ),
]
Strict = Annotated[bool, Option("--strict", help="Exit with 1 if a kernel is wrong, or does not compile or run.")]
StrictUnchecked = Annotated[
    bool, Option("--strict-unchecked", help="As --strict, and also if a kernel was skipped or not run.")
]


def ingest(
    sources: Annotated[list[str], Argument(metavar="PATH_OR_MODULE", help="Files, folders, modules, packages.")],
    targets: o.Targets = "cpu,cuda",
    arch: o.Arch = "90",
    check: o.Check = "run",
    ptx: o.Ptx = False,
    license_: License = None,
    strict: Strict = False,
    strict_unchecked: StrictUnchecked = False,
    submit: o.Submit = False,
    wait: o.Wait = False,
    jobs: o.Jobs = None,
    out: o.Out = None,
    format_: o.Format = "parquet",
    overwrite: o.Overwrite = False,
    device: o.Device = None,
    no_device: o.NoDevice = False,
    optimize: o.Optimize = False,
    db: o.Db = None,
    broker: o.Broker = None,
) -> None:
    """Extract and check the kernels of existing code.

    The code is imported here, with your rights, as by Python's own import; workers run it only in the sandbox. A file
    may be up to 2 MB, and may take up to WARPMILL_KERNEL_TIMEOUT seconds (120) to import. After --submit, it waits
    for the fleet if --wait, --strict or --out is given.
    """
    from warpmill.cli import local
    from warpmill.cli.destination import Destination
    from warpmill.cli.jobs import queue_job
    from warpmill.cli.progress import progress_bar
    from warpmill.ingest.collect import collect
    from warpmill.ingest.files import source_files
    from warpmill.models.jobs import open_job
    from warpmill.models.schema import open_database
    from warpmill.models.sources import Ingested
    from warpmill.producer.dispatch import Dispatcher

    o.check_submit(submit, device, no_device)
    settings, jobs = o.settings_from(db, broker, optimize=optimize), jobs or cores()
    spec = o.spec_from(Ingested(count=0), targets, arch, check, settings.optimize, ptx)
    files = [file for source in sources for file in source_files(source)]
    destination = Destination(out, format_, overwrite)
    # Check the folder and the broker first, since lifting can take minutes.
    destination.check_for_new(settings.database_url, spec, ids=None)
    if submit:
        Dispatcher(settings.broker).queue_lengths()
    gpus = [] if submit else local.gpus_for(spec, settings, device, no_device)
    with progress_bar("files") as update:
        collected = collect(files, settings, license_, jobs, update)
    # With --submit, stdout has the job's id and nothing before it.
    with redirect_stdout(sys.stderr if submit else sys.stdout):
        _print_collected(collected)
    if not collected.kernels:
        raise WarpmillError(f"no kernel could be taken from {', '.join(sources)}")
    spec = replace(spec, source=Ingested(count=len(collected.entries), entries=collected.entries))
    destination.check_for_new(settings.database_url, spec, [entry.kernel.id for entry in collected.entries])
    database, wait = open_database(settings.database_url), wait or strict or strict_unchecked or out is not None
    if submit:
        job = queue_job(settings, spec, wait)
    else:
        job = open_job(database, spec, jobs)
        # No sandbox: this is the user's own code, which has just been imported with the user's rights.
        local.work_through(settings, database, job, jobs, gpus, sandbox=False)
    faulty = (wait or not submit) and _print_problems(database, job.id, collected, strict, strict_unchecked)
    destination.export(database, job.id, jobs)
    if faulty or collected.named_file_failed:
        raise typer.Exit(1)


def capture(
    command: Annotated[list[str], Argument(metavar="COMMAND", help="A program that uses Warp, and its arguments.")],
    no_inputs: Annotated[
        bool, Option("--no-inputs", help="Keep none of the program's data, and search for inputs as ingest does.")
    ] = False,
    captured_inputs: o.CapturedInputs = False,
    targets: o.Targets = "cpu,cuda",
    arch: o.Arch = "90",
    check: o.Check = "run",
    license_: License = None,
    strict: Strict = False,
    strict_unchecked: StrictUnchecked = False,
    jobs: o.Jobs = None,
    out: o.Out = None,
    format_: o.Format = "parquet",
    overwrite: o.Overwrite = False,
    device: o.Device = None,
    no_device: o.NoDevice = False,
    optimize: o.Optimize = False,
    db: o.Db = None,
) -> None:
    """Run a program, judge its launches, and check their kernels on its own arguments.

    A launch is at fault if it races, goes out of bounds, or loses values that its gradient needs. One launch of each
    kernel, cut down to at most 256 threads and 20,000 numbers, is stored until `warpmill delete` removes the job. The
    report goes to stderr. The exit status is the program's, unless that is 0 and --strict finds a fault.
    """
    from warpmill.cli import local
    from warpmill.cli.destination import Destination
    from warpmill.cli.progress import note, progress_bar
    from warpmill.ingest.capture import collect_recorded, run_program
    from warpmill.ingest.recording import Recording
    from warpmill.models.jobs import open_job
    from warpmill.models.schema import open_database
    from warpmill.models.sources import Captured
    from warpmill.system.scratch import Scratch

    settings, jobs = o.settings_from(db, optimize=optimize), jobs or cores()
    spec = o.spec_from(Captured(count=0), targets, arch, check, settings.optimize)
    destination = Destination(out, format_, overwrite, captured_inputs)
    destination.check_for_new(settings.database_url, spec, ids=None)
    gpus, database = local.gpus_for(spec, settings, device, no_device), open_database(settings.database_url)
    database.close()
    with closing(Scratch(settings.scratch_dir)) as scratch:
        recording = Recording(scratch.path)
        status, refusal = run_program(command, recording, settings, not no_inputs)
        if refusal is not None:
            note(f"warning: the program's Python cannot be recorded: {refusal}")
        with progress_bar("launches") as update:
            collected = collect_recorded(recording, settings, license_, jobs, not no_inputs, update)
    with redirect_stdout(sys.stderr):
        _print_collected(collected)
        if not collected.kernels:
            note("no kernel was captured")
            raise typer.Exit(status or int(strict or strict_unchecked))
        spec = replace(spec, source=Captured(count=len(collected.entries), entries=collected.entries))
        job = open_job(database, spec, jobs)
        stored = local.work_on(settings, database, job, jobs, gpus, sandbox=False)
        faulty = _print_problems(database, job.id, collected, strict, strict_unchecked)
        if stored:
            destination.export(database, job.id, jobs)
    raise typer.Exit(status or int(faulty))


def _print_collected(collected: "Collected") -> None:
    for line in collected.summary_lines():
        print(line)


def _print_problems(
    database: "Database", job_id: int, collected: "Collected", strict: bool, unchecked_too: bool
) -> bool:
    """Print the job's problems. Return whether --strict or --strict-unchecked makes the command fail."""
    from warpmill.models.rows import reading

    with reading(database) as reader:
        problems = [*reader.problems(job_id), *(reader.never_run(job_id) if unchecked_too else ())]
    for line in collected.problem_lines(problems):
        print(line)
    is_faulty = collected.has_faults(problems) or collected.rejected or (unchecked_too and bool(collected.skipped))
    return (strict or unchecked_too) and is_faulty
