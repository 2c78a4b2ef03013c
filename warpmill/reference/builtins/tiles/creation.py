"""Make tiles: from numbers, or as views that share another tile's storage."""

import math
from dataclasses import replace

import numpy as np

from warpmill.reference.builtins.constructors import cast
from warpmill.reference.builtins.registry import Call, builtin, tensor_type
from warpmill.reference.builtins.tiles.value import Tile, new_tile, taken
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Numeric, constant, fixed_shape, items_of, rounded
from warpmill.reference.machine.types import FLOAT, UnsupportedError
from warpmill.reference.machine.values import Static, Value


def filled(lanes: Lanes, shape: Value, value: Numeric) -> Tile:
    lengths, data = fixed_shape(shape), value.data
    spread_out = data.reshape(len(data), *[1] * len(lengths), *value.type.shape)
    return new_tile(lanes, value.type, np.broadcast_to(spread_out, (len(data), *lengths, *value.type.shape)))


@builtin("tile_full")
def _full(call: Call, shape: Value, value: Numeric, dtype: Static | None = None, storage: Value | None = None) -> Tile:
    cell = tensor_type(dtype, value.type)
    if cell.shape != value.type.shape:
        raise UnsupportedError(f"a tile of another shape of cell filled with {value.kind}")
    # A literal is a float32 before it is converted.
    return filled(call.lanes, shape, cast(call.lanes, cell.dtype, Numeric(value.type, value.data)))


@builtin("tile_zeros", "tile_ones", "tile_empty")
def _uniform(call: Call, shape: Value, dtype: Static | None = None, storage: Value | None = None) -> Tile:
    cell = tensor_type(dtype, FLOAT)
    if call.name == "tile_ones" and cell.kind in ("quat", "transform"):
        raise UnsupportedError(f"wp.tile_ones of a {cell.kind}")
    tile = filled(call.lanes, shape, Numeric(cell, np.full((1, *cell.shape), call.name == "tile_ones")))
    if call.name == "tile_empty":
        tile.storage.known = np.zeros((len(call.lanes.active), tile.size), bool)
    return tile


@builtin("tile_arange")
def _arange(call: Call, *bounds: Numeric, dtype: Static | None = None, storage: Value | None = None) -> Tile:
    cell = tensor_type(dtype, FLOAT)
    numbers = [bound.literal for bound in bounds if bound.literal is not None]
    if len(numbers) != len(bounds):
        raise UnsupportedError("a tile range that is not constant")
    given = [0, numbers[0], 1] if len(numbers) == 1 else [*numbers, 1][:3]
    start, stop, step = np.array(given, cell.dtype).tolist()
    # The length is worked out in the tile's own precision.
    count = math.ceil(cell.dtype.type((stop - start) / step)) if cell.is_float else -((start - stop) // step)
    call.lanes.spend(count)
    data = start + step * np.arange(max(1, count))[None]
    return new_tile(call.lanes, cell, rounded(call.lanes, cell, data).data)


def _box(tile: Tile, offset: tuple[Value, ...], shape: tuple[int, ...]) -> Tile:
    if len(shape) != len(tile.shape) or any(np.greater(shape, tile.shape)):
        raise UnsupportedError("a part of a tile that does not fit into it")
    positions = tile.positions
    for axis, (start, length) in enumerate(zip((*offset, *[constant(0)] * len(shape)), shape, strict=False)):
        positions = taken(positions, axis, tile.index(start, axis, False, length)[:, None] + np.arange(length))
    return tile.view(positions)


@builtin("tile_view")
def _view(call: Call, t: Tile, offset: Value, shape: Value | None = None) -> Tile:
    view = _box(t, items_of(offset), fixed_shape(shape)) if shape else t.narrowed(items_of(offset), wraps=False)
    if not view.shape:
        raise UnsupportedError("a view of a tile with no axis left")
    return view


@builtin("tile_assign")
def _assign(call: Call, dst: Tile, src: Tile, offset: Value | None = None) -> None:
    if src.cell.shape != dst.cell.shape:
        raise UnsupportedError("an assignment between tiles of different shapes of cell")
    data = cast(call.lanes, dst.cell.dtype, Numeric(src.cell, src.flat())).data
    _box(dst, items_of(offset) if offset else (), src.shape).write(data)


@builtin("tile_transpose")
def _transpose(call: Call, a: Tile) -> Tile:
    return replace(a.view(a.positions.swapaxes(1, 2)), row_major=False)


@builtin("tile_reshape")
def _reshape(call: Call, t: Tile, shape: Value) -> Tile:
    if not t.row_major:
        # Warp keeps the order of the cells in memory.
        raise UnsupportedError("a reshape of a tile that was transposed")
    return t.view(t.positions.reshape(len(t.positions), *fixed_shape(shape)))


@builtin("tile_squeeze")
def _squeeze(call: Call, t: Tile, axis: Value | None = None) -> Tile:
    named = [n % len(t.shape) for n in fixed_shape(axis)] if axis else range(len(t.shape))
    return t.view(t.positions.squeeze(tuple(n + 1 for n in named if t.shape[n] == 1)))


@builtin("tile_broadcast")
def _broadcast(call: Call, a: Tile, shape: Value) -> Tile:
    lengths, count = fixed_shape(shape), len(a.positions)
    aligned = a.positions.reshape(count, *[1] * (len(lengths) - len(a.shape)), *a.shape)
    return replace(a.view(np.broadcast_to(aligned, (count, *lengths))), broadcast=True, row_major=False)


@builtin("len")
def _len(call: Call, a: Tile) -> Numeric:
    return constant(a.shape[0])
