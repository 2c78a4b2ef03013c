"""Wrong gradients that a large neighbour, a small unit or a rare branch would hide, and their sound twins."""

import warp as wp

MELTING_POINT = wp.constant(1811.0)
WARP_SIZE = 32


@wp.kernel
def wrong_in_one_component_beside_a_large_one(x: wp.array[float], strain: wp.array[float], out: wp.array[wp.vec2]):
    i = wp.tid()
    out[i] = wp.vec2(wp.frac(x[i]), 2.0e9 * strain[i])


@wp.kernel
def wrong_from_the_input_of_a_large_output(x: wp.array[float], out: wp.array[float], stress: wp.array[float]):
    i = wp.tid()
    out[i] = wp.frac(x[i])
    stress[i] = 2.0e9 * x[i]


@wp.kernel
def right_with_a_guarded_pole(mass: wp.array[float], spin: wp.array[wp.vec3], out: wp.array[wp.vec3]):
    i = wp.tid()
    turn = spin[i]
    if wp.length(spin[i]) > 1.0e-7:
        turn = wp.normalize(spin[i]) * wp.sin(wp.length(spin[i]))
    if mass[i] != 0.0:
        out[i] = turn / mass[i]
    else:
        out[i] = wp.vec3(0.0)


@wp.kernel
def right_with_a_direction_that_may_vanish(axis: wp.array[wp.vec3], gain: wp.array[float], out: wp.array[wp.vec3]):
    i = wp.tid()
    if gain[i] == 0.0:
        return
    out[i] = wp.normalize(axis[i] * gain[i + 1])


@wp.kernel
def right_with_a_steep_cube_at_zero(radius: wp.array[float], mass: wp.array[float]):
    i = wp.tid()
    if radius[i] == 0.0:
        return
    mass[i] = radius[i] + 1.0e7 * radius[i + 1] * radius[i + 1] * radius[i + 1]


@wp.kernel
def wrong_in_the_small_cells_of_one_array(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    if i % 4 != 0:
        out[i] = 1.0e9 * x[i]
    else:
        out[i] = wp.frac(x[i])


@wp.kernel
def wrong_in_nanometres(x: wp.array[float], y: wp.array[float], gap: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    gap[i] = 1.0e-9 * wp.frac(x[i])
    out[i] = y[i] * y[i]


@wp.kernel
def wrong_in_a_small_share_of_the_gradient(x: wp.array[float], y: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = 1.0e4 * y[i] + wp.frac(x[i])


@wp.kernel
def wrong_in_a_narrow_window(t: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = 0.5 * t[i]
    if t[i] > MELTING_POINT and t[i] < 1830.0:
        out[i] = wp.frac(t[i] * 0.01)


@wp.kernel
def wrong_at_high_speed(v: wp.array[wp.vec3], out: wp.array[float]):
    i = wp.tid()
    speed = wp.length(v[i])
    out[i] = wp.where(0.5 * speed * speed > 4.0e4, wp.frac(0.01 * speed), speed)


@wp.kernel
def wrong_when_nearly_at_rest(v: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    if wp.abs(v[i]) < 1.0e-4:
        out[i] = wp.frac(0.5 + 1000.0 * v[i])
    else:
        out[i] = v[i] * v[i]


@wp.kernel
def wrong_in_one_mode(x: wp.array[float], mode: int, out: wp.array[float]):
    i = wp.tid()
    if mode == 407 and i % 2 == 0:
        out[i] = wp.frac(x[i])
    else:
        out[i] = 2.0 * x[i]


@wp.kernel
def wrong_for_one_flag(x: wp.array[float], flags: wp.array[int], out: wp.array[float]):
    i = wp.tid()
    out[i] = 2.0 * x[i]
    if flags[i] & 256:
        out[i] = wp.frac(x[i])


@wp.kernel
def wrong_in_the_third_warp(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = 2.0 * x[i]
    if i // WARP_SIZE == 2:
        out[i] = wp.frac(x[i])


@wp.kernel
def wrong_in_far_columns(x: wp.array2d[float], out: wp.array2d[float]):
    i, j = wp.tid()
    out[i, j] = 2.0 * x[i, j]
    if j > 60:
        out[i, j] = wp.frac(x[i, j])


@wp.kernel
def wrong_after_reading_what_it_wrote(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    x[i] = x[i] * x[i]
    out[i] = wp.sin(x[i])


@wp.kernel
def wrong_through_a_local_array(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    held = wp.zeros(shape=2, dtype=float)
    held[0] = x[i] * 3.0
    out[i] = held[0] * held[0] + x[i]


@wp.kernel
def right_when_saturated(x: wp.array[float], out: wp.array[float], rest: wp.array[float]):
    i = wp.tid()
    out[i] = wp.tanh(6.0 * x[i])
    rest[i] = 1.0 - wp.tanh(4.0 * x[i])


@wp.kernel
def right_in_mixed_units(x: wp.array[float], charge: wp.array[float], force: wp.array[wp.vec2]):
    i = wp.tid()
    charge[i] = 1.6e-19 * wp.exp(x[i])
    force[i] = wp.vec2(9.0e9 * x[i] * x[i], wp.sin(x[i]))


@wp.kernel
def right_for_fixed_bodies(inv_mass: wp.array[float], f: wp.array[wp.vec3], a: wp.array[wp.vec3]):
    i = wp.tid()
    if inv_mass[i] == 0.0:
        a[i] = wp.vec3(1.0)
        return
    a[i] = f[i] * inv_mass[i]


@wp.kernel
def right_small_terms_of_a_large_sum(x: wp.array[float], target: wp.array[float], loss: wp.array[float]):
    i = wp.tid()
    error = x[i] - target[i]
    wp.atomic_add(loss, 0, error * error * 1.0e-8)


@wp.kernel
def wrong_beside_a_large_offset(x: wp.array[float], out: wp.array[float], pressure: wp.array[float]):
    i = wp.tid()
    out[i] = wp.frac(x[i])
    pressure[i] = 1.0e9 + 1.0e3 * x[i]


@wp.kernel
def wrong_in_late_iterations(x: wp.array[float], n: int, out: wp.array[float]):
    i = wp.tid()
    total = float(0.0)
    for k in range(n):
        if k > 40:
            total += wp.frac(x[i])
        else:
            total += x[i]
    out[i] = total
