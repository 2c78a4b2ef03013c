"""What a worker and its compile process say to each other."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from warpmill.errors import WarpmillError


@dataclass(frozen=True)
class Ir:
    """One kernel's canonical code for one target."""

    prelude: str
    forward: str
    backward: str | None

    @property
    def text(self) -> str:
        return "\n".join(part for part in (self.prelude, self.forward, self.backward) if part)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Generated:
    """The IR, and what Warp knows about building and launching it."""

    ir: Ir
    # Bytes of shared memory for the forward and the backward kernel.
    shared_memory: tuple[int, int] = (0, 0)
    # Library code for tile algebra on CUDA, as LTO-IR and as fatbins.
    links: tuple[tuple[bytes, ...], tuple[bytes, ...]] = ((), ())


class Param(NamedTuple):
    """An argument's bytes. Each pointer is an offset into them, where the address of a buffer goes."""

    data: bytes
    pointers: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Launch:
    """A launch in bytes, so that the process which runs it needs no types and never sees what is expected."""

    # The launch bounds, then the arguments; and the arguments' adjoints, if the backward kernel is to run.
    params: tuple[Param, ...]
    adjoints: tuple[Param, ...] | None
    buffers: tuple[bytes, ...]
    # The buffers that get their starting bytes back between the two kernels.
    reset: tuple[int, ...]
    threads: int
    # False if the buffers are already as the forward kernel would leave them.
    forward: bool = True


class Outcome(NamedTuple):
    """The buffers after each kernel."""

    forward: list[bytes]
    backward: list[bytes] | None


class Fault(NamedTuple):
    stage: str
    message: str


class MachineError(WarpmillError):
    """The machine is at fault, not a kernel. The work is handed back and tried again."""


@dataclass(frozen=True)
class Generate:
    """Items are sources; answers are Generated or Fault."""

    target: str
    arch: int
    stage = "codegen"


# `host` is CUDA text built for the CPU; `ptx` is built by NVRTC and not run.
Backend = Literal["cpu", "host", "ptx", "gpu"]


@dataclass(frozen=True)
class Build:
    """Items are (Generated, Launch or None), built as one module; answers are Outcome or None."""

    backend: Backend
    arch: int
    stage = "compile"


@dataclass(frozen=True)
class Lift:
    """Items are SourceFiles, which are imported; each answer is a list of Lifted, or a Fault."""

    stage = "import"


class SourceFile(NamedTuple):
    path: str
    # What to put on `sys.path`, and the name to import from there; no name for a file outside any package.
    root: str
    module: str | None


class Lifted(NamedTuple):
    """A kernel of a file, with a source that stands alone or else the reason why there is none."""

    name: str
    line: int
    source: str | None
    reason: str = ""


@dataclass(frozen=True)
class Describe:
    """One item of any kind; the answer is a Platform."""

    stage = "start"


class Gpu(NamedTuple):
    name: str
    arch: int


class Platform(NamedTuple):
    warp: str
    nvrtc: str | None
    driver: str | None
    archs: tuple[int, ...]
    gpus: tuple[Gpu, ...]


class Stage(NamedTuple):
    """Sent between answers, so that a crash is recorded against the right stage. It also restarts the time limit."""

    name: str


class Aborted(NamedTuple):
    """Ends a request early. The next item, or any of a module's, may be the cause."""

    message: str
    machine: bool
