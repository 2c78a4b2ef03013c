"""Numbers, vectors, matrices, quaternions and transforms as values, and tuples of values."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

import numpy as np

from warpmill.reference.machine.handles import texture_size
from warpmill.reference.machine.lanes import NOT_FINITE, Lanes
from warpmill.reference.machine.per_lane import all_of, any_of, in_any_part, shared, spread
from warpmill.reference.machine.types import (
    BOOL,
    DIGITS,
    FLOAT,
    FLOAT64,
    INT,
    TEXTURE_RANKS,
    Array,
    Data,
    Struct,
    Tensor,
    UnsupportedError,
    working_dtype,
)
from warpmill.reference.machine.values import Key, Record, Slice, Static, Value, blend

_TRANSFORM_PARTS = {"p": slice(0, 3), "q": slice(3, 7)}
_Index = int | slice | Data


@dataclass(eq=False)
class Numeric(Value):
    type: Tensor = field()
    data: Data
    # The number as written, if it is a literal. `wp.float64(0.1)` keeps all its digits, though `0.1` is a float32.
    literal: float | None = None

    @property
    def kind(self) -> str:
        return f"a {self.type.kind}"

    def _numpy_index(self, lanes: Lanes, key: Key) -> tuple[_Index, ...]:
        if isinstance(key, str):
            if self.type.kind == "transform" and key in _TRANSFORM_PARTS:
                return slice(None), _TRANSFORM_PARTS[key]
            if self.type.kind in ("vec", "quat") and key in ("x", "y", "z", "w"):
                return slice(None), "xyzw".index(key)
            raise UnsupportedError(f"the attribute {key} of {self.kind}")
        if len(key) > len(self.type.shape):
            raise UnsupportedError(f"{len(key)} indices into {self.kind}")
        parts = [_component(lanes, index, length) for index, length in zip(key, self.type.shape, strict=False)]
        if not any(isinstance(part, np.ndarray) for part in parts):
            return slice(None), *parts
        return np.arange(len(lanes.active)), *parts

    def in_every_lane(self, lanes: Lanes) -> Data:
        shape = (len(lanes.active), *self.type.shape)
        return self.data if self.data.shape == shape else np.broadcast_to(self.data, shape)

    def select(self, lanes: Lanes, key: Key) -> Value:
        if type(key) is tuple and len(key) == len(self.type.shape) and (at := _literal_index(key, self.type.shape)):
            return Numeric(self.type.scalar, self.data[at])
        if key == "dtype":
            return Static(self.type.scalar)
        if key == "length":
            return constant(math.prod(self.type.shape))
        if key == "shape":
            return Group(tuple(map(constant, self.type.shape)))
        if key == "value" and not self.type.shape:
            return self
        if key in ("width", "height", "depth") and self.type.kind in TEXTURE_RANKS:
            return Numeric(INT, texture_size(self.data, key))
        index = self._numpy_index(lanes, key)
        data = (self.data if isinstance(index[0], slice) else self.in_every_lane(lanes))[index]
        kind = "quat" if key == "q" else ("scalar", "vec", "mat")[data.ndim - 1]
        return Numeric(Tensor(kind, self.type.dtype, data.shape[1:]), data)  # type: ignore[arg-type]

    def replaced(self, lanes: Lanes, key: Key, new: Value) -> Value:
        data, index = self.in_every_lane(lanes).copy(), self._numpy_index(lanes, key)
        data[index] = spread(numeric(new).data, data[index])
        return Numeric(self.type, data)

    def blended(self, mask: Data, other: Self) -> Value:
        return Numeric(self.type, np.where(spread(mask, self.data), self.data, other.data))

    def truth(self) -> Data:
        if self.type.shape:
            return super().truth()
        return self.data if self.type is BOOL else self.data != 0


def _literal_index(key: tuple[Value, ...], shape: tuple[int, ...]) -> tuple[slice | int, ...] | None:
    """Return NumPy's index for one component in every lane, if the key is all literals that are in range."""
    at: list[slice | int] = [slice(None)]
    for index, length in zip(key, shape, strict=True):
        if type(index) is not Numeric or type(index.literal) is not int or not 0 <= index.literal < length:
            return None
        at.append(index.literal)
    return tuple(at)


def _component(lanes: Lanes, index: Value, length: int) -> _Index:
    if isinstance(index, Slice):
        return fixed_slice(index)
    data = numeric(index).data
    if len(data) == 1 and -length <= data[0] < length:
        return int(data[0])
    lanes.fault("a component index out of range", (data < -length) | (data >= length))
    lanes.note_negative_indices(data)
    safe = np.clip(data.astype(np.int64), -length, length - 1)
    return int(safe[0]) if len(safe) == 1 else safe


@dataclass(eq=False)
class Group(Value):
    """A tuple."""

    items: tuple[Value, ...]

    def select(self, lanes: Lanes, key: Key) -> Value:
        if isinstance(key, str):
            return super().select(lanes, key)
        return Group(self.items[fixed_slice(key[0])]) if isinstance(key[0], Slice) else self.items[whole_number(key[0])]

    def blended(self, mask: Data, other: Self) -> Value:
        return Group(tuple(blend(mask, a, b) for a, b in zip(self.items, other.items, strict=True)))


def rounded(lanes: Lanes, type_: Tensor, data: Data, *operands: Numeric) -> Numeric:
    """Round an operation's result to its type, and record a fault where it is a NaN or has overflowed."""
    digits = DIGITS.get(type_.dtype)
    if digits is None:
        return Numeric(type_, data.astype(type_.dtype, copy=False))
    if lanes.exact:
        data = data.astype(FLOAT64, copy=False)
        return Numeric(type_, data if lanes.noise is None else lanes.rounded_with_noise(type_, data))
    if digits < lanes.fewest_digits:
        lanes.fewest_digits = digits
    data = data.astype(type_.dtype, copy=False).astype(FLOAT64, copy=False)
    finite = np.isfinite(data)
    if not all_of(finite):
        # An infinity among the operands, as at the start of a search for a minimum, may be passed on.
        overflowed = in_any_part(~finite)
        for operand in operands:
            if any_of(given := np.isinf(operand.data)):
                overflowed = overflowed & ~in_any_part(given)
        lanes.fault(NOT_FINITE, in_any_part(np.isnan(data)) | overflowed)
    return Numeric(type_, data)


@lru_cache(maxsize=1024)
def _int32(number: int) -> Data:
    return shared(np.array([number % 2**32]).astype(np.int32))


def constant(number: float) -> Numeric:
    if isinstance(number, bool):
        return Numeric(BOOL, np.array([number]), number)
    if isinstance(number, int):
        return Numeric(INT, _int32(number), number)
    return Numeric(FLOAT, np.array([number], np.float32).astype(np.float64), number)


def integers(data: Data) -> Numeric:
    return Numeric(INT, data.astype(np.int32))


def zeros(type_: Tensor | Struct) -> Value:
    if isinstance(type_, Struct):
        return Record(type_, {name: zeros(part) for name, part in type_.fields if not isinstance(part, Array)})
    return Numeric(type_, np.zeros((1, *type_.shape), working_dtype(type_)))


def numeric(value: Value) -> Numeric:
    if not isinstance(value, Numeric):
        raise UnsupportedError(f"{value.kind} where a number or vector is needed")
    return value


def whole_number(value: Value) -> int:
    literal = numeric(value).literal
    if not isinstance(literal, int):
        raise UnsupportedError("a size that is not a constant")
    return literal


def items_of(value: Value) -> tuple[Value, ...]:
    """Return the items of a tuple. Any other value counts as a tuple of one."""
    return value.items if isinstance(value, Group) else (value,)


def fixed_shape(value: Value) -> tuple[int, ...]:
    return tuple(map(whole_number, items_of(value)))


def fixed_slice(ends: Slice) -> slice:
    return slice(*(None if end is None else whole_number(end) for end in (ends.start, ends.stop, ends.step)))
