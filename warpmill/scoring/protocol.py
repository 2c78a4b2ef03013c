"""What is said to a sandbox, and what it reports. It gets inputs, and nothing of what is expected or of the true IR.

Each step has a new process. So an answer in Python, which can do as it likes while it is translated, sees no inputs.
"""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from warpmill.compiler.ir import Interface
from warpmill.compiler.launch import Launch
from warpmill.compiler.protocol import Generated
from warpmill.records.targets import Target

# Among a trace's races, in the place of a buffer's number.
SHARED_MEMORY = -1

SANDBOX_LOST = "it brought down the sandbox"


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a model's answers may use."""

    sandboxed: bool
    memory_mb: int
    scratch_dir: Path
    # Kept unreadable, should they lie among Python's own files.
    hidden: tuple[Path, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Toolset:
    """What a sandbox makes precompiled headers for."""

    target: Target
    arch: int
    # Whether CUDA is compiled to be run on a card.
    for_card: bool


@dataclass(frozen=True, kw_only=True)
class Translate:
    """Have Warp generate the IR of a Python module."""

    toolset: Toolset
    source: str
    allows_native: bool


@dataclass(frozen=True, kw_only=True)
class RunOnHost:
    """Compile C++ or CUDA, and trace its launches."""

    toolset: Toolset
    kernel: Generated
    function: Interface
    launches: tuple[Launch, ...]


@dataclass(frozen=True, kw_only=True)
class RunOnCard:
    cubin: bytes
    kernel: Generated
    function: Interface
    launches: tuple[Launch, ...]


Step = Translate | RunOnHost | RunOnCard


class _FromSandbox(BaseModel):
    """As JSON, since nothing from in there may be unpickled."""

    model_config = ConfigDict(ser_json_bytes="hex", val_json_bytes="hex")


class Trace(_FromSandbox):
    """How the threads of a launch used its arrays."""

    # The buffers in which a thread stores where another loads or stores, with no barrier between them.
    races: list[int]
    # Words loaded and stored by the busiest thread, and by all.
    busiest: int
    accesses: int
    deadlocked: bool
    # Whether it has a memory fence, with which threads can order their accesses in ways that a trace cannot follow.
    fenced: bool
    # Whether it relied on something that a GPU may do otherwise than the host.
    doubtful: bool


class Run(_FromSandbox):
    # As the launch left them.
    buffers: list[bytes]
    trace: Trace | None = None


class Report(_FromSandbox):
    """How far a step came."""

    started: bool = False
    translation: tuple[Generated, Interface] | None = None
    # Whether the compiler of the answer's own target accepted it.
    compiled: bool = False
    cubin: bytes = b""
    # Whether it was ready to be launched.
    linked: bool = False
    runs: list[Run] = []
    error: str = ""
    # `timeout`, or how the process died.
    ending: str = ""
