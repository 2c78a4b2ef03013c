import enum

import numpy as np
import warp

GRAVITY = warp.constant(warp.vec3(0.0, -9.5, 0.0))
UNUSED = 17
FLOOR = -1.5
TINY = warp.constant(warp.float32(np.finfo(np.float32).eps))
vec5 = warp.types.vector(5, float)


class Kind(enum.IntEnum):
    FIXED = 0
    FREE = 2


@warp.struct
class Body:
    mass: float
    spin: warp.vec3


@warp.func
def scale(a: float):
    return a * 2.0


@warp.func
def scale(a: warp.vec3):  # noqa: F811
    return a * 3.0


@warp.func
def scale(a: int):  # noqa: F811
    return a * 4


@warp.func
def _soften(a: float):
    return a + TINY


@warp.func
def soften(a: float):
    return _soften(a) * a


soften.plainly = _soften


@warp.func
def never_called(a: float):
    return a
