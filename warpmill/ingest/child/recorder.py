"""Recording the kernels that a captured program launches, and the arguments of a few launches of each.

This runs inside the user's program, so it must not change that program's output, state or exit status.
"""

import atexit
import gc
import hashlib
import math
import os
import signal
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import warp as wp

from warpmill.compiler.child.warp_private.launches import SeenLaunch, watch
from warpmill.ingest.child.arguments import Parameters, size_of
from warpmill.ingest.child.lifting.verified import draft_sources
from warpmill.ingest.child.tapes import Tapes
from warpmill.ingest.recording import RecordedKernel, Recording
from warpmill.ingest.requests import Draft, Lifted
from warpmill.reference.program.snapshot import Header, Place, Snapshot, overlapping

# For each kernel: the most uses that are recorded; and the most launches, and bytes, that differ only in their sizes.
_MAX_USES, _MAX_SIZES, _MAX_BYTES = 64, 32, 64 << 20
# This many of a use's first launches on a tape are watched for overwrites, and then the 64th, 128th and so on.
_FIRST_ON_TAPE = 32
# This many of a use's first launches are recorded, however alike they look.
_FIRST_OF_A_USE = 5
# Views that start more bytes apart than this all count as one pattern of overlap.
_FAR = 64
# The most bytes of a launch that is copied only because it may turn out to be the last of a loop.
_MAX_BYTES_OF_A_STEP = 1 << 18


def start(folder: str, with_inputs: bool, seconds: int) -> None:
    watch(_Recorder(Recording(Path(folder)), with_inputs, seconds))


@dataclass
class _History:
    """A kernel's launches so far. A use is a line of the program with one pattern of overlaps and of gradients."""

    parameters: Parameters
    uses: Counter[Hashable] = field(default_factory=Counter)
    sizes: set[Hashable] = field(default_factory=set)
    # A slot is a file of the recording that holds one launch. A later launch in the same slot replaces it.
    slots: dict[Hashable, int] = field(default_factory=dict)
    copied_bytes: int = 0
    # For each use, its latest integer arguments.
    integers: dict[Hashable, Hashable] = field(default_factory=dict)

    def slot(self, name: Hashable) -> int:
        return self.slots.setdefault(name, len(self.slots))

    def slot_for(self, use: Hashable, sizes: Hashable) -> int | None:
        """Return the slot in which to record a use's latest launch, or None if it is not to be recorded."""
        count, has_room = self.uses[use], self.copied_bytes < _MAX_BYTES
        if has_room and len(self.sizes) < _MAX_SIZES and (use, sizes) not in self.sizes:
            self.sizes.add((use, sizes))
            return self.slot(("sizes", use, sizes))
        if count == 1 or (has_room and 0 < count <= _FIRST_OF_A_USE):
            return self.slot(("first", use, count))
        # The 8th, 16th, 32nd and so on take turns in two slots, since a simulation often starts at rest.
        return self.slot(("later", use, count.bit_length() % 2)) if count.bit_count() == 1 else None


@lru_cache(maxsize=1024)
def _pattern(arrays: tuple[tuple[str, Header], ...]) -> Hashable:
    """Sum up which arrays have gradients, and how they overlap."""
    headers = dict(arrays)
    overlaps = frozenset(
        # Views that start at the same cell behave otherwise than shifted ones, and those than interleaved ones.
        frozenset((path, min(headers[path].span[0] - headers[group[0]].span[0], _FAR)) for path in group)
        for group in overlapping(headers)
        if group[1:]
    )
    return frozenset(path for path, header in arrays if header.grad), overlaps


class _Recorder:
    def __init__(self, recording: Recording, with_inputs: bool, seconds: int) -> None:
        self._recording, self._with_inputs, self._seconds = recording, with_inputs, seconds
        self._histories: dict[str, _History] = {}
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)
        atexit.register(self._safely, self._write_last_steps)

    def _start_afresh(self) -> None:
        """Make the state that a forked process cannot share with its parent."""
        self._lock, self._is_busy, self._tapes = threading.RLock(), False, Tapes(self._recording)
        # By kernel and slot. They change with every launch, and so are written only when the program ends.
        self._last_steps: dict[tuple[str, int], Snapshot] = {}

    def _write_last_steps(self) -> None:
        for (key, slot), snapshot in self._last_steps.items():
            self._recording.add_launch(key, slot, snapshot)

    def _safely(self, action: Callable[..., None], *args: Any) -> None:
        """Run the action, and hide any error from the program. Calls that our own copying causes are ignored."""
        with self._lock:
            if self._is_busy:
                return
            # Warp gives some warnings only once, and the program must still get them.
            self._is_busy, level, wp.config.log_level = True, wp.config.log_level, wp.LOG_ERROR
            try:
                with suppress(Exception):
                    action(*args)
            finally:
                self._is_busy, wp.config.log_level = False, level

    def before_launch(self, launch: SeenLaunch) -> None:
        self._safely(self._record, launch)

    def before_adjoint(self, tape: Any, entry: Any) -> None:
        self._safely(self._tapes.before_adjoint, tape, entry)

    def after_tape(self, tape: Any) -> None:
        self._safely(self._tapes.after_tape, tape)

    def before_write(self, array: Any, what: str, caller: tuple[str, int]) -> None:
        if self._tapes.is_following:
            self._safely(self._note_write, array, what, Place(*caller))

    def _note_write(self, array: Any, what: str, place: Place) -> None:
        array = array.data if isinstance(array, wp.indexedarray) else array
        header = Header(array.ptr, 0, array.shape, array.strides, wp.types.type_size_in_bytes(array.dtype))
        self._tapes.before_step((what, place), [header], on_tape=False)

    def _record(self, launch: SeenLaunch) -> None:
        kernel = launch.kernel
        key = hashlib.sha256(kernel.module.name.encode() + kernel.hash).hexdigest()[:32]
        if key not in self._histories:
            if not self._recording.has_kernel(key):
                self._add_kernel(key, kernel)
            self._histories[key] = _History(Parameters(kernel))
        history = self._histories[key]
        in_graph = launch.device.is_capturing or (launch.stream is not None and launch.stream.is_capturing)
        snapshot = Snapshot(
            place=Place(*launch.caller),
            dim=launch.dim,
            whole_blocks=launch.repeats == launch.block_dim,
            block_dim=launch.block_dim,
            on_tape=launch.tape is not None,
            headers=history.parameters.headers(launch),
            unread="it was launched only while a graph was being captured" if in_graph else "they were not read",
        )
        use = snapshot.place, snapshot.on_tape, in_graph, _pattern(tuple(snapshot.headers.items()))
        if use in history.uses or len(history.uses) < _MAX_USES:
            history.uses[use] += 1
        if self._with_inputs and not in_graph:
            self._record_values(key, launch, snapshot, use)
        elif history.uses[use] == 1:
            self._recording.add_launch(key, history.slot(use), snapshot)

    def _record_values(self, key: str, launch: SeenLaunch, snapshot: Snapshot, use: Hashable) -> None:
        """Copy the launch's arguments if it is to be recorded, or to be watched for overwrites on its tape."""
        history, tapes, headers = self._histories[key], self._tapes, snapshot.headers.values()
        if snapshot.on_tape:
            tapes.forget_replaced(launch.tape)
        if snapshot.on_tape or tapes.is_following:
            writer = f"a launch of `{launch.kernel.func.__name__}`"
            tapes.before_step((writer, snapshot.place), headers, snapshot.on_tape)
        count, integers = history.uses[use], history.parameters.integers(launch)
        slot = history.slot_for(use, (launch.dim, *(header.shape for header in headers), integers))
        # A loop that passes its step as an integer is likeliest to overrun an array in its last step, so keep that.
        is_step = (
            count > 0
            and launch.device.is_cpu
            and history.integers.setdefault(use, integers) != integers
            and sum(math.prod(header.shape) * header.width for header in headers) <= _MAX_BYTES_OF_A_STEP
        )
        if is_step:
            history.integers[use] = integers
        is_due = 0 < count <= _FIRST_ON_TAPE or count.bit_count() == 1
        is_watched = snapshot.is_differentiated and is_due and (count == 1 or tapes.has_room)
        if slot is not None or is_watched or is_step:
            snapshot = history.parameters.with_values(snapshot, launch)
        if slot is not None:
            history.copied_bytes += size_of(snapshot.args)
            self._recording.add_launch(key, slot, snapshot)
        elif is_step:
            self._last_steps[key, history.slot(("last", use))] = snapshot
        if is_watched and snapshot.unread is None:
            tapes.watch(launch.tape, key, snapshot, history.parameters.live_arrays(launch))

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
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        signal.alarm(self._seconds)
