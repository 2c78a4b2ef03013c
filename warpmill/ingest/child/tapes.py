"""Notices, inside the captured program, when arrays of a launch on a tape change before its adjoint has run.

Arrays are compared by their values, before and after each launch, copy or fill that could reach them. Whether a change
does harm is for the reference to decide, once the program has ended.
"""

import weakref
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpmill.ingest.child.arguments import copy_cells, fields, size_of
from warpmill.ingest.recording import RecordedOverwrite, Recording
from warpmill.reference.program.snapshot import Header, Overwritten, Place, Snapshot

Writer = tuple[str, Place | None]
_UNSEEN: Writer = ("code outside Warp's launches and copies", None)
# The most bytes of copies that are held for all tapes, and that are stored for one kernel.
_MAX_HELD, _MAX_STORED = 256 << 20, 64 << 20
# A tape that has ended may never be run backward, so only this many more launches and copies are followed.
_STEPS_AFTER_TAPE = 256


class _Followed:
    """An array with its latest values, and for each cell what changed it last."""

    def __init__(self, array: Any, header: Header) -> None:
        # A weak reference leaves the array's life as it is, and says when its memory may no longer be read.
        self.array, self.cell, self.header, self.span = weakref.ref(array), array.dtype, header, header.span
        self.cells = copy_cells(header, array.dtype, array.device)
        self.writers = [_UNSEEN]
        self.writer_of = np.zeros(self.cells.shape[: len(header.shape)], np.int16)

    def differs_from(self, cells: NDArray[Any]) -> NDArray[np.bool_]:
        """Mark the cells whose bits are not those in an earlier copy."""
        changed = np.zeros(self.writer_of.shape, bool)
        for (*_, now), (*_, then) in zip(fields("", self.cells), fields("", cells), strict=True):
            bits = f"u{now.itemsize}"
            changed |= (now.view(bits) != then.view(bits)).reshape(*changed.shape, -1).any(axis=-1)
        return changed

    def refresh(self, writer: Writer) -> None:
        """Copy the array again, and note this writer for each cell that has changed."""
        array = self.array()
        if array is None or array.device.is_capturing:
            return
        cells = copy_cells(self.header, array.dtype, array.device)
        if cells.tobytes() != self.cells.tobytes():
            if writer not in self.writers:
                self.writers.append(writer)
            self.cells, cells = cells, self.cells
            self.writer_of[self.differs_from(cells)] = self.writers.index(writer)


@dataclass(kw_only=True, eq=False)
class _Watched:
    """A launch on a tape whose adjoint has not run yet."""

    key: str
    number: int
    # Its position in the tape's `launches`.
    position: int
    snapshot: Snapshot
    arrays: dict[str, _Followed]
    # The arrays as the launch left them.
    left: dict[str, NDArray[Any]] = field(default_factory=dict)
    is_stored: bool = False


class Tapes:
    """Follows the arrays of launches on tapes, and records those that change before their adjoint runs."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._count, self._stored = recording, 0, Counter[str]()
        self._watched = weakref.WeakKeyDictionary[Any, list[_Watched]]()
        self._followed = weakref.WeakValueDictionary[Header, _Followed]()
        # The latest step, which has run by the time of the next: what it was, and the arrays that it could reach.
        self._writer, self._reached = _UNSEEN, list[_Followed]()
        self._newest: _Watched | None = None
        self._steps_left = 0

    @property
    def is_following(self) -> bool:
        return bool(self._followed)

    @property
    def has_room(self) -> bool:
        return sum(2 * size_of(each.snapshot.args) for own in self._watched.values() for each in own) < _MAX_HELD

    def _settle(self) -> None:
        """Copy the arrays that the latest step could reach, and note that step as the writer of what has changed."""
        reached, newest, self._reached, self._newest = self._reached, self._newest, [], None
        for followed in reached:
            followed.refresh(self._writer)
        if newest is not None:
            newest.left = {path: followed.cells for path, followed in newest.arrays.items()}

    def before_step(self, writer: Writer, headers: Collection[Header], on_tape: bool) -> None:
        """Note a launch, copy or fill that is about to run, and may change these arrays."""
        settled = self._reached
        self._settle()
        self._steps_left = _STEPS_AFTER_TAPE if on_tape else self._steps_left - 1
        if self._steps_left < 0:
            return
        self._writer, spans = writer, [header.span for header in headers]
        for followed in self._followed.values():
            if any(low < followed.span[1] and followed.span[0] < high for low, high in spans):
                self._reached.append(followed)
                if followed not in settled:
                    followed.refresh(_UNSEEN)

    def watch(self, tape: Any, key: str, snapshot: Snapshot, arrays: Iterable[tuple[str, Any]]) -> None:
        """Follow the arrays of the launch that `before_step` has just announced."""
        own = {}
        for path, array in arrays:
            header = snapshot.headers[path]
            followed = self._followed.get(header)
            if followed is None or followed.array() is None or followed.cell is not array.dtype:
                followed = self._followed[header] = _Followed(array, header)
                self._reached.append(followed)
            own[path] = followed
        self._count, position = self._count + 1, len(tape.launches)
        self._newest = _Watched(key=key, number=self._count, position=position, snapshot=snapshot, arrays=own)
        self._watched.setdefault(tape, []).append(self._newest)

    def forget_replaced(self, tape: Any) -> None:
        """Stop watching the launches that are no longer on a tape, as after its `reset`."""
        watched = self._watched.get(tape, [])
        while watched and watched[-1].position >= len(tape.launches):
            watched.pop()

    def after_tape(self, tape: Any) -> None:
        """Store what has changed so far, since the backward pass may never run."""
        self._settle()
        self.forget_replaced(tape)
        watched = self._watched.get(tape, [])
        for followed in {followed for each in watched for followed in each.arrays.values()}:
            followed.refresh(_UNSEEN)
        for each in watched:
            self._store(each)

    def before_adjoint(self, tape: Any, entry: Any) -> None:
        """Store what the adjoint really finds, in place of what was there when the tape ended."""
        self._settle()
        watched = self._watched.get(tape, [])
        for each in watched[::-1]:
            if each.position < len(tape.launches) and tape.launches[each.position] is entry:
                watched.remove(each)
                for followed in each.arrays.values():
                    followed.refresh(_UNSEEN)
                self._store(each)

    def _store(self, watched: _Watched) -> None:
        changes = {}
        for path, left in watched.left.items():
            followed = watched.arrays[path]
            if followed.cells is not left and (changed := followed.differs_from(left)).any():
                values = {leaf: data for leaf, _, data in fields(path, followed.cells)}
                changes[path] = Overwritten(values, np.where(changed, followed.writer_of, -1), followed.writers)
        if changes and (watched.is_stored or self._stored[watched.key] < _MAX_STORED):
            self._stored[watched.key] += 0 if watched.is_stored else 2 * size_of(watched.snapshot.args)
            self._recording.set_overwrite(watched.key, watched.number, RecordedOverwrite(watched.snapshot, changes))
            watched.is_stored = True
        elif watched.is_stored:
            self._recording.set_overwrite(watched.key, watched.number, None)
