"""Running a compiled kernel on a Launch, on the host or on a GPU."""

import ctypes
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import warp as wp

from warpmill.worker.compiler import warp_private
from warpmill.worker.compiler.bundle import entry
from warpmill.worker.interface import has_grid_stride
from warpmill.worker.protocol import Generated, Launch, Outcome, Param

# Lies around every buffer, to show stray writes. Its length keeps buffers aligned as an allocator would.
_GUARD = b"\xa5" * 256
Runner = Callable[[int, Generated, Launch], Outcome]


class _Arena:
    """All of a launch's buffers in one block of a device's memory."""

    def __init__(self, buffers: Sequence[bytes], device: Any) -> None:
        self._lengths = [len(buffer) for buffer in buffers]
        self._starts: list[int] = []
        self._block = wp.array(self._packed(buffers), dtype=wp.uint8, device=device)

    def _packed(self, buffers: Sequence[bytes]) -> Any:
        block, self._starts = bytearray(_GUARD), []
        for buffer in buffers:
            self._starts.append(len(block))
            block += buffer + _GUARD + _GUARD[: -len(buffer) % len(_GUARD)]
        return np.frombuffer(block, np.uint8)

    def write(self, buffers: Sequence[bytes]) -> None:
        self._block.assign(self._packed(buffers))

    def read(self) -> list[bytes]:
        block = self._block.numpy().tobytes()
        buffers = [block[start : start + length] for start, length in zip(self._starts, self._lengths, strict=True)]
        if self._packed(buffers).tobytes() != block:
            raise RuntimeError("the kernel wrote outside its arrays")
        return buffers

    @contextmanager
    def pointers_to(self, params: Sequence[Param]) -> Iterator[Any]:
        filled = [ctypes.create_string_buffer(param.data, len(param.data) + 8) for param in params]
        for memory, param in zip(filled, params, strict=True):
            for offset, buffer in param.pointers:
                struct.pack_into("P", memory, offset, self._block.ptr + self._starts[buffer])
        yield (ctypes.c_void_p * len(filled))(*map(ctypes.addressof, filled))


def _run(launch: Launch, device: Any, call: Callable[[str, Any], None]) -> Outcome:
    arena = _Arena(launch.buffers, device)
    if launch.forward:
        with arena.pointers_to(launch.params) as params:
            call("forward", params)
    forward = arena.read()
    if launch.adjoints is None:
        return Outcome(forward, None)
    arena.write([launch.buffers[n] if n in launch.reset else buffer for n, buffer in enumerate(forward)])
    with arena.pointers_to(launch.params + launch.adjoints) as params:
        call("backward", params)
    return Outcome(forward, arena.read())


@contextmanager
def host_runner(binary: Path) -> Iterator[Runner]:
    with warp_private.loaded_on_host(binary) as lookup:
        yield lambda n, _, launch: _run(launch, "cpu", lambda direction, params: lookup(entry(n, direction))(params))


@contextmanager
def gpu_runner(binary: Path) -> Iterator[Runner]:
    """The parent shows each child one card, so it is always the first."""
    device = wp.get_device("cuda:0")
    with warp_private.loaded_on_gpu(binary, device) as launch_kernel:

        def run(position: int, kernel: Generated, launch: Launch) -> Outcome:
            def call(direction: str, params: Any) -> None:
                shared = kernel.shared_memory[direction == "backward"]
                launch_kernel(
                    entry(position, direction), params, launch.threads, has_grid_stride(kernel.ir.text), shared
                )

            return _run(launch, device, call)

        yield run
