"""Where a tile's cells are kept."""

import numpy as np

from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.memory import Memory
from warpmill.reference.machine.types import Data


def picked(stored: Data, positions: Data) -> Data:
    """Select positions in each lane's row. Either array may have a single row that all lanes share."""
    return np.asarray(stored[np.arange(len(stored))[:, None], positions])


class Storage:
    """A tile's cells in row-major order, for each lane or shared by all."""

    def __init__(self, data: Data, known: Data | None = None) -> None:
        self._data = data
        # Which cells have been set, or None if all have.
        self.known = known
        # Whether nothing else holds `data`, so that a store may change it in place.
        self.private = False
        self.version = 0
        # Set once it is unknown whether Warp has moved the tile's variable to other storage.
        self.stale = False

    @property
    def data(self) -> Data:
        return self._data

    def cell(self, positions: Data) -> Data:
        """Read one cell in each active lane. Its position is given for each lane, or shared by all."""
        return picked(self.data, positions[:, None])[:, 0]

    def write(self, lanes: Lanes, positions: Data, data: Data) -> None:
        count = len(lanes.active)
        if not self.private:
            lanes.spend(self.data[0].size)
            self._data, self.private = np.broadcast_to(self.data, (count, *self.data.shape[1:])).copy(), True
        chosen = np.flatnonzero(lanes.active)
        index = chosen[:, None], positions if len(positions) == 1 else positions[chosen]
        self.data[index] = data if len(data) == 1 else data[chosen]
        if self.known is not None:
            self.known[index] = True
        self.version += 1


class LoadedStorage(Storage):
    """A tile that stays in a copy of the array that it was loaded from, until more than single cells are needed.

    Many lanes may load the same cells and then read one each, and a copy for each lane would take gigabytes.
    """

    def __init__(self, memory: Memory, path: str, cells: Data, rows: Data, offsets: Data) -> None:
        super().__init__(cells.copy())
        self._memory, self._path, self._rows, self._offsets = memory, path, rows, offsets
        self._loaders, self._is_gathered = memory.lanes.active, False

    @property
    def data(self) -> Data:
        if not self._is_gathered:
            self._memory.lanes.spend(self._offsets.size * self._data[0].size)
            self._memory.note_use(self._path, self._loaders, self._rows, self._offsets)
            self._data, self._is_gathered = self._data.take(self._rows[:, None] + self._offsets, axis=0), True
        return self._data

    def cell(self, positions: Data) -> Data:
        if self._is_gathered:
            return super().cell(positions)
        rows = self._rows + self._offsets[positions]
        self._memory.note_use(self._path, self._memory.lanes.active, rows, None)
        return self._data.take(rows, axis=0)
