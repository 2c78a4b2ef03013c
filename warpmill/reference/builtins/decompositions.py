"""Singular values, eigenvectors and QR.

The signs and the order of the factors depend on the path of Warp's iteration, which is that of McAdams et al.,
"Computing the singular value decomposition of 3x3 matrices with minimal branching" (2011). So the same path is taken
here, and followed until it converges, since Warp's adjoints are those of the true factors. Inputs are rejected if
rounding could change the path, or if Warp stops before it has converged.
"""

import math

import numpy as np

from warpmill.reference.builtins import algebra
from warpmill.reference.builtins.formulas import Precision, formula, largest
from warpmill.reference.machine.lanes import DEGENERATE
from warpmill.reference.machine.per_lane import stack
from warpmill.reference.machine.types import Data, UnsupportedError

# By the bytes of the type: Warp's number of sweeps, and by how much its vectors may then differ from the true ones.
_SWEEPS = {4: (4, 2e-6), 8: (8, 1e-13)}
_FURTHER_SWEEPS = 2
# The error of a factor, in epsilons. It is the product of a dozen rotations, and is never normalized.
_FACTOR_ERROR = 8.0
_VALUE_ERROR = 3.0
# A finite difference or noise takes a multiple of the identity at most this far from one.
_NEARLY_UNIFORM = 1e-4


def _transposed(m: Data) -> Data:
    return m.swapaxes(1, 2)


def _diagonal(m: Data) -> Data:
    return np.diagonal(m, axis1=1, axis2=2)


def _refuse_float16(precision: Precision) -> None:
    if precision.type.dtype.itemsize not in _SWEEPS:
        raise UnsupportedError(f"a matrix decomposition in {precision.type.dtype}")


def _is_uniform(precision: Precision, s: Data) -> Data:
    """Mark the symmetric matrices that are a multiple of the identity, of which every vector is an eigenvector.

    Only what does not depend on the choice of vectors, such as `U * transpose(V)`, can be checked there.
    """
    lanes, distance = precision.lanes, largest(s - s[:, :1, :1] * np.eye(s.shape[1]))
    uniform = (distance <= (_NEARLY_UNIFORM if lanes.exact else 0.0) * largest(s)) & (largest(s) > 0)
    lanes.fault(DEGENERATE, uniform)
    lanes.stop_noise(uniform)
    return np.asarray(uniform)


def _sweep(precision: Precision, s: Data, vectors: Data, scale: Data, usual: Data) -> tuple[Data, Data]:
    """Make three Jacobi rotations. Each approximates its angle, and turns by 45 degrees if that would be more."""
    for p, q in ((0, 1), (1, 2), (2, 0)):
        run, rise = 2 * (s[:, p, p] - s[:, q, q]), s[:, q, p]
        margin = np.abs(run) * math.tan(math.pi / 8) - np.abs(rise)
        precision.edge_or_tie(margin, scale / 4, among=usual)
        angle = np.where(margin > 0, 2 * np.arctan(rise / run), math.pi / 4)
        turn = np.tile(np.eye(3), (len(s), 1, 1))
        turn[:, p, p] = turn[:, q, q] = np.cos(angle)
        turn[:, q, p], turn[:, p, q] = np.sin(angle), -np.sin(angle)
        s, vectors = _transposed(turn) @ s @ turn, vectors @ turn
    return s, vectors


def _eigenvectors(precision: Precision, s: Data) -> Data:
    """Return, as columns, the eigenvectors of the symmetric matrix that has the lower triangle of `s`."""
    _refuse_float16(precision)
    (sweeps, allowed), scale = _SWEEPS[precision.type.dtype.itemsize], largest(s)
    usual = ~_is_uniform(precision, s)
    s = precision.absolute_noise(s, 2 * scale)
    s, vectors = np.tril(s) + _transposed(np.tril(s, -1)), np.eye(3)[None]
    for _ in range(sweeps):
        s, vectors = _sweep(precision, s, vectors, scale, usual)
    stopped = vectors
    for _ in range(_FURTHER_SWEEPS):
        s, vectors = _sweep(precision, s, vectors, scale, usual)
    unfinished = usual & ~(largest(vectors - stopped) <= allowed)
    precision.lanes.fault("a decomposition that Warp leaves unfinished", unfinished)
    values = _diagonal(s)
    # The vectors of close values are ill-determined, and Warp's adjoints put a floor under the gaps.
    precision.edge_or_tie(values - np.roll(values, 1, axis=1), np.maximum(20 * scale, 1.0)[:, None], among=usual)
    # The turns square the entries.
    precision.lanes.fault("an overflow inside a builtin", 4 * scale > np.sqrt(np.finfo(precision.type.dtype).max) / 4)
    return vectors


def _with_noise(precision: Precision, factor: Data, a: Data, condition: Data) -> Data:
    """Add the errors of Warp's factor and of its adjoint, which divides by numbers as small as `a / condition`."""
    if precision.lanes.noise is None:
        return factor
    error = (_FACTOR_ERROR if factor.ndim == 3 else _VALUE_ERROR) * largest(factor)
    return precision.slope_noise(precision.absolute_noise(factor, error), a, error * condition / largest(a))


def _condition(values: Data) -> Data:
    return np.asarray(largest(values) / np.abs(values - np.roll(values, 1, axis=1)).min(axis=1))


def _rotation_and_triangle(precision: Precision, a: Data) -> tuple[Data, Data]:
    """Factor as Warp's three Givens rotations do: only the triangle's last diagonal entry can be negative."""
    first = algebra.normalize(a[:, :, 0])
    third = algebra.normalize(algebra.cross(first, a[:, :, 1]))
    rows = stack(first, algebra.cross(third, first), third)
    triangle = np.triu(rows @ a)
    # Warp skips a rotation among entries that are small by an absolute measure.
    precision.edge_or_tie(triangle[:, (0, 1), (0, 1)], np.maximum(10 * largest(a), 10.0)[:, None])
    return _transposed(rows), triangle


@formula("qr3", "A", "mat", "mat")
def _qr(precision: Precision, a: Data) -> tuple[Data, Data]:
    _refuse_float16(precision)
    q, r = _rotation_and_triangle(precision, precision.absolute_noise(a, 2 * largest(a)))
    # The adjoint inverts the triangle.
    precision.edge_or_tie(r[:, 2, 2], 10 * largest(a))
    condition = largest(a) / np.abs(_diagonal(r)).min(axis=1)
    return _with_noise(precision, q, a, condition), _with_noise(precision, r, a, condition)


@formula("eig3", "A", "mat", "vec", steps="one")
def _eig(precision: Precision, a: Data) -> tuple[Data, Data]:
    lanes, reason = precision.lanes, "wp.eig3 of a matrix that is not symmetric by construction"
    asymmetry = largest(a - _transposed(a)) / largest(a)
    if (lanes.active & (asymmetry > 8 * np.finfo(precision.type.dtype).eps)).any():
        lanes.without_gradient = reason
    # Finite differences would leave the symmetric matrices, off which the adjoint means nothing.
    if lanes.exact and lanes.noise is None and (lanes.active & (np.abs(lanes.change(asymmetry)) > 1e-10)).any():
        raise UnsupportedError(reason)
    vectors = _eigenvectors(precision, a)
    vectors = _with_noise(precision, vectors, a, _condition(_diagonal(_transposed(vectors) @ a @ vectors)))
    return vectors, _with_noise(precision, _diagonal(_transposed(vectors) @ a @ vectors), a, np.ones(1))


@formula("svd3", "A", "mat", "vec", "mat")
def _svd3(precision: Precision, a: Data) -> tuple[Data, Data, Data]:
    """Both factors are rotations, so the last value has the determinant's sign."""
    v = _eigenvectors(precision, _transposed(a) @ a)
    for p, q in ((0, 1), (0, 2), (1, 2)):
        squares = ((a @ v) ** 2).sum(axis=1)
        swapped = v.copy()
        swapped[:, :, p], swapped[:, :, q] = v[:, :, q], -v[:, :, p]
        v = np.where((squares[:, p] < squares[:, q])[:, None, None], swapped, v)
    u, triangle = _rotation_and_triangle(precision, precision.absolute_noise(a @ v, 2 * largest(a)))
    sigma = _diagonal(triangle)
    u, v = (_with_noise(precision, factor, a, _condition(np.abs(sigma))) for factor in (u, v))
    return u, _with_noise(precision, sigma, a, np.ones(1)), v


@formula("svd2", "A", "mat", "vec", "mat")
def _svd2(precision: Precision, a: Data) -> tuple[Data, Data, Data]:
    """Solve in closed form. No value is negative, so the left factor is a reflection if the determinant is."""
    _refuse_float16(precision)
    gram = _transposed(a) @ a
    uniform = _is_uniform(precision, gram)
    trace = gram[:, 0, 0] + gram[:, 1, 1]
    difference, mixed = (precision.absolute_noise(x, trace) for x in (gram[:, 0, 0] - gram[:, 1, 1], 2 * gram[:, 0, 1]))
    gap, determinant = (
        precision.relative_noise(np.hypot(difference, mixed)),
        a[:, 0, 0] * a[:, 1, 1] - a[:, 0, 1] * a[:, 1, 0],
    )
    # Of the two opposite directions, Warp's is this one, which passes through zero where it changes sides.
    direction = stack(difference + gap - mixed, difference - gap + mixed)
    precision.edge_or_tie(algebra.length(direction), 20 * trace, among=~uniform)
    direction = np.where((uniform & (algebra.length(direction) == 0))[:, None], (1.0, 0.0), direction)
    precision.edge_or_tie(determinant, 20 * trace)
    precision.lanes.fault("a decomposition of a zero matrix", trace == 0)
    right = algebra.normalize(direction)
    left = algebra.normalize((a * right[:, None]).sum(axis=2))
    v = _transposed(stack(right, right[:, ::-1] * (-1, 1)))
    u = _transposed(stack(left, left[:, ::-1] * (-1, 1) * np.sign(determinant)[:, None]))
    sigma = np.sqrt(np.maximum(stack(trace + gap, precision.absolute_noise(trace - gap, trace)) / 2, 0.0))
    u, v = (_with_noise(precision, factor, a, _condition(sigma)) for factor in (u, v))
    return u, _with_noise(precision, sigma, a, np.ones(1)), v
