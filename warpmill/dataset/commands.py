"""Writes a job as the command line that makes its kernels again, for the card and to recognise a repeated export."""

import shlex
from collections.abc import Mapping
from itertools import groupby

from warpmill.models.jobs import JobSpec
from warpmill.models.rows import Reader
from warpmill.models.sources import Captured, Derived, Generated, Ingested, Seeded, Stored, Unknown
from warpmill.records.spec import GENERATOR_VERSION
from warpmill.records.states import CheckLevel
from warpmill.records.targets import DEFAULT_ARCH, TARGETS

_MOST_COMMANDS = 50


def as_flags(options: Mapping[str, object]) -> str:
    """Write the options that are not false, each after a space."""
    return "".join(
        f" --{flag}" if value is True else f" --{flag} {shlex.quote(str(value))}"
        for flag, value in options.items()
        if value
    )


def _check_flags(spec: JobSpec) -> str:
    return as_flags(
        {
            "target": spec.targets != TARGETS and ",".join(map(str, spec.targets)),
            "arch": spec.arch != DEFAULT_ARCH and spec.arch,
            "check": spec.level is not CheckLevel.RUN and spec.level,
            "ptx": spec.ptx,
        }
    )


def job_flags(spec: JobSpec) -> str:
    """Write the flags that decide a job's rows, without the defaults. Manifests store this text, so keep it stable."""
    source, selection = spec.source, dict[str, object]()
    if isinstance(source, Seeded):
        selection = {"count": source.count, "seed": source.seed}
        if isinstance(source, Generated):
            selection["type"] = source.kernel_types != Generated(count=1).kernel_types and ",".join(source.kernel_types)
            selection["size"] = source.size != "mixed" and source.size
        selection["derive"] = isinstance(source, Derived) and source.parent_job
        selection["generator-version"] = source.generator_version != GENERATOR_VERSION and source.generator_version
    start = f"--count {source.count} --type " if isinstance(source, Ingested) else as_flags(selection).lstrip()
    return start + _check_flags(spec)


def _job_command(spec: JobSpec) -> str | None:
    """Write the command that does a job again, or None if the job changed no row."""
    optimize = as_flags({"optimize": spec.optimize})
    match spec.source:
        case Generated():
            return f"warpmill run {job_flags(spec)}{optimize}"
        case Derived(parent_job=parent):
            return f"warpmill run {job_flags(spec)}{optimize}  # for {parent}, give the job that took in the parents"
        case Ingested():
            return f"warpmill ingest PATH_OR_MODULE{_check_flags(spec)}{optimize}  # see `origin`"
        case Captured():
            return f"warpmill capture{_check_flags(spec)}{optimize} -- COMMAND  # see `origin`"
        case Stored(parent_job=parent, mismatches=mismatches):
            only = "" if parent is None else f"  # it was limited to the rows of job {parent}"
            return f"warpmill recheck{as_flags({'mismatches': mismatches})}{_check_flags(spec)}{optimize}{only}"
        case Unknown():
            return "# and a job that only another version of warpmill can make"
    return None


def job_commands(reader: Reader, job_id: int | None) -> list[str]:
    """List the commands that make the rows again: those of every job, or of one job and of those that it needs."""
    jobs = reader.jobs(job_id)
    while job_id is not None and (parent := getattr(jobs[0].spec.source, "parent_job", None)):
        jobs = reader.jobs(parent) + jobs
    commands = [command for command, _ in groupby(filter(None, (_job_command(job.spec) for job in jobs)))]
    more = [f"# and {len(commands) - _MOST_COMMANDS} more jobs"] if len(commands) > _MOST_COMMANDS else []
    return commands[:_MOST_COMMANDS] + more
