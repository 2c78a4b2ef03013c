"""Writes a job as the command line that makes its kernels again, for the card and to recognise a repeated export."""

import shlex
from collections.abc import Mapping

from warpmill.models.jobs import JobSpec
from warpmill.models.sources import Captured, Derived, Generated, Ingested, Seeded, Unknown
from warpmill.records.spec import GENERATOR_VERSION
from warpmill.records.states import CheckLevel
from warpmill.records.targets import DEFAULT_ARCH, TARGETS


def as_flags(options: Mapping[str, object]) -> str:
    """Write the options that are not false, each after a space."""
    return "".join(
        f" --{flag}" if value is True else f" --{flag} {shlex.quote(str(value))}"
        for flag, value in options.items()
        if value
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
    checks = {
        "target": spec.targets != TARGETS and ",".join(map(str, spec.targets)),
        "arch": spec.arch != DEFAULT_ARCH and spec.arch,
        "check": spec.level is not CheckLevel.RUN and spec.level,
        "ptx": spec.ptx,
    }
    start = f"--count {source.count} --type " if isinstance(source, Ingested) else as_flags(selection).lstrip()
    return start + as_flags(checks)


def job_command(spec: JobSpec) -> str | None:
    """Write the command that makes the job's kernels again, or None if the job made none."""
    match spec.source:
        case Generated():
            return f"warpmill run {job_flags(spec)}"
        case Derived(parent_job=parent):
            return f"warpmill run {job_flags(spec)}  # job {parent} took in the kernels that `origin` names"
        case Ingested():
            return "warpmill ingest PATH_OR_MODULE  # see `origin`"
        case Captured():
            return "warpmill capture -- COMMAND  # see `origin`"
        case Unknown():
            return "# and a job that only another version of warpmill can make"
    return None
