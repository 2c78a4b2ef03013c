"""Commands that make rows, and check them again."""

from dataclasses import replace
from typing import Annotated

import typer

from warpmill.cli import options as o
from warpmill.records.spec import GENERATOR_VERSION
from warpmill.records.targets import CUDA
from warpmill.system.usage import cores


def run(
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
    jobs: o.Jobs = None,
    out: o.Out = None,
    format_: o.Format = "parquet",
    overwrite: o.Overwrite = False,
    device: o.Device = None,
    no_device: o.NoDevice = False,
    optimize: o.Optimize = False,
    no_sandbox: o.NoSandbox = False,
    db: o.Db = None,
) -> None:
    """Make kernels on this machine, with no server.

    If it is stopped, the same command resumes it.
    """
    settings, jobs = o.settings_from(db, optimize=optimize), jobs or cores()
    source = o.seeded_from(count, seed, types, size, generator_version, derive)
    spec = o.spec_from(source, targets, arch, check, settings.optimize, ptx)
    from warpmill.cli import local
    from warpmill.cli.destination import Destination
    from warpmill.cli.progress import note
    from warpmill.models.jobs import open_job
    from warpmill.models.schema import open_database
    from warpmill.models.status import fleet_status
    from warpmill.producer.summary import removed_generator_warnings

    destination = Destination(out, format_, overwrite)
    destination.check_for_new(settings.database_url, spec)
    gpus = local.gpus_for(spec, settings, device, no_device)
    database = open_database(settings.database_url, create=derive is None)
    o.check_derivable(source, db)
    for warning in removed_generator_warnings(fleet_status(database)):
        note(f"warning: {warning}")
    job = open_job(database, spec, jobs)
    local.work_through(settings, database, job, jobs, gpus, not no_sandbox)
    destination.export(database, job.id, jobs)


def recheck(
    job: Annotated[int | None, typer.Option("--job", metavar="JOB", help="Only this job's rows.")] = None,
    mismatches: Annotated[
        bool,
        typer.Option(
            "--mismatches", help="Repeat mismatches and failed translations, each on its own kind of backend."
        ),
    ] = False,
    submit: o.Submit = False,
    wait: o.Wait = False,
    targets: o.Targets = "cpu,cuda",
    arch: o.Arch = "90",
    ptx: o.Ptx = False,
    jobs: o.Jobs = None,
    out: o.Out = None,
    format_: o.Format = "parquet",
    overwrite: o.Overwrite = False,
    device: o.Device = None,
    no_device: o.NoDevice = False,
    optimize: o.Optimize = False,
    no_sandbox: o.NoSandbox = False,
    db: o.Db = None,
    broker: o.Broker = None,
) -> None:
    """Check stored rows again, where their check is older or weaker than today's.

    It also adds the standalone code that rows lack. If it is stopped, the same command resumes it. --out exports all
    rows, or with --job all of that job's.
    """
    from warpmill.cli import local
    from warpmill.cli.destination import Destination
    from warpmill.cli.jobs import queue_job
    from warpmill.cli.progress import note
    from warpmill.models.jobs import open_job
    from warpmill.models.rows import reading
    from warpmill.models.sources import Stored
    from warpmill.models.workers import may_have_gpu
    from warpmill.records.warp_releases import installed_warp

    o.check_submit(submit, jobs, device, no_device, no_sandbox)
    settings = o.settings_from(db, broker, optimize=optimize)
    spec = o.spec_from(Stored(), targets, arch, "run", settings.optimize, ptx)
    database = o.existing_database(db)
    destination, jobs = Destination(out, format_, overwrite), jobs or cores()
    destination.check_for_stored(database, job)
    gpus = [] if submit else local.gpus_for(spec, settings, device, no_device)
    has_gpu = may_have_gpu(database) if submit else bool(gpus)
    spec = replace(spec, source=Stored(parent_job=job, mismatches=mismatches, has_gpu=has_gpu))
    with reading(database) as reader:
        if not has_gpu and CUDA in spec.targets and (left := reader.count_gpu_mismatches(job)):
            note(f"{left:,} {'mismatch' if left == 1 else 'mismatches'} from a GPU can be cleared only on a GPU")
        if others := [version for version in reader.warp_versions if version != installed_warp()]:
            note(f"rows of Warp {', '.join(others)} are not rechecked, since this is Warp {installed_warp()}")
    if submit:
        queue_job(settings, spec, wait or out is not None)
    else:
        local.work_through(settings, database, open_job(database, spec, jobs), jobs, gpus, not no_sandbox)
    destination.export(database, job, jobs)
