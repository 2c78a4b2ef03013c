"""Values during a run. Each holds one entry for every lane, or a single entry that all lanes share."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from warpmill.reference.types import BOOL, FLOAT, INT, Array, Data, Struct, Tensor, Type, UnsupportedError


class Value(NamedTuple):
    type: Tensor
    # Floats of every width are held as float64, so that a run can leave out the rounding.
    data: Data
    # A number as written: `wp.float64(0.1)` keeps all its digits, though `0.1` is a float32.
    literal: float | None = None


@dataclass(frozen=True)
class Record:
    type: Struct
    fields: dict[str, Any]


@dataclass(frozen=True)
class View:
    """An array, or the part of it that some leading indices select."""

    type: Array
    path: str
    indices: tuple[Data, ...] = ()


def working_dtype(type_: Tensor) -> np.dtype[Any]:
    return np.dtype("float64") if type_.is_float else type_.dtype


def constant(number: float) -> Value:
    if isinstance(number, bool):
        return Value(BOOL, np.array([number]), number)
    if isinstance(number, int):
        return Value(INT, np.array([number % 2**32]).astype(np.int32), number)
    return Value(FLOAT, np.array([number], np.float32).astype(np.float64), number)


def zeros(type_: Type) -> Any:
    if isinstance(type_, Tensor):
        return Value(type_, np.zeros((1, *type_.shape), working_dtype(type_)))
    if isinstance(type_, Struct):
        return Record(type_, {name: zeros(field) for name, field in type_.fields})
    return None


def tensor(value: object) -> Value:
    if not isinstance(value, Value):
        raise UnsupportedError(f"a {type(value).__name__.lower()} where a number or vector is needed")
    return value


def whole_number(value: object) -> int:
    literal = tensor(value).literal
    if not isinstance(literal, int):
        raise UnsupportedError("a size that is not a constant")
    return literal


def spread(data: Data, like: Data) -> Data:
    """Give per-lane numbers trailing axes, so that they apply to each component of `like`."""
    return data.reshape(data.shape + (1,) * (like.ndim - data.ndim))


def join(parts: list[Data], axis: int = 1) -> Data:
    lanes = max(len(part) for part in parts)
    return np.concatenate([p if len(p) == lanes else np.repeat(p, lanes, axis=0) for p in parts], axis=axis)


def stack(*parts: Data) -> Data:
    return join([part[:, None] for part in parts])


def blend(mask: Data, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes of `mask`, and `other` in the rest."""
    if chosen is other or other is None:
        return chosen
    if isinstance(chosen, Value) and isinstance(other, Value) and chosen.type == other.type:
        return Value(chosen.type, np.where(spread(mask, chosen.data), chosen.data, other.data))
    if isinstance(chosen, Record) and isinstance(other, Record):
        return Record(chosen.type, {key: blend(mask, chosen.fields[key], other.fields[key]) for key in chosen.fields})
    if isinstance(chosen, View) and isinstance(other, View) and (chosen.path, chosen.type) == (other.path, other.type):
        pairs = zip(chosen.indices, other.indices, strict=True)
        return View(chosen.type, chosen.path, tuple(np.where(mask, a, b) for a, b in pairs))
    if type(chosen) is tuple and type(other) is tuple:
        return tuple(blend(mask, a, b) for a, b in zip(chosen, other, strict=True))
    raise UnsupportedError("a variable whose type or array depends on a branch")
