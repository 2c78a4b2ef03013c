"""Handles: the numbers that stand for meshes, BVHs and hash grids until a launch builds them."""

from collections.abc import Mapping

import numpy as np

from warpmill.reference.machine.types import Data

# Far from any count or index, and exact as a JSON number in every language.
FIRST_HANDLE = 0x1A_5EED_0000_0000
_HANDLES_A_LEAF = 2


def sample_handles(random: np.random.RandomState, leaf_position: int, shape: tuple[int, ...]) -> Data:
    """Each argument has handles of its own. What kind of thing they stand for shows when the kernel uses them."""
    return FIRST_HANDLE + _HANDLES_A_LEAF * leaf_position + random.randint(0, _HANDLES_A_LEAF, shape, np.int64)


def geometry_of(handles: Mapping[int, str]) -> dict[str, object]:
    """For a test case, from the kind of each handle that a run used."""
    return {str(handle): {"kind": kind} for handle, kind in sorted(handles.items())}
