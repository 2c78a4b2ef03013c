"""The arrays of a run: loads, stores and atomics, with checks for bounds and races."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.types import Data, Leaf, working_dtype

BEYOND_END = "an index past the end of an array"
ATOMICS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


class Buffer:
    """One leaf of an array, in all trials: a row for each cell of each trial."""

    def __init__(self, leaf: Leaf, data: Data) -> None:
        self.type, self.full_shape = leaf.type, data.shape
        self.cells = np.array(data, working_dtype(leaf.type), order="C").reshape(-1, *leaf.type.shape)
        # The rows touched, and by which threads, for each kind of access.
        self.log: dict[str, list[tuple[Data, Data]]] = {}
        self.written = np.zeros(len(self.cells), bool)
        self.read_before_writing = np.zeros(len(self.cells), bool)
        self.read_after_writing = np.zeros(len(self.cells), bool)

    @property
    def data(self) -> Data:
        return self.cells.reshape(self.full_shape)

    def races(self) -> Data:
        """Rows that two threads touch, unless both only read or both apply the same atomic."""
        lowest, highest = np.full(len(self.cells), np.iinfo(np.int64).max), np.full(len(self.cells), -1)
        kinds = np.zeros(len(self.cells), int)
        for kind, accesses in self.log.items():
            rows, threads = (np.concatenate(column) for column in zip(*accesses, strict=True))
            np.minimum.at(lowest, rows, threads)
            np.maximum.at(highest, rows, threads)
            kinds[rows] += 2 if kind == "store" else 1
        return (lowest < highest) & (kinds > 1)


class Memory:
    def __init__(self, lanes: Lanes, leaves: Sequence[Leaf], args: Mapping[str, Data]) -> None:
        self.lanes = lanes
        self.buffers = {leaf.path: Buffer(leaf, args[leaf.path]) for leaf in leaves if leaf.rank}
        self.shapes = {leaf.array: args[leaf.path].shape[1 : 1 + leaf.rank] for leaf in leaves if leaf.rank}
        # For an array and axis that some trial overran: the length that each trial would need.
        self.wanted: dict[tuple[str, int], Data] = {}
        # For each handle that the kernel used, what it took it for.
        self.handles: dict[int, str] = {}

    def shape_of(self, path: str) -> tuple[int, ...]:
        return self.shapes[path]

    def rows(self, path: str, indices: Sequence[Data]) -> Data:
        lanes, shape = self.lanes, self.shape_of(path)
        flat = np.zeros(1, np.int64)
        for axis, (index, length) in enumerate(zip(indices, shape, strict=True)):
            index = index.astype(np.int64)
            if index.min() < 0 or index.max() >= length:
                self._overrun(path, axis, index, length)
                index = np.clip(index, 0, length - 1)
            flat = flat * length + index
        return np.asarray(lanes.trial * math.prod(shape) + flat)

    def _overrun(self, path: str, axis: int, index: Data, length: int) -> None:
        lanes = self.lanes
        if not lanes.exact:
            lanes.fault("a negative index", index < 0)
            lanes.fault(BEYOND_END, index >= length)
            needed = np.where(lanes.active, index + 1, 0).reshape(lanes.trials, -1).max(axis=1)
            self.wanted[path, axis] = np.maximum(needed, self.wanted.get((path, axis), 0))

    def _note(self, buffer: Buffer, kind: str, rows: Data) -> None:
        if self.lanes.exact:
            return
        rows = rows[self.lanes.active]
        buffer.log.setdefault(kind, []).append((rows, self.lanes.thread[self.lanes.active]))
        if kind != "load":
            buffer.written[rows] = True
        else:
            changed = buffer.written[rows]
            buffer.read_after_writing[rows[changed]] = True
            buffer.read_before_writing[rows[~changed]] = True

    def load(self, path: str, rows: Data, observed: bool = True) -> Data:
        buffer = self.buffers[path]
        if observed:
            self._note(buffer, "load", rows)
        if buffer.type.is_float:
            self.lanes.narrowest_float = min(self.lanes.narrowest_float, buffer.type.dtype.itemsize)
        return np.asarray(buffer.cells[rows])

    def _active(self, data: Data) -> Data:
        return data if len(data) == 1 else data[self.lanes.active]

    def store(self, path: str, rows: Data, data: Data) -> None:
        self._note(self.buffers[path], "store", rows)
        self.buffers[path].cells[rows[self.lanes.active]] = self._active(data)

    def atomic(self, name: str, path: str, rows: Data, data: Data) -> None:
        buffer = self.buffers[path]
        self._note(buffer, "add" if name == "sub" else name, rows)
        ATOMICS[name].at(buffer.cells, rows[self.lanes.active], self._active(data))

    def find_races(self) -> None:
        racing = np.zeros(self.lanes.trials, bool)
        for buffer in self.buffers.values():
            if set(buffer.log) - {"load"}:
                racing |= buffer.races().reshape(self.lanes.trials, -1).any(axis=1)
        if racing.any():
            self.lanes.faults["threads that race for a cell"] = racing
