"""Puts a launch's buffers and geometry in a device's memory, runs the kernel on them, and reads them back."""

import ctypes
import mmap
import os
import struct
import tempfile
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from io import StringIO
from itertools import accumulate
from typing import Any

import numpy as np
import warp as wp

from warpmill.compiler.child.geometry import Body
from warpmill.compiler.launch import Launch, LaunchResult, Param

# These bytes surround every buffer, to show stray writes. Their length aligns buffers as an allocator would.
_GUARD = b"\xa5" * 256
# Unused memory on each side of the host's block, so that a kernel that runs past its guards spoils no heap.
_MARGIN = 1 << 20
_ID = struct.Struct("Q")
_STDOUT, _MAX_OUTPUT = 1, 1 << 16


def _swapped(data: bytes, offsets: Sequence[int], replacements: Mapping[bytes, bytes]) -> bytes:
    """Replace the bytes at each offset, if there is a replacement for them. It has the same length."""
    if not offsets:
        return data
    changed = bytearray(data)
    for length in set(map(len, replacements)):
        for offset in offsets:
            if new := replacements.get(data[offset : offset + length]):
                changed[offset : offset + length] = new
    return bytes(changed)


def _on_device(data: Any, device: Any) -> Any:
    """Copy bytes into a new array of Warp's."""
    if device != "cpu":
        return wp.array(data, dtype=wp.uint8, device=device)
    block = np.frombuffer(mmap.mmap(-1, len(data) + 2 * _MARGIN, mmap.MAP_PRIVATE), np.uint8, len(data), _MARGIN)
    block[:] = data
    return wp.array(block, dtype=wp.uint8, device=device, copy=False)


@contextmanager
def _keeping_output(output: StringIO) -> Iterator[None]:
    """Write to `output` what native code prints inside a `with` block."""
    flush, usual = ctypes.CDLL(None).fflush, os.dup(_STDOUT)
    with tempfile.TemporaryFile() as file:
        flush(None)
        os.dup2(file.fileno(), _STDOUT)
        try:
            yield
        finally:
            flush(None)
            os.dup2(usual, _STDOUT)
            os.close(usual)
        output.write(os.pread(file.fileno(), _MAX_OUTPUT, 0).decode(errors="replace"))


class Arena:
    """All of a launch's buffers in one block of a device's memory.

    A launch names its geometry by handles. In the device's memory they are replaced by the ids of real Warp objects,
    or by textures' descriptors. Those hold addresses, so they are valid only while the arena lives.
    """

    def __init__(self, launch: Launch, device: Any) -> None:
        self._launch, self._device = launch, device
        self._lengths = [len(buffer) for buffer in launch.buffers]
        self._guards = [_GUARD + _GUARD[: -length % len(_GUARD)] for length in self._lengths]
        sizes = (length + len(guard) for length, guard in zip(self._lengths, self._guards, strict=True))
        self._starts = list(accumulate(sizes, initial=len(_GUARD)))[:-1]
        self._bodies = {handle: Body(body, device) for handle, body in launch.geometry.items()}
        self._ids = {
            _ID.pack(handle).ljust(len(body.reference), b"\0"): body.reference for handle, body in self._bodies.items()
        }
        self._block = _on_device(self._packed(self._translated(launch.buffers, self._ids)), device)
        # Their addresses are known only now.
        if launch.pointers:
            self._write(launch.buffers)

    def _translated(self, buffers: Sequence[bytes], replacements: Mapping[bytes, bytes]) -> list[bytes]:
        """Turn the buffers' handles into ids, or their ids back into handles."""
        return [_swapped(buffer, self._launch.handles.get(n, ()), replacements) for n, buffer in enumerate(buffers)]

    def _packed(self, buffers: Sequence[bytes]) -> Any:
        parts = (part for pair in zip(buffers, self._guards, strict=True) for part in pair)
        return np.frombuffer(bytearray().join((_GUARD, *parts)), np.uint8)

    def _write(self, buffers: Sequence[bytes]) -> None:
        block = self._packed(self._translated(buffers, self._ids))
        for holder, pointers in self._launch.pointers.items():
            for offset, buffer in pointers:
                (within,) = _ID.unpack_from(self._launch.buffers[holder], offset)
                _ID.pack_into(block, self._starts[holder] + offset, self._block.ptr + self._starts[buffer] + within)
        self._block.assign(block)

    def _read(self) -> list[bytes]:
        block = self._block.numpy().tobytes()
        buffers = [block[start : start + length] for start, length in zip(self._starts, self._lengths, strict=True)]
        if self._packed(buffers).tobytes() != block:
            raise RuntimeError("the kernel wrote outside its arrays")
        return self._translated(buffers, {id_: handle for handle, id_ in self._ids.items()})

    @contextmanager
    def _pointers_to(self, params: Sequence[Param]) -> Iterator[Any]:
        contents = [_swapped(param.data, param.handles, self._ids) for param in params]
        filled = [ctypes.create_string_buffer(data, len(data) + 8) for data in contents]
        for memory, param in zip(filled, params, strict=True):
            for offset, buffer in param.pointers:
                (within,) = _ID.unpack_from(memory, offset)
                _ID.pack_into(memory, offset, self._block.ptr + self._starts[buffer] + within)
        yield (ctypes.c_void_p * len(filled))(*map(ctypes.addressof, filled))

    def run(self, call: Callable[[str, Any], None]) -> LaunchResult:
        """Run the forward and the backward kernel through `call(direction, pointers to the arguments)`."""
        launch, output = self._launch, StringIO()
        with _keeping_output(output) if launch.keeps_output else nullcontext():
            if launch.forward:
                with self._pointers_to(launch.params) as params:
                    call("forward", params)
            # Reading waits for a GPU, which prints only then.
            forward = self._read()
        if launch.adjoints is None:
            return LaunchResult(forward=forward, backward=None, output=output.getvalue())
        self._write([launch.buffers[n] if n in launch.reset else buffer for n, buffer in enumerate(forward)])
        with self._pointers_to(launch.params * launch.repeats_params + launch.adjoints) as params:
            call("backward", params)
        return LaunchResult(forward=forward, backward=self._read(), output=output.getvalue())

    @property
    def addresses(self) -> range:
        return range(self._block.ptr, self._block.ptr + self._block.size)

    def buffer_at(self, offset: int) -> int:
        """Return the index of the buffer that holds this byte of the block, or whose guard does."""
        return max(0, bisect_right(self._starts, offset) - 1)
