"""What the commands that work on this machine share: finding GPUs, working through a job, and exporting it."""

from collections.abc import Sequence
from pathlib import Path

import typer

from warpmill.cli.datasets import write_dataset
from warpmill.cli.display import note, progress_bar, summary
from warpmill.cli.options import gpus_from
from warpmill.models.database import Database
from warpmill.models.job_records import Job, JobSpec
from warpmill.models.status import duplicates
from warpmill.settings import Settings
from warpmill.worker.local import run_locally


def check_out(
    out: Path | None, format_: str, spec: JobSpec | None, overwrite: bool, ids: Sequence[str] | None = ()
) -> None:
    """Before the work, so that a night's run does not end in a refusal. No `ids` if they are not yet known."""
    if out is not None:
        from warpmill.dataset.folder import check_writable
        from warpmill.dataset.options import ExportOptions

        check_writable(out, None if ids is None else ExportOptions(format=format_).request(spec, ids), overwrite)


def gpus_for(spec: JobSpec, settings: Settings, device: str | None, no_device: bool) -> list[int]:
    wanted = device or any(target.for_gpu for target in spec.targets)
    return list(gpus_from(settings, device, no_device or not wanted, required=False))


def work_through(settings: Settings, database: Database, job: Job, jobs: int, gpus: list[int]) -> None:
    if not work_on(settings, database, job, jobs, gpus):
        raise typer.Exit(1)


def work_on(settings: Settings, database: Database, job: Job, jobs: int, gpus: list[int]) -> bool:
    """Until the job is over. Returns whether it succeeded."""
    try:
        with progress_bar("kernels") as update:
            status = run_locally(
                settings, database, job, jobs, gpus, lambda now: update(now.done + now.failed, now.total)
            )
    except KeyboardInterrupt:
        note("stopped; the same command goes on from here")
        raise typer.Exit(1) from None
    print(summary(status, duplicates(database, job)))
    return status.succeeded


def export_job(database: Database, job_id: int | None, out: Path | None, format_: str, overwrite: bool) -> None:
    if out is not None:
        from warpmill.dataset.options import ExportOptions
        from warpmill.models.rows import RowFilter

        write_dataset(database, out, ExportOptions(format=format_, rows=RowFilter(job=job_id)), overwrite)
