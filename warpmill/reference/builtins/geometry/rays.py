"""Rays against a mesh's faces."""

from dataclasses import dataclass

import numpy as np

from warpmill.reference.builtins.geometry.bodies import (
    MARGIN,
    bodies_of,
    dot,
    norm,
    normals,
    operand,
    seek_both,
    widened,
)
from warpmill.reference.builtins.geometry.hits import RAY_HIT, handed_out, hit
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.handles import MESH
from warpmill.reference.machine.numeric import Numeric, constant
from warpmill.reference.machine.types import BOOL, INT, Data
from warpmill.reference.machine.values import Record, Value

# Every ray is tried against every face, so MARGIN itself would leave few launches. This is still tens of roundings.
_GRAZING = 0.1 * MARGIN


@dataclass(frozen=True, kw_only=True)
class _Crossings:
    """By active lane and face."""

    crossed: Data
    t: Data
    weights: Data
    normal: Data
    # Twice the face's area as the ray sees it on the plane across its longest axis, negative from behind.
    facing: Data


def _cast(call: Call, id: Numeric, start: Numeric, dir: Numeric, max_t: Numeric, root: Numeric | None) -> _Crossings:
    lanes, mesh = call.lanes, bodies_of(call, id, MESH)
    origin, direction = (operand(lanes, value)[lanes.active, None] for value in (start, dir))
    triangles, limit = mesh.triangles()[lanes.active], max_t.in_every_lane(lanes)[lanes.active, None]
    corners, normal = triangles - origin[:, None], normals(triangles)
    # The volume that the ray spans with each side. It passes through the face if all three have one sign.
    volumes = dot(np.cross(np.roll(corners, -1, axis=2), np.roll(corners, -2, axis=2)), direction[:, None])
    total = volumes.sum(axis=2)
    clearance, t = np.maximum(volumes.min(axis=2), -volumes.max(axis=2)), dot(corners[:, :, 0], normal) / total
    size = norm(corners).max(axis=2)
    grazes = ~(np.abs(clearance) > _GRAZING * norm(direction) * size**2)
    at_an_end = np.minimum(np.abs(t), np.abs(t - limit)) < _GRAZING * size * norm(normal) / np.abs(total)
    lanes.fault("a ray that grazes a face", widened(lanes, grazes))
    lanes.fault("a ray that starts or ends on a face", widened(lanes, (clearance > 0) & at_an_end))
    return _Crossings(
        crossed=(clearance > 0) & (t >= 0) & (t < limit) & mesh.under(root)[lanes.active],
        t=t,
        weights=volumes / total[..., None],
        normal=normal / norm(normal)[..., None],
        facing=-total / np.abs(direction).max(axis=2),
    )


@builtin("mesh_query_ray")
def _first_hit(
    call: Call, id: Numeric, start: Numeric, dir: Numeric, max_t: Numeric, root: Numeric | None = None
) -> Record:
    lanes, faces = call.lanes, _cast(call, id, start, dir, max_t, root)
    face = np.where(faces.crossed, faces.t, np.inf).argmin(axis=1)
    first, found = (np.arange(len(face)), face), widened(lanes, faces.crossed.sum(axis=1) > 0)
    u, v, _ = faces.weights[first].T
    parts = {"face": face, "t": faces.t[first], "u": u, "v": v, "sign": faces.facing[first]}
    parts = {name: widened(lanes, part) for name, part in (parts | {"normal": faces.normal[first]}).items()}
    for side in (-1, 1):
        lanes.reach((call.site, "side", side), found & (side * parts["sign"] > 0))
    return hit(call, RAY_HIT, found, **parts)


@builtin("mesh_query_ray")
def _first_hit_into(
    call: Call,
    id: Numeric,
    start: Numeric,
    dir: Numeric,
    max_t: Numeric,
    t: Numeric,
    u: Numeric,
    v: Numeric,
    sign: Numeric,
    normal: Numeric,
    face: Numeric,
    /,
    root: Numeric | None = None,
) -> Value:
    variables = {"t": t, "u": u, "v": v, "sign": sign, "normal": normal, "face": face}
    return handed_out(call, _first_hit(call, id, start, dir, max_t, root), 4, variables)


@builtin("mesh_query_ray_anyhit")
def _any_hit(
    call: Call, id: Numeric, start: Numeric, dir: Numeric, max_t: Numeric, root: Numeric | None = None
) -> Numeric:
    found = widened(call.lanes, _cast(call, id, start, dir, max_t, root).crossed.sum(axis=1) > 0)
    seek_both(call, "hit", found)
    return Numeric(BOOL, found)


@builtin("mesh_query_ray_count_intersections")
def _count(call: Call, id: Numeric, start: Numeric, dir: Numeric, root: Numeric | None = None) -> Numeric:
    count = widened(call.lanes, _cast(call, id, start, dir, constant(np.inf), root).crossed.sum(axis=1))
    seek_both(call, "hit", count > 0)
    return Numeric(INT, count.astype(np.int32))
