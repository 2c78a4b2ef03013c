"""Warp's functions of vectors and matrices."""

import itertools

import numpy as np

from warpmill.reference.builtins import algebra
from warpmill.reference.builtins.formulas import formula, plain
from warpmill.reference.builtins.precision import Precision
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.types import Data, Tensor
from warpmill.reference.machine.values import stack

plain("dot ddot spatial_dot", "a b", "scalar", algebra.dot, "products")
plain("length_sq", "a", "scalar", lambda a: algebra.dot(a, a), "products")
plain("cross", "a b", "vec", algebra.cross, "products")
plain("outer", "a b", "mat", lambda a, b: a[:, :, None] * b[:, None, :], "products")
plain("trace", "a", "scalar", lambda a: np.trace(a, axis1=1, axis2=2), "products")
plain("skew", "vec", "mat", algebra.skew, "one")
plain("transpose", "a", "mat", lambda a: a.swapaxes(1, 2), "one")
plain("diag", "vec", "mat", lambda v: np.where(np.eye(v.shape[1], dtype=bool), v[:, None], v.dtype.type(0)), "one")
plain("get_diag", "mat", "vec", lambda m: np.diagonal(m, axis1=1, axis2=2), "one")


@builtin("matrix_from_rows", "matrix_from_cols")
def _from_vectors(call: Call, *vectors: Numeric) -> Numeric:
    rows = stack(*(vector.data for vector in vectors))
    data = rows if call.name == "matrix_from_rows" else rows.swapaxes(1, 2)
    return call.lanes.result(Tensor("mat", vectors[0].type.dtype, data.shape[1:]), data, *vectors)


@formula("length", "a", "scalar")
@formula("norm_l2", "v", "scalar")
def length(precision: Precision, a: Data) -> Data:
    size = algebra.length(a)
    precision.edge(size / 10)
    if not precision.lanes.exact and precision.type.dtype.itemsize == 4:
        overflows = (size * size > np.finfo(np.float32).max) & np.isfinite(size)
        precision.lanes.fault("a result that is not finite", overflows)
    return size


@formula("normalize", "a", "same", steps="nonlinear")
def normalize(precision: Precision, a: Data) -> Data:
    """A zero vector stays zero, and a zero quaternion becomes the identity."""
    size = length(precision, a)[:, None]
    return np.where(size > 0, a / size, (0.0, 0.0, 0.0, 1.0) if precision.type.kind == "quat" else 0.0)


@formula("norm_l1", "v", "scalar")
def _norm_l1(precision: Precision, v: Data) -> Data:
    precision.edge(10 * v)
    return np.asarray(np.abs(v).sum(axis=1))


@formula("norm_huber", "v delta=1.0", "scalar")
def _norm_huber(precision: Precision, v: Data, delta: Data) -> Data:
    size = algebra.length(v)
    precision.edge(size - np.abs(delta), size)
    return np.where(size <= np.abs(delta), size * size / 2, delta * (size - delta / 2))


@formula("norm_pseudo_huber", "v delta=1.0", "scalar", steps="nonlinear")
def _norm_pseudo_huber(precision: Precision, v: Data, delta: Data) -> Data:
    return np.asarray(delta * np.sqrt(1 + algebra.dot(v, v) / (delta * delta)))


@formula("smooth_normalize", "v delta=1.0", "same", steps="nonlinear")
def _smooth_normalize(precision: Precision, v: Data, delta: Data) -> Data:
    return np.asarray(v / _norm_pseudo_huber(precision, v, delta)[:, None])


def _expansion(precision: Precision, m: Data, sign: int = -1) -> Data:
    """By minors over the last two axes, as Warp does it, and so with its errors. A sign of 1 gives the permanent."""
    size = m.shape[-1]
    minors: dict[tuple[int, ...], Data] = {(row,): m[..., row, -1] for row in range(size)}
    for count in range(2, size + 1):
        for rows in itertools.combinations(range(size), count):
            terms = (m[..., row, -count] * minors[rows[:n] + rows[n + 1 :]] for n, row in enumerate(rows))
            minors[rows] = np.asarray(sum(sign**n * precision.rough(term) for n, term in enumerate(terms)))
    return minors[tuple(range(size))]


@formula("determinant", "a", "scalar")
def _determinant(precision: Precision, a: Data) -> Data:
    lanes, determinant = precision.lanes, _expansion(precision, a)
    if not lanes.exact:
        bulk, limits = _expansion(precision, np.abs(a), 1), np.finfo(precision.type.dtype)
        lanes.fault("a result that is not finite", ~(bulk <= limits.max))
        # A singular matrix is no fault, but inputs without one can be checked more sharply.
        swamped = lanes.by_trial(lanes.active & (np.abs(determinant) < np.sqrt(limits.eps) * bulk))
        lanes.reach("determinants that stand out from their rounding errors", ~swamped[lanes.trial])
    return determinant


@formula("inverse", "a", "mat")
def _inverse(precision: Precision, a: Data) -> Data:
    """Warp gives zeros for a singular matrix. Only a determinant whose every term is zero is sure to be seen as one."""
    size, determinant = a.shape[1], _expansion(precision, a)
    if not precision.lanes.exact:
        bulk, limits = _expansion(precision, np.abs(a), 1), np.finfo(precision.type.dtype)
        precision.clear_of(determinant, 10 * bulk)
        out_of_range = (bulk > limits.max) | ((bulk > 0) & (np.abs(determinant) < limits.tiny))
        precision.lanes.fault("a determinant that its type cannot hold", out_of_range)
    others = np.array([np.delete(np.arange(size), n) for n in range(size)])
    minors = _expansion(precision, a[:, others[None, :, :, None], others[:, None, None, :]])
    adjugate = minors * (-1.0) ** np.add.outer(np.arange(size), np.arange(size))
    return np.where(determinant[:, None, None] == 0, 0.0, adjugate / determinant[:, None, None])
