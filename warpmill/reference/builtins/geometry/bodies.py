"""From each lane's handle to the geometry that it stands for."""

from dataclasses import dataclass

import numpy as np

from warpmill.reference.builtins.registry import Call
from warpmill.reference.machine.handles import FACES, FIRST_HANDLE, GROUPS, body_of, is_handle
from warpmill.reference.machine.lanes import EDGE, Lanes
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.types import FLOAT, NAMED_TYPES, Data

VEC3 = NAMED_TYPES["vec3"]
# All geometry is in float32.
MARGIN = EDGE[4]
# A group's root is a node of a tree that only Warp knows, so numbers from here on stand in for roots.
_FIRST_ROOT = 1 << 24


@dataclass(frozen=True, kw_only=True)
class Bodies:
    """The mesh, BVH or hash grid of each lane."""

    lanes: Lanes
    kind: str
    handles: Data
    # For each lane, its position in `handles`.
    which: Data

    def _stacked(self, name: str) -> Data:
        return np.stack([body_of(int(handle), self.kind)[name] for handle in self.handles])

    def whole(self, name: str) -> Data:
        return np.asarray(self._stacked(name)[self.which])

    def length(self, name: str) -> int:
        return len(body_of(int(self.handles[0]), self.kind)[name])

    def item(self, name: str, index: Data) -> Data:
        return np.asarray(self._stacked(name)[self.which, within(self.lanes, index, self.length(name))])

    def triangles(self) -> Data:
        """By lane, face, corner and axis. A point is jittered once, so that the faces still meet."""
        return np.asarray(self.lanes.jittered(FLOAT, self.whole("points"))[:, FACES])

    def _roots(self, group: Data) -> Data:
        """Each root has two numbers: this one and the next."""
        return np.asarray(_FIRST_ROOT + 2 * (GROUPS * (self.handles[self.which] - FIRST_HANDLE) + group))

    def root_of(self, group: Data) -> Data:
        """Its number varies with the schedule, so a result that shows the number counts as one that is open."""
        return np.where((group >= 0) & (group < GROUPS), self._roots(group) + self.lanes.ordered(2)[0], -1)

    def under(self, root: Numeric | None) -> Data:
        """By lane and item, whether a search from that root gets there."""
        groups = self.whole("groups")
        if root is None:
            return np.ones(groups.shape, bool)
        everything, group = root.data == -1, (root.data - self._roots(np.zeros(1, int))) // 2
        self.lanes.fault("a root that is no group's", ~everything & ((group < 0) | (group >= GROUPS)))
        return np.asarray(everything[:, None] | (groups == group[:, None]))


def bodies_of(call: Call, id: Numeric, kind: str) -> Bodies:
    """Notes what the handles were taken for, so that a launch builds just that."""
    lanes, known = call.lanes, call.memory.handles
    numbers = id.in_every_lane(lanes).astype(np.int64)
    valid = is_handle(numbers)
    lanes.fault("a number used as a mesh, BVH or hash grid that is none", ~valid)
    for handle in np.unique(numbers[valid & lanes.active]).tolist():
        if known.setdefault(handle, kind) != kind:
            lanes.fault("one handle used for two kinds of geometry", numbers == handle)
    handles, which = np.unique(np.where(valid, numbers, FIRST_HANDLE), return_inverse=True)
    return Bodies(lanes=lanes, kind=kind, handles=handles, which=which)


def within(lanes: Lanes, index: Data, length: int) -> Data:
    index = index.astype(np.int64)
    lanes.fault("an index outside a mesh or a hash grid", (index < 0) | (index >= length))
    return np.clip(index, 0, length - 1)


def operand(lanes: Lanes, value: Numeric) -> Data:
    return lanes.jittered(value.type, value.in_every_lane(lanes))


def widened(lanes: Lanes, data: Data) -> Data:
    """From the active lanes, for which alone costly things are worked out, to all."""
    everywhere = np.zeros((len(lanes.active), *data.shape[1:]), data.dtype)
    everywhere[lanes.active] = data
    return everywhere


def dot(a: Data, b: Data) -> Data:
    return np.asarray(np.einsum("...k,...k->...", a, b))


def norm(a: Data) -> Data:
    return np.asarray(np.sqrt(dot(a, a)))


def normals(triangles: Data) -> Data:
    """As long as twice the area."""
    return np.cross(triangles[..., 1, :] - triangles[..., 0, :], triangles[..., 2, :] - triangles[..., 0, :])


def seek_both(call: Call, goal: str, where: Data) -> None:
    call.lanes.reach((call.site, goal, True), where)
    call.lanes.reach((call.site, goal, False), ~where)
