"""Queries that find many items, and going through what they found."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from warpmill.reference.builtins.geometry.bodies import seek_both
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.types import BOOL, INT, Data
from warpmill.reference.machine.values import Value, blend, spread


@dataclass(eq=False, kw_only=True)
class Query(Value):
    # By lane and item: whether it is still to come.
    left: Data
    # By lane and item: the earliest and the latest that a ray may enter it, given rounding. Minus infinity if no ray.
    entry: Data
    # The `max_dist` last asked for.
    limit: Data
    # The lanes in which a `for` loop has gone through it. Warp's loop uses up the variable, and ours a copy.
    spent: Data

    def blended(self, mask: Data, other: Self) -> Value:
        own, others = vars(self), vars(other)
        return Query(**{name: np.where(spread(mask, data), data, others[name]) for name, data in own.items()})

    def stepped(self, lanes: Lanes, max_dist: Data) -> tuple[Data, Numeric, "Query"]:
        lanes.fault("a query that is used again after a loop over it", self.spent)
        is_ray = np.isfinite(self.entry).any(axis=(1, 2))
        lanes.fault("a ray query whose max_dist grows", is_ray & (max_dist > self.limit))
        before = self.entry < max_dist[:, None, None]
        lanes.fault("a box at the very end of a ray", self.left & (before[..., 0] != before[..., 1]))
        left = self.left & before[..., 0]
        order = lanes.ordered(left.shape[1])
        found, item = left.any(axis=1), order[left[:, order].argmax(axis=1)]
        left[np.arange(len(left)), item] = False
        rest = replace(self, left=left, limit=np.broadcast_to(max_dist, found.shape))
        return np.asarray(found), Numeric(INT, item.astype(np.int32)), rest

    def advanced(self, lanes: Lanes) -> tuple[Data, Value, Value]:
        step = self.stepped(lanes, np.array([np.inf]))
        self.spent = self.spent | lanes.active
        return step


def query_for(call: Call, found: Data, entry: Data | None = None) -> Query:
    count = found.sum(axis=1)
    seek_both(call, "some", count > 0)
    call.lanes.reach((call.site, "not all"), (count > 0) & (count < found.shape[1]))
    return Query(
        left=found,
        entry=np.broadcast_to(-np.inf, (*found.shape, 2)) if entry is None else entry,
        limit=np.full(len(found), np.inf),
        spent=np.zeros(len(found), bool),
    )


@builtin("bvh_query_next", "mesh_query_next", "mesh_query_aabb_next", "hash_grid_query_next")
def _next(call: Call, query: Query, index: Numeric, max_dist: Numeric | None = None) -> Numeric:
    found, item, rest = query.stepped(call.lanes, np.array([np.inf]) if max_dist is None else max_dist.data)
    call.update(0, rest)
    call.update(1, blend(found, item, index))
    return Numeric(BOOL, found)
