"""From the C values that a launch passes to NumPy arrays, by dotted path."""

import ctypes
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from warpmill.compiler.child.warp_private.annotations import array_header, array_kind, is_struct
from warpmill.errors import WarpmillError

# Of a larger array only a corner is copied. No test case could hold more of it.
_MAX_BYTES = 1 << 20
Leaves = Iterator[tuple[str, NDArray[Any]]]


def leaves_of(path: str, type_: Any, data: bytes, device: Any) -> Leaves:
    if array_kind(type_) == "array":
        yield from _fields(path, _cells(type_, array_header(data), device))
    elif is_struct(type_):
        for name, field in type_.vars.items():
            yield from leaves_of(f"{path}.{name}", field.type, data[getattr(type_.ctype, name).offset :], device)
    elif array_kind(type_) is None and wp.types.type_is_value(type_):
        shape, dtype = getattr(type_, "_shape_", ()), wp.dtype_to_numpy(getattr(type_, "_wp_scalar_type_", type_))
        yield path, np.frombuffer(data, dtype, math.prod(shape)).reshape(shape)
    else:
        raise WarpmillError(f"{path} is of a type whose values are not captured")


def _cells(type_: Any, header: Any, device: Any) -> NDArray[Any]:
    shape, strides = list(header.shape)[: type_.ndim], tuple(header.strides)[: type_.ndim]
    if not (header.data and math.prod(shape)):
        empty = shape if 0 in shape else [0] * type_.ndim
        return np.asarray(wp.empty(empty, dtype=type_.dtype, device="cpu").numpy())
    of_structs = is_struct(type_.dtype)
    size = ctypes.sizeof(type_.dtype.ctype) if of_structs else wp.types.type_size_in_bytes(type_.dtype)
    while math.prod(shape) > max(1, _MAX_BYTES // size):
        shape[shape.index(max(shape))] //= 2
    return np.array(wp.array(ptr=header.data, dtype=type_.dtype, shape=shape, strides=strides, device=device).numpy())


def _fields(path: str, cells: NDArray[Any]) -> Leaves:
    if cells.dtype.names is None:
        yield path, cells
    for name in cells.dtype.names or ():
        yield from _fields(f"{path}.{name}", cells[name])
