"""Commands that make rows on this machine."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpmill.cli import options as o
from warpmill.errors import WarpmillError

if TYPE_CHECKING:
    from warpmill.kernels.selection import Selection
    from warpmill.models.database import Database
    from warpmill.models.records import Job
    from warpmill.models.status import JobStatus
    from warpmill.settings import Settings


def run(
    count: o.Count,
    seed: o.Seed = 0,
    types: o.Types = None,
    size: o.Size = "mixed",
    targets: o.Targets = "cpu,cuda",
    arch: o.Arch = "90",
    check: o.Check = "run",
    jobs: o.Jobs = None,
    out: o.Out = None,
    format_: o.Format = "parquet",
    overwrite: o.Overwrite = False,
    device: o.Device = None,
    no_device: o.NoDevice = False,
    optimize: o.Optimize = False,
    db: o.Db = None,
) -> None:
    """Make kernels on this machine, with no server.

    If it is stopped, the same command goes on from there.
    """
    selection = o.selection_from(count, seed, types, size, targets, arch, check)
    settings, jobs = o.settings_from(db, optimize=optimize), jobs or o.cores()
    from warpmill.models.jobs import open_job
    from warpmill.models.schema import open_database

    _check_out(out, format_, selection, overwrite)
    gpus = _gpus_for(selection.targets, settings, device, no_device)
    database = open_database(settings.database_url)
    job = open_job(database, selection, jobs)
    _work_through(settings, database, job, jobs, gpus)
    _export_job(database, job, out, format_, overwrite)


def ingest(
    sources: Annotated[
        list[str], typer.Argument(metavar="PATH_OR_MODULE...", help="Files, folders, modules, packages.")
    ],
    targets: o.Targets = "cpu,cuda",
    arch: o.Arch = "90",
    check: o.Check = "run",
    license_: Annotated[str | None, typer.Option("--license", help="[default: the installed package's]")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if a result or a gradient is wrong.")] = False,
    jobs: o.Jobs = None,
    out: o.Out = None,
    format_: o.Format = "parquet",
    overwrite: o.Overwrite = False,
    device: o.Device = None,
    no_device: o.NoDevice = False,
    optimize: o.Optimize = False,
    db: o.Db = None,
) -> None:
    """Extract and check the kernels of existing code.

    The code is imported, and so runs with your rights: use this only on code that you trust. A file may be up to
    2 MB, and may take up to WARPMILL_KERNEL_TIMEOUT seconds (120) to import.
    """
    from dataclasses import replace

    from warpmill.cli.display import progress_bar
    from warpmill.ingest.collect import collect
    from warpmill.ingest.files import candidates
    from warpmill.models.jobs import open_job
    from warpmill.models.rows import reading
    from warpmill.models.schema import open_database

    selection = replace(o.selection_from(1, 0, None, "mixed", targets, arch, check), kernel_types=())
    settings, jobs = o.settings_from(db, optimize=optimize), jobs or o.cores()
    files = [candidate for source in sources for candidate in candidates(source)]
    gpus = _gpus_for(selection.targets, settings, device, no_device)
    with progress_bar("files") as update:
        harvest = collect(files, settings, license_, jobs, update)
    for line in harvest.skipped:
        print(f"skipped {line}")
    if not harvest.kernels:
        raise WarpmillError(f"no kernel could be taken from {', '.join(sources)}")
    selection = replace(selection, count=len(harvest.entries))
    _check_out(out, format_, selection, overwrite, [entry.kernel.id for entry in harvest.entries])
    database = open_database(settings.database_url)
    job = open_job(database, selection, jobs, ingested=harvest.entries)
    _work_through(settings, database, job, jobs, gpus)
    with reading(database) as reader:
        problems = list(reader.problems(job.id))
    for line in harvest.findings(problems):
        print(line)
    _export_job(database, job, out, format_, overwrite)
    if harvest.named_file_failed or (strict and any("mismatch" in problem.stage for problem in problems)):
        raise typer.Exit(1)


def _check_out(
    out: Path | None, format_: str, selection: "Selection", overwrite: bool, ids: Sequence[str] = ()
) -> None:
    """Before the work, so that a night's run does not end in a refusal."""
    if out is not None:
        from warpmill.dataset.folder import check_writable
        from warpmill.dataset.options import ExportOptions

        check_writable(out, ExportOptions(format_).request(selection, ids), overwrite)


def _gpus_for(targets: tuple[str, ...], settings: "Settings", device: str | None, no_device: bool) -> list[int]:
    return list(o.gpus_from(settings, device, no_device or ("cuda" not in targets and not device), required=False))


def _work_through(settings: "Settings", database: "Database", job: "Job", jobs: int, gpus: list[int]) -> "JobStatus":
    from warpmill.cli.display import note, progress_bar, summary
    from warpmill.models.status import duplicates
    from warpmill.worker.local import run_locally

    try:
        with progress_bar("kernels") as update:
            status = run_locally(
                settings, database, job, jobs, gpus, lambda now: update(now.done + now.failed, now.total)
            )
    except KeyboardInterrupt:
        note("stopped; the same command goes on from here")
        raise typer.Exit(1) from None
    print(summary(status, duplicates(database, job)))
    if status.state != "done" or not status.done:
        raise typer.Exit(1)
    return status


def _export_job(database: "Database", job: "Job", out: Path | None, format_: str, overwrite: bool) -> None:
    if out is not None:
        from warpmill.cli.datasets import write_dataset
        from warpmill.dataset.options import ExportOptions
        from warpmill.models.rows import RowFilter

        write_dataset(database, out, ExportOptions(format_, rows=RowFilter(job.id)), overwrite)
