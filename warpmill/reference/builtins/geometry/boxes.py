"""Which boxes of a BVH, or of a mesh's faces, a box, a sphere or a ray touches."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from warpmill.reference.builtins.geometry.bodies import MARGIN, Bodies, bodies_of, norm, seek_both
from warpmill.reference.builtins.geometry.queries import Query, query_for
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.handles import BVH, FACES, MESH
from warpmill.reference.machine.numeric import Numeric, numeric
from warpmill.reference.machine.types import FLOAT, INT, Data
from warpmill.reference.machine.values import Value


@dataclass(eq=False)
class MeshBvh(Value):
    """The id of a mesh's own BVH. It is an address inside the mesh, so it can be queried but not stored."""

    mesh: Numeric

    def __post_init__(self) -> None:
        self.type = self.mesh.type

    @property
    def kind(self) -> str:
        return "the id of a mesh's BVH"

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
    seek_both(call, "group", root >= 0)
    return Numeric(INT, root.astype(np.int32))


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
    """Worked out for boxes a little larger and a little smaller. Where the two differ, rounding decides."""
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
