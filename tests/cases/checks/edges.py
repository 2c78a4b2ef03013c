"""Kernels whose gradients are wrong only at an edge, and kernels whose kinks and poles are no fault."""

import warp as wp


@wp.kernel
def wrong_turn_by_a_zero_vector(spin: wp.array[wp.vec3], q: wp.array[wp.quat], dt: float, turned: wp.array[wp.quat]):
    i = wp.tid()
    turned[i] = wp.quat_from_axis_angle(wp.normalize(spin[i]), wp.length(spin[i]) * dt) * q[i]


@wp.kernel
def wrong_one_zero_turn_for_all_points(turn: wp.array[wp.vec3], p: wp.array[wp.vec3], y: wp.array[wp.vec3]):
    i = wp.tid()
    y[i] = wp.quat_rotate(wp.quat_from_axis_angle(wp.normalize(turn[0]), wp.length(turn[0])), p[i])


@wp.kernel
def wrong_guard_that_loses_the_gradient(v: wp.array[wp.vec3], loss: wp.array[float]):
    i = wp.tid()
    speed = wp.length(v[i])
    if speed > 1.0e-6:
        wp.atomic_add(loss, 0, wp.sin(speed) * v[i][0] / speed)


@wp.kernel
def wrong_corotated_energy_at_rest(f: wp.array[wp.mat33], stress: wp.array[wp.mat33]):
    i = wp.tid()
    u, _sigma, v = wp.svd3(f[i])
    stress[i] = 2.0 * (f[i] - u * wp.transpose(v))


@wp.kernel
def wrong_logarithmic_strain_at_rest(f: wp.array[wp.mat33], strain: wp.array[wp.mat33]):
    i = wp.tid()
    u, s, _v = wp.svd3(f[i])
    strain[i] = u * wp.diag(wp.vec3(wp.log(s[0]), wp.log(s[1]), wp.log(wp.abs(s[2])))) * wp.transpose(u)


@wp.kernel
def wrong_blend_of_equal_rotations(a: wp.array[wp.quat], b: wp.array[wp.quat], y: wp.array[wp.quat]):
    i = wp.tid()
    y[i] = wp.quat_slerp(a[i], b[i], 0.3)


@wp.kernel
def wrong_segment_of_no_length(x: wp.array[wp.vec3], y: wp.array[wp.vec3]):
    i = wp.tid()
    y[i] = wp.normalize(x[i + 1] - x[i]) * wp.length(x[i + 1] - x[i])


@wp.kernel
def wrong_zero_in_two_arrays(u: wp.array[float], v: wp.array[float], gain: wp.array[float], y: wp.array[wp.vec2]):
    i = wp.tid()
    y[i] = gain[i] * wp.normalize(wp.vec2(u[i], v[i])) * wp.length(wp.vec2(u[i], v[i]))


@wp.kernel
def wrong_logistic_of_a_scaled_input(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = 1.0 / (1.0 + wp.exp(-0.05 * x[i]))


@wp.kernel
def wrong_log_of_the_identity_rotation(q: wp.array[wp.quat], turn: wp.array[wp.vec3]):
    i = wp.tid()
    axis, angle = wp.quat_to_axis_angle(q[i])
    turn[i] = axis * angle


@wp.kernel
def wrong_squared_distance_of_coincident_points(a: wp.array[wp.vec2], b: wp.array[wp.vec2], y: wp.array[float]):
    i = wp.tid()
    d = a[i] - b[i]
    distance = wp.sqrt(d[0] * d[0] + d[1] * d[1])
    y[i] = distance * distance


@wp.kernel
def wrong_both_halves_at_a_tie(a: wp.array[float], b: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = wp.max(a[i], b[i]) + wp.min(a[i], b[i])


@wp.kernel
def wrong_swish_of_a_large_double(x: wp.array[wp.float64], y: wp.array[wp.float64]):
    i = wp.tid()
    y[i] = x[i] / (wp.float64(1.0) + wp.exp(-x[i]))


@wp.kernel
def wrong_masked_division_by_zero(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = wp.where(x[i] == 0.0, 1.0, wp.sin(x[i]) / x[i])


@wp.func
def weighted(x: float, level: wp.int64) -> float:
    return x * float(level)


@wp.func_grad(weighted)
def adj_weighted(x: float, level: wp.int64, g: float):
    wp.adjoint[x] += g * float(wp.int32(level))


@wp.kernel
def wrong_gradient_that_drops_high_bits(x: wp.array[float], level: wp.array[wp.int64], y: wp.array[float]):
    i = wp.tid()
    y[i] = weighted(x[i], level[i])


@wp.func
def sliced(x: wp.array2d[float], row: int, column: int) -> float:
    return x[row, column] * x[row, column]


@wp.func_grad(sliced)
def adj_sliced(x: wp.array2d[float], row: int, column: int, g: float):
    cell = row * x.shape[1] + column
    wp.adjoint[x][cell // x.shape[0], cell % x.shape[0]] += 2.0 * x[row, column] * g


@wp.kernel
def wrong_gradient_for_square_arrays_only(x: wp.array2d[float], y: wp.array2d[float]):
    row, column = wp.tid()
    y[row, column] = sliced(x, row, column)


@wp.func
def doubled(x: wp.array[wp.vec2], i: int) -> wp.vec2:
    return 2.0 * x[i]


@wp.func_grad(doubled)
def adj_doubled(x: wp.array[wp.vec2], i: int, g: wp.vec2):
    wp.adjoint[x][i] = 2.0 * g


@wp.kernel
def wrong_gradient_that_is_assigned(x: wp.array[wp.vec2], y: wp.array[wp.vec2]):
    i = wp.tid()
    y[i] = doubled(x, i)


@wp.kernel
def wrong_only_without_its_weights(x: wp.array[float], weights: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    if weights.shape[0] > 0:
        y[i] = x[i] * weights[i]
    else:
        y[i] = wp.frac(x[i])


@wp.kernel
def right_optional_arrays(x: wp.array[float], scale: wp.array[float], shift: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    value = x[i]
    if scale:
        value = value * scale[i]
    if not shift:
        y[i] = wp.sin(value)
    else:
        y[i] = value + shift[i]


@wp.kernel
def right_next_cell_of_a_ring(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = wp.sin(x[(i + 1) % x.shape[0]])


@wp.kernel
def right_large_terms_that_cancel_in_one_cell(u: wp.array[float], y: wp.array[float], z: wp.array[float]):
    i = wp.tid()
    y[i] = 3.7e4 * (u[wp.min(i + 1, 11)] - u[i]) * wp.where(i == 11, 1.0, 0.0) + 0.3 * u[i]
    z[i] = wp.sin(u[i])


@wp.kernel
def right_kinks(a: wp.array[float], b: wp.array[float], v: wp.array[wp.vec3], y: wp.array[wp.vec4]):
    i = wp.tid()
    y[i] = wp.vec4(wp.abs(a[i]) * b[i], wp.max(a[i], b[i]), wp.clamp(b[i], 0.0, 1.0), wp.length(v[i]) * a[i])


@wp.kernel
def right_kink_that_no_single_input_shows(a: wp.array[wp.vec2], y: wp.array[float]):
    i = wp.tid()
    y[i] = wp.min(wp.abs(a[i][0]), wp.abs(a[i][1]))


@wp.kernel
def right_poles(v: wp.array[wp.vec3], mass: wp.array[float], y: wp.array[wp.vec3], loss: wp.array[float]):
    i = wp.tid()
    y[i] = wp.normalize(v[i]) * wp.sqrt(wp.abs(mass[i]))
    if mass[i] != 0.0:
        wp.atomic_add(loss, 0, wp.dot(v[i], v[i]) / mass[i])


@wp.kernel
def right_pole_of_a_parameter(gap: wp.array[float], reach: float, y: wp.array[float]):
    i = wp.tid()
    y[i] = wp.clamp(1.0 - gap[i] / reach, 0.0, 1.0)


@wp.kernel
def right_stable_logistic(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = 0.5 + 0.5 * wp.tanh(0.5 * x[i]) + wp.log(1.0 + wp.exp(-wp.abs(x[i]))) + wp.max(x[i], 0.0) * x[i]


@wp.kernel
def right_series_near_zero(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    if wp.abs(x[i]) < 1.0e-3:
        y[i] = 0.5 * x[i]
    else:
        y[i] = (1.0 - wp.cos(x[i])) / x[i]


@wp.kernel
def right_sum_of_singular_values(f: wp.array[wp.mat33], y: wp.array[float]):
    i = wp.tid()
    _u, sigma, _v = wp.svd3(f[i])
    y[i] = sigma[0] * sigma[1] * sigma[2]


@wp.kernel
def right_factors_that_are_arbitrary_at_rest(f: wp.array[wp.mat33], u_out: wp.array[wp.mat33], s: wp.array[wp.vec3]):
    i = wp.tid()
    u, sigma, _v = wp.svd3(f[i])
    u_out[i] = u
    s[i] = sigma


@wp.kernel
def right_outputs_of_every_kind(x: wp.array[float], low: wp.array[float], total: wp.array[float], y: wp.array[wp.vec2]):
    i = wp.tid()
    wp.atomic_min(low, i, x[i])
    total[0] += x[i]
    if x[i] > 0.5:
        y[i] = wp.vec2(x[i], 1.0)
