"""Kernels, their IR and their checks, as they pass between the database and the rest."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from warpmill.records.fingerprint import Kernel
from warpmill.records.spec import KernelSpec
from warpmill.records.standalone import StandaloneCode
from warpmill.records.states import CheckLevel, OriginKind, Step, Verdict
from warpmill.records.targets import DEFAULT_ARCH, GPU, Backend, Target
from warpmill.records.versions import CHECKER_VERSION

OWN_LICENSE = "Apache-2.0"
# Between the origins of a derived kernel's ancestors.
PLACE_SEPARATOR = "; "


def text_id(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True, kw_only=True)
class Derivation:
    seed: int
    generator_version: int


@dataclass(frozen=True, kw_only=True)
class Origin:
    kind: OriginKind
    # None if it is unknown, and for a derived kernel, which is under its ancestors' licences.
    license: str | None = None
    # What a generated or derived kernel was made from.
    spec: KernelSpec | Derivation | None = None
    # Where someone wrote the kernel or its ancestors: package, version, file and line.
    place: str | None = None
    # Those whose code a derived kernel has, its parent first.
    ancestor_ids: tuple[str, ...] = ()

    @property
    def parent_id(self) -> str | None:
        return next(iter(self.ancestor_ids), None)


@dataclass(frozen=True, kw_only=True)
class Entry:
    kernel: Kernel
    origin: Origin
    # As in the table `launches`.
    launch: str | None = None


@dataclass(frozen=True, kw_only=True)
class CheckRequest:
    target: Target
    level: CheckLevel = CheckLevel.RUN
    arch: int = DEFAULT_ARCH
    optimize: bool = False
    has_gpu: bool = False
    # Whether long kernels get more of their edges, at more cost.
    thorough: bool = False
    # Whether kernels that have failed are tried again.
    retry: bool = False
    # Whether only mismatches are checked, each in the way in which it was found.
    mismatches: bool = False
    # Whether each row's PTX is kept.
    ptx: bool = False

    @property
    def backends(self) -> tuple[Backend, ...]:
        """The backends that the check goes through, as far as its level takes it."""
        backends = self.target.backends(self.has_gpu)
        return {CheckLevel.NONE: (), CheckLevel.COMPILE: backends[:1], CheckLevel.RUN: backends}[self.level]

    @property
    def on_gpu(self) -> bool:
        return any(backend.on_gpu for backend in self.backends)


@dataclass(frozen=True, kw_only=True)
class Artifact:
    """What Warp generated for a kernel on a target."""

    kernel_id: str
    ir_prelude: str
    ir_forward: str
    ir_backward: str | None
    # A LineMap, packed.
    line_map: str | None = None


@dataclass(frozen=True, kw_only=True)
class Check:
    """What one checker found out about an artifact. The table `checks` explains the fields."""

    kernel_id: str
    checker_version: int = CHECKER_VERSION
    level: CheckLevel
    backend: str | None = None
    device: str | None = None
    arch: int | None = None
    compiler: str | None = None
    optimized: bool = False
    decisive: bool = False
    forward_check: Verdict
    backward_check: Verdict
    detail: str | None = None
    mismatch: dict[str, object] | None = None
    coverage: float | None = None
    test_case: str | None = None
    other_cases: str = ""
    launch: str | None = None
    repeat_of: int | None = None


@dataclass(frozen=True, kw_only=True)
class Failure:
    kernel_id: str
    stage: str
    message: str
    # The weakest check that would have met it.
    level: CheckLevel = CheckLevel.RUN
    optimized: bool = False
    on_gpu: bool = False


class StoredCases(NamedTuple):
    """The test case that a check shows, as JSON, and its other ones, packed."""

    test_case: str
    other_cases: str

    @property
    def id(self) -> str:
        return text_id(self.test_case + self.other_cases)


@dataclass(frozen=True, kw_only=True)
class Basis:
    """What the check of a row's standalone code takes from a check in which the row passed forward."""

    cases: StoredCases
    # The verdict on Warp's own gradient.
    backward_check: str
    on_gpu: bool

    @property
    def has_backward(self) -> bool:
        return self.backward_check != Verdict.NO_BACKWARD

    @classmethod
    def of(cls, check: Check) -> "Basis | None":
        if check.forward_check != Verdict.PASSED or check.test_case is None:
            return None
        return cls(
            cases=StoredCases(check.test_case, check.other_cases),
            backward_check=check.backward_check,
            on_gpu=check.backend == GPU.name,
        )


@dataclass(frozen=True, kw_only=True)
class StandaloneResult:
    """What came of translating a row. The table `standalone` explains the fields."""

    kernel_id: str
    basis: Basis
    # Only the texts that ran and passed.
    code: StandaloneCode | None
    detail: str | None = None
    failed: bool = False


@dataclass(frozen=True, kw_only=True)
class Ptx:
    text: str
    # Of one thread of the forward kernel.
    registers: int


@dataclass(frozen=True, kw_only=True)
class PtxResult:
    """A row's PTX for an architecture, or else why it has none."""

    kernel_id: str
    arch: int
    ptx: Ptx | None
    detail: str | None = None


@dataclass(kw_only=True)
class Results:
    """The results of checking some kernels on one target: for each, a check and its artifact, or else a failure."""

    artifacts: list[Artifact] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    standalone: list[StandaloneResult] = field(default_factory=list)
    ptx: list[PtxResult] = field(default_factory=list)
    seconds: dict[Step, float] = field(default_factory=dict)

    @contextmanager
    def timing(self, step: Step) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[step] = self.seconds.get(step, 0.0) + time.perf_counter() - start


@dataclass(kw_only=True)
class ChunkResult(Results):
    # One for each position of the chunk, also where there was nothing to do.
    kernel_ids: list[str] = field(default_factory=list)
    # The same kernels, if the chunk made them itself.
    entries: list[Entry] = field(default_factory=list)
    # The domains of generated kernels that were stored without one, by kernel id.
    domains: dict[str, str] = field(default_factory=dict)
    # What it leaves for its twin on the other target.
    handover: str | None = None


@dataclass(frozen=True, kw_only=True)
class Known:
    """What is already stored about some kernels, by kernel id."""

    # Those whose IR needs no more work.
    settled: set[str] = field(default_factory=set)
    artifacts: dict[str, Artifact] = field(default_factory=dict)
    launches: dict[str, str | None] = field(default_factory=dict)
    # Those that today's checker made, for the other target or for a weaker check.
    test_cases: dict[str, StoredCases] = field(default_factory=dict)
    # For a kernel with a mismatch, the request that can overrule it.
    requests: dict[str, CheckRequest] = field(default_factory=dict)
    # The ids of the mismatches that are being repeated.
    repeats: dict[str, int] = field(default_factory=dict)
    # Those that have passed and lack standalone code.
    bases: dict[str, Basis] = field(default_factory=dict)
    # Those that have a row, and lack the PTX which is asked for.
    lacking_ptx: dict[str, Artifact] = field(default_factory=dict)
