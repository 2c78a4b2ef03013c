"""The arrays of a run: loads, stores and atomics, with checks for bounds and races."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np

from warpmill.reference.machine.accesses import Access, Log
from warpmill.reference.machine.handles import is_handle
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.per_lane import any_of, spread
from warpmill.reference.machine.types import (
    DIGITS,
    HANDLE,
    MOST_DIGITS,
    Alias,
    Array,
    Data,
    Leaf,
    Struct,
    Tensor,
    UnsupportedError,
    leaves,
    working_dtype,
)
from warpmill.reference.machine.values import Value

BEYOND_END = "an index past the end of an array"
RACE = "threads that race for a cell"
# Not a kind of access of its own: it stands for the loads in `Buffer.used`.
USE = "use"
_MOST_RECENT_ROWS = 8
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
    """The storage for one leaf of an array. It has a row for each cell of each trial."""

    def __init__(self, leaf: Leaf, data: Data, is_local: bool = False) -> None:
        # No other thread can touch a local array, so its accesses are not logged.
        self.is_local = is_local
        self.type, self.full_shape = leaf.type, data.shape
        self.digits = DIGITS.get(leaf.type.dtype, MOST_DIGITS)
        self.cells = np.array(data, working_dtype(leaf.type), order="C").reshape(-1, *leaf.type.shape)
        # For each kind of access ("load", "store" or an atomic), the rows that were touched and the lanes that did so.
        self.log: dict[str, Log] = {}
        # The loads whose values were used. A kernel may load a large tile and read only a few of its cells.
        self.used = Log()
        self.written = np.zeros(len(self.cells), bool)
        # Whether any of `written` is set.
        self.is_written = False
        self.read_before_writing = np.zeros(len(self.cells), bool)
        # Whether any cell was ever given two different values.
        self.stores_differ = False

    @property
    def data(self) -> Data:
        return self.cells.reshape(self.full_shape)

    @property
    def shape(self) -> tuple[int, ...]:
        """The array's shape in one trial, without the axes of a cell."""
        return self.full_shape[1 : len(self.full_shape) - len(self.type.shape)]

    def lanes_at(self, index: tuple[int, ...]) -> list[int]:
        """List, in order, the first trial's lanes that touch the cell of a number."""
        rows, lanes = self.accesses(self.log)
        return sorted(set(lanes[rows == np.ravel_multi_index(index[: len(self.shape)], self.shape)].tolist()))

    def accesses(self, kinds: Iterable[str], among: range | None = None) -> tuple[Data, Data]:
        """Return the rows that had these kinds of access, and the lanes that made them. `among` limits the lanes."""
        logged = (access for kind in kinds for access in (self.used if kind == USE else self.log.get(kind, ())))
        found = [(access if among is None else access.of_lanes(among)).by_cell() for access in logged]
        if len(found) == 1:
            return found[0]
        rows, lanes = (np.concatenate(column) for column in zip(*found or [(np.zeros(0, int),) * 2], strict=True))
        return rows, lanes

    def may_race(self) -> bool:
        """Tell whether several threads touch one cell, other than only by loads or only by one kind of atomic."""
        if len(self.log) < 2 and "store" not in self.log:
            return False
        rows, lanes = self.accesses(self.log)
        last = np.empty(len(self.cells), lanes.dtype)
        last[rows] = lanes
        return any_of(last[rows] != lanes)

    def shared_rows(self) -> tuple[Data, Data]:
        """Return two masks of the rows that several threads touch: those with a race, and those that get a store."""
        lowest, highest = np.full(len(self.cells), np.iinfo(np.int64).max), np.full(len(self.cells), -1)
        kinds, stored = np.zeros(len(self.cells), int), np.zeros(len(self.cells), bool)
        for kind in self.log:
            rows, lanes = self.accesses([kind])
            np.minimum.at(lowest, rows, lanes)
            np.maximum.at(highest, rows, lanes)
            kinds[rows] += 1
            stored[rows] |= kind == "store"
        shared = lowest < highest
        return shared & ((kinds > 1) | (stored & self.stores_differ)), shared & stored


class Memory:
    # Whether a slice or a negative index has counted from the end of an array.
    counted_from_an_end = False

    def __init__(
        self, lanes: Lanes, leaves: Sequence[Leaf], args: Mapping[str, Data], aliases: Mapping[str, Alias]
    ) -> None:
        self.lanes, self._aliases = lanes, aliases
        self.buffers = {leaf.path: Buffer(leaf, args[leaf.path]) for leaf in leaves if leaf.rank}
        self.shapes = {leaf.array: args[leaf.path].shape[1 : 1 + leaf.rank] for leaf in leaves if leaf.rank}
        # These also hold the threads' local arrays, whose first axis is the thread.
        self._all_buffers, self._all_shapes = dict(self.buffers), dict(self.shapes)
        for leaf in (leaf for leaf in leaves if leaf.array in aliases):
            alias = aliases[leaf.array]
            self._all_shapes[leaf.array] = alias.shape
            self._all_buffers[leaf.path] = self.buffers[alias.storage + leaf.path.removeprefix(leaf.array)]
        # The arrays that the kernel asked for their lengths, or for whether they are there.
        self.measured: set[str] = set()
        # While lanes are split for a tile's cells: into how many each is. Accesses are logged under the whole lane.
        self.cells_of_a_lane = 1
        # The rows that `rows` has lately found, by the shape and the indices' ids. The indices are kept alive too.
        self._recent_rows: dict[tuple[object, ...], tuple[Data, Sequence[Data]]] = {}
        self._allocations: dict[Hashable, str] = {}
        # For each array and axis that some trial overran, the length that each trial would need.
        self.needed_lengths: dict[tuple[str, int], Data] = {}
        # The trials in which threads store the same float to one cell. That is no race, but its gradient is undefined.
        self.stores_a_float_twice = np.zeros(lanes.trials, bool)
        # For each handle that the kernel used, the kind of geometry that it was used as.
        self.handles: dict[int, str] = {}
        # The handles that the kernel did arithmetic on. That cannot be checked, since real handles are other numbers.
        self._used_in_arithmetic: set[int] = set()

    def allocate(self, site: Hashable, cell: Tensor | Struct, shape: tuple[int, ...], fill: float) -> str:
        """Allocate a local array for each active lane, and return its path."""
        lanes = self.lanes
        path = self._allocations.setdefault((site, cell, shape), f"#{len(self._allocations)}")
        self._all_shapes[path] = (lanes.threads, *shape)
        for leaf in leaves(path, Array(cell, 1 + len(shape))):
            if leaf.path not in self._all_buffers:
                blank = np.zeros((lanes.trials, lanes.threads, *shape, *leaf.type.shape))
                self._all_buffers[leaf.path] = Buffer(leaf, blank, is_local=True)
            cells = self._all_buffers[leaf.path].cells
            cells.reshape(len(lanes.active), -1)[lanes.active] = np.array(fill).astype(cells.dtype)
        return path

    def shape_of(self, path: str) -> tuple[int, ...]:
        return self._all_shapes[path]

    def rows(self, path: str, indices: Sequence[Data]) -> Data:
        """Turn each lane's indices into a row of the buffer. An index out of bounds is a fault, and is clamped."""
        shape, given = self._all_shapes[path], (self.lanes.trial, *indices)
        if path in self._aliases:
            return self._checked_rows(path, indices)
        # Most kernels index several arrays of one shape by the same variables.
        key = (shape, *map(id, given))
        if key not in self._recent_rows:
            try:
                rows = np.ravel_multi_index(given, (self.lanes.trials, *shape))
            except (ValueError, TypeError):
                return self._checked_rows(path, indices)
            # A tile's rows are many, and are not asked for again.
            if len(self._recent_rows) == _MOST_RECENT_ROWS or self.lanes.tiled:
                self._recent_rows.clear()
            self._recent_rows[key] = rows, given
        return self._recent_rows[key][0]

    def _checked_rows(self, path: str, indices: Sequence[Data]) -> Data:
        """Find the rows of an alias, or of indices that may be negative or out of bounds."""
        lanes, shape, alias = self.lanes, self._all_shapes[path], self._aliases.get(path)
        if 0 in shape:
            raise UnsupportedError("an access to an array without cells")
        flat = lanes.trial if alias is None else lanes.trial * math.prod(self.shapes[alias.storage]) + alias.offset
        for axis, (index, length) in enumerate(zip(indices, shape, strict=True)):
            index = index.astype(np.int64, copy=False)
            # As unsigned, a negative index is too large as well.
            if any_of(index.view(np.uint64) >= length):
                self._overrun(path, axis, index, length)
                index = np.minimum(np.maximum(np.where(index < 0, index + length, index), 0), length - 1)
            flat = flat * length + index if alias is None else flat + index * alias.strides[axis]
        return flat

    def box(self, path: str, starts: Sequence[Data], lengths: Sequence[int]) -> tuple[Data, Data]:
        """Locate a box of cells: return the row of each lane's last cell, and every cell's offset from that.

        A box that reaches past the array's end is a fault, and is moved and squeezed to fit.
        """
        shape, alias = self.shape_of(path), self._aliases.get(path)
        rows = self.rows(path, [start + length - 1 for start, length in zip(starts, lengths, strict=True)])
        strides = alias.strides if alias else [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        offsets = np.zeros(1, np.int64)
        for length, most, stride in zip(lengths, shape, strides, strict=True):
            offsets = (offsets[:, None] - stride * np.minimum(np.arange(length)[::-1], most - 1)).ravel()
        return rows, offsets

    def _overrun(self, path: str, axis: int, index: Data, length: int) -> None:
        lanes = self.lanes
        if any_of(lanes.active & (index < 0)):
            self.counted_from_an_end = True
            lanes.note_negative_indices(index)
            lanes.fault("an index before the start of an array", index < -length)
        if lanes.exact:
            return
        lanes.fault(BEYOND_END if path in self.shapes else "an index past the end of a local array", index >= length)
        if path in self.shapes:
            needed = np.where(lanes.active, index + 1, 0).reshape(lanes.trials, -1).max(axis=1)
            self.needed_lengths[path, axis] = np.maximum(needed, self.needed_lengths.get((path, axis), 0))

    def note_use(self, path: str, among: Data, rows: Data, offsets: Data | None) -> None:
        """Record that the lanes in a mask use these cells of a box that they loaded."""
        if not self.lanes.exact:
            self._all_buffers[path].used.add(Access(rows[among], np.flatnonzero(among), offsets))

    def _note(self, buffer: Buffer, kind: str, rows: Data, offsets: Data | None = None) -> None:
        if self.lanes.exact:
            return
        (lanes,) = self.lanes.active.nonzero()
        own = rows if len(lanes) == len(rows) else rows[lanes]
        access = Access(own, lanes // self.cells_of_a_lane if self.cells_of_a_lane > 1 else lanes, offsets)
        if not buffer.is_local:
            if kind not in buffer.log:
                buffer.log[kind] = Log()
            buffer.log[kind].add(access)
            if kind == "load" and offsets is None:
                buffer.used.add(access)
        rows = access.touched()
        if kind != "load":
            buffer.written[rows] = True
            buffer.is_written |= len(rows) > 0
        elif buffer.is_written:
            buffer.read_before_writing[rows[~buffer.written[rows]]] = True
        else:
            buffer.read_before_writing[rows] = True

    def load(self, path: str, rows: Data, observed: bool = True) -> Data:
        return self.cells_to_load(path, rows, observed=observed).take(rows, axis=0)

    def cells_to_load(self, path: str, rows: Data, offsets: Data | None = None, observed: bool = True) -> Data:
        """Record a load of these rows, or of a box, and return all of the buffer's cells for the caller to index."""
        buffer = self._all_buffers[path]
        if observed and not self.lanes.exact:
            self._note(buffer, "load", rows, offsets)
        if buffer.digits < self.lanes.fewest_digits:
            self.lanes.fewest_digits = buffer.digits
        return buffer.cells

    def _active(self, data: Data) -> Data:
        """Select the active lanes' entries, unless all lanes share one."""
        lanes = self.lanes
        return data if len(data) == 1 or lanes.active is lanes.everyone else data.compress(lanes.active, axis=0)

    def _active_rows(self, rows: Data) -> Data:
        return rows if self.lanes.active is self.lanes.everyone else rows[self.lanes.active]

    def store(self, path: str, rows: Data, data: Data) -> None:
        buffer, own, data = self._all_buffers[path], self._active_rows(rows), self._active(data)
        watching = not (self.lanes.exact or buffer.stores_differ)
        if watching and buffer.is_written:
            buffer.stores_differ = any_of((buffer.cells[own] != data)[buffer.written[own]])
        self._note(buffer, "store", rows)
        buffer.cells[own] = data
        if watching:
            buffer.stores_differ |= any_of(buffer.cells.take(own, axis=0) != data)

    def atomic(self, name: str, path: str, rows: Data, data: Data) -> None:
        buffer, adds = self._all_buffers[path], name in ("add", "sub")
        self._note(buffer, "add" if adds else name, rows)
        if adds and self.lanes.noise is not None:
            data = self.lanes.jittered(buffer.type, np.broadcast_to(data, (len(rows), *data.shape[1:])))
        if adds and self.lanes.turns is not None and not buffer.type.is_float:
            self.lanes.turns.note(path, rows, data if name == "add" else -data, self.lanes.active)
        ATOMICS[name].at(buffer.cells, self._active_rows(rows), self._active(data))

    def fetch_and_add(self, path: str, rows: Data, data: Data) -> Data:
        """Add atomically, and return the old value that each lane finds in its cell."""
        lanes, buffer = self.lanes, self._all_buffers[path]
        found, lanes.read_a_counter = buffer.cells[rows], True
        if lanes.turns is not None:
            found = lanes.turns.found(path, rows, found)
        else:
            order = np.lexsort((lanes.thread, rows))
            added = np.where(spread(lanes.active, data), data, 0).astype(found.dtype)[order]
            before = np.cumsum(added, axis=0, dtype=found.dtype) - added
            found[order] += before - before[np.searchsorted(rows[order], rows[order])]
        self.atomic("add", path, rows, data)
        return np.asarray(found)

    def note_arithmetic(self, values: Iterable[Value]) -> None:
        for value in values:
            if isinstance(value, Numeric) and value.type.dtype == HANDLE.dtype and not self.lanes.exact:
                data = value.in_every_lane(self.lanes)[self.lanes.active]
                self._used_in_arithmetic.update(data[is_handle(data)].tolist())

    def check_handles(self) -> None:
        if self._used_in_arithmetic & self.handles.keys():
            raise UnsupportedError("arithmetic on the id of a mesh, BVH or hash grid")

    def find_races(self) -> None:
        lanes = self.lanes
        for buffer in self.buffers.values():
            if buffer.may_race():
                racing, agreeing = buffer.shared_rows()
                if racing.any():
                    rows, touching = buffer.accesses(buffer.log)
                    lanes.faults[RACE] = lanes.faults.get(RACE, lanes.nobody).copy()
                    lanes.faults[RACE][touching[racing[rows]]] = True
                if buffer.type.is_float:
                    self.stores_a_float_twice |= agreeing.reshape(lanes.trials, -1).any(axis=1)
