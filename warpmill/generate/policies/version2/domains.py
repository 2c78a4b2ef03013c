"""The fields of work of version 2, each with the files of recipes that may meet in one kernel."""

from collections.abc import Mapping
from typing import Any

from warpmill.generate.policies.policy import Domain
from warpmill.generate.policies.version2.operations import OPERATIONS
from warpmill.generate.tree.types import REAL, Type, named

_ONE_INDEX = ("tid", "tid", "i", "i", "idx", "{}", "{}_id", "{}_idx", "{}id")
_TWO_INDICES = ("i j", "i j", "row col", "x y", "ix iy")


def weights(text: str) -> dict[Type, float]:
    return {named(name): float(weight) for name, weight in (word.split(":") for word in text.split())}


def _domain(
    files: str,
    subjects: str,
    index_names: tuple[str, ...] = _ONE_INDEX,
    elements: Mapping[Type, float] | None = None,
    **options: Any,
) -> Domain:
    is_flat = " " not in index_names[0] and not options.get("is_tiled")
    return Domain(
        package="warpmill.generate.data",
        operations=OPERATIONS,
        files=("common", *["guards"] * is_flat, *files.split()),
        subjects=subjects,
        index_names=index_names,
        elements={REAL: 1.0} if elements is None else elements,
        **options,
    )


_POINTS = "particle particle point grain vertex marker node"
_MATRICES = weights("mat33:5 mat22:2 mat44:1.5 mat66:1 mat23:1 mat32:1 mat34:0.5 mat43:0.3 mat36:1 mat63:0.3 mat55:0.3")

PARTICLES = _domain("particles neighbor_lists", _POINTS)
HASH_GRID = _domain("particles hash_grid", _POINTS)
MESH = _domain("particles mesh", "particle point probe sample sensor")
BVH = _domain("particles bvh", "particle sphere proxy agent")
RANDOM = _domain("particles random", "particle sample walker photon")
RIGID = _domain("rotations rigid", "body body link shape geom object")
JOINTS = _domain("rotations joints", "joint joint actuator motor axis")
CONTACTS = _domain("rotations contacts", "contact contact pair constraint")
ELEMENTS = _domain("elements", "element tet cell patch")
LINES = _domain("fields lines", "cell node sample", allows_half=True)
GRIDS = _domain("fields grids", "cell node site", _TWO_INDICES)
VOXELS = _domain("fields voxels", "voxel cell", ("i j k", "i j k", "x y z", "ix iy iz"))
STATIC = _domain("fields lines static", "cell node sample")
IMAGES = _domain("images", "pixel texel", ("i j", "row col", "y x", "py px"))
LEARNING = _domain("learning", "sample unit example", allows_half=True)
SPARSE = _domain("sparse", "row dof node", elements=weights("float:6 vec3:3 vec2:0.5 vec6:0.5"))
LINALG = _domain("linalg", "system block problem constraint", elements=_MATRICES)
BOOKKEEPING = _domain("bookkeeping", "entry slot shape node segment")
ARRAYS = _domain("arrays", "element entry slot dof sample record", elements={}, start="value", allows_half=True)
TILES = _domain("tiles", "block row", ("i", "block", "row", "tile_id", "b"), is_tiled=True)
TILE_ALGEBRA = _domain("tile_algebra", "block system", ("i", "batch", "block", "world", "env"), is_tiled=True)
BLOCKS = _domain("blocks", "row", ("row lane", "i lane", "world tid", "block thread"), is_tiled=True)
