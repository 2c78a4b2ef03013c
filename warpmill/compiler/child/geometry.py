"""Builds the meshes, BVHs, hash grids, volumes and textures that a test case describes."""

import struct
from typing import Any

import numpy as np
import warp as wp

from warpmill.compiler.launch import Geometry

_ID = struct.Struct("Q")
# NanoVDB's format: the tree's header starts at this byte, with the offset from there to the tiles. Those come last, and
# each ends with its values.
_TREE, _TILE_SIDE = 672, 8


def _volume(body: Any, device: Any) -> wp.Volume:
    """Build a volume in the host's memory and copy it. Warp's own way to fill one would compile a kernel each time."""
    placement = {"voxel_size": body["voxel_size"], "translation": body["translation"], "device": "cpu"}
    if body["kind"] == "index_grid":
        built = wp.Volume.allocate_by_voxels(wp.array(body["voxels"], dtype=wp.vec3i, device="cpu"), **placement)
        return wp.Volume(wp.array(built.array().numpy(), device=device))
    dtype, values = getattr(wp, body["dtype"]), np.array(body["values"])
    box = values.shape[:3]
    points = wp.array(np.indices(box).reshape(3, -1).T + body["first_voxel"], dtype=wp.vec3i, device="cpu")
    built = wp.Volume.allocate_by_tiles(points, bg_value=dtype(body["background"]), **placement)
    voxels = built.get_voxels().numpy() - body["first_voxel"]
    inside = ((voxels >= 0) & (voxels < box)).all(axis=1)
    cells = np.full((len(voxels), *values.shape[3:]), body["background"])
    cells[inside] = values[*voxels[inside].T]
    count, data = len(voxels) // _TILE_SIDE**3, built.array().numpy().copy()
    filling = wp.array(cells, dtype=dtype, device="cpu").numpy().reshape(count, -1).view(np.uint8)
    tiles = data[_TREE + _ID.unpack_from(data, _TREE)[0] :].reshape(count, -1)
    tiles[:, -filling.shape[1] :] = filling
    return wp.Volume(wp.array(data, device=device))


def _texture(body: Geometry, device: Any) -> Any:
    texels = np.array(body["texels"], np.float32)
    return (wp.Texture1D, wp.Texture2D, wp.Texture3D)[texels.ndim - 2](
        texels,
        filter_mode=wp.TextureFilterMode.LINEAR,
        address_mode=wp.TextureAddressMode.BORDER,
        normalized_coords=False,
        device=device,
    )


class Body:
    """A real Warp object, and the bytes by which a kernel's arguments refer to it while it lives."""

    def __init__(self, body: Geometry, device: Any) -> None:
        self._body, self._device = body, device
        # A hash grid does not keep the arrays that it was built from, so they are kept here.
        self._arrays: list[wp.array] = []
        if body["kind"] == "texture":
            self._object = _texture(body, device)
            descriptor = self._object.__ctype__()
            # Without the padding after its last field, which a kernel need not copy.
            last = getattr(type(descriptor), descriptor._fields_[-1][0])
            self.reference = bytes(descriptor)[: last.offset + last.size]
        else:
            self._object = self._with_id()
            self.reference = _ID.pack(self._object.id)

    def _array(self, name: str, dtype: type = wp.vec3) -> wp.array:
        self._arrays.append(wp.array(self._body[name], dtype=dtype, device=self._device))
        return self._arrays[-1]

    def _with_id(self) -> wp.Mesh | wp.Bvh | wp.HashGrid | wp.Volume:
        body, array = self._body, self._array
        if body["kind"] in ("volume", "index_grid"):
            return _volume(body, self._device)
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
