"""Commands that make and check rows."""

from dataclasses import replace
from typing import Annotated

import typer

from warpmill.cli import options as o
from warpmill.errors import UsageError, WarpmillError


def run(
    count: o.Count,
    seed: o.Seed = 0,
    types: o.Types = None,
    size: o.Size = "mixed",
    generator_version: o.GeneratorVersion = None,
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
    settings, jobs = o.settings_from(db, optimize=optimize), jobs or o.cores()
    source = o.generated_from(count, seed, types, size, generator_version)
    spec = o.spec_from(source, targets, arch, check, settings.optimize)
    from warpmill.cli import local
    from warpmill.models.jobs import open_job
    from warpmill.models.schema import open_database

    local.check_out(out, format_, spec, overwrite)
    gpus = local.gpus_for(spec, settings, device, no_device)
    database = open_database(settings.database_url)
    job = open_job(database, spec, jobs)
    local.work_through(settings, database, job, jobs, gpus)
    local.export_job(database, job.id, out, format_, overwrite)


def ingest(
    sources: Annotated[
        list[str], typer.Argument(metavar="PATH_OR_MODULE...", help="Files, folders, modules, packages.")
    ],
    targets: o.Targets = "cpu,cuda",
    arch: o.Arch = "90",
    check: o.Check = "run",
    license_: Annotated[str | None, typer.Option("--license", help="[default: the installed package's]")] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 1 if a kernel is wrong, or does not compile or run.")
    ] = False,
    strict_unchecked: Annotated[
        bool, typer.Option("--strict-unchecked", help="As --strict, and also if a kernel was skipped or not run.")
    ] = False,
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
    from warpmill.cli import local
    from warpmill.cli.display import progress_bar
    from warpmill.ingest.collect import collect
    from warpmill.ingest.files import candidates
    from warpmill.models.jobs import open_job
    from warpmill.models.rows import reading
    from warpmill.models.schema import open_database
    from warpmill.models.sources import Ingested

    settings, jobs = o.settings_from(db, optimize=optimize), jobs or o.cores()
    spec = o.spec_from(Ingested(count=0), targets, arch, check, settings.optimize)
    files = [candidate for source in sources for candidate in candidates(source)]
    gpus = local.gpus_for(spec, settings, device, no_device)
    with progress_bar("files") as update:
        harvest = collect(files, settings, license_, jobs, update)
    for line in harvest.skipped:
        print(f"skipped {line}")
    for line in harvest.notes:
        print(line)
    if not harvest.kernels:
        raise WarpmillError(f"no kernel could be taken from {', '.join(sources)}")
    spec = replace(spec, source=Ingested(count=len(harvest.entries), entries=harvest.entries))
    local.check_out(out, format_, spec, overwrite, [entry.kernel.id for entry in harvest.entries])
    database = open_database(settings.database_url)
    job = open_job(database, spec, jobs)
    local.work_through(settings, database, job, jobs, gpus)
    with reading(database) as reader:
        problems = list(reader.problems(job.id))
        unchecked = list(reader.never_run(job.id)) if strict_unchecked else []
    for line in harvest.findings(problems + unchecked):
        print(line)
    local.export_job(database, job.id, out, format_, overwrite)
    wrong = (strict or strict_unchecked) and (problems or harvest.rejected)
    if harvest.named_file_failed or wrong or unchecked or (strict_unchecked and harvest.skipped):
        raise typer.Exit(1)


def recheck(
    job: Annotated[int | None, typer.Option("--job", metavar="JOB", help="Only this job's rows.")] = None,
    submit: Annotated[
        bool, typer.Option("--submit", help="Queue the work for the fleet, and print its job's id.")
    ] = False,
    wait: o.Wait = False,
    targets: o.Targets = "cpu,cuda",
    arch: o.Arch = "90",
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
    """Check stored rows again where their check is older or weaker than today's.

    If it is stopped, the same command goes on from there. --out exports all rows, or all of --job's.
    """
    from warpmill.cli import local
    from warpmill.cli.jobs import queue_job
    from warpmill.models.jobs import open_job
    from warpmill.models.rows import reading
    from warpmill.models.sources import Stored
    from warpmill.models.workers import may_have_gpu

    if submit and (jobs or device or no_device):
        raise UsageError("with --submit the workers choose their processes and GPUs")
    settings = o.settings_from(db, broker, optimize=optimize)
    spec = o.spec_from(Stored(), targets, arch, "run", settings.optimize)
    database = o.existing_database(db)
    with reading(database) as reader:
        parent = None if job is None else reader.jobs(job)[0]
        parent_spec, ids = (parent.spec, reader.listed_ids(parent)) if parent else (None, [])
    local.check_out(out, format_, parent_spec, overwrite, ids)
    gpus = [] if submit else local.gpus_for(spec, settings, device, no_device)
    spec = replace(spec, source=Stored(parent_job=job, has_gpu=may_have_gpu(database) if submit else bool(gpus)))
    if submit:
        queue_job(settings, spec, wait or out is not None)
    else:
        jobs = jobs or o.cores()
        local.work_through(settings, database, open_job(database, spec, jobs), jobs, gpus)
    local.export_job(database, job, out, format_, overwrite)
