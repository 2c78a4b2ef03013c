"""Closest points and intersections of segments and triangles that are given by their corners."""

import numpy as np

from warpmill.reference.builtins import algebra
from warpmill.reference.builtins.formulas import formula
from warpmill.reference.builtins.precision import Precision, largest
from warpmill.reference.machine.types import Data
from warpmill.reference.machine.values import join, stack

# Warp takes a corner to lie in a plane if its height times twice the triangle's area is less than this.
_IN_PLANE = 1e-6


def _clamped(precision: Precision, fraction: Data, among: Data) -> Data:
    precision.edge(np.minimum(np.abs(fraction), np.abs(fraction - 1)), among=among)
    return np.asarray(np.clip(fraction, 0.0, 1.0))


@formula("closest_point_edge_edge", "p1 q1 p2 q2 epsilon", "vec", steps="one")
def _closest_points(precision: Precision, p1: Data, q1: Data, p2: Data, q2: Data, epsilon: Data) -> Data:
    """How far along each segment, and the distance. Ericson, "Real-Time Collision Detection", section 5.1.9."""
    first, second, offset = np.broadcast_arrays(q1 - p1, q2 - p2, p1 - p2)

    def dot(u: Data, v: Data) -> Data:
        return algebra.dot(precision.rough(u), precision.rough(v))

    a, b, e, c, f = dot(first, first), dot(first, second), dot(second, second), dot(first, offset), dot(second, offset)
    precision.edge(a - epsilon, a)
    precision.edge(e - epsilon, e)
    long1, long2 = a > epsilon, e > epsilon
    both, skewness = long1 & long2, a * e - b * b
    # Between parallel segments, rounding picks one of many closest pairs.
    precision.clear_of(skewness, 10 * a * e, among=both)
    on_lines = np.where(both & (skewness > 0), _clamped(precision, (b * f - c * e) / skewness, both), 0.0)
    free = (b * on_lines + f) / e
    t = np.where(long2, _clamped(precision, free, long2), 0.0)
    again = long1 & ~(long2 & (t == free))
    s = np.where(again, _clamped(precision, (b * t - c) / a, again), on_lines)
    reach = largest(join([p1, q1, p2, q2]))
    distance = algebra.length(precision.blurred(offset + s[:, None] * first - t[:, None] * second, 2 * reach))
    precision.clear_of(distance, 10 * reach)
    result = stack(s, t, distance)
    for corner in (p1, q1, p2, q2):
        # The distance's slope along a segment is zero, but the adjoint sends it through the fractions all the same.
        result = precision.tilted(result, corner, np.where(both, 4 * a * e / skewness, 4.0))
    return result


def _heights(corners: Data, plane: Data) -> tuple[Data, Data, Data]:
    """Over a triangle's plane, in units of its normal; the size of the terms that they come from; and that normal."""
    sides = plane[:, 1:] - plane[:, :1]
    normal = algebra.cross(sides[:, 0], sides[:, 1])
    bulk = largest(sides[:, 0]) * largest(sides[:, 1]) * np.maximum(largest(corners), largest(plane))
    return ((corners - plane[:, :1]) * normal[:, None]).sum(axis=2), bulk[:, None], normal


def _crossing(corners: Data, heights: Data, line: Data) -> tuple[Data, Data]:
    """The stretch of `line` that a triangle covers as it passes through the other's plane."""
    along = (corners * line[:, None]).sum(axis=2)
    next_along, next_heights = np.roll(along, 1, axis=1), np.roll(heights, 1, axis=1)
    crosses, at = heights * next_heights < 0, along + (next_along - along) * heights / (heights - next_heights)
    return np.where(crosses, at, np.inf).min(axis=1), np.where(crosses, at, -np.inf).max(axis=1)


@formula("intersect_tri_tri", "v0 v1 v2 u0 u1 u2", "int", steps="one")
def _triangles_meet(precision: Precision, *corners: Data) -> Data:
    """Möller, "A fast triangle-triangle intersection test" (1997). Triangles that touch or share a plane are unfit."""
    v, u = np.broadcast_arrays(stack(*corners[:3]), stack(*corners[3:]))
    (u_heights, u_bulk, v_normal), (v_heights, v_bulk, u_normal) = _heights(u, v), _heights(v, u)
    undecided = np.ones(len(v), bool)
    for heights, bulk in ((u_heights, u_bulk), (v_heights, v_bulk)):
        precision.clear_of(np.maximum(np.abs(heights) - 2 * _IN_PLANE, 0.0), bulk / 10 + _IN_PLANE, among=undecided)
        undecided = undecided & (heights.min(axis=1) < 0) & (heights.max(axis=1) > 0)
    line = algebra.cross(algebra.normalize(v_normal), algebra.normalize(u_normal))
    precision.clear_of(algebra.length(line), 100.0, among=undecided)
    (v_start, v_end), (u_start, u_end) = _crossing(v, v_heights, line), _crossing(u, u_heights, line)
    overlap, reach = np.minimum(v_end - u_start, u_end - v_start), np.maximum(largest(v), largest(u))
    precision.clear_of(overlap, 10 * reach, among=undecided)
    # To avoid divisions, Warp compares the stretches multiplied by four differences of heights.
    scaled = 64 * reach * (largest(u_heights) * largest(v_heights)) ** 2
    precision.lanes.fault("a result that is not finite", undecided & (scaled > np.finfo(precision.type.dtype).max))
    return np.asarray(undecided & (overlap > 0))
