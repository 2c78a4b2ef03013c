"""The algebra of vectors, quaternions and transforms, on plain arrays whose first axis is the lane.

Quaternions are (x, y, z, w); a transform is a translation and a quaternion; a spatial vector is two 3-vectors.
"""

import numpy as np

from warpmill.reference.machine.per_lane import join, reduced, stack
from warpmill.reference.machine.types import Data

# For each of three axes or corners, its neighbours in the cycle.
NEXT, PREVIOUS = np.array([1, 2, 0]), np.array([2, 0, 1])


def dot(a: Data, b: Data) -> Data:
    product = a * b
    return reduced(np.add, product.reshape(len(product), -1))


def length(a: Data) -> Data:
    return np.sqrt(dot(a, a))


def normalize(a: Data) -> Data:
    size = length(a)[:, None]
    return np.where(size > 0, a / size, 0.0)


def cross(a: Data, b: Data) -> Data:
    return np.asarray(a.take(NEXT, 1) * b.take(PREVIOUS, 1) - a.take(PREVIOUS, 1) * b.take(NEXT, 1))


def skew(v: Data) -> Data:
    x, y, z, zero = *v.T, np.zeros_like(v[:, 0])
    return stack(stack(zero, -z, y), stack(z, zero, -x), stack(-y, x, zero))


def quat_multiply(a: Data, b: Data) -> Data:
    u, v, s, t = a[:, :3], b[:, :3], a[:, 3:], b[:, 3:]
    return join([s * v + t * u + cross(u, v), s * t - dot(u, v)[:, None]])


def quat_inverse(q: Data) -> Data:
    return join([-q[:, :3], q[:, 3:]])


def quat_rotate(q: Data, v: Data) -> Data:
    """Rotate by Warp's formula. Others agree with it only on unit quaternions, and so have other gradients."""
    u, w = q[:, :3], q[:, 3:]
    return np.asarray(v * (2 * w * w - 1) + 2 * u * dot(u, v)[:, None] + 2 * w * cross(u, v))


def quat_from_axis_angle(axis: Data, angle: Data) -> Data:
    half = angle[:, None] / 2
    return join([axis * np.sin(half), np.cos(half)])


def quat_to_matrix(q: Data) -> Data:
    return stack(*(quat_rotate(q, axis[None]) for axis in np.eye(3))).swapaxes(1, 2)


def transform_point(t: Data, p: Data) -> Data:
    return np.asarray(t[:, :3] + quat_rotate(t[:, 3:], p))


def transform_multiply(a: Data, b: Data) -> Data:
    return join([transform_point(a, b[:, :3]), quat_multiply(a[:, 3:], b[:, 3:])])


def transform_inverse(t: Data) -> Data:
    back = quat_inverse(t[:, 3:])
    return join([-quat_rotate(back, t[:, :3]), back])


def spatial_cross(a: Data, b: Data) -> Data:
    return join([cross(a[:, :3], b[:, :3]), cross(a[:, 3:], b[:, :3]) + cross(a[:, :3], b[:, 3:])])


def spatial_cross_dual(a: Data, b: Data) -> Data:
    return join([cross(a[:, :3], b[:, :3]) + cross(a[:, 3:], b[:, 3:]), cross(a[:, :3], b[:, 3:])])
