"""Where a job's kernels come from.

A source's field is stored in `jobs` if that table has a column of its name. Any other serves only to open the job.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import ClassVar

from sqlalchemy import Connection, select

from warpmill.errors import UsageError
from warpmill.models import answers, store
from warpmill.models.tables import jobs
from warpmill.records import spec
from warpmill.records.results import CheckRequest, Entry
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
        """Make the kernels that exist already a new job's members, and return how many it has on the target."""
        raise NotImplementedError

    def count_trusted(self, connection: Connection, job_id: int, target: Target) -> int:
        """Count the kernels at the start of a new job that warpmill generated. The rest run in the sandbox."""
        return 0

    def resumes(self, connection: Connection, job_id: int, target: Target) -> bool:
        """Whether an unfinished job with the same stored fields also has the same kernels."""
        return True


@dataclass(frozen=True, kw_only=True)
class Seeded(Source):
    """A kernel for each seed of a range. The pipeline makes them, chunk by chunk."""

    count: int
    seed: int = 0
    generator_version: int = spec.GENERATOR_VERSION

    def __post_init__(self) -> None:
        if not 1 <= self.count <= MAX_COUNT:
            raise UsageError(f"the count must be from 1 to {MAX_COUNT:,}, not {self.count}")
        if self.seed + self.count - 1 > spec.MAX_SEED:
            raise UsageError(f"the last seed would be past {spec.MAX_SEED}")
        spec.check_seed(self.seed)
        # A job of an earlier generator can still be read.
        if self.generator_version > spec.GENERATOR_VERSION:
            spec.check_generator_version(self.generator_version)

    def enlist(self, connection: Connection, job_id: int, request: CheckRequest) -> int:
        return self.count

    def seeds(self, positions: range) -> range:
        return range(self.seed + positions.start, self.seed + positions.stop)


@lru_cache(maxsize=1024)
def _in_one_spelling(types: tuple[str, ...], size: str) -> tuple[tuple[str, ...], str]:
    """Check and respell both mixes. Cached, because `status` reads thousands of jobs, most with the same."""
    return spec.write_mix(spec.type_mix(types)), ",".join(spec.write_mix(spec.size_mix(size)))


@dataclass(frozen=True, kw_only=True)
class Generated(Seeded):
    name = "generated"
    # Larger chunks gain a few percent, and cost memory and more work to redo after a fault.
    chunk_sizes = (16, 64)
    stands_alone = True
    # Both are mixes. No types, and the size `mixed`, mean the default ones.
    kernel_types: tuple[str, ...] = ()
    size: str = "mixed"

    def __post_init__(self) -> None:
        super().__post_init__()
        types, size = _in_one_spelling(tuple(self.kernel_types), self.size)
        object.__setattr__(self, "kernel_types", types)
        object.__setattr__(self, "size", size)

    def count_trusted(self, connection: Connection, job_id: int, target: Target) -> int:
        return self.count


@dataclass(frozen=True, kw_only=True)
class Derived(Seeded):
    """Edits of the kernels of an ingest or a capture."""

    name = "derived"
    parent_job: int

    def enlist(self, connection: Connection, job_id: int, request: CheckRequest) -> int:
        check_parent_job(connection, self.parent_job)
        return self.count


def check_parent_job(connection: Connection, job_id: int) -> None:
    if connection.scalar(select(jobs.c.source).filter_by(id=job_id)) not in (Ingested.name, Captured.name):
        raise UsageError(f"job {job_id} is neither an ingest nor a capture, so it has no kernels to derive from")


@dataclass(frozen=True, kw_only=True)
class Listed(Source):
    """Kernels that are all at hand when the job is opened."""

    stands_alone = True
    count: int
    entries: Sequence[Entry] = field(default=(), compare=False, repr=False)

    def enlist(self, connection: Connection, job_id: int, request: CheckRequest) -> int:
        store.store_members(connection, job_id, request.target, 0, [entry.kernel.id for entry in self.entries])
        store.store_captures(connection, job_id, self.entries)
        return self.count

    def resumes(self, connection: Connection, job_id: int, target: Target) -> bool:
        return store.has_members(connection, job_id, target, self.entries)


class Ingested(Listed):
    name = "ingested"


class Captured(Listed):
    name = "captured"


@dataclass(frozen=True, kw_only=True)
class Stored(Source):
    """A recheck: the stored rows, or those of one job, that lack the check which is asked for."""

    name = "stored"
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

    def resumes(self, connection: Connection, job_id: int, target: Target) -> bool:
        # Each caller removes its answers when it has their scores, so two cannot share a job.
        return False


@dataclass(frozen=True, kw_only=True)
class Unknown(Source):
    """The source of a job that a later release opened. Its rows can be read, but its work is left to others."""

    name = "unknown"
    reason: str


SOURCES = {source.name: source for source in (Generated, Ingested, Captured, Derived, Stored, Answers)}
# In SQL, whether a job scores answers.
SCORING = jobs.c.source == Answers.name
