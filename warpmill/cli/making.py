"""Commands that make rows on this machine."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from warpmill.cli import options as o

if TYPE_CHECKING:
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
    settings = o.settings_from(db, optimize=optimize)
    from warpmill.models.jobs import open_job
    from warpmill.models.schema import open_database

    if out is not None:
        from warpmill.dataset.folder import check_writable
        from warpmill.dataset.options import ExportOptions

        check_writable(out, ExportOptions(format_).request(selection), overwrite)
    gpus = o.gpus_from(settings, device, no_device or ("cuda" not in selection.targets and not device), required=False)
    database = open_database(settings.database_url)
    job = open_job(database, selection, fleet=False)
    _work_through(settings, database, job, jobs, list(gpus))
    _export_job(database, job, out, format_, overwrite)


def _work_through(
    settings: "Settings", database: "Database", job: "Job", jobs: int | None, gpus: list[int]
) -> "JobStatus":
    from warpmill.cli.display import note, progress_bar, summary
    from warpmill.models.status import duplicates
    from warpmill.worker.local import run_locally

    try:
        with progress_bar("kernels") as update:
            status = run_locally(
                settings, database, job, jobs or o.cores(), gpus, lambda now: update(now.done + now.failed, now.total)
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
