"""Targets, which are the languages that Warp generates, and backends, which are the ways to build and run one."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from warpmill.errors import UsageError

# What the NVRTC in Warp's wheel compiles for.
ARCHS = (75, 80, 86, 87, 88, 89, 90, 100, 103, 107, 110, 120, 121)
# Those that the oldest NVRTC which pyproject.toml allows beside it does not.
ARCHS_AFTER_13_0 = (107,)
DEFAULT_ARCH = 90


class Compiler(StrEnum):
    """A compiler. Each has its case in compiler/child/toolchain.py."""

    CLANG = "Warp's Clang"
    NVRTC = "Warp's NVRTC"
    # These stand in for them where the code is not optimized.
    ZIG_CLANG = "Zig's Clang"
    NVIDIA_NVRTC = "NVIDIA's NVRTC"


class Launcher(Enum):
    """A way to launch compiled code. Each has its entry in compiler/child/launchers.py."""

    LOOP = auto()
    EMULATED_GRID = auto()
    DRIVER = auto()


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    language: str
    # Of the file that Warp generates.
    suffix: str
    queue: str
    # What Warp compiles for when it is given no block size.
    block_dim: int
    # Whether it is code for a GPU, and so is compiled for an architecture.
    for_gpu: bool

    def __str__(self) -> str:
        return self.name

    def backends(self, has_gpu: bool) -> tuple["Backend", ...]:
        """List the backends of a check. The first one's compiler must accept the code, and the last one runs it."""
        on_gpu = has_gpu and self.for_gpu
        return tuple(backend for backend in BACKENDS if backend.target == self and backend.on_gpu == on_gpu)


@dataclass(frozen=True, kw_only=True)
class Backend:
    name: str
    target: Target
    compiler: Compiler
    # Of the file that the compiler makes.
    suffix: str
    # None if the code is only compiled.
    launcher: Launcher | None
    # Whether it runs the code on another kind of device than it is for.
    emulated: bool = False

    @property
    def on_gpu(self) -> bool:
        return self.launcher is Launcher.DRIVER

    @property
    def on_host(self) -> bool:
        return self.launcher in (Launcher.LOOP, Launcher.EMULATED_GRID)


CPU = Target(name="cpu", language="C++", suffix=".cpp", queue="cpu", block_dim=1, for_gpu=False)
CUDA = Target(name="cuda", language="CUDA", suffix=".cu", queue="gpu", block_dim=256, for_gpu=True)
TARGETS = (CPU, CUDA)
TARGET_NAMES = tuple(target.name for target in TARGETS)

NATIVE = Backend(name="cpu", target=CPU, compiler=Compiler.CLANG, suffix=".o", launcher=Launcher.LOOP)
PTX = Backend(name="ptx", target=CUDA, compiler=Compiler.NVRTC, suffix=".ptx", launcher=None)
CUDA_ON_HOST = Backend(
    name="cuda-on-host",
    target=CUDA,
    compiler=Compiler.CLANG,
    suffix=".o",
    launcher=Launcher.EMULATED_GRID,
    emulated=True,
)
GPU = Backend(name="gpu", target=CUDA, compiler=Compiler.NVRTC, suffix=".cubin", launcher=Launcher.DRIVER)
BACKENDS = (NATIVE, PTX, CUDA_ON_HOST, GPU)


class Queue(NamedTuple):
    """A Redis queue. Answers have their own, so that only the workers that score are offered them."""

    target: Target
    scoring: bool = False

    @property
    def name(self) -> str:
        return f"{self.target.queue}-score" if self.scoring else self.target.queue


QUEUES = tuple(Queue(target, scoring) for scoring in (False, True) for target in TARGETS)


def target_named(name: str) -> Target:
    if name not in TARGET_NAMES:
        raise UsageError(f"unknown target {name!r:.40}; choose from {', '.join(TARGET_NAMES)}")
    return TARGETS[TARGET_NAMES.index(name)]
