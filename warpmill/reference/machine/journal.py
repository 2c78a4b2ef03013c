"""A memory that can tell which lanes wrote to a cell while an expression was being evaluated."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from warpmill.reference.machine.memory import Buffer, Memory
from warpmill.reference.machine.types import Data


@dataclass(eq=False)
class Watch:
    """One cell for each lane, and whether that lane itself has written to it."""

    # None for a captured program's array, which lives in no buffer. No write to it is seen.
    buffer: Buffer | None
    rows: Data
    written: Data = field(default_factory=lambda: np.zeros(1, bool))


class WatchedMemory(Memory):
    _watches: tuple[Watch, ...] = ()

    @contextmanager
    def watching(self, path: str, rows: Data) -> Iterator[Watch]:
        """Watch each lane's row of an array inside a `with` block."""
        outer = self._watches
        self._watches = (*outer, Watch(self._all_buffers.get(path), rows))
        try:
            yield self._watches[-1]
        finally:
            self._watches = outer

    def _note(self, buffer: Buffer, kind: str, rows: Data, offsets: Data | None = None) -> None:
        for watch in self._watches:
            if kind != "load" and watch.buffer is buffer:
                watch.written = watch.written | (self.lanes.active & (rows == watch.rows))
        super()._note(buffer, kind, rows, offsets)
