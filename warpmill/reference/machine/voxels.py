"""The contents of the volumes and textures that handles stand for.

As with meshes, they are computed from the handle's number alone, and must never change.
"""

import itertools
from functools import cache

import numpy as np

from warpmill.reference.machine.types import NAMED_TYPES, TEXTURE_RANKS, Data, Tensor

# A volume's kind names the type of its values, if it has any. One of which only the transform is used may be of any
# kind, and is built as an index grid.
INDEX_GRID, ANY_VOLUME = "index_grid", "volume"
_VALUE_TYPES = ("float32", "float64", "int32", "uint32", "int64", "vec3f", "vec3d", "vec4f")
VOLUME_KINDS = {NAMED_TYPES[name]: f"volume of {name}" for name in _VALUE_TYPES}
_VOLUME_TYPES = {kind: type_ for type_, kind in VOLUME_KINDS.items()}
# The box in which a volume's values differ from its background. It spans eight of NanoVDB's tiles.
FIRST_VOXEL, VOLUME_SHAPE = -2, (8, 7, 6)
# An index grid has most voxels of this box. It lies in one tile, where voxels are numbered with z varying fastest.
# There are fewer than a launch's usual threads, so that a guard on their count is met and arrays need not grow.
INDEX_SHAPE, VOXEL_COUNT = (2, 2, 3), 10
# Unequal, so that swapped axes are detected, and powers of two, so that scaling by them is exact.
_VOXEL_SIZES = (0.5, 1.0, 2.0)
TEXTURE_SIZES = {"width": 4, "height": 8, "depth": 2}
# A kernel that samples fewer channels gets the first ones, so one texture serves every `dtype`.
_CHANNELS = 4
# Starts the kind of a texture that is sampled with weights which the 8 bits of a GPU's texture unit cannot hold.
FINELY_SAMPLED = "finely sampled "

Body = dict[str, Data]


def _values(random: np.random.RandomState, type_: Tensor, shape: tuple[int, ...]) -> Data:
    """Draw values other than zero. Floats are sixteenths, which every type holds exactly and JSON writes briefly."""
    whole = random.randint(1, 32 if type_.is_float else 12, (*shape, *type_.shape))
    return whole * random.choice([-1, 1, 1], whole.shape) / 16 if type_.is_float else whole


def _voxels(random: np.random.RandomState) -> Data:
    """List an index grid's voxels in order. Those round the first cell are all there, for kernels that need eight."""
    box = np.array(list(itertools.product(*map(range, INDEX_SHAPE))))
    missing = random.choice(np.flatnonzero(box.max(axis=1) > 1), len(box) - VOXEL_COUNT, replace=False)
    return np.delete(box, missing, axis=0)


def has_voxels(kind: str) -> bool:
    return (
        kind in (INDEX_GRID, ANY_VOLUME) or kind in _VOLUME_TYPES or kind.removeprefix(FINELY_SAMPLED) in TEXTURE_RANKS
    )


@cache
def contents(seed: int, kind: str) -> Body:
    """Make the arrays of a volume or a texture. A volume's transform is the same whatever its kind."""
    random = np.random.RandomState(seed)
    if rank := TEXTURE_RANKS.get(kind.removeprefix(FINELY_SAMPLED)):
        # As Warp takes them: the last axes are x and the channel.
        shape = tuple(TEXTURE_SIZES.values())[:rank][::-1]
        return {"texels": _values(random, NAMED_TYPES["float32"], (*shape, _CHANNELS))}
    body = {"voxel_size": random.permutation(_VOXEL_SIZES), "translation": random.choice([-3, -1, 1, 3], 3) / 8}
    if kind in (INDEX_GRID, ANY_VOLUME):
        return body | {"voxels": _voxels(random)}
    type_ = _VOLUME_TYPES[kind]
    values, background = _values(random, type_, VOLUME_SHAPE), np.asarray(_values(random, type_, (1,))[0])
    return body | {"first_voxel": np.full(3, FIRST_VOXEL), "values": values, "background": background}


def heading(kind: str) -> dict[str, object]:
    """Return what a test case says of a volume or a texture besides its arrays."""
    if kind in _VOLUME_TYPES:
        return {"kind": "volume", "dtype": kind.split()[-1]}
    if kind in (INDEX_GRID, ANY_VOLUME):
        return {"kind": INDEX_GRID}
    return {"kind": "texture", "finely_sampled": kind.startswith(FINELY_SAMPLED)}
