"""Warp's functions of vectors and matrices, and of segments and triangles that are given by their corners."""

import itertools

import numpy as np

from warpmill.reference.builtins import algebra
from warpmill.reference.builtins.formulas import Precision, formula, largest, plain
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.numeric import Numeric, rounded
from warpmill.reference.machine.per_lane import join, stack
from warpmill.reference.machine.types import Data, Tensor, float_limits

# Warp takes a corner to lie in a plane if its height times twice the triangle's area is less than this.
_IN_PLANE = 1e-6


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
    return rounded(call.lanes, Tensor("mat", vectors[0].type.dtype, data.shape[1:]), data, *vectors)


@formula("length", "a", "scalar")
@formula("norm_l2", "v", "scalar")
def length(precision: Precision, a: Data) -> Data:
    size = algebra.length(a)
    precision.edge(size / 10)
    if not precision.lanes.exact and precision.type.dtype.itemsize == 4:
        overflows = (size * size > np.finfo(np.float32).max) & np.isfinite(size)
        precision.lanes.fault("an overflow inside a builtin", overflows)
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
    """Compute determinants by minors, as Warp does and so with its errors. A `sign` of 1 gives the permanent."""
    size = m.shape[-1]
    minors: dict[tuple[int, ...], Data] = {(row,): m[..., row, -1] for row in range(size)}
    for count in range(2, size + 1):
        for rows in itertools.combinations(range(size), count):
            terms = (m[..., row, -count] * minors[rows[:n] + rows[n + 1 :]] for n, row in enumerate(rows))
            minors[rows] = np.asarray(sum(sign**n * precision.relative_noise(term) for n, term in enumerate(terms)))
    return minors[tuple(range(size))]


@formula("determinant", "a", "scalar")
def _determinant(precision: Precision, a: Data) -> Data:
    lanes, determinant = precision.lanes, _expansion(precision, a)
    if not lanes.exact:
        term_size, limits = _expansion(precision, np.abs(a), 1), float_limits(precision.type.dtype)
        lanes.fault("an overflow inside a builtin", ~(term_size <= limits.max))
        # A singular matrix is not a fault, but inputs without one get tighter tolerances.
        too_noisy = lanes.by_trial(lanes.active & (np.abs(determinant) < np.sqrt(limits.eps) * term_size))
        lanes.reach("determinants that stand out from their rounding errors", ~too_noisy[lanes.trial])
    return determinant


@formula("inverse", "a", "mat")
def _inverse(precision: Precision, a: Data) -> Data:
    """Invert a matrix. Warp gives zeros for a singular one, but reliably only if every term is zero."""
    size, determinant = a.shape[1], _expansion(precision, a)
    if not precision.lanes.exact:
        term_size, limits = _expansion(precision, np.abs(a), 1), float_limits(precision.type.dtype)
        precision.edge_or_tie(determinant, 10 * term_size)
        out_of_range = (term_size > limits.max) | ((term_size > 0) & (np.abs(determinant) < limits.tiny))
        precision.lanes.fault("a determinant that its type cannot hold", out_of_range)
    others = np.array([np.delete(np.arange(size), n) for n in range(size)])
    minors = _expansion(precision, a[:, others[None, :, :, None], others[:, None, None, :]])
    adjugate = minors * (-1.0) ** np.add.outer(np.arange(size), np.arange(size))
    return np.where(determinant[:, None, None] == 0, 0.0, adjugate / determinant[:, None, None])


def _clamped(precision: Precision, fraction: Data, among: Data) -> Data:
    precision.edge(np.minimum(np.abs(fraction), np.abs(fraction - 1)), among=among)
    return np.asarray(np.clip(fraction, 0.0, 1.0))


@formula("closest_point_edge_edge", "p1 q1 p2 q2 epsilon", "vec", steps="one")
def _closest_points(precision: Precision, p1: Data, q1: Data, p2: Data, q2: Data, epsilon: Data) -> Data:
    """Return the fraction along each segment, and the distance (Ericson, Real-Time Collision Detection, 5.1.9)."""
    first, second, offset = np.broadcast_arrays(q1 - p1, q2 - p2, p1 - p2)

    def dot(u: Data, v: Data) -> Data:
        return algebra.dot(precision.relative_noise(u), precision.relative_noise(v))

    a, b, e, c, f = dot(first, first), dot(first, second), dot(second, second), dot(first, offset), dot(second, offset)
    precision.edge(a - epsilon, a)
    precision.edge(e - epsilon, e)
    long1, long2 = a > epsilon, e > epsilon
    both, skewness = long1 & long2, a * e - b * b
    # Between parallel segments, rounding picks one of many closest pairs.
    precision.edge_or_tie(skewness, 10 * a * e, among=both)
    on_lines = np.where(both & (skewness > 0), _clamped(precision, (b * f - c * e) / skewness, both), 0.0)
    free = (b * on_lines + f) / e
    t = np.where(long2, _clamped(precision, free, long2), 0.0)
    again = long1 & ~(long2 & (t == free))
    s = np.where(again, _clamped(precision, (b * t - c) / a, again), on_lines)
    reach = largest(join([p1, q1, p2, q2]))
    distance = algebra.length(precision.absolute_noise(offset + s[:, None] * first - t[:, None] * second, 2 * reach))
    precision.edge_or_tie(distance, 10 * reach)
    result = stack(s, t, distance)
    for corner in (p1, q1, p2, q2):
        # The distance's slope along a segment is zero, but the adjoint sends it through the fractions all the same.
        result = precision.slope_noise(result, corner, np.where(both, 4 * a * e / skewness, 4.0))
    return result


def _heights(corners: Data, plane: Data) -> tuple[Data, Data, Data]:
    """Return the corners' heights over a plane, scaled by its normal; the size of their terms; and the normal."""
    sides = plane[:, 1:] - plane[:, :1]
    normal = algebra.cross(sides[:, 0], sides[:, 1])
    term_size = largest(sides[:, 0]) * largest(sides[:, 1]) * np.maximum(largest(corners), largest(plane))
    return ((corners - plane[:, :1]) * normal[:, None]).sum(axis=2), term_size[:, None], normal


def _crossing(corners: Data, heights: Data, line: Data) -> tuple[Data, Data]:
    """Return the interval of `line` that a triangle covers where it crosses the other's plane."""
    along = (corners * line[:, None]).sum(axis=2)
    next_along, next_heights = np.roll(along, 1, axis=1), np.roll(heights, 1, axis=1)
    crosses, at = heights * next_heights < 0, along + (next_along - along) * heights / (heights - next_heights)
    return np.where(crosses, at, np.inf).min(axis=1), np.where(crosses, at, -np.inf).max(axis=1)


@formula("intersect_tri_tri", "v0 v1 v2 u0 u1 u2", "int", steps="one")
def _triangles_meet(precision: Precision, *corners: Data) -> Data:
    """Follow Möller, "A fast triangle-triangle intersection test" (1997). Touching or coplanar ones are faults."""
    v, u = np.broadcast_arrays(stack(*corners[:3]), stack(*corners[3:]))
    (u_heights, u_size, v_normal), (v_heights, v_size, u_normal) = _heights(u, v), _heights(v, u)
    undecided = np.ones(len(v), bool)
    for heights, term_size in ((u_heights, u_size), (v_heights, v_size)):
        precision.edge_or_tie(
            np.maximum(np.abs(heights) - 2 * _IN_PLANE, 0.0), term_size / 10 + _IN_PLANE, among=undecided
        )
        undecided = undecided & (heights.min(axis=1) < 0) & (heights.max(axis=1) > 0)
    line = algebra.cross(algebra.normalize(v_normal), algebra.normalize(u_normal))
    precision.edge_or_tie(algebra.length(line), 100.0, among=undecided)
    (v_start, v_end), (u_start, u_end) = _crossing(v, v_heights, line), _crossing(u, u_heights, line)
    overlap, reach = np.minimum(v_end - u_start, u_end - v_start), np.maximum(largest(v), largest(u))
    precision.edge_or_tie(overlap, 10 * reach, among=undecided)
    # To avoid divisions, Warp compares the stretches multiplied by four differences of heights.
    scaled = 64 * reach * (largest(u_heights) * largest(v_heights)) ** 2
    precision.lanes.fault("an overflow inside a builtin", undecided & (scaled > float_limits(precision.type.dtype).max))
    return np.asarray(undecided & (overlap > 0))
