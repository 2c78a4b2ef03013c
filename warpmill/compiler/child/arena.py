"""A launch's buffers in a device's memory, between guards."""

import ctypes
import struct
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import warp as wp

from warpmill.compiler.child.geometry import Scene
from warpmill.compiler.launch import Launch, LaunchResult, Param

# Lies around every buffer, to show stray writes. Its length keeps buffers aligned as an allocator would.
_GUARD = b"\xa5" * 256


class Arena:
    """All of a launch's buffers in one block of a device's memory. Handles are real ids there, and only there."""

    def __init__(self, launch: Launch, device: Any) -> None:
        self._launch = launch
        self._lengths = [len(buffer) for buffer in launch.buffers]
        self._starts: list[int] = []
        self._scene = Scene(launch.geometry, device)
        self._handles = [launch.handles.get(n, ()) for n in range(len(launch.buffers))]
        self._block = wp.array(self._packed(self._with_ids(launch.buffers)), dtype=wp.uint8, device=device)

    def _with_ids(self, buffers: Sequence[bytes]) -> list[bytes]:
        return list(map(self._scene.with_ids, buffers, self._handles))

    def _packed(self, buffers: Sequence[bytes]) -> Any:
        block, self._starts = bytearray(_GUARD), []
        for buffer in buffers:
            self._starts.append(len(block))
            block += buffer + _GUARD + _GUARD[: -len(buffer) % len(_GUARD)]
        return np.frombuffer(block, np.uint8)

    def _write(self, buffers: Sequence[bytes]) -> None:
        self._block.assign(self._packed(self._with_ids(buffers)))

    def _read(self) -> list[bytes]:
        block = self._block.numpy().tobytes()
        buffers = [block[start : start + length] for start, length in zip(self._starts, self._lengths, strict=True)]
        if self._packed(buffers).tobytes() != block:
            raise RuntimeError("the kernel wrote outside its arrays")
        return list(map(self._scene.with_handles, buffers, self._handles))

    @contextmanager
    def _pointers_to(self, params: Sequence[Param]) -> Iterator[Any]:
        contents = [self._scene.with_ids(param.data, param.handles) for param in params]
        filled = [ctypes.create_string_buffer(data, len(data) + 8) for data in contents]
        for memory, param in zip(filled, params, strict=True):
            for offset, buffer in param.pointers:
                struct.pack_into("P", memory, offset, self._block.ptr + self._starts[buffer])
        yield (ctypes.c_void_p * len(filled))(*map(ctypes.addressof, filled))

    def run(self, call: Callable[[str, Any], None]) -> LaunchResult:
        """`call` launches a direction's kernel with a list of pointers to its arguments."""
        launch = self._launch
        if launch.forward:
            with self._pointers_to(launch.params) as params:
                call("forward", params)
        forward = self._read()
        if launch.adjoints is None:
            return LaunchResult(forward=forward, backward=None)
        self._write([launch.buffers[n] if n in launch.reset else buffer for n, buffer in enumerate(forward)])
        with self._pointers_to(launch.params + launch.adjoints) as params:
            call("backward", params)
        return LaunchResult(forward=forward, backward=self._read())

    @property
    def addresses(self) -> range:
        return range(self._block.ptr, self._block.ptr + self._block.size)

    def buffer_at(self, offset: int) -> int:
        """The buffer that holds a byte of the block, or whose guard does."""
        return max(0, bisect_right(self._starts, offset) - 1)
