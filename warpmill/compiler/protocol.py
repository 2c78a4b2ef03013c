"""The requests that a compiler process takes, and its replies."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, ClassVar, Generic, TypeVar

from warpmill.compiler.ir import Ir
from warpmill.compiler.launch import Launch, LaunchResult
from warpmill.compiler.standalone import Standalone
from warpmill.errors import WarpmillError
from warpmill.records.line_map import LineMap
from warpmill.records.targets import ARCHS, ARCHS_AFTER_13_0, DEFAULT_ARCH, PTX, Backend, Compiler, Target

Item = TypeVar("Item")
Answer = TypeVar("Answer")
# Library code for tile algebra on CUDA, as LTO-IR and as fatbins.
Links = tuple[tuple[bytes, ...], tuple[bytes, ...]]


class Stage(StrEnum):
    """A stage of a request. The process announces each new one, so that a crash is recorded against the right one."""

    START = auto()
    IMPORT = auto()
    LIFT = auto()
    CODEGEN = auto()
    COMPILE = auto()
    RUN = auto()


class Trouble(StrEnum):
    """What went wrong on a card, where that is more than a kernel's plain fault."""

    # An error that only the card or its driver can cause.
    BROKEN = auto()
    # The card's memory ran out, which the kernel may or may not have caused.
    NO_ROOM = auto()
    HUNG = auto()


@dataclass(frozen=True, kw_only=True)
class Fault:
    """Why one item failed, and at which stage."""

    stage: Stage
    message: str
    # Whether it met this machine's limit on memory or disk.
    over_limit: bool = False
    trouble: Trouble | None = None


@dataclass(frozen=True, kw_only=True)
class Aborted:
    """A reply that ends a request early. The cause is the next item or, in a compilation, any of the items."""

    message: str
    # Whether the machine is at fault rather than an item.
    machine: bool
    over_limit: bool = False
    trouble: Trouble | None = None


class MachineError(WarpmillError):
    """The machine is at fault, not a kernel. The work is handed back and tried again."""


class Request(Generic[Item, Answer]):
    """A request is sent with a list of items, and each item gets one answer."""

    first_stage: ClassVar[Stage]
    # The type that a sandboxed process's answers are validated against. None if the request never goes to one.
    answer_type: ClassVar[Any] = None
    # For a request that another package defines: the module that has its `answer(request, items, folder)`.
    answered_by: ClassVar[str]


@dataclass(frozen=True, kw_only=True)
class Generated:
    """The IR, and what Warp knows about building and launching it."""

    ir: Ir
    line_map: LineMap | None = None
    # Bytes of shared memory for the forward and the backward kernel.
    shared_memory: tuple[int, int] = (0, 0)
    links: Links = ((), ())
    # For CUDA that this version of Warp can run only on a GPU.
    why_not_on_host: str = ""
    # If the request names another target, and Warp could write its code without inferring the types again.
    for_other_target: "Generated | None" = None


# A kernel and its launches, of which there may be none.
ToRun = tuple[Generated | Standalone, Sequence[Launch]]


@dataclass(frozen=True, kw_only=True)
class Generate(Request[str, Generated | Fault]):
    """Generate the IR of each source."""

    first_stage = Stage.CODEGEN
    answer_type = Generated | Fault
    target: Target
    arch: int = DEFAULT_ARCH
    other_target: Target | None = None


@dataclass(frozen=True, kw_only=True)
class Build(Request[ToRun, list[LaunchResult]]):
    """Compile the kernels as one module, and run the launches that come with them."""

    first_stage = Stage.COMPILE
    answer_type = list[LaunchResult]
    backend: Backend
    arch: int = DEFAULT_ARCH
    optimize: bool = False
    # Whether variables start at zero on the host. Warp's adjoints read a counter's slot without ever setting it.
    zero_variables: bool = False
    # Whether the kernels are `Standalone` rather than `Generated`.
    standalone: bool = False

    @property
    def target(self) -> Target:
        return self.backend.target

    @property
    def compiler(self) -> Compiler:
        """The compiler to use. An unoptimized build takes a faster one than Warp's own where there is one."""
        if not self.optimize and self.backend.compiler is Compiler.CLANG and platform.machine() == "x86_64":
            return Compiler.ZIG_CLANG
        # A Warp that is built on CUDA 12 also compiles for older cards, which CUDA 13's NVRTC has dropped.
        if not self.optimize and self.backend == PTX and self.arch in set(ARCHS) - set(ARCHS_AFTER_13_0):
            return Compiler.NVIDIA_NVRTC
        return self.backend.compiler


@dataclass(frozen=True, kw_only=True)
class Compile(Request[Sequence[Generated | Standalone], bytes]):
    """Compile each list of kernels to a binary. This first half of a build for a GPU needs no card."""

    first_stage = Stage.COMPILE
    answer_type = bytes
    build: Build


@dataclass(frozen=True, kw_only=True)
class Run(Request[ToRun, list[LaunchResult]]):
    """Load a binary on the GPU and run its launches. It is loaded even without any, since the driver may refuse it."""

    first_stage = Stage.RUN
    answer_type = list[LaunchResult]
    build: Build
    binary: bytes
    # The time limit of each launch.
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Gpu:
    name: str
    arch: int
    uuid: str = ""
    # Whether it admits only one process's context at a time.
    is_exclusive: bool = False


@dataclass(frozen=True, kw_only=True)
class Platform:
    """The versions, architectures and cards that the process's Warp has."""

    warp: str
    nvrtc: str | None
    driver: str | None
    archs: tuple[int, ...]
    gpus: tuple[Gpu, ...]
    # What is wrong with the driver, if the machine has cards that Warp cannot reach.
    driver_fault: str | None = None
    # For a process that launches: how much of its card's memory is free.
    free_mb: int = 0


class Describe(Request[None, Platform]):
    first_stage = Stage.START
    answer_type = Platform
