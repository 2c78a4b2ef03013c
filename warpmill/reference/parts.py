"""Reading and replacing the parts of a value: components, rows, slices and fields."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from warpmill.reference.lanes import Lanes
from warpmill.reference.types import Tensor, UnsupportedError
from warpmill.reference.values import Record, Value, tensor

_TRANSFORM_PARTS = {"p": slice(0, 3), "q": slice(3, 7)}


def _key(lanes: Lanes, value: Value, indices: Sequence[Value | slice]) -> tuple[Any, ...]:
    """A NumPy index into the value's data."""
    if len(indices) > len(value.type.shape):
        raise UnsupportedError(f"{len(indices)} indices into a {value.type.kind}")
    key: list[Any] = []
    for index, length in zip(indices, value.type.shape, strict=False):
        if isinstance(index, slice):
            key.append(index)
            continue
        lanes.fault("a component index out of range", (index.data < -length) | (index.data >= length))
        safe = np.clip(index.data.astype(np.int64), -length, length - 1)
        key.append(int(safe[0]) if len(safe) == 1 else safe)
    if not any(isinstance(part, np.ndarray) for part in key):
        return (slice(None), *key)
    if any(isinstance(part, slice) for part in key):
        raise UnsupportedError("a slice beside an index that varies by thread")
    return (np.arange(len(lanes.active)), *key)


def _every_lane(lanes: Lanes, value: Value) -> Any:
    return np.broadcast_to(value.data, (len(lanes.active), *value.type.shape))


def item(lanes: Lanes, value: Value, indices: Sequence[Value | slice]) -> Value:
    key = _key(lanes, value, indices)
    data = (value.data if isinstance(key[0], slice) else _every_lane(lanes, value))[key]
    if value.type.kind == "tile" and data.ndim > 1:
        raise UnsupportedError("a view of a tile")
    return Value(Tensor(("scalar", "vec", "mat")[data.ndim - 1], value.type.dtype, data.shape[1:]), data)


def with_item(lanes: Lanes, value: Value, indices: Sequence[Value | slice], new: Value) -> Value:
    if value.type.kind == "tile":
        raise UnsupportedError("a store into one cell of a tile")
    data = _every_lane(lanes, value).copy()
    key = _key(lanes, value, indices)
    data[key] = new.data.reshape(new.data.shape + (1,) * (data[key].ndim - new.data.ndim))
    return Value(value.type, data)


def _named(value: Value, name: str) -> list[Value | slice]:
    if value.type.kind == "transform" and name in _TRANSFORM_PARTS:
        return [_TRANSFORM_PARTS[name]]
    if value.type.kind in ("vec", "quat") and name in ("x", "y", "z", "w"):
        return [Value(value.type.scalar, np.array(["xyzw".index(name)]))]
    raise UnsupportedError(f"the attribute {name} of a {value.type.kind}")


def attribute(lanes: Lanes, owner: Any, name: str) -> Any:
    if isinstance(owner, Record):
        return owner.fields[name]
    part = item(lanes, tensor(owner), _named(owner, name))
    return part._replace(type=part.type._replace(kind="quat")) if name == "q" else part


def with_attribute(lanes: Lanes, owner: Any, name: str, new: Any) -> Any:
    if isinstance(owner, Record):
        return Record(owner.type, {**owner.fields, name: new})
    return with_item(lanes, tensor(owner), _named(owner, name), tensor(new))
