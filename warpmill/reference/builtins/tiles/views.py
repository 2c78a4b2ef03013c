"""Tiles that share another's storage, and copying into part of a tile."""

from dataclasses import replace

import numpy as np

from warpmill.reference.builtins.constructors import cast
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.builtins.tiles.value import Tile, taken
from warpmill.reference.machine.numeric import Group, Numeric, constant, fixed_shape
from warpmill.reference.machine.types import UnsupportedError
from warpmill.reference.machine.values import Value


def _items(value: Value) -> tuple[Value, ...]:
    return value.items if isinstance(value, Group) else (value,)


def _box(tile: Tile, offset: tuple[Value, ...], shape: tuple[int, ...]) -> Tile:
    if len(shape) != len(tile.shape) or any(np.greater(shape, tile.shape)):
        raise UnsupportedError("a part of a tile that does not fit into it")
    positions = tile.positions
    for axis, (start, length) in enumerate(zip((*offset, *[constant(0)] * len(shape)), shape, strict=False)):
        positions = taken(positions, axis, tile.index(start, axis, False, length)[:, None] + np.arange(length))
    return tile.view(positions)


@builtin("tile_view")
def _view(call: Call, t: Tile, offset: Value, shape: Value | None = None) -> Tile:
    view = _box(t, _items(offset), fixed_shape(shape)) if shape else t.narrowed(_items(offset), wraps=False)
    if not view.shape:
        raise UnsupportedError("a view of a tile with no axis left")
    return view


@builtin("tile_assign")
def _assign(call: Call, dst: Tile, src: Tile, offset: Value | None = None) -> None:
    if src.cell.shape != dst.cell.shape:
        raise UnsupportedError("an assignment between tiles of different shapes of cell")
    data = cast(call.lanes, dst.cell.dtype, Numeric(src.cell, src.flat())).data
    _box(dst, _items(offset) if offset else (), src.shape).write(data)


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
