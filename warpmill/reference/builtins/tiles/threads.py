"""What depends on the size of a block, as it is in a block of one thread. That is how Warp runs on the CPU."""

import numpy as np

from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.builtins.tiles.cellwise import plain_builtin
from warpmill.reference.builtins.tiles.creation import filled
from warpmill.reference.builtins.tiles.value import Tile, new_tile
from warpmill.reference.machine.numeric import Numeric, numeric, whole_number
from warpmill.reference.machine.types import INT, Tensor, UnsupportedError
from warpmill.reference.machine.values import NOTHING, Value


@builtin("block_dim")
def _block_dim(call: Call) -> Numeric:
    call.lanes.single_thread_blocks = True
    return Numeric(INT, np.ones(1, np.int32))


@builtin("tile")
def _from_threads(call: Call, x: Numeric, preserve_type: Numeric | None = None) -> Tile:
    call.lanes.single_thread_blocks = True
    if x.type.kind == "transform" or (preserve_type and whole_number(preserve_type)):
        return new_tile(call.lanes, x.type, x.data[:, None])
    return new_tile(call.lanes, x.type.scalar, x.data[..., None])


@builtin("untile")
def _to_threads(call: Call, a: Tile) -> Numeric:
    call.lanes.single_thread_blocks = True
    if a.shape == (1,):
        return Numeric(a.cell, a.read()[:, 0])
    if a.shape[-1] != 1 or a.cell.shape:
        raise UnsupportedError("wp.untile of a tile made for a block of several threads")
    return Numeric(Tensor("vec" if len(a.shape) == 2 else "mat", a.cell.dtype, a.shape[:-1]), a.read()[..., 0])


@builtin("tile_from_thread")
def _from_thread(call: Call, shape: Value, value: Numeric, thread_idx: Numeric, storage: Value | None = None) -> Tile:
    call.lanes.single_thread_blocks = True
    call.lanes.fault("a thread that a block of one does not have", thread_idx.data != 0)
    return filled(call.lanes, shape, value)


@builtin("tile_extract")
def _extract(call: Call, a: Tile, *indices: Numeric, **named: Numeric) -> Value:
    return a.part((*indices, *(named[name] for name in sorted(named))), wraps=False).loaded()


@builtin("tile_scatter_add", "tile_scatter_masked")
def _scatter(call: Call, a: Tile, *args: Numeric, **named: Numeric) -> None:
    lanes, indices = call.lanes, "ijkl"[: len(a.shape)]
    given = dict(zip((*indices, "value", "has_value", "atomic"), args, strict=False)) | named
    wanted, value, entered = given["has_value"].truth(), given["value"], lanes.active
    lanes.single_thread_blocks = True
    lanes.reach((call.site, True), wanted)
    lanes.reach((call.site, False), ~wanted)
    # A thread without a value may give any index.
    lanes.active = entered & wanted
    place = a.part(tuple(given[name] for name in indices), wraps=False)
    if call.name == "tile_scatter_add":
        value = numeric(plain_builtin(call, "add")([place.loaded(), value]) or NOTHING)
    place.store(value)
    lanes.active = entered
