"""Faults of Warp 1.20.1 that a check should find: `wrong_*` gets a wrong gradient, `miscompiled_*` a wrong value."""

import warp as wp


@wp.kernel
def wrong_decay_beside_pascals(
    x: wp.array[float], bars: wp.array[float], n: int, left: wp.array[float], pressure: wp.array[float]
):
    # x = 2, n = 10: d(left)/dx is -0.194; Warp: -0.208.
    i = wp.tid()
    share = float(1.0)
    for _k in range(n):
        share = share * (1.0 - 0.05 * x[i])
    left[i] = share
    pressure[i] = 1.0e5 * bars[i]


@wp.kernel
def wrong_component_beside_stress(
    x: wp.array[float], strain: wp.array[float], out: wp.array[float], stress: wp.array[float]
):
    # x = 0.7: d(out)/dx is 4.74; Warp: 7.43.
    i = wp.tid()
    v = wp.vec2(x[i], 1.0)
    v[0] = v[0] + wp.sin(x[i])
    out[i] = wp.length_sq(v)
    stress[i] = 2.0e9 * strain[i]


@wp.kernel
def wrong_scale_in_place(x: wp.array[float], gain: wp.array[float]):
    # x = 2, gain = 3: the gradient of gain is 2; Warp: 6.
    i = wp.tid()
    x[i] *= gain[i]


@wp.kernel
def wrong_sine_in_place(x: wp.array[float]):
    # x = 1.5: the gradient is 0.071; Warp: 0.542.
    i = wp.tid()
    x[i] = wp.sin(x[i])


@wp.kernel
def wrong_when_hot(temperature: wp.array[float], out: wp.array[float]):
    # temperature = 1250: the gradient is 0.01; Warp: 0.
    i = wp.tid()
    t = temperature[i]
    if t > 1200.0:
        out[i] = wp.frac(t * 0.01)
    else:
        out[i] = t * 0.5


@wp.kernel
def wrong_in_late_threads(x: wp.array[float], out: wp.array[float]):
    # x = 0.7 in thread 40: the gradient is 4; Warp: 6.
    i = wp.tid()
    v = wp.vec2(x[i], 2.0)
    if i >= 40:
        v[0] = v[0] + x[i]
    out[i] = v[0] * v[1]


@wp.kernel
def wrong_exchange(x: wp.array[float], latest: wp.array[float]):
    # x = 0.7: the gradient is 3; Warp: 0.
    i = wp.tid()
    wp.atomic_exch(latest, i, 3.0 * x[i])


@wp.kernel
def miscompiled_swap_in_loop(x: wp.array[float], y: wp.array[float], n: int, out: wp.array[float]):
    # x = 1, y = 5, n = 3: out is 3; Warp: -5.
    i = wp.tid()
    a = x[i]
    b = y[i]
    for _k in range(n):
        a, b = b, a
    out[i] = a - 2.0 * b


@wp.kernel
def miscompiled_tuple_alias(x: wp.array[float], n: int, out: wp.array[float]):
    # x = 1, n = 3: out is 3; Warp: 0.
    i = wp.tid()
    start = 2.0 * x[i]
    moving, fixed = start, start
    for _k in range(n):
        moving += 1.0
    out[i] = moving - fixed


@wp.kernel
def miscompiled_store_into_translation(x: wp.array[float], out: wp.array[wp.vec3]):
    # x = 7: out is (7, 2, 3); Warp: (1, 2, 3).
    i = wp.tid()
    t = wp.transform(wp.vec3(1.0, 2.0, 3.0), wp.quat_identity())
    t.p.x = x[i]
    out[i] = wp.transform_get_translation(t)


@wp.kernel
def right_step_in_place(x: wp.array[float], v: wp.array[float]):
    # x = 2, v = 0.7: x becomes 1.644, gradients 0.5 and 0.765.
    i = wp.tid()
    x[i] = 0.5 * x[i] + wp.sin(v[i])


@wp.kernel
def right_when_hot_beside_stress(temperature: wp.array[float], out: wp.array[float], stress: wp.array[float]):
    # temperature = 1600: out is 40, d(out)/d(temperature) 0.0125.
    i = wp.tid()
    t = temperature[i]
    if t > 1200.0:
        out[i] = wp.sqrt(t)
    else:
        out[i] = t * 0.5
    stress[i] = 2.0e9 * t
