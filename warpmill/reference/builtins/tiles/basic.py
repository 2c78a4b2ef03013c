"""Tile builtins. A lane stands for a whole block, so only those that ignore the block's size are here."""

import math

import numpy as np

from warpmill.reference.builtins.constructors import cast
from warpmill.reference.builtins.registry import Call, builtin, tensor_type
from warpmill.reference.machine.arrays import Cell, View
from warpmill.reference.machine.numeric import Group, Numeric, constant, fixed_shape, numeric
from warpmill.reference.machine.types import FLOAT, INT, Data, DType, Tensor, UnsupportedError
from warpmill.reference.machine.values import Static, Value, stack

MAX_CELLS = 256


def _tile(dtype: DType, data: Data) -> Numeric:
    return Numeric(Tensor("tile", dtype, data.shape[1:]), data)


def _values(tile: Numeric) -> list[Numeric]:
    flat = tile.data.reshape(len(tile.data), -1)
    return [Numeric(tile.type.scalar, flat[:, position]) for position in range(flat.shape[1])]


def _from_values(values: list[Value], shape: tuple[int, ...]) -> Numeric:
    if not isinstance(values[0], Numeric) or values[0].type.shape:
        raise UnsupportedError("a tile of vectors or structs")
    data = stack(*(numeric(value).data for value in values))
    return _tile(values[0].type.dtype, data.reshape(len(data), *shape))


def _cells(call: Call, a: View, shape: tuple[int, ...], offset: Value | None) -> list[Cell]:
    if math.prod(shape) > MAX_CELLS:
        raise UnsupportedError(f"a tile of more than {MAX_CELLS} cells")
    parts = offset.items if isinstance(offset, Group) else (offset or constant(0),) * len(shape)
    return [
        a.cell(
            call.lanes, tuple(Numeric(INT, numeric(part).data + step) for part, step in zip(parts, steps, strict=True))
        )
        for steps in np.ndindex(shape)
    ]


@builtin("tile_load")
def _load(call: Call, a: View, shape: Value, offset: Value | None = None, **_hints: Value) -> Value:
    return _from_values([cell.loaded() for cell in _cells(call, a, fixed_shape(shape), offset)], fixed_shape(shape))


@builtin("tile_store", "tile_atomic_add")
def _store(call: Call, a: View, t: Numeric, offset: Value | None = None, **_hints: Value) -> None:
    for cell, value in zip(_cells(call, a, t.type.shape, offset), _values(t), strict=True):
        if call.name == "tile_store":
            cell.store(value)
        else:
            call.memory.atomic("add", cell.path, cell.rows, value.data)


@builtin("tile_full")
def _full(call: Call, shape: Value, value: Numeric, dtype: Static | None = None, **_hints: Value) -> Value:
    level = cast(call.lanes, tensor_type(dtype, FLOAT).dtype, value)
    return _from_values([level] * math.prod(fixed_shape(shape)), fixed_shape(shape))


@builtin("tile_zeros", "tile_ones")
def _zeros(call: Call, shape: Value, dtype: Static | None = None, **_hints: Value) -> Value:
    return _full(call, shape, Numeric(FLOAT, np.full(1, float(call.name == "tile_ones"))), dtype)


@builtin("tile_arange")
def _arange(call: Call, *bounds: Numeric, dtype: Static | None = None, **_hints: Value) -> Value:
    numbers = [bound.literal for bound in bounds if bound.literal is not None]
    if len(numbers) != len(bounds):
        raise UnsupportedError("a tile range that is not constant")
    return cast(call.lanes, tensor_type(dtype, FLOAT).dtype, _tile(FLOAT.dtype, np.arange(*numbers, dtype=float)[None]))


@builtin("tile_map")
def _map(call: Call, op: Static, *tiles: Numeric) -> Value:
    columns = zip(*map(_values, tiles), strict=True)
    return _from_values([call.apply(op, values) for values in columns], tiles[0].type.shape)


@builtin("tile_reduce")
def _reduce(call: Call, op: Static, a: Numeric) -> Value:
    total: Value
    total, *rest = _values(a)
    for value in rest:
        total = call.apply(op, [total, value])
    return _from_values([total], (1,))


@builtin("tile_sum", "tile_max", "tile_min")
def _across(call: Call, a: Numeric) -> Value:
    data = getattr(np, call.name.removeprefix("tile_"))(a.data.reshape(len(a.data), -1), axis=1, keepdims=True)
    return call.lanes.result(a.type._replace(shape=(1,)), data, a)


@builtin("tile_transpose")
def _transpose(call: Call, a: Numeric) -> Value:
    return _tile(a.type.dtype, a.data.swapaxes(1, 2))


@builtin("tile_scan_inclusive", "tile_scan_exclusive")
def _scan(call: Call, a: Numeric) -> Value:
    sums = call.lanes.result(a.type, a.data.reshape(len(a.data), -1).cumsum(axis=1).reshape(a.data.shape), a)
    return sums if call.name == "tile_scan_inclusive" else call.lanes.result(a.type, sums.data - a.data, a)
