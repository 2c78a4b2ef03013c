"""Kernels whose verdict depends on which inputs the search chooses, and on seldom used builtins."""

import warp as wp
from warp.types import vector as make_vector


@wp.func
def apply(m: wp.mat22, v: wp.vec2) -> wp.vec2:
    return m * v


@wp.func_grad(apply)
def adj_apply(m: wp.mat22, v: wp.vec2, g: wp.vec2):
    wp.adjoint[m] += wp.outer(g, v)
    wp.adjoint[v] += m * g


# The gradient of `v` needs the transpose. The square root favours matrices with a positive determinant.
@wp.kernel
def wrong_missing_transpose(m: wp.array[wp.mat22], v: wp.array[wp.vec2], out: wp.array[wp.vec2]):
    i = wp.tid()
    out[i] = apply(m[i], v[i]) * wp.sqrt(wp.determinant(m[i]))


@wp.func
def excess(x: float) -> float:
    return wp.max(x - 3.0, 0.0)


@wp.func_grad(excess)
def adj_excess(x: float, g: float):
    wp.adjoint[x] += g


@wp.kernel
def right_within_its_assert(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    assert 3.0 < x[i] < 3.5
    out[i] = excess(x[i])


@wp.kernel
def right_normal_draws_in_reverse(spread: wp.array2d[float], seed: int, out: wp.array2d[wp.vec2]):
    i = wp.tid()
    for k in reversed(range(1, spread.shape[1], 2)):
        state = wp.rand_init(seed, i + k)
        first = wp.randn(state)
        out[i, k] = spread[i, k] * make_vector(first, wp.randn(state), length=2, dtype=float)
