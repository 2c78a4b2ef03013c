"""Commands that queue, follow and control the fleet's jobs."""

import json
import time
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from warpmill.cli import options as o
from warpmill.errors import WarpmillError
from warpmill.records.spec import GENERATOR_VERSION
from warpmill.system.usage import cores

if TYPE_CHECKING:
    from warpmill.models.database import Database
    from warpmill.models.jobs import Job, JobSpec
    from warpmill.system.settings import Settings


def submit(
    count: o.Count,
    seed: o.Seed = 0,
    types: o.TypeMix = None,
    size: o.Size = "mixed",
    generator_version: o.GeneratorVersion = GENERATOR_VERSION,
    derive: o.Derive = None,
    targets: o.Targets = "cpu,cuda",
    arch: o.Arch = "90",
    check: o.Check = "run",
    ptx: o.Ptx = False,
    priority: Annotated[
        int | None, Option(metavar="P", min=-(10**9), max=10**9, help="Jobs with a higher one go first. [default: 0]")
    ] = None,
    wait: o.Wait = False,
    db: o.Db = None,
    broker: o.Broker = None,
) -> None:
    """Queue a job for the fleet, and print its id.

    Submitting the same options again resumes the unfinished job, and can change its priority.
    """
    source = o.seeded_from(count, seed, types, size, generator_version, derive)
    spec = o.spec_from(source, targets, arch, check, ptx=ptx)
    o.check_derivable(spec.source, db)
    queue_job(o.settings_from(db, broker), spec, wait, priority)


def queue_job(settings: "Settings", spec: "JobSpec", wait: bool, priority: int | None = None) -> "Job":
    from warpmill.producer import submit as producer

    dispatcher, database = producer.connect(settings)
    job = producer.queue_job(dispatcher, database, spec, priority)
    print(job.id, flush=True)
    if wait:
        _follow(database, job.id)
    return job


def _follow(database: "Database", job_id: int) -> None:
    from warpmill.cli.display import final_summary
    from warpmill.cli.progress import note, progress_bar
    from warpmill.models.status import FleetStatus
    from warpmill.producer.submit import wait_for
    from warpmill.producer.summary import warnings

    said: set[str] = set()
    with progress_bar("kernels") as update:

        def show(now: FleetStatus) -> None:
            for warning in warnings(now):
                if warning not in said:
                    note(f"warning: {warning}")
                    said.add(warning)
            update(now.jobs[0].done + now.jobs[0].failed, now.jobs[0].total)

        final = wait_for(database, job_id, show)
    note(final_summary(database, final))
    if not final.succeeded:
        raise typer.Exit(1)


def status(
    job: o.AnyJob = None,
    as_json: o.Json = False,
    watch: Annotated[
        bool, Option("--watch", help="Show it again every 2 seconds; for one job, until it ends.")
    ] = False,
    db: o.Db = None,
    broker: o.UnusedBroker = None,
) -> None:
    """Show progress, the backlog of each queue, and the live workers."""
    from rich.console import Console

    from warpmill.cli.display import status_text
    from warpmill.cli.progress import note
    from warpmill.models.database import DatabaseError
    from warpmill.models.status import fleet_status
    from warpmill.producer.summary import document

    database = o.existing_database(db)
    while True:
        try:
            now = fleet_status(database, job)
        except DatabaseError as error:
            if not watch:
                raise
            note(f"warning: {error}")
        else:
            if watch and not as_json:
                Console().clear()
            print(json.dumps(document(now, job is not None)) if as_json else status_text(now), flush=True)
            if not watch or (job is not None and now.jobs[0].state.is_over):
                return
        time.sleep(2.0)


def cancel(job: o.Job, db: o.Db = None, broker: o.UnusedBroker = None) -> None:
    """Stop a job. Its stored rows stay, and chunks in hand are finished."""
    from warpmill.models import jobs

    cancelled = jobs.cancel(o.existing_database(db), job)
    print(f"job {job} cancelled; `warpmill retry {job}` resumes it" if cancelled else f"job {job} is done already")


def retry(
    job: o.Job,
    no_device: o.NoDevice = False,
    no_sandbox: o.NoSandbox = False,
    db: o.Db = None,
    broker: o.UnusedBroker = None,
) -> None:
    """Resume a cancelled job, and try its failed kernels again.

    A fleet's job goes back to the workers. A local ingest or capture is finished here and now, from the kernels that it
    stored. For any other local job, run its command again.
    """
    from warpmill.cli import local
    from warpmill.models import jobs
    from warpmill.models.sources import Listed
    from warpmill.models.status import job_status
    from warpmill.producer.summary import cannot_be_finished
    from warpmill.records.versions import installed_versions

    database = o.existing_database(db)
    if (stopped := job_status(database, job).job).needs.has_removed_generator:
        raise WarpmillError(cannot_be_finished(stopped))
    found, failures = jobs.retry(database, job)
    if job_status(database, job).state.is_over:
        print(f"job {job} is done, with nothing to try again")
    elif isinstance(found.spec.source, Listed) and not found.fleet and found.suits(installed_versions()):
        # Its files may have changed since, and then its command would open another job.
        print(f"job {job} is open, with {failures:,} failed kernels to try again")
        settings = o.settings_from(db)
        gpus = local.gpus_for(found.spec, settings, None, no_device)
        local.work_on(settings, database, found, cores(), gpus, not no_sandbox)
    else:
        then = "workers will take it up" if found.fleet else "run its command again to do the work"
        print(f"job {job} is open, with {failures:,} failed kernels to try again; {then}")


def delete(
    job: o.Job,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    db: o.Db = None,
    broker: o.UnusedBroker = None,
) -> None:
    """Remove a job for good, with its captured launches and the kernels that no other job has."""
    from warpmill.models.deletion import deletable_job, delete_job
    from warpmill.models.sources import Listed, Seeded

    database = o.existing_database(db)
    database.require_writable()
    with database.snapshot() as connection:
        source = deletable_job(connection, job).spec.source
    what = f"{source.count:,} {source.name} kernels" if isinstance(source, Seeded | Listed) else "no kernels of its own"
    question = f"Delete job {job} ({what}) from {database.label} for good? (--yes skips this question)"
    if not yes:
        typer.confirm(question, abort=True, err=True)
    deleted = delete_job(database, job)
    print(f"job {job} deleted, with {deleted.kernels:,} kernels and {deleted.launches:,} captured launches")
