import enum

import warp

GRAVITY = warp.constant(warp.vec3(0.0, -9.5, 0.0))
UNUSED = 17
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
def never_called(a: float):
    return a
