"""Leaving each kernel that this process launches in a spool, with the arguments of a few of its launches."""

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
from warpmill.ingest.child.lifting.verified import drafted
from warpmill.ingest.recording import Sighting, Snapshot, Spool
from warpmill.ingest.requests import Draft, Lifted

# Of a larger array only a corner is copied. No test case could hold more of it.
_MAX_BYTES = 1 << 20
Leaves = Iterator[tuple[str, NDArray[Any]]]


def start(folder: str, with_inputs: bool, seconds: int) -> None:
    watch_launches(_Recorder(Spool(Path(folder)), with_inputs, seconds).record)


@contextmanager
def _quietly() -> Iterator[None]:
    """Warp gives some warnings only once, and they are the program's to get."""
    level, wp.config.log_level = wp.config.log_level, wp.LOG_ERROR
    try:
        yield
    finally:
        wp.config.log_level = level


class _Recorder:
    def __init__(self, spool: Spool, with_inputs: bool, seconds: int) -> None:
        self._spool, self._with_inputs, self._seconds = spool, with_inputs, seconds
        self._seen: set[str] = set()
        # The launches whose arguments could have been read.
        self._launches = Counter[str]()
        self._turn = threading.Lock()
        os.register_at_fork(after_in_child=lambda: setattr(self, "_turn", threading.Lock()))

    def record(
        self, kernel: Any, dim: tuple[int, ...], device: Any, stream: Any, packed: Callable[[], Sequence[Any]]
    ) -> None:
        # Whatever goes wrong here, such as a full disk, the launch goes ahead.
        with self._turn, suppress(Exception):
            key = hashlib.sha256(kernel.module.name.encode() + kernel.hash).hexdigest()[:32]
            first = key not in self._seen
            self._seen.add(key)
            if first and not self._spool.has_kernel(key):
                self._add_kernel(key, kernel)
            if not self._with_inputs:
                return
            if device.is_capturing or (stream is not None and stream.is_capturing):
                if first:
                    self._spool.add_launch(key, 3, "it was launched only while a graph was being captured")
                return
            count = self._launches[key] = self._launches[key] + 1
            # The first launch, and the latest two of the 2nd, 4th, 8th and so on: a simulation often starts at rest.
            if count.bit_count() == 1:
                slot = count > 1 and 1 + count.bit_length() % 2
                self._spool.add_launch(key, int(slot), _snapshot(kernel, dim, device, packed))

    def _add_kernel(self, key: str, kernel: Any) -> None:
        """In a fork, since generating a kernel again changes what Warp knows of it and of its helpers."""
        code = kernel.func.__code__
        file = str(Path(code.co_filename).absolute())
        found = Lifted(name=code.co_name, line=code.co_firstlineno + kernel.adj.tree.body[0].lineno - 1)
        with warnings.catch_warnings(action="ignore"):
            child = os.fork()
        if child:
            # The program may have asked not to hear of its children.
            with suppress(ChildProcessError):
                os.waitpid(child, 0)
            if not self._spool.has_kernel(key):
                lost = replace(found, reason="lifting it crashed or took too long")
                self._spool.add_kernel(key, Sighting(file, Draft(found=lost)))
            return
        try:
            self._detach()
            self._spool.add_kernel(key, Sighting(file, drafted(kernel, found)))
        finally:
            os._exit(0)

    def _detach(self) -> None:
        """From the program's output, its handlers and the destructors of its objects."""
        gc.disable()
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for descriptor in (1, 2):
            os.dup2(nowhere, descriptor)
        wp.config.log_level = wp.LOG_ERROR
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        signal.alarm(self._seconds)


def _snapshot(kernel: Any, dim: tuple[int, ...], device: Any, packed: Callable[[], Sequence[Any]]) -> Snapshot | str:
    try:
        with _quietly():
            wp.synchronize_device(device)
            values = zip(kernel.adj.args, packed(), strict=False)
            leaves = (leaf for arg, value in values for leaf in leaves_of(arg.label, arg.type, bytes(value), device))
            return Snapshot(dim, dict(leaves))
    except Exception as error:
        return str(error)


def leaves_of(path: str, type_: Any, data: bytes, device: Any) -> Leaves:
    if array_kind(type_) == "array":
        yield from _fields(path, _cells(type_, array_header(data), device))
    elif is_struct(type_):
        for name, field in type_.vars.items():
            yield from leaves_of(f"{path}.{name}", field.type, data[getattr(type_.ctype, name).offset :], device)
    elif array_kind(type_) is None and wp.types.type_is_value(type_):
        shape, dtype = getattr(type_, "_shape_", ()), wp.dtype_to_numpy(getattr(type_, "_wp_scalar_type_", type_))
        yield path, np.frombuffer(data, dtype, math.prod(shape)).reshape(shape)
    else:
        raise WarpmillError(f"{path} is of a type whose values are not captured")


def _cells(type_: Any, header: Any, device: Any) -> NDArray[Any]:
    shape, strides = list(header.shape)[: type_.ndim], tuple(header.strides)[: type_.ndim]
    if not (header.data and math.prod(shape)):
        empty = shape if 0 in shape else [0] * type_.ndim
        return np.asarray(wp.empty(empty, dtype=type_.dtype, device="cpu").numpy())
    of_structs = is_struct(type_.dtype)
    size = ctypes.sizeof(type_.dtype.ctype) if of_structs else wp.types.type_size_in_bytes(type_.dtype)
    while math.prod(shape) > max(1, _MAX_BYTES // size):
        shape[shape.index(max(shape))] //= 2
    return np.array(wp.array(ptr=header.data, dtype=type_.dtype, shape=shape, strides=strides, device=device).numpy())


def _fields(path: str, cells: NDArray[Any]) -> Leaves:
    if cells.dtype.names is None:
        yield path, cells
    for name in cells.dtype.names or ():
        yield from _fields(f"{path}.{name}", cells[name])
