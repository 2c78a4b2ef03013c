"""Warp's functions of quaternions, transforms and spatial vectors."""

import numpy as np

from warpmill.reference.builtins import algebra
from warpmill.reference.builtins.formulas import Precision, formula, largest, plain
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.builtins.vectors import length, normalize
from warpmill.reference.machine.lanes import DEGENERATE
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.per_lane import join, stack
from warpmill.reference.machine.types import Data

plain("quat_inverse", "quat", "quat", algebra.quat_inverse, "one")
plain("quat_rotate", "quat vec", "vec", algebra.quat_rotate, "products")
plain("quat_rotate_inv", "quat vec", "vec", lambda q, v: algebra.quat_rotate(algebra.quat_inverse(q), v), "products")
plain("quat_from_axis_angle", "axis angle", "quat", algebra.quat_from_axis_angle, "products")
plain("quat_to_matrix", "quat", "mat", algebra.quat_to_matrix, "products")


@formula("quat_between_vectors", "a b", "quat", steps="nonlinear")
def _between(precision: Precision, a: Data, b: Data) -> Data:
    """Return the shortest rotation from one direction to another. Between opposite ones, rounding picks the axis."""
    start, end = (precision.relative_noise(normalize(precision, vector)) for vector in (a, b))
    doubled = precision.absolute_noise(join([algebra.cross(start, end), 1 + algebra.dot(start, end)[:, None]]), 2.0)
    precision.edge_or_tie(algebra.length(doubled), 100.0)
    return algebra.normalize(doubled)


def _angle(precision: Precision, y: Data, x: Data, scale: Data | float) -> Data:
    """Compute atan2 of two sums whose terms are as large as `scale`."""
    precision.edge(np.hypot(np.maximum(x, 0), y), 10 * scale)
    precision.edge_or_tie(y, scale, among=x <= 0)
    if not precision.lanes.exact:
        # Where the scale is zero, as for a zero axis, the line above sees no edge.
        precision.lanes.fault("an angle that depends on the sign of a zero", (y == 0) & (x <= 0))
    return np.asarray(np.arctan2(y, x))


def _turns(precision: Precision, axes: list[Data], angles: list[Data]) -> Data:
    """Compose three rotations about fixed axes."""
    first, second, third = map(precision.relative_noise, map(algebra.quat_from_axis_angle, axes, angles))
    return algebra.quat_multiply(third, precision.relative_noise(algebra.quat_multiply(second, first)))


@formula("quat_rpy", "roll pitch yaw", "quat", steps="nonlinear")
def _from_rpy(precision: Precision, *angles: Data) -> Data:
    return _turns(precision, list(np.eye(3)[:, None]), list(angles))


def _axes(precision: Precision, *indices: Data) -> list[Data]:
    for index in indices:
        precision.lanes.fault("an axis other than 0, 1 or 2", (index < 0) | (index > 2))
    return [np.eye(3)[index % 3] for index in indices]


@formula("quat_from_euler", "e i j k", "quat", steps="nonlinear")
def _from_euler(precision: Precision, e: Data, *indices: Data) -> Data:
    axes = _axes(precision, *indices)
    return _turns(precision, axes, [algebra.dot(e, axis) for axis in axes])


@formula("quat_to_rpy", "q", "vec", steps="nonlinear")
def _to_rpy(precision: Precision, q: Data) -> Data:
    (x, y, z, w), scale = q.T, 1 + algebra.dot(q, q)
    sine = 2 * (w * y - z * x)
    precision.edge_or_tie(np.abs(sine) - 1, 10 * scale)
    roll = _angle(precision, 2 * (w * x + y * z), 1 - 2 * (x * x + y * y), scale)
    yaw = _angle(precision, 2 * (w * z + x * y), 1 - 2 * (y * y + z * z), scale)
    return stack(roll, np.arcsin(np.clip(sine, -1, 1)), yaw)


@formula("quat_to_euler", "q i j k", "vec", steps="nonlinear")
def _to_euler(precision: Precision, q: Data, i: Data, j: Data, k: Data) -> Data:
    """Follow Bernardes and Viollet, "Quaternion to Euler angles conversion" (2022). Angles are stored by axis."""
    precision.lanes.fault("two turns in a row about one axis", (i == j) | (j == k))
    first, second, _ = _axes(precision, i, j, k)
    # The remaining axis, negated if the three are in odd order.
    third, proper = algebra.cross(first, second), i == k
    a, (b, c, d) = q[:, 3], (algebra.dot(q[:, :3], axis) for axis in (first, second, third))
    a, b, c, d = (np.where(proper, own, mixed) for own, mixed in ((a, a - c), (b, b + d), (c, c + a), (d, d - b)))
    cosine = precision.absolute_noise(2 * (a * a + b * b) / (a * a + b * b + c * c + d * d) - 1, 4.0)
    precision.edge_or_tie(1 - np.abs(cosine), 10.0)
    half_sum, half_difference = (_angle(precision, y, x, largest(q)) for y, x in ((b, a), (d, c)))
    half_sum, half_difference = precision.relative_noise(half_sum), precision.relative_noise(half_difference)
    middle = np.arccos(np.clip(cosine, -1, 1)) - np.where(proper, 0.0, np.pi / 2)
    last = (half_sum + half_difference)[:, None] * np.where(proper[:, None], np.abs(third), third)
    return np.asarray((half_sum - half_difference)[:, None] * first + middle[:, None] * second + last)


@formula("quat_to_axis_angle", "quat", "vec", "scalar", steps="nonlinear")
def _to_axis_angle(precision: Precision, q: Data) -> tuple[Data, Data]:
    """Return the axis and angle of the shorter way round."""
    sine, w = length(precision, q[:, :3]), q[:, 3]
    precision.edge(w, largest(q))
    axis = np.where(sine[:, None] > 0, q[:, :3] / np.where(w < 0, -sine, sine)[:, None], 0.0)
    return axis, 2 * np.arctan2(sine, np.abs(w))


@formula("quat_slerp", "a b t", "quat", steps="nonlinear")
def _slerp(precision: Precision, a: Data, b: Data, t: Data) -> Data:
    scale = largest(a) * largest(b)
    between = precision.absolute_noise(algebra.quat_multiply(algebra.quat_inverse(a), b), scale)
    precision.edge_or_tie(between[:, 3], scale)
    # Between equal rotations the result is sure, but the adjoint divides by an axis that is all rounding error.
    equal = (a == b).all(axis=1)
    precision.lanes.fault(DEGENERATE, equal)
    precision.edge_or_tie(algebra.length(between[:, :3]), 10 * scale, among=~equal)
    axis, angle = _to_axis_angle(precision, between)
    turn = algebra.quat_from_axis_angle(axis, precision.relative_noise(t * angle))
    return algebra.quat_multiply(a, precision.relative_noise(turn))


@formula("quat_from_matrix", "mat", "quat", steps="nonlinear")
def quat_from_matrix(precision: Precision, mat: Data) -> Data:
    """Use Shepperd's method. Its branches agree on a rotation only up to sign, and not at all on other matrices."""
    m = mat[:, :3, :3]
    diagonal = np.diagonal(m, axis1=1, axis2=2)
    trace, scale = diagonal.sum(axis=1), largest(diagonal)
    precision.edge_or_tie(trace, scale)
    precision.edge(diagonal - diagonal.max(axis=1)[:, None], scale[:, None], among=trace < 0)
    # For a rotation, row n is the quaternion times four times its nth component.
    twist = (m - m.swapaxes(1, 2))[:, (2, 0, 1), (1, 2, 0)]
    symmetric = m + m.swapaxes(1, 2) + np.eye(3) * (1 - trace)[:, None, None]
    rows = join([join([symmetric, twist[:, :, None]], axis=2), join([twist, 1 + trace[:, None]])[:, None]])
    return algebra.normalize(rows[np.arange(len(m)), np.where(trace >= 0, 3, diagonal.argmax(axis=1))])


@formula("quat_twist", "axis q", "quat", steps="nonlinear", lead=1)
def _twist(precision: Precision, axis: Data, q: Data) -> Data:
    return normalize(precision, join([axis * algebra.dot(axis, q[:, :3])[:, None], q[:, 3:]]))


@formula("quat_twist_angle_signed", "axis q", "scalar", steps="nonlinear")
def _signed_twist_angle(precision: Precision, axis: Data, q: Data) -> Data:
    return 2 * _angle(precision, algebra.dot(axis, q[:, :3]), q[:, 3], largest(axis) * largest(q))


@formula("quat_twist_angle", "axis q", "scalar", steps="nonlinear")
def _twist_angle(precision: Precision, axis: Data, q: Data) -> Data:
    angle = _signed_twist_angle(precision, axis, q)
    precision.edge(angle)
    return np.asarray(np.abs(angle))


def _linear_part(m: Data, v: Data) -> Data:
    return np.asarray((m[:, :3, :3] * v[:, None]).sum(axis=2))


def _spatial_adjoint(r: Data, s: Data) -> Data:
    return join([join([r, np.zeros((1, 3, 3))], axis=2), join([s, r], axis=2)])


def _compose(position: Data, rotation: Data, scale: Data) -> Data:
    linear = algebra.quat_to_matrix(rotation) * scale[:, None]
    return join([join([linear, position[:, :, None]], axis=2), np.eye(4)[None, 3:]])


plain("transform_get_translation", "xform", "vec", lambda t: t[:, :3], "one")
plain("transform_get_rotation", "xform", "quat", lambda t: t[:, 3:], "one")
plain("transform_point", "xform point", "vec", algebra.transform_point, "products", "transform")
plain("transform_point", "mat point", "vec", lambda m, p: _linear_part(m, p) + m[:, :3, 3], "products", "mat")
plain("transform_vector", "xform vec", "vec", lambda t, v: algebra.quat_rotate(t[:, 3:], v), "products", "transform")
plain("transform_vector", "mat vec", "vec", _linear_part, "products", "mat")
plain("transform_multiply", "a b", "transform", algebra.transform_multiply, "products")
plain("transform_inverse", "xform", "transform", algebra.transform_inverse, "products")
plain("transform_to_matrix", "xform", "mat", lambda t: _compose(t[:, :3], t[:, 3:], np.ones((1, 3))), "products")
plain("transform_compose", "position rotation scale", "mat", _compose, "products")
plain("spatial_top", "svec", "vec", lambda s: s[:, :3], "one")
plain("spatial_bottom", "svec", "vec", lambda s: s[:, 3:], "one")
plain("spatial_cross", "a b", "vec", algebra.spatial_cross, "products")
plain("spatial_cross_dual", "a b", "vec", algebra.spatial_cross_dual, "products")
plain("spatial_adjoint", "r s", "mat", _spatial_adjoint, "one")
plain("velocity_at_point", "qd r", "vec", lambda qd, r: qd[:, 3:] + algebra.cross(qd[:, :3], r), "products")


@builtin("transform_set_translation")
def _set_translation(call: Call, xform: Numeric, /, p: Numeric) -> None:
    call.update(0, Numeric(xform.type, join([p.data, xform.data[:, 3:]])))


@builtin("transform_set_rotation")
def _set_rotation(call: Call, xform: Numeric, /, q: Numeric) -> None:
    call.update(0, Numeric(xform.type, join([xform.data[:, :3], q.data])))


def _moved(precision: Precision, t: Data, free: Data, bound: Data) -> tuple[Data, Data]:
    """Transform a spatial vector: `free` is only rotated, and `bound` also gains a moment."""
    turned = precision.relative_noise(algebra.quat_rotate(t[:, 3:], free))
    return turned, algebra.quat_rotate(t[:, 3:], bound) + algebra.cross(t[:, :3], turned)


@formula("transform_twist", "t x", "vec")
def _transform_twist(precision: Precision, t: Data, x: Data) -> Data:
    return join(list(_moved(precision, t, x[:, :3], x[:, 3:])))


@formula("transform_wrench", "t x", "vec")
def _wrench(precision: Precision, t: Data, x: Data) -> Data:
    force, torque = _moved(precision, t, x[:, 3:], x[:, :3])
    return join([torque, force])


@formula("transform_from_matrix", "mat", "transform", steps="nonlinear")
def _from_matrix(precision: Precision, mat: Data) -> Data:
    return join([mat[:, :3, 3], quat_from_matrix(precision, mat)])


@formula("transform_decompose", "m", "vec", "quat", "vec", steps="nonlinear")
def _decompose(precision: Precision, m: Data) -> tuple[Data, Data, Data]:
    scale = np.stack([length(precision, m[:, :3, column]) for column in range(3)], axis=1)
    unscaled = precision.relative_noise(m[:, :3, :3] / np.where(scale == 0, 1.0, scale)[:, None])
    return m[:, :3, 3], quat_from_matrix(precision, unscaled), scale
