"""Arrays as a kernel sees them: whole arrays, slices, indexed arrays and single cells."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.memory import Memory
from warpmill.reference.machine.numeric import Numeric, constant, numeric
from warpmill.reference.machine.types import INT, Array, Data, Indexed, Struct, Tensor, UnsupportedError
from warpmill.reference.machine.values import Key, Part, Place, Record, Slice, Static, Value

_SHAPE = Tensor("vec", INT.dtype, (4,))


class Window(NamedTuple):
    """The part of an axis that a slice selects."""

    start: Data
    step: Data
    length: Data


# For one axis of the whole array: a fixed index, a slice, or None for all of it.
Axis = Data | Window | None
# By rank, the axes of a whole array.
_ALL_OF_EACH = {rank: (None,) * rank for rank in range(1, 5)}


@dataclass(eq=False)
class View(Value):
    """An array, or the part of one that indices and slices select."""

    kind = "an array"
    is_reference = True
    type: Array = field()
    memory: Memory
    path: str
    axes: tuple[Axis, ...]

    @classmethod
    def whole(cls, type_: Array, memory: Memory, path: str) -> "View":
        return cls(type_, memory, path, _ALL_OF_EACH[type_.rank])

    @property
    def shape(self) -> tuple[Data, ...]:
        self.memory.measured.add(self.path)
        open_axes = zip(self.axes, self.memory.shape_of(self.path), strict=True)
        return tuple(
            np.array([length]) if axis is None else axis.length
            for axis, length in open_axes
            if not isinstance(axis, np.ndarray)
        )

    def select(self, lanes: Lanes, key: Key) -> Value:
        # The commonest key is a number for each axis of a whole array.
        if type(key) is tuple and self.axes is _ALL_OF_EACH.get(len(key)):
            numbers = [index.data for index in key if type(index) is Numeric]
            if len(numbers) == len(key):
                return Cell(self.type.cell, self.memory, self.path, self.memory.rows(self.path, numbers))
        if key == "shape":
            return shape_vector(self.shape)
        if key == "ndim":
            return constant(self.type.rank)
        if key == "dtype":
            return Static(self.type.cell)
        if isinstance(key, str) or len(key) > self.type.rank:
            return super().select(lanes, key)
        axes, indices = list(self.axes), list(key)
        for position, axis in enumerate(axes):
            if indices and not isinstance(axis, np.ndarray):
                axes[position] = self._narrowed(lanes, position, axis, indices.pop(0))
        fixed = [axis for axis in axes if isinstance(axis, np.ndarray)]
        if len(fixed) == len(axes):
            return Cell(self.type.cell, self.memory, self.path, self.memory.rows(self.path, fixed))
        return replace(self, type=Array(self.type.cell, len(axes) - len(fixed)), axes=tuple(axes))

    def _narrowed(self, lanes: Lanes, position: int, window: Window | None, index: Value) -> Axis:
        if window is None and not isinstance(index, Slice):
            return numeric(index).data
        self.memory.counted_from_an_end = True
        whole = np.array([self.memory.shape_of(self.path)[position]])
        start, step, length = window or Window(np.zeros(1, int), np.ones(1, int), whole)
        if isinstance(index, Slice):
            inner = _sliced(lanes, index, length)
            return Window(start + step * inner.start, step * inner.step, inner.length)
        data = numeric(index).data.astype(np.int64)
        lanes.fault("an index outside a slice", (data < -length) | (data >= length))
        lanes.note_negative_indices(data)
        return np.asarray(start + step * np.where(data < 0, data + length, data))

    def cell(self, lanes: Lanes, indices: tuple[Value, ...]) -> "Cell":
        found = self.select(lanes, indices)
        if not isinstance(found, Cell):
            raise UnsupportedError("an access to a whole row of an array")
        return found

    def blended(self, mask: Data, other: Self) -> Value:
        def either(a: Axis, b: Axis) -> Axis:
            if isinstance(a, Window) and isinstance(b, Window):
                return Window(*(np.where(mask, x, y) for x, y in zip(a, b, strict=True)))
            if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
                return np.where(mask, a, b)
            if a is not b:
                raise UnsupportedError("a view whose axes depend on a branch")
            return None

        if self.path != other.path:
            return super().blended(mask, other)
        return replace(self, axes=tuple(map(either, self.axes, other.axes)))

    def truth(self) -> Data:
        """An array is true unless it is null, which an empty one is."""
        self.memory.measured.add(self.path)
        return np.array([0 not in self.memory.shape_of(self.path)])


def shape_vector(shape: tuple[Data, ...]) -> Numeric:
    """Build an array's `.shape`, which in Warp always has four lengths."""
    lengths = np.zeros((max(map(len, shape)), 4), np.int32)
    for axis, length in enumerate(shape):
        lengths[:, axis] = length
    return Numeric(_SHAPE, lengths)


def _sliced(lanes: Lanes, ends: Slice, length: Data) -> Window:
    """Resolve a slice as Python does for a list of that length."""
    step = np.ones(1, int) if ends.step is None else numeric(ends.step).data.astype(np.int64)
    lanes.fault("a slice with a step of zero", step == 0)
    step = np.where(step == 0, 1, step)
    low, high = np.where(step > 0, 0, -1), np.where(step > 0, length, length - 1)

    def end(given: Value | None, default: Data) -> Data:
        if given is None:
            return default
        data = numeric(given).data.astype(np.int64)
        return np.asarray(np.clip(np.where(data < 0, data + length, data), low, high))

    start, stop = end(ends.start, np.where(step > 0, low, high)), end(ends.stop, np.where(step > 0, high, low))
    return Window(start, step, np.maximum(0, -((start - stop) // step)))


@dataclass(eq=False)
class Cell(Place):
    """One element of an array, or one field of it."""

    type: Tensor | Struct = field()
    memory: Memory
    path: str
    rows: Data

    def _field(self, name: str) -> "Cell | View":
        part = dict(self.type.fields).get(name) if isinstance(self.type, Struct) else None
        if part is None:
            raise UnsupportedError(f"the attribute {name} of an array's cell")
        if isinstance(part, Array):
            return View.whole(part, self.memory, f"{self.path}.{name}")
        return Cell(part, self.memory, f"{self.path}.{name}", self.rows)

    def select(self, lanes: Lanes, key: Key) -> Value:
        return self._field(str(key)) if isinstance(self.type, Struct) else Part(lanes, self, key)

    def _value(self, observed: bool) -> Value:
        if isinstance(self.type, Struct):
            parts = {name: self._field(name) for name, _ in self.type.fields}
            return Record(self.type, {n: p._value(observed) if isinstance(p, Cell) else p for n, p in parts.items()})
        data, lanes = self.memory.load(self.path, self.rows, observed), self.memory.lanes
        return Numeric(self.type, data if lanes.noise is None else lanes.with_noisy_slopes(self.type, data))

    def loaded(self) -> Value:
        return self._value(observed=True)

    def peek(self) -> Value:
        return self._value(observed=False)

    def store(self, value: Value) -> None:
        if isinstance(value, Record):
            for name, _ in value.type.fields:
                place, part = self._field(name), value.fields.get(name)
                if isinstance(place, Cell):
                    place.store(value.fields[name])
                elif not (isinstance(part, View) and part.path == place.path and all(a is None for a in part.axes)):
                    raise UnsupportedError("a store of another array into an array's cell")
        else:
            self.memory.store(self.path, self.rows, numeric(value).data)


@dataclass(eq=False)
class IndexedView(Value):
    kind = "an indexed array"
    is_reference = True
    type: Indexed = field()
    data: View
    indices: View

    @property
    def shape(self) -> tuple[Data, ...]:
        return self.indices.shape[0], *self.data.shape[1:]

    def _through(self, lanes: Lanes, key: tuple[Value, ...]) -> tuple[Value, ...]:
        row: Numeric = numeric(self.indices.cell(lanes, key[:1]).loaded())
        lanes.fault("a negative index in an indexed array", row.data < 0)
        return row, *key[1:]

    def select(self, lanes: Lanes, key: Key) -> Value:
        if key == "shape":
            return shape_vector(self.shape)
        return self.data.select(lanes, key if isinstance(key, str) else self._through(lanes, key))

    def cell(self, lanes: Lanes, indices: tuple[Value, ...]) -> Cell:
        return self.data.cell(lanes, self._through(lanes, indices))

    def truth(self) -> Data:
        return self.data.truth()
