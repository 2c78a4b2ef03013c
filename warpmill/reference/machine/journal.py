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

    def _watch_write(self, path: str, rows: Data) -> None:
        for watch in self._watches:
            if watch.buffer is self._all_buffers[path]:
                watch.written = watch.written | (self.lanes.active & (rows == watch.rows))

    def store(self, path: str, rows: Data, data: Data) -> None:
        self._watch_write(path, rows)
        super().store(path, rows, data)

    def atomic(self, name: str, path: str, rows: Data, data: Data) -> None:
        self._watch_write(path, rows)
        super().atomic(name, path, rows, data)
