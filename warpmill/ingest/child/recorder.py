"""Recording the kernels that a captured program launches, and the arguments of a few launches of each.

This runs inside the user's program, so it must not change that program's output, state or exit status.
"""

import ctypes
import gc
import hashlib
import math
import os
import signal
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from warpmill.compiler.child.warp_private.annotations import array_header, array_kind, is_struct
from warpmill.compiler.child.warp_private.launches import watch_launches
from warpmill.errors import WarpmillError
from warpmill.ingest.child.lifting.verified import draft_sources
from warpmill.ingest.recording import RecordedKernel, RecordedLaunch, Recording
from warpmill.ingest.requests import Draft, Lifted

# Only a corner of a larger array is copied, since no test case could hold more of it.
_MAX_BYTES = 1 << 20
NamedArrays = Iterator[tuple[str, NDArray[Any]]]


def start(folder: str, with_inputs: bool, seconds: int) -> None:
    watch_launches(_Recorder(Recording(Path(folder)), with_inputs, seconds).record)


@contextmanager
def _muted_warnings() -> Iterator[None]:
    """Silence Warp while we use it. It gives some warnings only once, and the program must still get them."""
    level, wp.config.log_level = wp.config.log_level, wp.LOG_ERROR
    try:
        yield
    finally:
        wp.config.log_level = level


class _Recorder:
    def __init__(self, recording: Recording, with_inputs: bool, seconds: int) -> None:
        self._recording, self._with_inputs, self._seconds = recording, with_inputs, seconds
        self._seen: set[str] = set()
        # For each kernel, how many launches it has had whose arguments could be read.
        self._launches = Counter[str]()
        self._lock = threading.Lock()
        os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.Lock()))

    def record(
        self, kernel: Any, dim: tuple[int, ...], device: Any, stream: Any, packed: Callable[[], Sequence[Any]]
    ) -> None:
        # Whatever goes wrong here, such as a full disk, the launch goes ahead.
        with self._lock, suppress(Exception):
            key = hashlib.sha256(kernel.module.name.encode() + kernel.hash).hexdigest()[:32]
            first = key not in self._seen
            self._seen.add(key)
            if first and not self._recording.has_kernel(key):
                self._add_kernel(key, kernel)
            if not self._with_inputs:
                return
            if device.is_capturing or (stream is not None and stream.is_capturing):
                if first:
                    self._recording.add_launch(key, 3, "it was launched only while a graph was being captured")
                return
            count = self._launches[key] = self._launches[key] + 1
            # Slot 0 keeps the first launch. The 2nd, 4th, 8th and so on take turns in slots 1 and 2, since a
            # simulation often starts at rest.
            if count.bit_count() == 1:
                slot = 0 if count == 1 else 1 + count.bit_length() % 2
                self._recording.add_launch(key, slot, _copy_launch(kernel, dim, device, packed))

    def _add_kernel(self, key: str, kernel: Any) -> None:
        """Lift the kernel in a fork, since generating it again changes what Warp knows of it and of its helpers.

        This does not use `Child.fork`, which would flush the program's output and expects to reap its own child.
        """
        code = kernel.func.__code__
        file = str(Path(code.co_filename).absolute())
        found = Lifted(name=code.co_name, line=code.co_firstlineno + kernel.adj.tree.body[0].lineno - 1)
        with warnings.catch_warnings(action="ignore"):
            child = os.fork()
        if child:
            # The program may ignore SIGCHLD, or reap the child itself.
            with suppress(ChildProcessError):
                os.waitpid(child, 0)
            if not self._recording.has_kernel(key):
                lost = replace(found, reason="lifting it crashed or took too long")
                self._recording.add_kernel(key, RecordedKernel(file, Draft(kernel=lost)))
            return
        try:
            self._detach()
            self._recording.add_kernel(key, RecordedKernel(file, draft_sources(kernel, found)))
        finally:
            os._exit(0)

    def _detach(self) -> None:
        """Cut the fork off from the program's output, signal handlers and destructors, and limit its time."""
        gc.disable()
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for descriptor in (1, 2):
            os.dup2(nowhere, descriptor)
        wp.config.log_level = wp.LOG_ERROR
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        signal.alarm(self._seconds)


def _copy_launch(
    kernel: Any, dim: tuple[int, ...], device: Any, packed: Callable[[], Sequence[Any]]
) -> RecordedLaunch | str:
    """Copy a launch's arguments, or return why they cannot be copied."""
    try:
        with _muted_warnings():
            wp.synchronize_device(device)
            values = zip(kernel.adj.args, packed(), strict=False)
            arrays = (each for arg, value in values for each in _arrays_of(arg.label, arg.type, bytes(value), device))
            return RecordedLaunch(dim, dict(arrays))
    except Exception as error:
        return str(error)


def _arrays_of(path: str, type_: Any, data: bytes, device: Any) -> NamedArrays:
    """Convert an argument's C bytes to NumPy arrays, each with its dotted path. A struct gives one for each field."""
    if array_kind(type_) == "array":
        yield from _split_fields(path, _copy_array(type_, array_header(data), device))
    elif is_struct(type_):
        for name, field in type_.vars.items():
            yield from _arrays_of(f"{path}.{name}", field.type, data[getattr(type_.ctype, name).offset :], device)
    elif array_kind(type_) is None and wp.types.type_is_value(type_):
        shape, dtype = getattr(type_, "_shape_", ()), wp.dtype_to_numpy(getattr(type_, "_wp_scalar_type_", type_))
        yield path, np.frombuffer(data, dtype, math.prod(shape)).reshape(shape)
    else:
        raise WarpmillError(f"{path} is of a type whose values are not captured")


def _copy_array(type_: Any, header: Any, device: Any) -> NDArray[Any]:
    shape, strides = list(header.shape)[: type_.ndim], tuple(header.strides)[: type_.ndim]
    if not (header.data and math.prod(shape)):
        empty = shape if 0 in shape else [0] * type_.ndim
        return np.asarray(wp.empty(empty, dtype=type_.dtype, device="cpu").numpy())
    of_structs = is_struct(type_.dtype)
    size = ctypes.sizeof(type_.dtype.ctype) if of_structs else wp.types.type_size_in_bytes(type_.dtype)
    while math.prod(shape) > max(1, _MAX_BYTES // size):
        shape[shape.index(max(shape))] //= 2
    return np.array(wp.array(ptr=header.data, dtype=type_.dtype, shape=shape, strides=strides, device=device).numpy())


def _split_fields(path: str, cells: NDArray[Any]) -> NamedArrays:
    if cells.dtype.names is None:
        yield path, cells
    for name in cells.dtype.names or ():
        yield from _split_fields(f"{path}.{name}", cells[name])
