"""What is said to a compiler process, and what it answers."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, ClassVar, Generic, TypeVar

from warpmill.compiler.ir import Ir
from warpmill.compiler.launch import Launch, LaunchResult
from warpmill.errors import WarpmillError
from warpmill.records.targets import ARCHS_AFTER_13_0, DEFAULT_ARCH, PTX, Backend, Compiler, Target

Item = TypeVar("Item")
Answer = TypeVar("Answer")
# Library code for tile algebra on CUDA, as LTO-IR and as fatbins.
Links = tuple[tuple[bytes, ...], tuple[bytes, ...]]


class Stage(StrEnum):
    """Also sent between answers, so that a crash is recorded against the right one. That restarts the time limit."""

    START = auto()
    IMPORT = auto()
    LIFT = auto()
    CODEGEN = auto()
    COMPILE = auto()
    RUN = auto()


@dataclass(frozen=True, kw_only=True)
class Fault:
    stage: Stage
    message: str


@dataclass(frozen=True, kw_only=True)
class Aborted:
    """Ends a request early. The next item, or any of a module's, may be the cause."""

    message: str
    machine: bool


class MachineError(WarpmillError):
    """The machine is at fault, not a kernel. The work is handed back and tried again."""


class Request(Generic[Item, Answer]):
    """Sent with some items, each of which gets an answer."""

    first_stage: ClassVar[Stage]
    # What an answer from the sandbox is validated as. Requests that never go there have none.
    answer_type: ClassVar[Any] = None


@dataclass(frozen=True, kw_only=True)
class Generated:
    """The IR, and what Warp knows about building and launching it."""

    ir: Ir
    # Bytes of shared memory for the forward and the backward kernel.
    shared_memory: tuple[int, int] = (0, 0)
    links: Links = ((), ())


@dataclass(frozen=True, kw_only=True)
class Generate(Request[str, Generated | Fault]):
    """Generate the IR of each source."""

    first_stage = Stage.CODEGEN
    answer_type = Generated | Fault
    target: Target
    arch: int = DEFAULT_ARCH


@dataclass(frozen=True, kw_only=True)
class Build(Request[tuple[Generated, Launch | None], LaunchResult | None]):
    """Compile the kernels as one module, and run those that come with a launch."""

    first_stage = Stage.COMPILE
    answer_type = LaunchResult | None
    backend: Backend
    arch: int = DEFAULT_ARCH
    optimize: bool = False

    @property
    def target(self) -> Target:
        return self.backend.target

    @property
    def compiler(self) -> Compiler:
        if not self.optimize and self.backend.compiler is Compiler.CLANG and platform.machine() == "x86_64":
            return Compiler.ZIG_CLANG
        if not self.optimize and self.backend == PTX and self.arch not in ARCHS_AFTER_13_0:
            return Compiler.NVIDIA_NVRTC
        return self.backend.compiler


@dataclass(frozen=True, kw_only=True)
class Compile(Request[Sequence[Generated], bytes]):
    """The first half of a build for a GPU, which needs no card: a binary of each list of kernels."""

    first_stage = Stage.COMPILE
    answer_type = bytes
    build: Build


@dataclass(frozen=True, kw_only=True)
class Run(Request[tuple[Generated, Launch | None], LaunchResult | None]):
    """The second half. The binary is loaded even if nothing is launched, since the driver may still refuse it."""

    first_stage = Stage.RUN
    answer_type = LaunchResult | None
    backend: Backend
    binary: bytes


@dataclass(frozen=True, kw_only=True)
class SourceFile:
    path: str
    # What to put on `sys.path`, and the name to import from there; no name for a file outside any package.
    root: str
    module: str | None


@dataclass(frozen=True, kw_only=True)
class Lifted:
    """A kernel of a file, with a source that stands alone or else the reason why there is none."""

    name: str
    line: int
    source: str | None = None
    reason: str = ""
    # Whether it is Warp that refuses the kernel.
    rejected: bool = False
    # Whether it stands in an `if` or a `try` that the import passed over, as after `except ImportError`.
    guarded: bool = False
    # For a generic kernel that declares no overload: the types that were found for it.
    chosen_types: str = ""
    # For a kernel whose tiles do not fit a target's usual block: the size on a GPU, and whether one thread will do.
    block_dim: int | None = None
    fits_cpu: bool = True


class Lift(Request[SourceFile, list[Lifted] | Fault]):
    """Import each file, and lift its kernels."""

    first_stage = Stage.IMPORT


class LiftWithoutImport(Lift):
    """Lift the kernels of a file that cannot be imported, running only the statements that they need."""


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A live kernel's C++, and the sources that may give it, the plainest first. Without any, `found` says why."""

    found: Lifted
    original: str = ""
    sources: tuple[str, ...] = ()


class Verify(Request[Draft, Lifted]):
    """Choose each draft's source."""

    first_stage = Stage.LIFT


@dataclass(frozen=True, kw_only=True)
class Gpu:
    name: str
    arch: int


@dataclass(frozen=True, kw_only=True)
class Platform:
    warp: str
    nvrtc: str | None
    driver: str | None
    archs: tuple[int, ...]
    gpus: tuple[Gpu, ...]


class Describe(Request[None, Platform]):
    first_stage = Stage.START
    answer_type = Platform
