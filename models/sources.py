"""Where a job's kernels come from. A new source is a class here, and its line in SOURCES.

A field that has a column's name in `jobs` is stored there. Any other serves only to open the job.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import ClassVar

from sqlalchemy import Connection, select

from warpmill.derive.lineage import derived_entry
from warpmill.errors import UsageError
from warpmill.generate.generator import KernelGenerator
from warpmill.generate.policies.versions import NEWEST_VERSION, version_numbered
from warpmill.models import answers, store
from warpmill.models.database import Database
from warpmill.models.tables import jobs
from warpmill.records.mix import read_mix, rotation, spelled
from warpmill.records.results import OWN_LICENSE, CheckRequest, Derivation, Entry, Origin
from warpmill.records.rng import Rng
from warpmill.records.spec import MAX_SEED, KernelSpec, check_seed
from warpmill.records.states import OriginKind
from warpmill.records.targets import Target
from warpmill.records.versions import CHECKER_VERSION

MAX_COUNT = 10**12


@dataclass(frozen=True, kw_only=True)
class Source:
    name: ClassVar[str]
    # The least and the most kernels in a chunk. Real ones can be a hundred times the size of generated ones.
    chunk_sizes: ClassVar[tuple[int, int]] = (8, 16)
    # Whether it gives the same kernels in any database.
    stands_alone: ClassVar[bool] = False

    def enlist(self, connection: Connection, job_id: int, request: CheckRequest) -> int:
        """How many kernels a new job has on a target. Those that exist already are made its members now."""
        raise NotImplementedError

    def count_trusted(self, connection: Connection, job_id: int, target: Target) -> int:
        """How many of a new job's kernels, from the first, warpmill generated. The rest run in the sandbox."""
        return 0

    def resume(self, connection: Connection) -> None:
        """Store what is new in a command that goes on with an unfinished job."""

    def is_of(self, connection: Connection, job_id: int, target: Target) -> bool:
        """Whether a job that has the same stored fields has the same kernels."""
        return True

    def make(self, database: Database, positions: range) -> list[Entry]:
        """A chunk's kernels, unless they are members already."""
        return []

    @property
    def description(self) -> str:
        """What the job has, in a few words."""
        return self.name if (count := getattr(self, "count", None)) is None else f"{count:,} {self.name} kernels"

    @property
    def flags(self) -> str:
        """As on the command line, without the defaults."""
        return ""

    def command(self, flags: str) -> str | None:
        """What makes the job's kernels again, given all its flags."""
        return None


@dataclass(frozen=True, kw_only=True)
class Seeded(Source):
    """A kernel for each seed of a range, made when its chunk is."""

    count: int
    seed: int = 0
    generator_version: int = NEWEST_VERSION

    def __post_init__(self) -> None:
        if not 1 <= self.count <= MAX_COUNT:
            raise UsageError(f"the count must be from 1 to {MAX_COUNT:,}, not {self.count}")
        if self.seed + self.count - 1 > MAX_SEED:
            raise UsageError(f"the last seed would be past {MAX_SEED}")
        check_seed(self.seed)
        version_numbered(self.generator_version)

    def enlist(self, connection: Connection, job_id: int, request: CheckRequest) -> int:
        return self.count

    def _flags(self, **own: object) -> str:
        version = self.generator_version != NEWEST_VERSION and self.generator_version
        given = {"count": self.count, "seed": self.seed, **own, "generator-version": version}
        return " ".join(f"--{flag} {value}" for flag, value in given.items() if value)

    def command(self, flags: str) -> str:
        return f"warpmill run {flags}"


def _type_mix(number: int, types: tuple[str, ...]) -> Mapping[str, int]:
    version = version_numbered(number)
    return read_mix(types, version.policies, "kernel type") if types else version.type_mix


def _size_mix(number: int, size: str) -> Mapping[str, int]:
    return read_mix(size.split(","), (*version_numbered(number).sizes, "mixed"), "size")


@lru_cache(maxsize=1024)
def _spelled(number: int, types: tuple[str, ...], size: str) -> tuple[tuple[str, ...], str]:
    """Both mixes in their one spelling. `status` reads thousands of jobs, most with the same."""
    return spelled(_type_mix(number, types)), ",".join(spelled(_size_mix(number, size)))


@dataclass(frozen=True, kw_only=True)
class Generated(Seeded):
    name = "generated"
    # Larger chunks gain a few percent, and cost memory and more work to redo after a fault.
    chunk_sizes = (16, 64)
    stands_alone = True
    # Both are mixes. Without types, and with the size `mixed`, they are the version's own.
    kernel_types: tuple[str, ...] = ()
    size: str = "mixed"

    def __post_init__(self) -> None:
        super().__post_init__()
        types, size = _spelled(self.generator_version, tuple(self.kernel_types), self.size)
        object.__setattr__(self, "kernel_types", types)
        object.__setattr__(self, "size", size)

    def count_trusted(self, connection: Connection, job_id: int, target: Target) -> int:
        return self.count

    def specs(self, positions: range) -> list[KernelSpec]:
        """Type and size follow from the seed, so that it means the same kernel however a range is split into jobs."""
        version = self.generator_version
        types, sizes = rotation(_type_mix(version, self.kernel_types)), _size_mix(version, self.size)
        seeds = (self.seed + position for position in positions)
        return [KernelSpec(types[s % len(types)], s, Rng(f"sizes/{s}").weighted(sizes), version) for s in seeds]

    def make(self, database: Database, positions: range) -> list[Entry]:
        generate, kind = KernelGenerator().generate, OriginKind.GENERATED
        return [
            Entry(kernel=generate(spec), origin=Origin(kind=kind, license=OWN_LICENSE, spec=spec))
            for spec in self.specs(positions)
        ]

    @property
    def flags(self) -> str:
        default = Generated(count=self.count, generator_version=self.generator_version)
        types = self.kernel_types != default.kernel_types and ",".join(self.kernel_types)
        return self._flags(type=types, size=self.size != default.size and self.size)


@dataclass(frozen=True, kw_only=True)
class Derived(Seeded):
    """Edits of the kernels of an ingest or a capture."""

    name = "derived"
    parent_job: int

    def enlist(self, connection: Connection, job_id: int, request: CheckRequest) -> int:
        if connection.scalar(select(jobs.c.source).filter_by(id=self.parent_job)) not in (Ingested.name, Captured.name):
            raise UsageError(
                f"job {self.parent_job} is neither an ingest nor a capture, so it has no kernels to derive from"
            )
        # Here and not in a worker, if there is nothing to derive.
        self._entry(connection, self.seed)
        return self.count

    def make(self, database: Database, positions: range) -> list[Entry]:
        with database.snapshot() as connection:
            return [self._entry(connection, self.seed + position) for position in positions]

    def _entry(self, connection: Connection, seed: int) -> Entry:
        return derived_entry(
            connection, self.parent_job, Derivation(seed=seed, generator_version=self.generator_version)
        )

    @property
    def flags(self) -> str:
        return self._flags(derive=self.parent_job)

    def command(self, flags: str) -> str:
        return f"{super().command(flags)}  # job {self.parent_job} took in the kernels that `origin` names"


@dataclass(frozen=True, kw_only=True)
class Listed(Source):
    """Kernels that are all at hand when the job is opened."""

    stands_alone = True
    count: int
    entries: Sequence[Entry] = field(default=(), compare=False, repr=False)

    def enlist(self, connection: Connection, job_id: int, request: CheckRequest) -> int:
        store.store_kernels(connection, self.entries)
        store.store_members(connection, job_id, request.target, 0, [entry.kernel.id for entry in self.entries])
        store.store_captures(connection, job_id, self.entries)
        return self.count

    def resume(self, connection: Connection) -> None:
        # The command may have another licence this time.
        store.store_kernels(connection, self.entries)

    def is_of(self, connection: Connection, job_id: int, target: Target) -> bool:
        return store.has_members(connection, job_id, target, self.entries)


@dataclass(frozen=True, kw_only=True)
class Ingested(Listed):
    name = "ingested"

    @property
    def flags(self) -> str:
        """In the form by which the folders of earlier exports know their job."""
        return f"--count {self.count} --type "

    def command(self, flags: str) -> str:
        return "warpmill ingest PATH_OR_MODULE  # see `origin`"


@dataclass(frozen=True, kw_only=True)
class Captured(Listed):
    name = "captured"

    def command(self, flags: str) -> str:
        return "warpmill capture -- COMMAND  # see `origin`"


@dataclass(frozen=True, kw_only=True)
class Stored(Source):
    """The stored rows, or those of one job, that lack the check which is asked for."""

    name = "stored"
    description = "a recheck"
    chunk_sizes = (8, 32)
    parent_job: int | None = None
    checker_version: int = CHECKER_VERSION
    # Whether it takes the mismatched rows instead.
    mismatches: bool = False
    # Whether the work will find a GPU, which makes a check on the host the weaker one.
    has_gpu: bool = field(default=False, compare=False)

    def enlist(self, connection: Connection, job_id: int, request: CheckRequest) -> int:
        return store.enlist_outdated(connection, job_id, replace(request, has_gpu=self.has_gpu), self.parent_job)

    def count_trusted(self, connection: Connection, job_id: int, target: Target) -> int:
        return store.count_generated(connection, job_id, target)


@dataclass(frozen=True, kw_only=True)
class Answers(Source):
    """A model's answers to score, by target. Such a job makes no rows."""

    name = "answers"
    chunk_sizes = (4, 16)
    by_target: Mapping[str, Sequence[answers.Submitted]] = field(default_factory=dict, compare=False, repr=False)

    def enlist(self, connection: Connection, job_id: int, request: CheckRequest) -> int:
        return answers.store(connection, job_id, request.target.name, self.by_target[request.target.name])

    def is_of(self, connection: Connection, job_id: int, target: Target) -> bool:
        """Never, since each caller removes its answers when it has their judgements."""
        return False


@dataclass(frozen=True, kw_only=True)
class Unknown(Source):
    """Of a job that another release opened. Its rows and counters can be read, but its work is left to others."""

    name = "from another release"
    reason: str

    def command(self, flags: str) -> str:
        return "# and a job that only another version of warpmill can make"


SOURCES: dict[str, type[Source]] = {
    source.name: source for source in (Generated, Ingested, Captured, Derived, Stored, Answers)
}
# In SQL, whether a job scores answers.
SCORING = jobs.c.source == Answers.name
