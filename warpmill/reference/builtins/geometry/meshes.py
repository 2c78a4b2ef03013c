"""Reading a mesh: its arrays, its faces' corners, and points on its faces."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from warpmill.reference.builtins.geometry.bodies import VEC3, Bodies, bodies_of, norm, normals, operand, within
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.handles import FACES, MESH
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Numeric, constant, numeric
from warpmill.reference.machine.types import FLOAT, INT, Array, Data, Tensor
from warpmill.reference.machine.values import Key, Value

_CELLS = {"points": VEC3, "velocities": VEC3, "indices": INT}


def _either(mask: Data, a: Bodies, b: Bodies) -> Bodies:
    handles, which = np.unique(np.where(mask, a.handles[a.which], b.handles[b.which]), return_inverse=True)
    return replace(a, handles=handles, which=which)


def _read(mesh: Bodies, name: str, index: Data) -> Numeric:
    return mesh.lanes.result(_CELLS[name], mesh.item(name, index))


@dataclass(eq=False)
class MeshArray(Value):
    """It cannot be written: the mesh's BVH would no longer fit it."""

    is_reference = True
    mesh: Bodies
    name: str

    def __post_init__(self) -> None:
        self.type = Array(_CELLS[self.name], 1)

    @property
    def kind(self) -> str:
        return "an array of a mesh"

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
    return lanes.result(VEC3, (weights[..., None] * corners).sum(axis=1))


@builtin("mesh_eval_face_normal")
def _face_normal(call: Call, id: Numeric, face: Numeric) -> Numeric:
    normal = normals(_corners(call, id, face, "points"))
    return call.lanes.result(VEC3, normal / norm(normal)[:, None])
