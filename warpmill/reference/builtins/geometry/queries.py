"""Queries that find many items: the boxes that a box, a sphere or a ray touches, and the neighbours in a hash grid."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from warpmill.records.warp_releases import hash_grid_origin
from warpmill.reference.builtins.geometry.bodies import MARGIN, VEC3, Bodies, bodies_of, norm, within
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.handles import BVH, CELL_WIDTH, FACES, GRID_DIMS, HASH_GRID, ITEMS, MESH
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Numeric, integers, numeric
from warpmill.reference.machine.per_lane import all_of, spread
from warpmill.reference.machine.types import BOOL, FLOAT, Data, UnsupportedError
from warpmill.reference.machine.values import Value, blend

_DIMS = np.array(GRID_DIMS)


@dataclass(eq=False, kw_only=True)
class Query(Value):
    """The items that a query has found and not yet handed to the kernel."""

    # By lane and item: whether it is still to come.
    left: Data
    # By lane and item: the earliest and the latest that a ray may enter it, given rounding. Minus infinity if no ray.
    entry: Data
    # The `max_dist` last asked for.
    limit: Data
    # The lanes in which a `for` loop has run over it. Warp's loop uses up the variable, but ours only a copy.
    spent: Data
    # Whether any lane's query is a ray's. The others have no use for `entry` and `limit`.
    has_rays: bool

    def blended(self, mask: Data, other: Self) -> Value:
        def either(own: Data, others: Data) -> Data:
            return own if own is others else np.where(spread(mask, own), own, others)

        return Query(
            left=either(self.left, other.left),
            entry=either(self.entry, other.entry),
            limit=either(self.limit, other.limit),
            spent=either(self.spent, other.spent),
            has_rays=self.has_rays or other.has_rays,
        )

    def stepped(self, lanes: Lanes, max_dist: Data) -> tuple[Data, Numeric, "Query"]:
        """Take the next item. Return the lanes that have one, the item, and the rest of the query."""
        lanes.fault("a query that is used again after a loop over it", self.spent)
        left = self.left.copy()
        if self.has_rays or not all_of(max_dist > -np.inf):
            is_ray = np.isfinite(self.entry).any(axis=(1, 2))
            lanes.fault("a ray query whose max_dist grows", is_ray & (max_dist > self.limit))
            before = self.entry < max_dist[:, None, None]
            lanes.fault("a box at the very end of a ray", left & (before[..., 0] != before[..., 1]))
            left &= before[..., 0]
        order = lanes.ordered(left.shape[1])
        item = order[left.take(order, axis=1).argmax(axis=1)]
        found = left[each := np.arange(len(left)), item]
        left[each, item] = False
        limit = max_dist if len(max_dist) == len(left) else max_dist.repeat(len(left))
        rest = Query(left=left, entry=self.entry, limit=limit, spent=self.spent, has_rays=self.has_rays)
        return np.asarray(found), integers(item), rest

    def advanced(self, lanes: Lanes) -> tuple[Data, Value, Value]:
        step = self.stepped(lanes, np.array([np.inf]))
        self.spent = self.spent | lanes.active
        return step


def query_for(call: Call, found: Data, entry: Data | None = None) -> Query:
    count = found.sum(axis=1)
    call.cover_both("some", count > 0)
    call.lanes.reach((call.site, "not all"), (count > 0) & (count < found.shape[1]))
    return Query(
        left=found,
        entry=np.broadcast_to(-np.inf, (*found.shape, 2)) if entry is None else entry,
        limit=np.full(len(found), np.inf),
        spent=np.zeros(len(found), bool),
        has_rays=entry is not None,
    )


@builtin("bvh_query_next", "mesh_query_next", "mesh_query_aabb_next", "hash_grid_query_next")
def _next(call: Call, query: Query, index: Numeric, max_dist: Numeric | None = None) -> Numeric:
    found, item, rest = query.stepped(call.lanes, np.array([np.inf]) if max_dist is None else max_dist.data)
    call.update(0, rest)
    call.update(1, blend(found, item, index))
    return Numeric(BOOL, found)


@dataclass(eq=False)
class MeshBvh(Value):
    """The id of a mesh's own BVH. It is an address inside the mesh, so it can be queried but not stored."""

    kind = "the id of a mesh's BVH"
    mesh: Numeric

    def __post_init__(self) -> None:
        self.type = self.mesh.type

    def blended(self, mask: Data, other: Self) -> Value:
        return MeshBvh(numeric(self.mesh.blended(mask, other.mesh)))


@builtin("mesh_get_bvh")
def _mesh_bvh(call: Call, id: Numeric) -> Value:
    return MeshBvh(id)


def _boxes(call: Call, id: Numeric | MeshBvh) -> tuple[Bodies, Data, Data]:
    if isinstance(id, Numeric):
        bvh = bodies_of(call, id, BVH)
        return bvh, bvh.whole("lowers"), bvh.whole("uppers")
    mesh = bodies_of(call, id.mesh, MESH)
    triangles = mesh.whole("points")[:, FACES]
    return mesh, triangles.min(axis=2), triangles.max(axis=2)


@builtin("bvh_get_group_root")
def _group_root(call: Call, id: Numeric | MeshBvh, group: Numeric) -> Numeric:
    root = _boxes(call, id)[0].root_of(group.data)
    call.cover_both("group", root >= 0)
    return integers(root)


@builtin("mesh_get_group_root")
def _mesh_group_root(call: Call, id: Numeric, group: Numeric) -> Numeric:
    return _group_root(call, MeshBvh(id), group)


@builtin("bvh_query_aabb")
def _in_box(call: Call, id: Numeric | MeshBvh, low: Numeric, high: Numeric, root: Numeric | None = None) -> Query:
    bodies, lowers, uppers = _boxes(call, id)
    overlap = np.minimum(uppers - low.data[:, None], high.data[:, None] - lowers).min(axis=2)
    call.lanes.edge(FLOAT, overlap)
    return query_for(call, (overlap >= 0) & bodies.under(root))


@builtin("mesh_query_aabb")
def _faces_in_box(call: Call, id: Numeric, low: Numeric, high: Numeric) -> Query:
    return _in_box(call, MeshBvh(id), low, high)


@builtin("bvh_query_sphere")
def _in_sphere(
    call: Call, id: Numeric | MeshBvh, center: Numeric, radius: Numeric, root: Numeric | None = None
) -> Query:
    bodies, lowers, uppers = _boxes(call, id)
    middle, reach = center.data[:, None], np.maximum(radius.data, 0)[:, None]
    beyond = np.maximum(lowers - middle, middle - uppers)
    # Negative inside a box, so that a sphere without a radius is at no edge there.
    distance = norm(np.maximum(beyond, 0)) + np.minimum(beyond.max(axis=2), 0)
    call.lanes.fault("a sphere that grazes a box", np.abs(distance - reach) < MARGIN * (1 + np.abs(distance)))
    return query_for(call, (distance <= reach) & bodies.under(root))


def _along(call: Call, id: Numeric | MeshBvh, start: Data, dir: Data, padding: Data, root: Numeric | None) -> Query:
    """Cast a ray at slightly larger and slightly smaller boxes. It is a fault if the two disagree."""
    bodies, lowers, uppers = _boxes(call, id)
    start, dir, padding = start[:, None], dir[:, None], padding[:, None, None]
    margin = MARGIN * (1 + np.abs(start).max(axis=2, keepdims=True) + padding)
    hits, entries = [], []
    for grown in (padding + margin, padding - margin):
        ends = (lowers - grown - start) / dir, (uppers + grown - start) / dir
        enters, leaves = np.minimum(*ends).max(axis=2), np.maximum(*ends).min(axis=2)
        hits.append((leaves >= 0) & (leaves >= enters))
        entries.append(enters)
    call.lanes.fault("a ray without a direction", norm(dir) == 0)
    call.lanes.fault("a ray that grazes a box", hits[0] != hits[1])
    return query_for(call, hits[0] & bodies.under(root), np.stack(entries, axis=2))


@builtin("bvh_query_ray")
def _on_ray(call: Call, id: Numeric | MeshBvh, start: Numeric, dir: Numeric, root: Numeric | None = None) -> Query:
    return _along(call, id, start.data, dir.data, np.zeros(1), root)


@builtin("bvh_query_capsule")
def _on_thick_ray(
    call: Call, id: Numeric | MeshBvh, start: Numeric, dir: Numeric, radius: Numeric, root: Numeric | None = None
) -> Query:
    """Warp pads each box by the radius, and does not round its corners."""
    return _along(call, id, start.data, dir.data, np.maximum(radius.data, 0), root)


def _cells(grid: Bodies) -> Data:
    return np.asarray(np.floor(grid.whole("points") / CELL_WIDTH) % _DIMS)


@builtin("hash_grid_query")
def _neighbours(call: Call, id: Numeric, point: Numeric, max_dist: Numeric, group: Numeric | None = None) -> Query:
    """Find every point in the cells that the sphere touches, even far ones that wrap round into them."""
    if point.type != VEC3:
        raise UnsupportedError(f"a hash grid of {point.type.dtype}")
    lanes, grid = call.lanes, bodies_of(call, id, HASH_GRID)
    middle, reach = point.data / CELL_WIDTH, max_dist.data[:, None] / CELL_WIDTH
    lanes.fault("a negative distance to search", reach < 0)
    # Warp clamps a cell's coordinates to int32.
    lanes.fault("a point too far out for a hash grid", np.abs(middle) > 1e6)
    goes_round, low, high = 2 * reach > _DIMS, middle - reach, middle + reach
    for end in (low, high):
        lanes.edge(FLOAT, np.where(goes_round, 0, end - np.round(end)), 1 + np.abs(middle))
    first, last = np.floor(low)[:, None], np.floor(high)[:, None]
    found = (goes_round[:, None] | ((_cells(grid) - first) % _DIMS <= last - first)).all(axis=2)
    return query_for(call, found if group is None else found & (grid.whole("groups") == group.data[:, None]))


@builtin("hash_grid_point_id")
def _point_id(call: Call, id: Numeric, index: Numeric) -> Numeric:
    """The grid keeps its points by cell, with x varying fastest."""
    cells = (_cells(bodies_of(call, id, HASH_GRID)) + hash_grid_origin() % _DIMS) % _DIMS
    stored = np.argsort(cells @ np.cumprod((1, *GRID_DIMS[:2])), axis=1)
    return integers(stored[np.arange(len(stored)), within(call.lanes, index.data, ITEMS)])
