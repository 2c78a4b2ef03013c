"""Kernels that call `wp.grad` on functions which finite differences get wrong at some inputs."""

import warp as wp


@wp.func
def kinked(a: float, b: float):
    return wp.abs(a) * b + wp.max(a, b)


@wp.func
def inverse(a: float, b: float):
    return b / a


@wp.func
def cosine(a: wp.vec3, b: wp.vec3):
    return wp.dot(wp.normalize(a), b)


@wp.func
def sawtooth(a: float):
    return wp.frac(a)


@wp.kernel(enable_backward=False)
def right_slope_with_kinks(x: wp.array[float], y: wp.array[float], out: wp.array[wp.vec2]):
    # At a = 0 and at a = b, Warp may take either side. A central difference gives their mean.
    i = wp.tid()
    by_x, by_y = wp.grad(kinked)(x[i], y[i])
    out[i] = wp.vec2(by_x, by_y)


@wp.kernel(enable_backward=False)
def right_slope_near_a_pole(x: wp.array[float], y: wp.array[float], out: wp.array[wp.vec2]):
    # A tiny x is hardly larger than a difference's step.
    i = wp.tid()
    by_x, by_y = wp.grad(inverse)(x[i], y[i])
    out[i] = wp.vec2(by_x, by_y)


@wp.kernel(enable_backward=False)
def right_slope_across_a_jump(x: wp.array[wp.vec3], y: wp.array[wp.vec3], out: wp.array[wp.vec3]):
    # The direction of x jumps at the zero vector.
    i = wp.tid()
    by_x, by_y = wp.grad(cosine)(x[i], y[i])
    out[i] = by_x + by_y


@wp.kernel(enable_backward=False)
def miscompiled_slope_of_a_fraction(x: wp.array[float], out: wp.array[float]):
    # The slope is 1, and Warp's adjoint gives 0.
    i = wp.tid()
    out[i] = wp.grad(sawtooth)(x[i])
