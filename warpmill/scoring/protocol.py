"""The steps that the runner sends to a sandbox, and the reports that come back.

A sandbox gets inputs, but never the expected results or the true IR. Each step runs in a new process, so a Python
answer does not see the inputs either while it is translated.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from warpmill.compiler.ir import Interface
from warpmill.compiler.launch import Launch, Trace
from warpmill.compiler.protocol import Generated, Trouble
from warpmill.compiler.standalone import Standalone
from warpmill.records.targets import Target

# Two values of `Report.ending`.
TIMED_OUT = "timeout"
SANDBOX_LOST = "it brought down the sandbox"


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a model's answers may use."""

    sandboxed: bool
    memory_mb: int
    scratch_dir: Path
    # Folders that stay unreadable even if they lie among Python's own files.
    hidden: tuple[Path, ...] = ()

    @property
    def unreadable(self) -> tuple[Path, ...]:
        """Those, and the benchmark's sets, which lie in this package and hold its right answers."""
        return (*self.hidden, *sorted(Path(__file__).with_name("bench").glob("*.jsonl.xz")))


class Toolset(NamedTuple):
    """What a sandbox compiles for. Each toolset needs precompiled headers of its own."""

    target: Target
    arch: int
    # Whether CUDA is compiled to be run on a card.
    for_card: bool
    # Whether it is for standalone code, which needs none of Warp's headers.
    standalone: bool = False


class Translate(NamedTuple):
    """Have Warp generate the IR of a Python module."""

    toolset: Toolset
    source: str
    allows_native: bool


class RunOnHost(NamedTuple):
    """Compile C++ or CUDA, run its launches on the host, and trace them."""

    toolset: Toolset
    kernel: Generated
    # Under the keys `forward` and `backward`.
    functions: dict[str, Interface]
    # Each launch is either forward or backward.
    launches: tuple[Launch, ...]
    # Whether Warp generated this code from a Python answer. Its line numbers then mean nothing to the model.
    is_generated: bool = False


class RunStandalone(NamedTuple):
    """Compile, run and trace standalone code. The model's answer is the text's part `answer`."""

    toolset: Toolset
    text: Standalone
    launches: tuple[Launch, ...]


class RunOnCard(NamedTuple):
    """Repeat an earlier step's launches on the card, with the binary that it compiled."""

    earlier: RunOnHost | RunStandalone
    cubin: bytes
    # The time limit of each launch.
    seconds: float


Step = Translate | RunOnHost | RunStandalone | RunOnCard


class _FromSandbox(BaseModel):
    """A record that travels as JSON, because nothing from a sandbox may be unpickled."""

    model_config = ConfigDict(ser_json_bytes="hex", val_json_bytes="hex")


class Run(_FromSandbox):
    """The buffers as one launch left them."""

    buffers: list[bytes]
    # Where a forward kernel ran before the answer: the arrays as that left them.
    before: list[bytes] | None = None
    trace: Trace | None = None


class Report(_FromSandbox):
    """How far a step came, and what it made."""

    # Whether the process has entered the sandbox.
    started: bool = False
    # These two come only from a process on a card, where an answer's code runs on the GPU alone and cannot forge them.
    free_mb: int = 0
    trouble: Trouble | None = None
    translation: tuple[Generated, dict[str, Interface]] | None = None
    # Whether the compiler of the answer's own target accepted it.
    compiled: bool = False
    # Only if it is to run on a card.
    cubin: bytes = b""
    # Whether it was ready to be launched.
    linked: bool = False
    runs: list[Run] = []
    error: str = ""
    # Why a Python answer cannot be given some of the launches.
    why_not_launched: str = ""
    # TIMED_OUT, or how the process died. It is empty if the process ended by itself.
    ending: str = ""
