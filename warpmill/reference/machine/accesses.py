"""The log of which lanes touched which rows of a buffer. It stays small for tiles and for long loops."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from warpmill.reference.machine.types import Data

# Repeated accesses are dropped once a log has this many entries, and again whenever it has doubled.
_MOST_REPEATS = 2**18


class Access(NamedTuple):
    """One access by several lanes, each to a row of its own."""

    rows: Data
    lanes: Data
    # For a tile: how far each of its cells is from the lane's row.
    offsets: Data | None = None

    def of_lanes(self, lanes: range) -> "Access":
        own = (self.lanes >= lanes.start) & (self.lanes < lanes.stop)
        return Access(self.rows[own], self.lanes[own], self.offsets)

    def by_cell(self) -> tuple[Data, Data]:
        """Return a row and a lane for each cell that was touched."""
        if self.offsets is None:
            return self.rows, self.lanes
        return (self.rows[:, None] + self.offsets).ravel(), np.repeat(self.lanes, len(self.offsets))

    def touched(self) -> Data:
        """Return the rows that were touched, some perhaps more than once."""
        return self.rows if self.offsets is None else (np.unique(self.rows)[:, None] + self.offsets).ravel()


class Log:
    """The accesses of one kind to one buffer. It keeps neither their order nor how often each was made."""

    def __init__(self) -> None:
        self._accesses: list[Access] = []
        self._size, self._most = 0, _MOST_REPEATS

    def __iter__(self) -> Iterator[Access]:
        # A finished run's log is read many times, and one long access is quicker to read than many short ones.
        if len(self._accesses) > 1 and all(access.offsets is None for access in self._accesses):
            rows, lanes, _ = zip(*self._accesses, strict=True)
            self._accesses = [Access(np.concatenate(rows), np.concatenate(lanes))]
        return iter(self._accesses)

    def add(self, access: Access) -> None:
        self._accesses.append(access)
        self._size += len(access.rows)
        if self._size > self._most:
            self._drop_repeats()

    def _drop_repeats(self) -> None:
        alike: dict[bytes | None, list[Access]] = {}
        for access in self._accesses:
            alike.setdefault(None if access.offsets is None else access.offsets.tobytes(), []).append(access)
        self._accesses = []
        for group in alike.values():
            pairs = np.concatenate([access.rows << 32 | access.lanes for access in group])
            pairs.sort()
            pairs = np.delete(pairs, np.flatnonzero(pairs[1:] == pairs[:-1]))
            self._accesses.append(Access(pairs >> 32, pairs & 0xFFFFFFFF, group[0].offsets))
        self._size = sum(len(access.rows) for access in self._accesses)
        self._most = max(_MOST_REPEATS, 2 * self._size)
