"""Kernels whose forward pass is right. Warp 1.20.1 gives those named `wrong_*` a wrong gradient, without a word."""

import warp as wp


@wp.kernel
def right_unrolled_product(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    power = float(1.0)
    for _turn in range(4):
        power = power * x[i]
    out[i] = power


@wp.kernel
def right_dynamic_sum(x: wp.array[float], n: int, out: wp.array[float]):
    i = wp.tid()
    total = float(0.0)
    for turn in range(n):
        total += wp.sin(x[i] * float(turn))
    out[i] = total


@wp.kernel
def wrong_in_place(x: wp.array[float]):
    i = wp.tid()
    x[i] = x[i] * x[i]


@wp.kernel
def wrong_dynamic_product(x: wp.array[float], n: int, out: wp.array[float]):
    i = wp.tid()
    power = float(1.0)
    for _turn in range(n):
        power = power * x[i]
    out[i] = power


@wp.kernel
def wrong_sum_then_square(x: wp.array[float], n: int, out: wp.array[float]):
    i = wp.tid()
    total = float(0.0)
    for _turn in range(n):
        total += x[i]
    out[i] = total * total


@wp.kernel
def wrong_component_overwrite(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    v = wp.vec3(x[i], x[i] * 2.0, 1.0)
    v[0] = v[0] + x[i]
    out[i] = wp.dot(v, v)


@wp.kernel
def wrong_component_changed_after_use(p: wp.array[wp.vec3], out: wp.array[float]):
    i = wp.tid()
    v = p[i]
    size = wp.length_sq(v)
    v[0] += 1.0
    out[i] = size + v[0]


@wp.kernel
def wrong_frac(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = wp.frac(x[i])


@wp.kernel
def wrong_remainder_by_variable(x: wp.array[float], y: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = (5.0 * x[i]) % y[i]


@wp.kernel
def wrong_tied_atomic_max(x: wp.array[float], peak: wp.array[float]):
    wp.atomic_max(peak, 0, x[0])
