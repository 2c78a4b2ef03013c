"""The tile as a value: a window on storage that it may share with views, and with helpers that it is passed to."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from warpmill.reference.builtins.tiles.storage import Storage, picked
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Group, Numeric, constant, fixed_slice, numeric
from warpmill.reference.machine.per_lane import spread
from warpmill.reference.machine.types import Data, Tensor, UnsupportedError, working_dtype
from warpmill.reference.machine.values import Key, Part, Place, Slice, Static, Value

_AMBIGUOUS = "a tile that is shared with a view or a helper, and assigned again in a branch or a loop"


@dataclass(eq=False, kw_only=True)
class Tile(Value):
    is_reference = True
    lanes: Lanes
    cell: Tensor
    storage: Storage
    # Where each cell lies in the storage, for each lane or shared by all.
    positions: Data
    is_view: bool = False
    # False where Warp's own storage may be in another order, as it is for whatever is made from a transpose.
    row_major: bool = True
    # Whether several cells share one position.
    broadcast: bool = False
    # For a tile that Warp may hold as a view or as a copy: the versions of storage at which the two are equal.
    snapshot_of: tuple[tuple[Storage, int], ...] = ()
    # The view that its variable was last given, and in which lanes.
    latest: "tuple[Tile, Data] | None" = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.positions.shape[1:]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def _is_ambiguous(self) -> bool:
        return self.storage.stale or any(source.version != version for source, version in self.snapshot_of)

    def _flat_positions(self) -> Data:
        if self._is_ambiguous:
            raise UnsupportedError(_AMBIGUOUS)
        self.lanes.spend(self.size * math.prod(self.cell.shape))
        return self.positions.reshape(len(self.positions), -1)

    def _gathered(self, stored: Data) -> Data:
        positions = self._flat_positions()
        if not self.is_view:
            self.storage.private = False
            return stored
        return picked(stored, positions)

    def flat(self, needed: Data | None = None) -> Data:
        """Read the cells along one axis. Reading an unset cell is a fault, unless `needed` leaves it out."""
        if self.storage.known is not None:
            unset = ~self._gathered(self.storage.known)
            self.lanes.fault("a tile's cell read before it is set", unset if needed is None else unset & needed.ravel())
        return self._gathered(self.storage.data)

    def read(self, needed: Data | None = None) -> Data:
        data = self.flat(needed)
        return data.reshape(len(data), *self.shape, *self.cell.shape)

    def only_cell(self) -> Data:
        """Read the one cell of a view that has no axes."""
        return self.storage.cell(self._flat_positions()[:, 0]) if self.storage.known is None else self.read()

    def write(self, data: Data) -> None:
        """Store cells in the active lanes."""
        if self.broadcast:
            raise UnsupportedError("a store through a broadcast tile")
        if self.snapshot_of:
            raise UnsupportedError(_AMBIGUOUS)
        self.storage.write(self.lanes, self._flat_positions(), data.reshape(len(data), -1, *self.cell.shape))

    def view(self, positions: Data) -> "Tile":
        return replace(self, positions=positions, is_view=True, latest=None)

    def overlaps(self, other: "Tile") -> bool:
        if self.storage is not other.storage:
            return False
        taken = np.zeros((len(self.lanes.active), self.storage.data.shape[1]), bool)
        each = np.arange(len(taken))[:, None]
        taken[each, self._flat_positions()] = True
        return bool(taken[each, other._flat_positions()][self.lanes.active].any())

    def index(self, index: Value, axis: int, wraps: bool, extent: int = 1) -> Data:
        """Check where `extent` cells start along an axis. With `wraps`, a negative index counts from the end."""
        data, length = numeric(index).data.astype(np.int64), self.shape[axis]
        data = np.where(data < 0, data + length, data) if wraps else data
        self.lanes.fault("an index outside a tile", (data < 0) | (data + extent > length))
        return np.asarray(np.clip(data, 0, max(0, length - extent)))

    def narrowed(self, indices: tuple[Value, ...], wraps: bool) -> "Tile":
        """Return the view that slices and numbers select. With a number for every axis, it has one cell and no axes."""
        positions = self.positions
        if len(indices) == len(self.shape) and not any(isinstance(index, Slice) for index in indices):
            chosen = (self.index(index, axis, wraps) for axis, index in enumerate(indices))
            return self.view(positions[np.arange(len(positions)), *chosen])
        for axis, index in reversed(list(enumerate(indices))):
            if isinstance(index, Slice):
                positions = positions[(slice(None),) * (axis + 1) + (fixed_slice(index),)]
            else:
                positions = taken(positions, axis, self.index(index, axis, wraps)[:, None]).squeeze(axis + 1)
        return self.view(positions)

    def part(self, indices: tuple[Value, ...], wraps: bool) -> Place:
        """Return the place that indices select. Those beyond the tile's rank index a cell's vector or matrix."""
        own, inner = indices[: len(self.shape)], indices[len(self.shape) :]
        view = self.narrowed(own, wraps)
        place = _Window(view) if view.shape else _Element(view)
        return Part(self.lanes, place, inner) if inner else place

    def select(self, lanes: Lanes, key: Key) -> Value:
        if key == "shape":
            return Group(tuple(map(constant, self.shape)))
        if key == "dtype":
            return Static(self.cell)
        if isinstance(key, str):
            return super().select(lanes, key)
        for axis, index in enumerate(key):
            if isinstance(index, Tile):
                # The other indices are whole slices, and the result is a copy.
                chosen = self.index(Numeric(index.cell, index.flat()), axis, wraps=True)
                return new_tile(lanes, self.cell, self.view(taken(self.positions, axis, chosen)).read())
        return self.part(key, wraps=True)

    def _unchecked(self) -> tuple[Data, Data]:
        """Return the cells and which of them are set, without a fault: a copy may carry unset cells along."""
        if self._is_ambiguous:
            # Another value may yet take its place in every lane that reads it.
            return np.zeros((1, self.size, *self.cell.shape), self.storage.data.dtype), np.zeros((1, self.size), bool)
        data, known = self._gathered(self.storage.data), self.storage.known
        return data, np.ones((1, self.size), bool) if known is None else self._gathered(known)

    def _holding(self, data: Data, known: Data) -> "Tile":
        if self.broadcast:
            raise UnsupportedError("a copy of a broadcast tile")
        tile = new_tile(self.lanes, self.cell, data.reshape(len(data), *self.shape, *self.cell.shape), self.row_major)
        if not known.all():
            tile.storage.known = np.broadcast_to(known, (len(self.lanes.active), self.size)).copy()
        return tile

    def copied(self) -> Value:
        return self._holding(*self._unchecked())

    def returned(self) -> Value:
        """A view that a helper returns stays a view, and any other tile is copied."""
        return self if self.is_view else self.copied()

    def _merged(self, data: Data, known: Data, *sides: "Tile") -> "Tile":
        """Build the tile that results from a merge. Warp may make either a view or a copy of merged views."""
        tile = self._holding(data, known)
        tile.row_major = all(side.row_major for side in sides)
        clear = [side for side in sides if not side._is_ambiguous]
        viewed = {side.storage: side.storage.version for side in clear if side.is_view}
        tile.snapshot_of = tuple({*viewed.items(), *(pair for side in clear for pair in side.snapshot_of)})
        return tile

    def moved(self) -> "Tile":
        return self._merged(*self._unchecked(), self)

    def blended(self, mask: Data, other: Self) -> Value:
        if (self.cell, self.shape) != (other.cell, other.shape):
            return super().blended(mask, other)
        data, known = (
            np.where(spread(mask, a), a, b) for a, b in zip(self._unchecked(), other._unchecked(), strict=True)
        )
        tile = self._merged(data, known, self, other)
        if self.is_view and mask is self.lanes.active:
            tile.latest = self, mask
        return tile

    def loaded(self) -> Value:
        """Inside the branch or iteration that assigned a view, the variable is that view."""
        return self.latest[0] if self.latest and not (self.lanes.active & ~self.latest[1]).any() else self


@dataclass(eq=False)
class _Window(Place):
    """A row or a slice of a tile, as a place to assign to."""

    view: Tile

    def loaded(self) -> Value:
        return self.view

    def store(self, value: Value) -> None:
        if not isinstance(value, Tile) or (value.cell, value.shape) != (self.view.cell, self.view.shape):
            raise UnsupportedError(f"a store of {value.kind} into a slice of a tile of another type")
        self.view.write(value.flat())


@dataclass(eq=False)
class _Element(Place):
    """One cell of a tile. Every thread of a block would repeat an access to it, and add to its gradient."""

    view: Tile

    def loaded(self) -> Value:
        self.view.lanes.single_thread_blocks = True
        return Numeric(self.view.cell, self.view.only_cell())

    def store(self, value: Value) -> None:
        self.view.lanes.single_thread_blocks = True
        self.view.write(numeric(value).data)


def merge_tiles(before: dict[str, Value], variables: dict[str, Value]) -> None:
    """Merge the tiles that a branch or an iteration has assigned again, and update `before` to match.

    Depending on the statement and on unrolling, Warp copies the new tile over the old, or both to a third place, or
    neither. Only a view or a caller could tell the difference, so any further use of those is unsupported.
    """
    changed = [
        (name, old, new)
        for name, old in before.items()
        if isinstance(old, Tile) and isinstance(new := variables[name], Tile) and new is not old
    ]
    for name, _, new in changed:
        before[name] = variables[name] = new.moved()
    for _, old, new in changed:
        for tile in (old, new):
            tile.storage.stale |= not tile.is_view


def taken(positions: Data, axis: int, chosen: Data) -> Data:
    """Select positions along one of a tile's axes, by a row of indices for each lane or shared by all."""
    shape = [len(chosen), *[1] * (positions.ndim - 1)]
    shape[axis + 1] = chosen.shape[1]
    return np.take_along_axis(positions, chosen.reshape(shape), axis + 1)


def new_tile(lanes: Lanes, cell: Tensor, data: Data, row_major: bool = True) -> Tile:
    """Make a tile with storage of its own. The axes of `data` are the lanes, then the tile's, then a cell's."""
    shape = data.shape[1 : data.ndim - len(cell.shape)]
    lanes.spend(data[0].size)
    storage = Storage(data.reshape(len(data), -1, *cell.shape).astype(working_dtype(cell), copy=False))
    positions = np.arange(math.prod(shape)).reshape(1, *shape)
    return Tile(lanes=lanes, cell=cell, storage=storage, positions=positions, row_major=row_major)
