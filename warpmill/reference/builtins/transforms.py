"""Warp's functions of transforms and of spatial vectors."""

import numpy as np

from warpmill.reference.builtins import algebra
from warpmill.reference.builtins.formulas import formula, plain
from warpmill.reference.builtins.precision import Precision
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.builtins.rotations import quat_from_matrix
from warpmill.reference.builtins.vectors import length
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.types import Data
from warpmill.reference.machine.values import join


def _linear_part(m: Data, v: Data) -> Data:
    return np.asarray((m[:, :3, :3] * v[:, None]).sum(axis=2))


def _homogeneous(position: Data, linear: Data) -> Data:
    return join([join([linear, position[:, :, None]], axis=2), np.eye(4)[None, 3:]])


def _with_translation(xform: Data, p: Data) -> Data:
    return join([p, xform[:, 3:]])


def _with_rotation(xform: Data, q: Data) -> Data:
    return join([xform[:, :3], q])


def _spatial_adjoint(r: Data, s: Data) -> Data:
    return join([join([r, np.zeros((1, 3, 3))], axis=2), join([s, r], axis=2)])


def _compose(position: Data, rotation: Data, scale: Data) -> Data:
    return _homogeneous(position, algebra.quat_to_matrix(rotation) * scale[:, None])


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
    call.update(0, Numeric(xform.type, _with_translation(xform.data, p.data)))


@builtin("transform_set_rotation")
def _set_rotation(call: Call, xform: Numeric, /, q: Numeric) -> None:
    call.update(0, Numeric(xform.type, _with_rotation(xform.data, q.data)))


def _moved(precision: Precision, t: Data, free: Data, bound: Data) -> tuple[Data, Data]:
    """The half of a spatial vector that only turns, and the half that also gains a moment."""
    turned = precision.rough(algebra.quat_rotate(t[:, 3:], free))
    return turned, algebra.quat_rotate(t[:, 3:], bound) + algebra.cross(t[:, :3], turned)


@formula("transform_twist", "t x", "vec")
def _twist(precision: Precision, t: Data, x: Data) -> Data:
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
    unscaled = precision.rough(m[:, :3, :3] / np.where(scale == 0, 1.0, scale)[:, None])
    return m[:, :3, 3], quat_from_matrix(precision, unscaled), scale
