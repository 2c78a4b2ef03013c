"""Options that several commands share."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from warpmill.errors import UsageError
from warpmill.records.spec import check_generator_version
from warpmill.records.targets import ARCHS, CUDA, TARGET_NAMES, TARGETS, Target

if TYPE_CHECKING:
    from warpmill.compiler.protocol import Gpu
    from warpmill.models.database import Database
    from warpmill.models.jobs import JobSpec
    from warpmill.models.sources import Source
    from warpmill.system.settings import Settings

Db = Annotated[
    str | None,
    Option(
        "--db",
        metavar="URL",
        help="A SQLite file or a postgresql:// URL. [default: $WARPMILL_DATABASE_URL, or warpmill.db]",
    ),
]
Broker = Annotated[
    str | None, Option("--broker", metavar="URL", help="A redis:// URL. [default: $WARPMILL_BROKER_URL]")
]
# For commands that need no broker, so that a script can give every command the same two options.
UnusedBroker = Annotated[str | None, Option("--broker", hidden=True)]
Job = Annotated[int, typer.Argument(metavar="JOB", help="A job's id.")]
AnyJob = Annotated[int | None, typer.Argument(metavar="JOB", help="A job's id. [default: every job]")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

Count = Annotated[int, Option(metavar="N", help="How many kernels.")]
Seed = Annotated[int, Option(metavar="S", help="The first seed.")]
Types = Annotated[str | None, Option("--type", metavar="T,...", help="Kernel types. [default: all]")]
TypeMix = Annotated[str | None, Option("--type", metavar="T[:N],...", help="Kernel types and weights. [default: all]")]
Size = Annotated[str, Option(metavar="S[:N],...", help="small, medium, large, huge or mixed, with weights.")]
Derive = Annotated[int | None, Option(metavar="JOB", help="Edit the kernels of this ingest or capture instead.")]
GeneratorVersion = Annotated[int, Option(metavar="V", help="Fail unless this is the generator's version.")]
Targets = Annotated[str, Option("--target", metavar="cpu,cuda", help="Which IR.")]
Arch = Annotated[str, Option(metavar="SM", help="What CUDA is compiled for where there is no GPU.")]
Check = Annotated[str, Option(metavar="run|compile|none", help="How far each kernel is checked.")]

Jobs = Annotated[int | None, Option(metavar="N", min=1, max=1024, help="How many processes. [default: one a core]")]
Device = Annotated[str | None, Option(metavar="D", help="Which GPUs, such as 0 or 0,1. [default: all]")]
NoDevice = Annotated[bool, Option("--no-device", help="Use no GPU: compile CUDA with NVRTC and run it on the host.")]
Optimize = Annotated[bool, Option("--optimize", help="Compile checks at Warp's default level, which is slower.")]
Ptx = Annotated[bool, Option("--ptx", help="Also keep each cuda row's PTX and its count of registers.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="Export the job's rows to this folder.")]
Format = Annotated[Literal["parquet", "jsonl"], Option("--format", help="The files' format.")]
Wait = Annotated[bool, Option("--wait", help="Follow the fleet's job until it ends.")]
Submit = Annotated[bool, Option("--submit", help="Queue the checks for the fleet, and print their job's id.")]
NoSandbox = Annotated[
    bool, Option("--no-sandbox", help="Run code that warpmill did not generate with your own rights.")
]
CapturedInputs = Annotated[
    bool, Option("--captured-inputs", help="Include the arguments that `capture` took from a program.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the card and shards in a folder that is not empty.")]


def a_number(value: float) -> float:
    """Refuse NaN, which passes every check of a range."""
    if math.isnan(value):
        raise typer.BadParameter("nan is not a number")
    return value


def settings_from(db: str | None, broker: str | None = None, **switches: bool) -> "Settings":
    """Read the settings from the environment, and override them with the options that were given."""
    from warpmill.system.settings import load_settings

    return load_settings(database_url=db, broker_url=broker, **{name: True for name, on in switches.items() if on})


def existing_database(db: str | None) -> "Database":
    from warpmill.models.schema import open_database

    return open_database(settings_from(db).database_url, create=False)


def choices(text: str, known: Collection[str], what: str) -> tuple[str, ...]:
    """Read a list of names separated by commas, in the order given and without repeats."""
    names = tuple(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
    for name in names or ("",):
        if name not in known:
            raise UsageError(f"unknown {what} {name!r}; choose from {', '.join(known)}")
    return names


def targets_from(text: str) -> tuple[Target, ...]:
    names = choices(text, TARGET_NAMES, "target")
    return tuple(target for target in TARGETS if target.name in names)


def _arch_from(text: str) -> int:
    digits = text.strip().removeprefix("sm_").removeprefix("sm").replace(".", "")
    if not digits.isdecimal() or int(digits) not in ARCHS:
        raise UsageError(f"unknown architecture {text!r}; choose from {', '.join(map(str, ARCHS))}")
    return int(digits)


def seeded_from(count: int, seed: int, types: str | None, size: str, version: int, derive: int | None) -> "Source":
    """Turn the options that select seeds into a job's source: generated kernels, or derived ones."""
    from warpmill.models.sources import Derived, Generated

    check_generator_version(version)
    if derive is None:
        return Generated(
            count=count, seed=seed, kernel_types=() if types is None else tuple(types.split(",")), size=size
        )
    if types is not None or size != "mixed":
        raise UsageError("--type and --size choose among generated kernels, and do not go with --derive")
    return Derived(count=count, seed=seed, parent_job=derive)


def check_derivable(source: "Source", db: str | None) -> None:
    """Derive a job's first kernel here, so that one with nothing to derive is refused before it is opened."""
    from warpmill.derive.lineage import derived_entries
    from warpmill.models.sources import Derived

    if isinstance(source, Derived):
        derived_entries(existing_database(db), source.parent_job, source.seeds(range(1)))


def spec_from(
    source: "Source", targets: str, arch: str, check: str, optimize: bool = False, ptx: bool = False
) -> "JobSpec":
    from warpmill.models.jobs import JobSpec
    from warpmill.records.states import CheckLevel

    if check not in tuple(CheckLevel):
        raise UsageError(f"unknown check {check!r}; choose from {', '.join(CheckLevel)}")
    wanted, level = targets_from(targets), CheckLevel(check)
    if ptx and CUDA not in wanted:
        raise UsageError("--ptx keeps the PTX of cuda rows, so --target must include cuda")
    return JobSpec(source=source, targets=wanted, arch=_arch_from(arch), level=level, optimize=optimize, ptx=ptx)


def check_submit(submit: bool, *local_options: object) -> None:
    """Refuse --submit together with any option that applies only to this machine."""
    if submit and any(local_options):
        raise UsageError("with --submit the workers choose their processes and GPUs, and always use the sandbox")


def check_device(device: str | None, no_device: bool) -> None:
    if no_device and device is not None:
        raise UsageError("--device and --no-device contradict each other")


def gpus_from(settings: "Settings", device: str | None, no_device: bool, required: bool) -> "dict[int, Gpu]":
    from warpmill.compiler.devices import choose_gpus

    check_device(device, no_device)
    return {} if no_device else choose_gpus(settings, device, required)
