"""What the commands that work on this machine share: finding GPUs, and working through a job."""

import typer

from warpmill.checking.warp_trial import require_working_warp
from warpmill.cli.display import final_summary
from warpmill.cli.options import gpus_from
from warpmill.cli.progress import note, progress_bar
from warpmill.compiler.sandbox.entry import WITHOUT_SANDBOX, require_sandbox
from warpmill.models.database import Database
from warpmill.models.jobs import Job, JobSpec
from warpmill.models.status import job_status
from warpmill.system.settings import Settings
from warpmill.worker.local import run_locally


def gpus_for(spec: JobSpec, settings: Settings, device: str | None, no_device: bool) -> list[int]:
    require_working_warp(settings)
    wanted = device or any(target.for_gpu for target in spec.targets)
    return list(gpus_from(settings, device, no_device or not wanted, required=False))


def work_through(settings: Settings, database: Database, job: Job, jobs: int, gpus: list[int], sandbox: bool) -> None:
    if not work_on(settings, database, job, jobs, gpus, sandbox):
        raise typer.Exit(1)


def work_on(settings: Settings, database: Database, job: Job, jobs: int, gpus: list[int], sandbox: bool) -> bool:
    """Work until the job is over, and return whether it succeeded."""
    if sandbox and any(job_status(database, job.id).needs_sandbox.values()):
        require_sandbox(WITHOUT_SANDBOX)
    try:
        with progress_bar("kernels") as update:
            status = run_locally(
                settings, database, job, jobs, gpus, sandbox, lambda now: update(now.done + now.failed, now.total)
            )
    except KeyboardInterrupt:
        note("stopped; the same command goes on from here")
        raise typer.Exit(1) from None
    print(final_summary(database, status))
    return status.succeeded
