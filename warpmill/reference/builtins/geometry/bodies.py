"""Find the mesh, BVH or hash grid (the body) that each lane's handle stands for, and read a mesh's arrays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.handles import FACES, FIRST_HANDLE, GROUPS, MESH, body_of, is_handle
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Numeric, constant, numeric, rounded
from warpmill.reference.machine.types import FLOAT, INT, NAMED_TYPES, Array, Data, Tensor
from warpmill.reference.machine.values import Key, Value

VEC3 = NAMED_TYPES["vec3"]
# All geometry is in float32.
MARGIN = FLOAT.rounding_gap
# A group's root is a node of a tree that only Warp knows, so numbers from here on stand in for roots.
_FIRST_ROOT = 1 << 24
_CELLS = {"points": VEC3, "velocities": VEC3, "indices": INT}


@dataclass(frozen=True, kw_only=True)
class Bodies:
    """The mesh, BVH, hash grid or volume of each lane."""

    lanes: Lanes
    kind: str
    handles: Data
    # For each lane, its position in `handles`.
    which: Data

    def stacked(self, name: str) -> Data:
        return np.array([body_of(int(handle), self.kind)[name] for handle in self.handles])

    def whole(self, name: str) -> Data:
        return self.stacked(name).take(self.which, axis=0)

    def length(self, name: str) -> int:
        return len(body_of(int(self.handles[0]), self.kind)[name])

    def item(self, name: str, index: Data) -> Data:
        return np.asarray(self.stacked(name)[self.which, within(self.lanes, index, self.length(name))])

    def triangles(self) -> Data:
        """Return the active lanes' faces, by lane, face, corner and axis, in the layout of `of_active`.

        Each point gets its noise once, so that faces still meet.
        """
        points = self.lanes.jittered(FLOAT, self.whole("points"))
        return of_active(self.lanes, points).T.take(FACES.T, axis=1).T

    def _roots(self, group: Data) -> Data:
        """Return the first of the two consecutive numbers that may stand for a group's root."""
        return np.asarray(_FIRST_ROOT + 2 * (GROUPS * (self.handles[self.which] - FIRST_HANDLE) + group))

    def root_of(self, group: Data) -> Data:
        """Return a group's root, or -1. The number varies with the schedule, so a result that uses it is rejected."""
        return np.where((group >= 0) & (group < GROUPS), self._roots(group) + self.lanes.ordered(2)[0], -1)

    def under(self, root: Numeric | None) -> Data:
        """Return, by lane and item, whether a search from that root reaches the item."""
        groups = self.whole("groups")
        if root is None:
            return np.ones(groups.shape, bool)
        everything, group = root.data == -1, (root.data - self._roots(np.zeros(1, int))) // 2
        self.lanes.fault("a root that is no group's", ~everything & ((group < 0) | (group >= GROUPS)))
        return np.asarray(everything[:, None] | (groups == group[:, None]))


def bodies_of(call: Call, id: Numeric, kind: str) -> Bodies:
    """Look up each lane's geometry, and record each handle's kind so that the real launch can build it."""
    lanes, known = call.lanes, call.memory.handles
    numbers = id.in_every_lane(lanes).astype(np.int64)
    valid = is_handle(numbers)
    lanes.fault("a number used as a mesh, BVH or hash grid that is none", ~valid)
    for handle in sorted(set(numbers[valid & lanes.active].tolist())):
        if known.setdefault(handle, kind) != kind:
            lanes.fault("one handle used for two kinds of geometry", numbers == handle)
    numbers = np.where(valid, numbers, FIRST_HANDLE)
    handles = np.array(sorted(set(numbers.tolist())))
    return Bodies(lanes=lanes, kind=kind, handles=handles, which=handles.searchsorted(numbers))


def within(lanes: Lanes, index: Data, length: int) -> Data:
    """Clamp an index, and record a fault where it is out of bounds."""
    index = index.astype(np.int64)
    lanes.fault("an index outside a mesh or a hash grid", (index < 0) | (index >= length))
    return np.minimum(np.maximum(index, 0), length - 1)


def operand(lanes: Lanes, value: Numeric) -> Data:
    return lanes.jittered(value.type, value.in_every_lane(lanes))


def of_active(lanes: Lanes, data: Data) -> Data:
    """Select the active lanes, and lay them out side by side in memory.

    NumPy's results keep that layout, and its loops then run over many lanes and not over three coordinates.
    """
    return np.asfortranarray(data.compress(lanes.active, axis=0))


def shifted(corners: Data, order: Data) -> Data:
    """Put each face's corners in another order."""
    return corners.T.take(order, axis=-3).T


def cross(a: Data, b: Data) -> Data:
    (ax, ay, az), (bx, by, bz) = a.T, b.T
    return np.array((ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx)).T


def dot(a: Data, b: Data) -> Data:
    return np.asarray(np.einsum("...k,...k->...", a, b))


def norm(a: Data) -> Data:
    return np.asarray(np.sqrt(dot(a, a)))


def normals(triangles: Data) -> Data:
    """Return the triangles' normals, whose lengths are twice their areas."""
    return cross(triangles[..., 1, :] - triangles[..., 0, :], triangles[..., 2, :] - triangles[..., 0, :])


def _either(mask: Data, a: Bodies, b: Bodies) -> Bodies:
    handles, which = np.unique(np.where(mask, a.handles[a.which], b.handles[b.which]), return_inverse=True)
    return replace(a, handles=handles, which=which)


def _read(mesh: Bodies, name: str, index: Data) -> Numeric:
    return rounded(mesh.lanes, _CELLS[name], mesh.item(name, index))


@dataclass(eq=False)
class MeshArray(Value):
    """One of a mesh's arrays. It is read-only, since after a write the mesh's BVH would no longer fit it."""

    kind = "an array of a mesh"
    is_reference = True
    mesh: Bodies
    name: str

    def __post_init__(self) -> None:
        self.type = Array(_CELLS[self.name], 1)

    def select(self, lanes: Lanes, key: Key) -> Value:
        if key == "shape":
            return Numeric(Tensor("vec", INT.dtype, (4,)), np.array([[self.mesh.length(self.name), 0, 0, 0]], np.int32))
        if isinstance(key, str) or len(key) != 1:
            return super().select(lanes, key)
        return _read(self.mesh, self.name, numeric(key[0]).data)

    def blended(self, mask: Data, other: Self) -> Value:
        if self.name != other.name:
            return super().blended(mask, other)
        return MeshArray(_either(mask, self.mesh, other.mesh), self.name)

    def truth(self) -> Data:
        return np.ones(1, bool)


@dataclass(eq=False)
class Mesh(Value):
    is_reference = True
    mesh: Bodies

    def select(self, lanes: Lanes, key: Key) -> Value:
        return MeshArray(self.mesh, key) if isinstance(key, str) and key in _CELLS else super().select(lanes, key)

    def blended(self, mask: Data, other: Self) -> Value:
        return Mesh(_either(mask, self.mesh, other.mesh))


@builtin("mesh_get")
def _mesh(call: Call, id: Numeric) -> Value:
    return Mesh(bodies_of(call, id, MESH))


@builtin("len")
def _length(call: Call, a: MeshArray) -> Value:
    return replace(constant(a.mesh.length(a.name)), literal=None)


@builtin("mesh_get_index")
def _index(call: Call, id: Numeric, index: Numeric) -> Numeric:
    return _read(bodies_of(call, id, MESH), "indices", index.data)


@builtin("mesh_get_point", "mesh_get_velocity")
def _corner(call: Call, id: Numeric, index: Numeric) -> Numeric:
    """The index counts the corners of the faces, not the points."""
    mesh = bodies_of(call, id, MESH)
    return _read(mesh, "points" if call.name == "mesh_get_point" else "velocities", mesh.item("indices", index.data))


def _corners(call: Call, id: Numeric, face: Numeric, name: str) -> Data:
    mesh, points = bodies_of(call, id, MESH), FACES[within(call.lanes, face.data, len(FACES))]
    return call.lanes.jittered(FLOAT, np.stack([mesh.item(name, corner) for corner in points.T], axis=1))


@builtin("mesh_eval_position", "mesh_eval_velocity")
def _interpolated(call: Call, id: Numeric, face: Numeric, bary_u: Numeric, bary_v: Numeric) -> Numeric:
    lanes = call.lanes
    corners = _corners(call, id, face, "points" if call.name == "mesh_eval_position" else "velocities")
    u, v = operand(lanes, bary_u), operand(lanes, bary_v)
    weights = np.stack([u, v, lanes.jittered(FLOAT, 1 - u) - v], axis=1)
    return rounded(lanes, VEC3, (weights[..., None] * corners).sum(axis=1))


@builtin("mesh_eval_face_normal")
def _face_normal(call: Call, id: Numeric, face: Numeric) -> Numeric:
    normal = normals(_corners(call, id, face, "points"))
    return rounded(call.lanes, VEC3, normal / norm(normal)[:, None])
