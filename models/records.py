"""What passes between the database and the rest, as plain data."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

from warpmill.kernels.fingerprint import Kernel
from warpmill.kernels.generate.policies.versions import NEWEST_VERSION
from warpmill.kernels.selection import Selection
from warpmill.kernels.spec import KernelSpec

GENERATED = "generated"
OWN_LICENSE = "Apache-2.0"


class Versions(NamedTuple):
    generator: int
    warp: str

    def __str__(self) -> str:
        return f"generator {self.generator} and Warp {self.warp}"


@cache
def installed_versions() -> Versions:
    return Versions(NEWEST_VERSION, version("warp-lang"))


class Effort(IntEnum):
    NONE = 0
    COMPILE = 1
    RUN = 2
    RUN_ON_GPU = 3


@dataclass(frozen=True)
class Job:
    id: int
    selection: Selection
    versions: Versions
    fleet: bool
    cancelled: bool
    chunk_size: int


@dataclass(frozen=True)
class Claim:
    """The right to finish a chunk, good while the chunk's attempt number is still this one."""

    chunk_id: int
    attempt: int
    job: Job
    target: str
    start: int
    count: int


@dataclass(frozen=True)
class Entry:
    """A kernel and where it came from."""

    kernel: Kernel
    spec: KernelSpec | None
    origin: str = GENERATED
    license: str | None = OWN_LICENSE


@dataclass(frozen=True)
class Sample:
    kernel_id: str
    effort: Effort
    ir_prelude: str
    ir_forward: str
    ir_backward: str | None
    compiled: bool
    forward_check: str
    backward_check: str
    checked_on: str | None = None
    arch: int | None = None
    test_case: str | None = None
    detail: str | None = None

    @property
    def outcome(self) -> str:
        if "mismatch" in (self.forward_check, self.backward_check):
            return "mismatched"
        return "passed" if self.forward_check == "passed" else "unchecked"


class Failure(NamedTuple):
    kernel_id: str
    stage: str
    message: str


@dataclass
class ChunkResult:
    # One for each position of the chunk.
    entries: list[Entry]
    # By kernel id, for those that were stored before too.
    outcomes: dict[str, str] = field(default_factory=dict)
    samples: list[Sample] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)

    def count(self, outcome: str) -> int:
        return sum(self.outcomes[entry.kernel.id] == outcome for entry in self.entries)
