"""What is sent into the sandbox for one answer. It holds inputs, and nothing of what is expected or of the true IR."""

from dataclasses import dataclass

from warpmill.worker.interface import Interface
from warpmill.worker.protocol import Launch


@dataclass(frozen=True)
class Attempt:
    code: str
    is_python: bool
    target: str
    arch: int
    interface: Interface
    launches: tuple[Launch, ...]
    shared_memory: tuple[int, int]
