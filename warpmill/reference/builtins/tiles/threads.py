"""Builtins that depend on a block's threads: per-thread values, the shared stack and shared geometry queries.

They are modelled for a block of one thread, which is what Warp runs on the CPU.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from warpmill.reference.builtins.geometry.queries import Query
from warpmill.reference.builtins.registry import Call, builtin, plain_builtin, tensor_type
from warpmill.reference.builtins.tiles.creation import filled
from warpmill.reference.builtins.tiles.value import Tile, new_tile
from warpmill.reference.machine.numeric import Group, Numeric, integers, numeric, whole_number, zeros
from warpmill.reference.machine.types import BOOL, FLOAT, INT, Data, Tensor, UnsupportedError
from warpmill.reference.machine.values import NOTHING, Static, Value, blend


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
    call.cover_both("has a value", wanted)
    # A thread without a value may give any index.
    lanes.active = entered & wanted
    place = a.part(tuple(given[name] for name in indices), wraps=False)
    if call.name == "tile_scatter_add":
        value = numeric(plain_builtin(call, "add")([place.loaded(), value]) or NOTHING)
    place.store(value)
    lanes.active = entered


@dataclass(eq=False)
class Stack(Value):
    is_reference = True
    slots: Tile
    # The number of items on each lane's stack.
    count: Data

    def slot(self, index: Data) -> Tile:
        return self.slots.narrowed((Numeric(INT, np.clip(index, 0, self.slots.size - 1)),), wraps=False)

    def copied(self) -> Value:
        raise UnsupportedError("a copy of a tile stack")

    def blended(self, mask: Data, other: "Stack") -> Value:
        slots = blend(mask, self.slots, other.slots)
        assert isinstance(slots, Tile)
        return Stack(slots, np.where(mask, self.count, other.count))


@builtin("tile_stack")
def _stack(call: Call, capacity: Numeric, dtype: Static) -> Stack:
    lanes = call.lanes
    lanes.single_thread_blocks = True
    return Stack(filled(lanes, capacity, numeric(zeros(tensor_type(dtype, FLOAT)))), np.zeros(len(lanes.active), int))


@builtin("tile_stack_push")
def _push(call: Call, s: Stack, value: Numeric, has_value: Numeric) -> Numeric:
    """A full stack drops the value."""
    lanes, slot, entered = call.lanes, s.count, call.lanes.active
    lanes.active = pushed = entered & has_value.truth() & (slot < s.slots.size)
    s.slot(slot).write(value.data)
    lanes.active, s.count = entered, slot + pushed
    return integers(np.where(pushed, slot, -1))


@builtin("tile_stack_pop")
def _pop(call: Call, s: Stack) -> Group:
    """An empty stack gives a zero."""
    slot, cell = s.count - 1, s.slots.cell
    s.count = np.where(call.lanes.active, np.maximum(slot, 0), s.count)
    return Group((blend(slot >= 0, Numeric(cell, s.slot(slot).read()), zeros(cell)), integers(slot)))


@builtin("tile_stack_clear")
def _clear(call: Call, s: Stack) -> None:
    s.count = np.where(call.lanes.active, 0, s.count)


@builtin("tile_stack_count")
def _count(call: Call, s: Stack) -> Numeric:
    return integers(s.count)


@dataclass(eq=False)
class BlockQuery(Value):
    """A geometry query that a block steps through together. A block of one thread gets one item at a time."""

    rest: Value
    # True until a step has found nothing.
    valid: Data

    def blended(self, mask: Data, other: Self) -> Value:
        return BlockQuery(blend(mask, self.rest, other.rest), np.where(mask, self.valid, other.valid))


@builtin("tile_bvh_query_aabb", "tile_mesh_query_aabb", "tile_bvh_query_ray")
def _start_query(call: Call, *args: Numeric, **keywords: Numeric) -> BlockQuery:
    call.lanes.single_thread_blocks = True
    query = plain_builtin(call, call.name.removeprefix("tile_"), **keywords)(args)
    assert query is not None
    return BlockQuery(query, np.ones(1, bool))


@builtin("tile_bvh_query_next", "tile_mesh_query_aabb_next")
def _next(call: Call, query: BlockQuery) -> Tile:
    assert isinstance(query.rest, Query)
    found, item, rest = query.rest.stepped(call.lanes, np.array([np.inf]))
    call.update(0, BlockQuery(rest, found))
    return new_tile(call.lanes, INT, np.where(found, item.data, -1)[:, None])


@builtin("tile_query_valid")
def _valid(call: Call, query: BlockQuery) -> Numeric:
    return Numeric(BOOL, query.valid)
