"""The real meshes, BVHs and hash grids of a launch, and their ids in the place of its handles."""

import struct
from collections.abc import Mapping, Sequence

import warp as wp

from warpmill.compiler.launch import Geometry

_ID = struct.Struct("Q")


class Scene:
    """Its ids are addresses, which hold only while it lives."""

    def __init__(self, geometry: Mapping[int, Geometry], device: object) -> None:
        self._device = device
        # A hash grid does not keep the arrays that it was built from.
        self._arrays: list[wp.array] = []
        self._bodies = {handle: self._built(body) for handle, body in geometry.items()}
        self._ids = {handle: int(body.id) for handle, body in self._bodies.items()}
        self._handles = {id_: handle for handle, id_ in self._ids.items()}

    def _built(self, body: Geometry) -> wp.Mesh | wp.Bvh | wp.HashGrid:
        def array(name: str, dtype: type = wp.vec3) -> wp.array:
            self._arrays.append(wp.array(body[name], dtype=dtype, device=self._device))
            return self._arrays[-1]

        groups = array("groups", wp.int32)
        if body["kind"] == "mesh":
            return wp.Mesh(array("points"), array("indices", wp.int32), array("velocities"), groups=groups)
        if body["kind"] == "bvh":
            return wp.Bvh(array("lowers"), array("uppers"), groups=groups)
        dims = body["dims"]
        assert isinstance(dims, list)
        grid = wp.HashGrid(*dims, device=self._device)
        grid.build(array("points"), body["cell_width"], groups=groups)
        return grid

    def with_ids(self, data: bytes, offsets: Sequence[int]) -> bytes:
        return _swapped(data, offsets, self._ids)

    def with_handles(self, data: bytes, offsets: Sequence[int]) -> bytes:
        return _swapped(data, offsets, self._handles)


def _swapped(data: bytes, offsets: Sequence[int], numbers: Mapping[int, int]) -> bytes:
    changed = bytearray(data)
    for offset in offsets:
        (number,) = _ID.unpack_from(data, offset)
        _ID.pack_into(changed, offset, numbers.get(number, number))
    return bytes(changed)
