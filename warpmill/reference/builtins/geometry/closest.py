"""The closest point of a mesh, and the side of it that a point is on."""

import numpy as np

from warpmill.reference.builtins.geometry.bodies import MARGIN, bodies_of, dot, norm, normals, operand, widened
from warpmill.reference.builtins.geometry.hits import POINT_HIT, handed_out, hit
from warpmill.reference.builtins.geometry.queries import Query, query_for
from warpmill.reference.builtins.geometry.triangles import closest_weights, encloses, furthest_weights, offsets
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.handles import FACES, MESH
from warpmill.reference.machine.numeric import Numeric, constant
from warpmill.reference.machine.types import Data
from warpmill.reference.machine.values import Record, Value

_FURTHEST = "mesh_query_furthest_point_no_sign"
# Two faces whose points are this close, in float64, meet there.
_SAME_POINT = 1e-7
# Beside a side, the next face is further only by the square of the way there, so this takes far more lanes than
# MARGIN would elsewhere. It is still tens of times the error of a distance in float32.
_RIVAL = 0.1 * MARGIN
# Warp's closest point errs by the square of the distance. Up to here that is within the noise of the operands.
_FAR = 12.0
_DEFAULT_EPSILON = constant(1e-3)


class _Search:
    """Every face's best point, and the best of those, in the active lanes."""

    def __init__(self, call: Call, id: Numeric, point: Numeric) -> None:
        lanes = call.lanes
        self._call, self._furthest = call, call.name == _FURTHEST
        self.triangles = bodies_of(call, id, MESH).triangles()[lanes.active]
        self.point = operand(lanes, point)[lanes.active]
        self._weights = (furthest_weights if self._furthest else closest_weights)(self.triangles, self.point)
        self._offsets = offsets(self.triangles, self._weights, self.point)
        self.distances = norm(self._offsets)
        self._best = np.arange(len(self.point)), (-self.distances if self._furthest else self.distances).argmin(axis=1)
        self.distance, self.offset = self.distances[self._best], self._offsets[self._best]

    def fault(self, cause: str, where: Data) -> None:
        self._call.lanes.fault(cause, widened(self._call.lanes, where))

    def finds(self, limit: Numeric) -> Data:
        lanes = self._call.lanes
        reach = limit.in_every_lane(lanes)[lanes.active]
        self.fault("a negative distance to search", reach < 0)
        self.fault("a mesh at the very end of a search", np.abs(self.distance - reach) < MARGIN * (1 + self.distance))
        return np.asarray(self.distance > reach if self._furthest else self.distance < reach)

    def sign(self, found: Data) -> Data:
        """The mesh is closed, so all of Warp's ways to tell agree."""
        self.fault("a point too near a mesh to tell its side", found & (self.distance < 10 * MARGIN))
        sign = np.where(encloses(self.triangles, self.point), -1.0, 1.0)
        lanes = self._call.lanes
        for side in (-1, 1):
            lanes.reach((self._call.site, "side", side), widened(lanes, found & (sign == side)))
        return sign

    def result(self, found: Data, sign: Data) -> Record:
        """Of faces that meet at the point, Warp takes whichever its tree and its rounding favour."""
        call, lanes = self._call, self._call.lanes
        meeting = norm(self._offsets - self.offset[:, None]) < _SAME_POINT
        rivals = np.abs(self.distances - self.distance[:, None]) < _RIVAL * (1 + self.distance[:, None])
        self.fault("a point that is equally far from two parts of a mesh", found & (rivals & ~meeting).any(axis=1))
        if not self._furthest:
            self.fault("a point too far from a mesh for float32", found & (self.distance > _FAR))
        tied = widened(lanes, found & (meeting.sum(axis=1) > 1))
        # A kernel that uses the face can be judged only on a launch without ties.
        lanes.reach((call.site, "no ties"), ~lanes.by_trial(tied)[lanes.trial])
        order = lanes.ordered(len(FACES)) if tied.any() else np.arange(len(FACES))
        face = order[meeting[:, order].argmax(axis=1)]
        u, v, _ = self._weights[np.arange(len(face)), face].T
        parts = {"sign": sign, "face": face, "u": u, "v": v}
        return hit(call, POINT_HIT, widened(lanes, found), **{name: widened(lanes, p) for name, p in parts.items()})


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
    """The mesh is built without winding numbers, which are approximate. Warp then casts rays, whatever the options."""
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
    """Warp blends the normals of faces that are about as close, each within a step of the one it met before."""
    lanes, search = call.lanes, _Search(call, id, point)
    found = search.finds(max_dist)
    sign, triangles = search.sign(found), search.triangles
    step = np.abs(epsilon.in_every_lane(lanes)[lanes.active]) * norm(triangles - np.roll(triangles, 1, 2)).mean((1, 2))
    blended = search.distances < (search.distance + len(FACES) * step + MARGIN)[:, None]
    facing = sign[:, None] * dot(normals(triangles), search.offset[:, None]) > MARGIN
    lanes.fault("an epsilon that is lost in rounding", epsilon.data < 1e-6)
    search.fault("faces that disagree on a point's side", found & (blended & ~facing).any(axis=1))
    return search.result(found, sign)


@builtin("mesh_query_point_no_sign", _FURTHEST)
def _unsigned_into(
    call: Call, id: Numeric, point: Numeric, limit: Numeric, face: Numeric, u: Numeric, v: Numeric, /
) -> Value:
    return handed_out(call, _unsigned(call, id, point, limit), 3, {"face": face, "u": u, "v": v})


@builtin(
    "mesh_query_point",
    "mesh_query_point_sign_winding_number",
    "mesh_query_point_sign_parity",
    "mesh_query_point_sign_normal",
)
def _signed_into(
    call: Call,
    id: Numeric,
    point: Numeric,
    max_dist: Numeric,
    sign: Numeric,
    face: Numeric,
    u: Numeric,
    v: Numeric,
    /,
    *options: Numeric,
    **named: Numeric,
) -> Value:
    if call.name.endswith("normal"):
        found = _by_normal(call, id, point, max_dist, *options, **named)
    else:
        found = (_by_parity if call.name.endswith("parity") else _signed)(call, id, point, max_dist, *options, **named)
    return handed_out(call, found, 3, {"sign": sign, "face": face, "u": u, "v": v})


@builtin("mesh_query_sphere")
def _faces_in_sphere(call: Call, id: Numeric, center: Numeric, radius: Numeric) -> Query:
    distances, reach = widened(call.lanes, _Search(call, id, center).distances), np.maximum(radius.data, 0)[:, None]
    call.lanes.fault("a sphere that grazes a face", np.abs(distances - reach) < MARGIN * (1 + distances))
    return query_for(call, distances <= reach)
