"""Making tiles from numbers."""

import math

import numpy as np

from warpmill.reference.builtins.constructors import cast
from warpmill.reference.builtins.registry import Call, builtin, tensor_type
from warpmill.reference.builtins.tiles.cellwise import spend
from warpmill.reference.builtins.tiles.value import Tile, new_tile
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Numeric, fixed_shape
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
    spend(call.lanes, count)
    data = start + step * np.arange(max(1, count))[None]
    return new_tile(call.lanes, cell, call.lanes.result(cell, data).data)
