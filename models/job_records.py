"""Jobs and their chunks, as they pass between the ledger and the rest."""

from dataclasses import dataclass

from warpmill.models.sources import Answers, Source, Stored, Unknown
from warpmill.records.results import CheckRequest
from warpmill.records.states import CheckLevel
from warpmill.records.targets import DEFAULT_ARCH, TARGETS, Target
from warpmill.records.versions import Versions


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    """Which kernels, for which targets, and how far each is checked."""

    source: Source
    targets: tuple[Target, ...] = TARGETS
    arch: int = DEFAULT_ARCH
    level: CheckLevel = CheckLevel.RUN
    optimize: bool = False

    def request(self, target: Target) -> CheckRequest:
        mismatches = isinstance(self.source, Stored) and self.source.mismatches
        return CheckRequest(
            target=target, level=self.level, arch=self.arch, optimize=self.optimize, mismatches=mismatches
        )

    @property
    def flags(self) -> str:
        """Those that decide what its rows hold, as on the command line and without the defaults."""
        given = {
            "target": self.targets != TARGETS and ",".join(map(str, self.targets)),
            "arch": self.arch != DEFAULT_ARCH and self.arch,
            "check": self.level is not CheckLevel.RUN and self.level,
        }
        return self.source.flags + "".join(f" --{flag} {value}" for flag, value in given.items() if value)


@dataclass(frozen=True, kw_only=True)
class Job:
    id: int
    spec: JobSpec
    needs: Versions
    fleet: bool
    cancelled: bool
    retried: bool
    priority: int
    chunk_size: int

    @property
    def is_scoring(self) -> bool:
        return isinstance(self.spec.source, Answers)

    def suits(self, worker: Versions) -> bool:
        return worker.meet(self.needs) and not isinstance(self.spec.source, Unknown)


@dataclass(frozen=True, kw_only=True)
class Claim:
    """The right to finish a chunk, good while the chunk's attempt number is still this one."""

    chunk_id: int
    attempt: int
    job: Job
    target: Target
    positions: range
