"""Kernels whose value and gradient are right under Warp 1.20.1, so a check should report no mismatch."""

import warp as wp


@wp.kernel
def right_inverse_of_stiffened(axis: wp.array[wp.vec3], out: wp.array[wp.mat33]):
    # axis = (0.5, 0, 0): out is diag(1/6, 1, 1), gradient (-0.556, -3.33, -3.33).
    i = wp.tid()
    out[i] = wp.inverse(wp.identity(3, dtype=float) + 20.0 * wp.outer(axis[i], axis[i]))


@wp.kernel
def right_determinant_of_product(m: wp.array[wp.mat44], out: wp.array[float]):
    # m = diag(1, 1, 1, 2): out is 8, gradient diag(24, 24, 24, 12).
    i = wp.tid()
    out[i] = wp.determinant(m[i] * wp.transpose(m[i]) * m[i])


@wp.func
def mul(a: wp.mat22, b: wp.mat22):
    return wp.cw_mul(a, b)


@wp.kernel
def right_overloaded_product(a: wp.array[wp.mat22], b: wp.array[wp.mat22], out: wp.array[wp.mat22]):
    # a = (1, 2; 3, 4), b all 2: out is (2, 4; 6, 8), gradients b and a.
    i = wp.tid()
    out[i] = a[i] * b[i]


@wp.kernel
def right_empty_transform(x: wp.array[float], out: wp.array[float]):
    # All seven components are zero. x = 0.7: out is 1.4, gradient 2.
    i = wp.tid()
    t = wp.transform()
    out[i] = x[i] * (2.0 + t[6])


@wp.func
def add_into(total: wp.tile[float, 4], part: wp.tile[float, 4]):
    total += part


@wp.kernel
def right_tile_by_reference(x: wp.array2d[float], y: wp.array2d[float], out: wp.array2d[float]):
    # x = (1, 2, 3, 4), y all 10: out is (11, 12, 13, 14), gradients all 1.
    i = wp.tid()
    total = wp.tile_load(x[i], shape=4, storage="shared")
    part = wp.tile_load(y[i], shape=4, storage="shared")
    add_into(total, part)
    wp.tile_store(out[i], total)


@wp.kernel
def right_transpose_sees_update(x: wp.array3d[float], y: wp.array3d[float], out: wp.array3d[float]):
    # x = (1, 2; 3, 4), y all 10: out is (11, 13; 12, 14), gradients all 1.
    i = wp.tid()
    t = wp.tile_load(x[i], shape=(2, 2), storage="shared")
    flipped = wp.tile_transpose(t)
    t += wp.tile_load(y[i], shape=(2, 2))
    wp.tile_store(out[i], flipped)


@wp.kernel
def right_state_in_array(states: wp.array[wp.uint32], x: wp.array[float], out: wp.array[float]):
    # Only a local state advances. states = 5, x = 2: out is 1.006, states stays 5.
    i = wp.tid()
    out[i] = x[i] * wp.randf(states[i])


@wp.kernel
def right_chained_draw(seed: int, x: wp.array[float], out: wp.array[float]):
    # One draw. seed = 1, x all 1: out and the gradient begin -1 3 3 -1 -1 -1 -1 3.
    i = wp.tid()
    state = wp.rand_init(seed, i)
    if 0.25 < wp.randf(state) < 0.75:
        out[i] = 3.0 * x[i]
    else:
        out[i] = -x[i]


@wp.kernel(enable_backward=False)
def right_int64_of_float_literal(ticks: wp.array[wp.int64], out: wp.array[wp.int64]):
    # ticks = 1: out is 3000000002.
    i = wp.tid()
    out[i] = ticks[i] + wp.int64(3000000001.0)


@wp.kernel
def right_read_after_adding(force: wp.array[float], speed: wp.array[float], energy: wp.array[float]):
    # speed = 1, force = 2: energy is 9, and its gradient by the speed before the launch is 6.
    i = wp.tid()
    speed[i] += force[i]
    energy[i] = speed[i] * speed[i]


@wp.kernel
def right_read_beside_a_stored_component(x: wp.array[float], point: wp.array[wp.vec3], out: wp.array[float]):
    # out has the gradient 2 by the second component that point had before the launch.
    i = wp.tid()
    point[i].x = x[i]
    out[i] = 2.0 * point[i].y


@wp.struct
class Tag:
    pass


@wp.struct
class Tagged:
    first: Tag
    count: wp.uint8
    second: Tag
    scale: float


@wp.kernel
def right_fields_after_an_empty_struct(shared: Tagged, own: wp.array[Tagged], tag: Tag, out: wp.array[float]):
    # An empty struct takes one byte, so count is at offset 1.
    i = wp.tid()
    out[i] = shared.scale * float(shared.count) + own[i].scale * float(own[i].count)
