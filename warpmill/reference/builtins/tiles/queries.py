"""Geometry queries that a block goes through together. A block of one thread gets one item at a time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from warpmill.reference.builtins.geometry.queries import Query
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.builtins.tiles.cellwise import plain_builtin
from warpmill.reference.builtins.tiles.value import Tile, new_tile
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.types import BOOL, INT, Data
from warpmill.reference.machine.values import Value, blend


@dataclass(eq=False)
class BlockQuery(Value):
    rest: Value
    # True until a step has found nothing.
    valid: Data

    def blended(self, mask: Data, other: Self) -> Value:
        return BlockQuery(blend(mask, self.rest, other.rest), np.where(mask, self.valid, other.valid))


def _start(call: Call, *args: Numeric) -> BlockQuery:
    call.lanes.single_thread_blocks = True
    query = plain_builtin(call, call.name.removeprefix("tile_"))(args)
    assert query is not None
    return BlockQuery(query, np.ones(1, bool))


@builtin("tile_bvh_query_aabb", "tile_mesh_query_aabb")
def _in_box(call: Call, id: Numeric, low: Numeric, high: Numeric) -> BlockQuery:
    return _start(call, id, low, high)


@builtin("tile_bvh_query_ray")
def _on_ray(call: Call, id: Numeric, start: Numeric, dir: Numeric) -> BlockQuery:
    return _start(call, id, start, dir)


@builtin("tile_bvh_query_next", "tile_mesh_query_aabb_next")
def _next(call: Call, query: BlockQuery) -> Tile:
    assert isinstance(query.rest, Query)
    found, item, rest = query.rest.stepped(call.lanes, np.array([np.inf]))
    call.update(0, BlockQuery(rest, found))
    return new_tile(call.lanes, INT, np.where(found, item.data, -1)[:, None])


@builtin("tile_query_valid")
def _valid(call: Call, query: BlockQuery) -> Numeric:
    return Numeric(BOOL, query.valid)
