"""Load tiles from arrays, and store them to arrays."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.builtins.tiles.elementwise import joined, lane_for_each_cell, split
from warpmill.reference.builtins.tiles.storage import LoadedStorage
from warpmill.reference.builtins.tiles.value import Tile, new_tile
from warpmill.reference.machine.arrays import Axis, Cell, View, Window
from warpmill.reference.machine.numeric import Numeric, constant, fixed_shape, integers, items_of, numeric, whole_number
from warpmill.reference.machine.per_lane import spread
from warpmill.reference.machine.types import Data, Tensor, UnsupportedError
from warpmill.reference.machine.values import Value

_BEFORE_START = "a tile that starts before its array"
# A tile is loaded lazily if it has this many cells, and if the array is at most this many times all lanes' tiles.
_LEAST_LAZY_CELLS, _MOST_COPIED = 64, 4


class _Region:
    """The cells of an array that a tile covers.

    Warp reads zeros past an array's end and drops stores there. Here that is a fault, which makes the search grow the
    array. Before the start it checks only the indexed forms, for which a negative index means padding.
    """

    def __init__(self, call: Call, array: View, shape: tuple[int, ...], offset: Value | None) -> None:
        starts = items_of(offset) if offset else (constant(0),) * len(shape)
        if not isinstance(array.type.cell, Tensor):
            raise UnsupportedError("a tile of structs")
        if not len(starts) == len(shape) == array.type.rank:
            raise UnsupportedError("a tile with another number of axes than its array")
        self._call, self._array, self._shape, self._cell = call, array, shape, array.type.cell
        self._lanes, self._count, self._size = call.lanes, len(call.lanes.active), math.prod(shape)
        self._starts = [numeric(start).data.astype(np.int64)[:, None] for start in starts]
        # For each axis, how far each cell is from the start.
        self._steps = [steps[None] for steps in np.unravel_index(np.arange(self._size), shape)]
        self._padded = False

    def through(self, indices: Tile, axis: Value | None) -> "_Region":
        along = whole_number(axis) if axis else 0
        if along < 0:
            raise UnsupportedError("a negative axis of an indexed tile")
        self._steps[along], self._padded = indices.flat()[:, self._steps[along][0]], True
        return self

    def _split(self, data: Data) -> Data:
        return split(data, self._count, self._size)

    def _split_axis(self, axis: Axis) -> Axis:
        if isinstance(axis, Window):
            return Window(*(self._split(part[:, None]) for part in axis))
        return None if axis is None else self._split(axis[:, None])

    @contextmanager
    def _cells(self) -> Iterator[Cell]:
        lanes = self._lanes
        with lane_for_each_cell(lanes, self._size):
            indices = [self._split(start + steps) for start, steps in zip(self._starts, self._steps, strict=True)]
            for index in indices:
                if self._padded:
                    lanes.active = lanes.active & (index >= 0)
                else:
                    lanes.fault(_BEFORE_START, index < 0)
            array = replace(self._array, axes=tuple(map(self._split_axis, self._array.axes)))
            cells = array.cell(lanes, tuple(integers(np.maximum(index, 0)) for index in indices))
            self._call.memory.cells_of_a_lane = self._size
            yield cells
            self._call.memory.cells_of_a_lane = 1

    def _load_box(self) -> Tile:
        """Load a tile whose cells lie in the same pattern for every lane, which needs no index for each cell."""
        memory, path = self._call.memory, self._array.path
        for start in self._starts:
            self._lanes.fault(_BEFORE_START, start < 0)
        moving = zip((np.maximum(start[:, 0], 0) for start in self._starts), self._shape, strict=True)
        axes = [(axis, 1) if isinstance(axis, np.ndarray) else next(moving) for axis in self._array.axes]
        rows, offsets = memory.box(path, [start for start, _ in axes], [length for _, length in axes])
        cells = memory.cells_to_load(path, rows, offsets)
        if self._size < _LEAST_LAZY_CELLS or len(cells) > _MOST_COPIED * len(rows) * self._size:
            self._lanes.spend(self._size * cells[0].size)
            memory.note_use(path, self._lanes.active, rows, offsets)
            data = cells.take(rows[:, None] + offsets, axis=0)
            return new_tile(self._lanes, self._cell, data.reshape(len(data), *self._shape, *self._cell.shape))
        self._lanes.spend(cells.size // len(rows))
        storage, positions = LoadedStorage(memory, path, cells, rows, offsets), np.arange(self._size)
        return Tile(lanes=self._lanes, cell=self._cell, storage=storage, positions=positions.reshape(1, *self._shape))

    def load(self) -> Tile:
        is_sliced = any(isinstance(axis, Window) for axis in self._array.axes)
        if self._array.path in self._call.memory.shapes and not (self._padded or is_sliced):
            return self._load_box()
        with self._cells() as cells:
            data = numeric(cells.loaded()).data
            if self._padded:
                data = np.where(spread(self._lanes.active, data), data, np.zeros(1, data.dtype))
        data = joined(data, self._size)
        return new_tile(self._lanes, self._cell, data.reshape(len(data), *self._shape, *self._cell.shape))

    def _forbid_repeats(self) -> None:
        """Record a fault where the indices name one cell twice, since a block's threads would race for it."""
        if self._padded and not self._lanes.exact:
            indices = np.broadcast_arrays(*map(np.add, self._starts, self._steps))
            keys = np.zeros(1, np.int64)
            for index in indices:
                keys = keys * (int(index.max(initial=0)) + 1) + index
            keys = np.sort(np.where(np.min(indices, axis=0) < 0, -1 - np.arange(self._size), keys), axis=1)
            self._lanes.fault("a tile's indices that name one cell twice", keys[:, 1:] == keys[:, :-1])

    def put(self, tile: Tile) -> Tile | None:
        """Store the tile, or add it atomically and return the old values if they are used."""
        data, old = self._split(tile.flat()), None
        if "atomic" not in self._call.name:
            self._forbid_repeats()
            with self._cells() as cells:
                cells.store(Numeric(self._cell, data))
            return None
        if self._call.result_is_used:
            self._forbid_repeats()
            self._lanes.without_gradient = "Warp gives no gradient for the tile that an atomic addition returns"
            old = self.load()
        with self._cells() as cells:
            self._call.memory.atomic("add", cells.path, cells.rows, data)
        return old


@builtin("tile_load")
def _load(call: Call, a: View, shape: Value, offset: Value | None = None, *_rest: Value, **_hints: Value) -> Tile:
    return _Region(call, a, fixed_shape(shape), offset).load()


@builtin("tile_store", "tile_atomic_add")
def _store(call: Call, a: View, t: Tile, offset: Value | None = None, *_rest: Value, **_hints: Value) -> Tile | None:
    return _Region(call, a, t.shape, offset).put(t)


@builtin("tile_load_indexed")
def _gather(
    call: Call,
    a: View,
    indices: Tile,
    shape: Value,
    offset: Value | None = None,
    axis: Numeric | None = None,
    storage: Value | None = None,
) -> Tile:
    return _Region(call, a, fixed_shape(shape), offset).through(indices, axis).load()


@builtin("tile_store_indexed", "tile_atomic_add_indexed")
def _scatter(
    call: Call, a: View, indices: Tile, t: Tile, offset: Value | None = None, axis: Numeric | None = None
) -> Tile | None:
    return _Region(call, a, t.shape, offset).through(indices, axis).put(t)
