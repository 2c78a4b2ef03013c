"""Queries that find one point of a mesh: the closest or furthest point, and the hit of a ray.

Here `triangles` has the axes lane, face, corner and coordinate, and `point` has lane and coordinate.
"""

from dataclasses import dataclass

import numpy as np

from warpmill.reference.builtins.algebra import NEXT, PREVIOUS
from warpmill.reference.builtins.geometry.bodies import (
    MARGIN,
    VEC3,
    bodies_of,
    cross,
    dot,
    norm,
    normals,
    of_active,
    operand,
    shifted,
)
from warpmill.reference.builtins.geometry.queries import Query, query_for
from warpmill.reference.builtins.registry import Call, builtin, no_overload, plain_builtin
from warpmill.reference.machine.handles import FACES, MESH
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Numeric, constant, integers, numeric, rounded
from warpmill.reference.machine.per_lane import spread
from warpmill.reference.machine.types import BOOL, FLOAT, INT, Data, Struct
from warpmill.reference.machine.values import Record, Value, blend

_SHARED = (("result", BOOL), ("sign", FLOAT), ("face", INT), ("u", FLOAT), ("v", FLOAT))
_POINT_HIT = Struct("MeshQueryPoint", _SHARED)
_RAY_HIT = Struct("MeshQueryRay", (*_SHARED, ("t", FLOAT), ("normal", VEC3)))
_FURTHEST = "mesh_query_furthest_point_no_sign"
# Two faces whose points are this close, in float64, meet there.
_SAME_POINT = 1e-7
# Faces whose distances differ by less than this are too close to call. Near a shared side the difference grows only
# quadratically, so MARGIN would reject too many inputs. This is still tens of times float32's error.
_NEAR_TIE = 0.1 * MARGIN
# The error of Warp's closest point grows with the square of the distance. Up to here the noise covers it.
_FAR = 12.0
_DEFAULT_EPSILON = constant(1e-3)
# Every ray is tried against every face, so MARGIN would reject most launches. This is still tens of rounding errors.
_GRAZING = 0.1 * MARGIN


def _to_all_lanes(lanes: Lanes, data: Data) -> Data:
    """Expand data that was computed only for the active lanes, to save time, with zeros for the others."""
    everywhere = np.zeros((len(lanes.active), *data.shape[1:]), data.dtype)
    everywhere[lanes.active] = data
    return everywhere


def _hit(call: Call, struct: Struct, found: Data, **parts: Data) -> Record:
    """Build a query's result struct. A miss is all zeros."""
    call.cover_both("hit", found)
    fields: dict[str, Value] = {"result": Numeric(BOOL, found)}
    for name, data in parts.items():
        type_ = {"face": INT, "normal": VEC3}.get(name, FLOAT)
        fields[name] = rounded(call.lanes, type_, np.where(spread(found, data), data, 0))
    return Record(struct, fields)


def _closest_weights(triangles: Data, point: Data) -> Data:
    """Return the barycentric weights of each face's closest point: the projection, or else a point on a side."""
    corners = triangles - point[:, None, None]
    following, normal = shifted(corners, NEXT), normals(triangles)
    shadow = dot(cross(following, shifted(corners, PREVIOUS)), normal[:, :, None]) / dot(normal, normal)[..., None]
    sides = following - corners
    along = np.clip(-dot(corners, sides) / dot(sides, sides), 0, 1)
    nearest = norm(corners + along[..., None] * sides).argmin(axis=2)[..., None] == np.arange(3)
    on_side = nearest * (1 - along) + shifted(nearest * along, PREVIOUS)
    return np.where((shadow >= 0).all(axis=2, keepdims=True), shadow, on_side)


def _furthest_weights(triangles: Data, point: Data) -> Data:
    return np.asarray(np.eye(3)[norm(triangles - point[:, None, None]).argmax(axis=2)])


def _offsets_to(triangles: Data, weights: Data, point: Data) -> Data:
    """Return the vector from each face's weighted point to `point`."""
    return np.asarray(point[:, None] - np.einsum("lfc,lfck->lfk", weights, triangles))


def _encloses(triangles: Data, point: Data) -> Data:
    """Tell whether a point is inside the mesh, by the solid angle (Van Oosterom and Strackee, 1983)."""
    corners = triangles - point[:, None, None]
    a, b, c = np.moveaxis(corners / norm(corners)[..., None], 2, 0)
    halves = np.arctan2(dot(a, cross(b, c)), 1 + dot(a, b) + dot(b, c) + dot(c, a))
    return np.asarray(halves.sum(axis=1) > np.pi)


class _Search:
    """The closest or furthest point on each face, and the best of those, in the active lanes."""

    def __init__(self, call: Call, id: Numeric, point: Numeric) -> None:
        lanes = call.lanes
        self._call, self._furthest = call, call.name == _FURTHEST
        self.triangles = bodies_of(call, id, MESH).triangles()
        self.point = of_active(lanes, operand(lanes, point))
        self._weights = (_furthest_weights if self._furthest else _closest_weights)(self.triangles, self.point)
        self._offsets = _offsets_to(self.triangles, self._weights, self.point)
        self.distances = norm(self._offsets)
        self._best = np.arange(len(self.point)), (-self.distances if self._furthest else self.distances).argmin(axis=1)
        self.distance, self.offset = self.distances[self._best], self._offsets[self._best]

    def fault(self, cause: str, where: Data) -> None:
        self._call.lanes.fault(cause, _to_all_lanes(self._call.lanes, where))

    def finds(self, limit: Numeric) -> Data:
        lanes = self._call.lanes
        reach = limit.in_every_lane(lanes)[lanes.active]
        self.fault("a negative distance to search", reach < 0)
        self.fault("a mesh at the very end of a search", np.abs(self.distance - reach) < MARGIN * (1 + self.distance))
        return np.asarray(self.distance > reach if self._furthest else self.distance < reach)

    def sign(self, found: Data) -> Data:
        """Return -1 inside the mesh and 1 outside. The mesh is closed, so all of Warp's methods agree."""
        self.fault("a point too near a mesh to tell its side", found & (self.distance < 10 * MARGIN))
        sign = np.where(_encloses(self.triangles, self.point), -1.0, 1.0)
        lanes = self._call.lanes
        for side in (-1, 1):
            lanes.reach((self._call.site, "side", side), _to_all_lanes(lanes, found & (sign == side)))
        return sign

    def result(self, found: Data, sign: Data) -> Record:
        """Build the result. Among faces that meet at the point, Warp's choice is undefined and the schedule decides."""
        call, lanes = self._call, self._call.lanes
        meeting = norm(self._offsets - self.offset[:, None]) < _SAME_POINT
        rivals = np.abs(self.distances - self.distance[:, None]) < _NEAR_TIE * (1 + self.distance[:, None])
        self.fault("a point that is equally far from two parts of a mesh", found & (rivals & ~meeting).any(axis=1))
        if not self._furthest:
            self.fault("a point too far from a mesh for float32", found & (self.distance > _FAR))
        tied = _to_all_lanes(lanes, found & (meeting.sum(axis=1) > 1))
        # A kernel that uses the face can be judged only on a launch without ties.
        lanes.reach((call.site, "no ties"), ~lanes.by_trial(tied)[lanes.trial])
        order = lanes.ordered(len(FACES)) if tied.any() else np.arange(len(FACES))
        face = order[meeting[:, order].argmax(axis=1)]
        u, v, _ = self._weights[np.arange(len(face)), face].T
        parts = {"sign": sign, "face": face, "u": u, "v": v}
        return _hit(
            call,
            _POINT_HIT,
            _to_all_lanes(lanes, found),
            **{name: _to_all_lanes(lanes, p) for name, p in parts.items()},
        )


@builtin("mesh_query_point_no_sign")
def _unsigned(call: Call, id: Numeric, point: Numeric, max_dist: Numeric) -> Record:
    search = _Search(call, id, point)
    return search.result(search.finds(max_dist), np.zeros(len(search.point)))


@builtin(_FURTHEST)
def _furthest(call: Call, id: Numeric, point: Numeric, min_dist: Numeric) -> Record:
    return _unsigned(call, id, point, min_dist)


@builtin("mesh_query_point", "mesh_query_point_sign_winding_number")
def _signed(
    call: Call,
    id: Numeric,
    point: Numeric,
    max_dist: Numeric,
    accuracy: Numeric | None = None,
    threshold: Numeric | None = None,
) -> Record:
    """Ignore the options: the mesh is built without winding numbers, which are approximate, so Warp casts rays."""
    search = _Search(call, id, point)
    found = search.finds(max_dist)
    return search.result(found, search.sign(found))


@builtin("mesh_query_point_sign_parity")
def _by_parity(
    call: Call,
    id: Numeric,
    point: Numeric,
    max_dist: Numeric,
    n_sample: Numeric | None = None,
    perturbation_scale: Numeric | None = None,
) -> Record:
    if n_sample is not None:
        call.lanes.fault("a vote among no rays, or very many", (n_sample.data < 1) | (n_sample.data > 1000))
    return _signed(call, id, point, max_dist)


@builtin("mesh_query_point_sign_normal")
def _by_normal(
    call: Call, id: Numeric, point: Numeric, max_dist: Numeric, epsilon: Numeric = _DEFAULT_EPSILON
) -> Record:
    """Warp blends the normals of faces that are about equally close, so all of those must agree on the side."""
    lanes, search = call.lanes, _Search(call, id, point)
    found = search.finds(max_dist)
    sign, triangles = search.sign(found), search.triangles
    step = np.abs(epsilon.in_every_lane(lanes)[lanes.active]) * norm(triangles - shifted(triangles, PREVIOUS)).mean(
        (1, 2)
    )
    blended = search.distances < (search.distance + len(FACES) * step + MARGIN)[:, None]
    facing = sign[:, None] * dot(normals(triangles), search.offset[:, None]) > MARGIN
    lanes.fault("an epsilon that is lost in rounding", epsilon.data < 1e-6)
    search.fault("faces that disagree on a point's side", found & (blended & ~facing).any(axis=1))
    return search.result(found, sign)


@builtin("mesh_query_sphere")
def _faces_in_sphere(call: Call, id: Numeric, center: Numeric, radius: Numeric) -> Query:
    distances, reach = (
        _to_all_lanes(call.lanes, _Search(call, id, center).distances),
        np.maximum(radius.data, 0)[:, None],
    )
    call.lanes.fault("a sphere that grazes a face", np.abs(distances - reach) < MARGIN * (1 + distances))
    return query_for(call, distances <= reach)


@dataclass(frozen=True, kw_only=True)
class _Crossings:
    """Where rays cross the faces' planes, by active lane and face."""

    crossed: Data
    t: Data
    weights: Data
    normal: Data
    # Twice the face's area as the ray sees it on the plane across its longest axis, negative from behind.
    facing: Data


def _cast(call: Call, id: Numeric, start: Numeric, dir: Numeric, max_t: Numeric, root: Numeric | None) -> _Crossings:
    lanes, mesh = call.lanes, bodies_of(call, id, MESH)
    origin, direction = (of_active(lanes, operand(lanes, value))[:, None] for value in (start, dir))
    triangles, limit = mesh.triangles(), max_t.in_every_lane(lanes)[lanes.active, None]
    corners, normal = triangles - origin[:, None], normals(triangles)
    # The volume that the ray spans with each side. It passes through the face if all three have one sign.
    volumes = dot(cross(shifted(corners, NEXT), shifted(corners, PREVIOUS)), direction[:, None])
    total = volumes.sum(axis=2)
    clearance, t = np.maximum(volumes.min(axis=2), -volumes.max(axis=2)), dot(corners[:, :, 0], normal) / total
    if not lanes.exact:
        size = norm(corners).max(axis=2)
        grazes = ~(np.abs(clearance) > _GRAZING * norm(direction) * size**2)
        at_an_end = np.minimum(np.abs(t), np.abs(t - limit)) < _GRAZING * size * norm(normal) / np.abs(total)
        lanes.fault("a ray that grazes a face", _to_all_lanes(lanes, grazes))
        lanes.fault("a ray that starts or ends on a face", _to_all_lanes(lanes, (clearance > 0) & at_an_end))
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
    first, found = (np.arange(len(face)), face), _to_all_lanes(lanes, faces.crossed.sum(axis=1) > 0)
    u, v, _ = faces.weights[first].T
    parts = {"face": face, "t": faces.t[first], "u": u, "v": v, "sign": faces.facing[first]}
    parts = {name: _to_all_lanes(lanes, part) for name, part in (parts | {"normal": faces.normal[first]}).items()}
    for side in (-1, 1):
        lanes.reach((call.site, "side", side), found & (side * parts["sign"] > 0))
    return _hit(call, _RAY_HIT, found, **parts)


@builtin("mesh_query_ray_anyhit")
def _any_hit(
    call: Call, id: Numeric, start: Numeric, dir: Numeric, max_t: Numeric, root: Numeric | None = None
) -> Numeric:
    found = _to_all_lanes(call.lanes, _cast(call, id, start, dir, max_t, root).crossed.sum(axis=1) > 0)
    call.cover_both("hit", found)
    return Numeric(BOOL, found)


@builtin("mesh_query_ray_count_intersections")
def _count(call: Call, id: Numeric, start: Numeric, dir: Numeric, root: Numeric | None = None) -> Numeric:
    count = _to_all_lanes(call.lanes, _cast(call, id, start, dir, constant(np.inf), root).crossed.sum(axis=1))
    call.cover_both("hit", count > 0)
    return integers(count)


_SIGN_METHODS = ("", "_sign_winding_number", "_sign_parity", "_sign_normal")
# For each query's older form: the position of its first output argument, and the fields that its outputs receive.
_OUTPUTS = {
    **{f"mesh_query_point{method}": (3, ("sign", "face", "u", "v")) for method in _SIGN_METHODS},
    "mesh_query_point_no_sign": (3, ("face", "u", "v")),
    _FURTHEST: (3, ("face", "u", "v")),
    "mesh_query_ray": (4, ("t", "u", "v", "sign", "normal", "face")),
}


# This takes any arguments, so it must be registered after the forms that return a struct.
@builtin(*_OUTPUTS)
def _older_form(call: Call, *args: Numeric, **options: Numeric) -> Value:
    """Answer a query into its arguments: a hit sets them, and a miss leaves them as they are."""
    first, names = _OUTPUTS[call.name]
    end = first + len(names)
    if len(args) < end:
        raise no_overload(call.name, args, options)
    found = plain_builtin(call, call.name, **options)((*args[:first], *args[end:]))
    assert isinstance(found, Record)
    result = numeric(found.fields["result"])
    for position, name in enumerate(names, first):
        call.update(position, blend(result.data, found.fields[name], args[position]))
    return result
