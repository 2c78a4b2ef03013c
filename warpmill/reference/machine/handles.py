"""Handles: the numbers that stand for meshes, BVHs, hash grids, volumes and textures until a real launch builds them.

A handle's geometry is computed from its number alone. Stored test cases rely on that, so it must never change.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache

import numpy as np

from warpmill.reference.machine.types import Data, Leaf
from warpmill.reference.machine.voxels import TEXTURE_SIZES, Body, contents, has_voxels, heading

# Far from any count or index, and exact as a JSON number in every language.
FIRST_HANDLE = 0x1A_5EED_0000_0000
_HANDLES, _HANDLES_A_LEAF = 1 << 16, 2
MESH, BVH, HASH_GRID = "mesh", "bvh", "hash_grid"
# The number of points, faces or boxes, which equals a launch's usual number of threads; and of groups among them.
ITEMS, GROUPS = 12, 3
# Two triangles for each side of a cube, anticlockwise from outside. A corner's number is its x, y and z in binary.
_SIDES = ((0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3))
FACES = np.array([face for a, b, c, d in _SIDES for face in ((a, b, c), (a, c, d))])
# Unequal, so that swapped axes are detected, and small, so that the cells wrap round within the inputs' range.
GRID_DIMS = (3, 4, 2)
CELL_WIDTH = 1.0


def sample_handles(random: np.random.RandomState, leaf_position: int, shape: tuple[int, ...]) -> Data:
    """Draw handles, different ones for each argument. The kernel's use of them decides their kind of geometry."""
    choices = min(_HANDLES_A_LEAF, math.prod(shape[1:]))
    return FIRST_HANDLE + _HANDLES_A_LEAF * leaf_position + random.randint(0, max(1, choices), shape, np.int64)


def is_handle(numbers: Data) -> Data:
    return np.asarray((numbers >= FIRST_HANDLE) & (numbers < FIRST_HANDLE + _HANDLES))


def texture_size(handles: Data, name: str) -> Data:
    """Return the width, height or depth of textures. That of one which was never set is zero."""
    return np.where(is_handle(handles), TEXTURE_SIZES[name], 0).astype(np.int32)


def textures_among(leaves: Iterable[Leaf], args: Mapping[str, Data]) -> dict[int, str]:
    """Return the kind of each texture in a launch's arguments, by handle. Even one that is never sampled has a size."""
    return {handle: leaf.texture for leaf in leaves if leaf.texture for handle in np.unique(args[leaf.path]).tolist()}


def _mesh(random: np.random.RandomState) -> Body:
    """Make a dented cube, so large that most inputs are closest to a single face. Its last points are in no face."""
    corners = np.array(list(itertools.product((-1.45, 1.45), repeat=3))) + random.uniform(-0.25, 0.25, (8, 3))
    points = np.concatenate([corners, random.uniform(-2, 2, (ITEMS - len(corners), 3))])
    return {"points": points, "velocities": random.uniform(-2, 2, (ITEMS, 3)), "indices": FACES.ravel()}


def _bvh(random: np.random.RandomState) -> Body:
    centres, reach = random.uniform(-1.6, 1.6, (ITEMS, 3)), random.uniform(0.3, 0.9, (ITEMS, 3))
    return {"lowers": centres - reach, "uppers": centres + reach}


def _hash_grid(random: np.random.RandomState) -> Body:
    """Make points that are all in different cells, so that the grid can store them in only one order."""
    dims = np.array(GRID_DIMS)
    cells = np.stack(np.unravel_index(random.permutation(dims.prod())[:ITEMS], GRID_DIMS), axis=1)
    cells -= dims * (cells >= random.randint(0, 3, cells.shape))
    return {"points": (cells + random.uniform(0.1, 0.9, cells.shape)) * CELL_WIDTH}


_MAKERS: dict[str, Callable[[np.random.RandomState], Body]] = {MESH: _mesh, BVH: _bvh, HASH_GRID: _hash_grid}


@cache
def _rounded(handle: int, kind: str) -> Body:
    if has_voxels(kind):
        return contents(handle - FIRST_HANDLE, kind)
    random = np.random.RandomState(handle - FIRST_HANDLE)
    body = {name: np.round(data, 2) for name, data in _MAKERS[kind](random).items()}
    return body | {"groups": random.permutation(ITEMS) % GROUPS}


@cache
def body_of(handle: int, kind: str) -> Body:
    """Return the arrays of a handle's geometry, rounded to float32 as Warp will hold them."""
    return {
        name: data.astype(np.float32).astype(np.float64) if data.dtype.kind == "f" else data
        for name, data in _rounded(handle, kind).items()
    }


def geometry_of(handles: Mapping[int, str]) -> dict[str, object]:
    """Describe the geometry of these handles for a test case. `handles` gives the kind of each."""
    return {
        str(handle): (heading(kind) if has_voxels(kind) else {"kind": kind})
        | ({"dims": list(GRID_DIMS), "cell_width": CELL_WIDTH} if kind == HASH_GRID else {})
        | {name: data.tolist() for name, data in _rounded(handle, kind).items()}
        for handle, kind in sorted(handles.items())
    }
