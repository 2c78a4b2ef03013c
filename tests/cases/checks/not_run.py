"""Kernels that are right under Warp 1.20.1 and use features that a check should be able to run."""

import warp as wp

WEIGHTS = (0.5, -1.0, 2.0)


@wp.kernel
def right_static_weights(x: wp.array[float], out: wp.array[float]):
    # x = 0.7: out is 1.063, gradient -2.987.
    i = wp.tid()
    total = float(0.0)
    for k in range(wp.static(len(WEIGHTS))):
        total += wp.static(WEIGHTS[k]) * wp.sin(x[i] * float(k + 1))
    out[i] = total


@wp.kernel
def right_slice_and_last(x: wp.array2d[float], out: wp.array[float]):
    # x = (1, 2, 3, 4): out is 10, gradient (0, 3, 2, 1).
    i = wp.tid()
    middle = x[i, 1:3]
    out[i] = middle[0] * middle[1] + x[i, -1]


@wp.kernel(enable_backward=False)
def right_local_array(x: wp.array[float], out: wp.array[float]):
    # x all 1: out begins 5 9 1.
    i = wp.tid()
    scratch = wp.zeros(shape=3, dtype=int)
    scratch[i % 3] = 4
    out[i] = x[i] * float(1 + scratch[0] + 2 * scratch[1])


@wp.func
def put_in_order(low: wp.ref[float], high: wp.ref[float]):
    if low > high:
        spare = low
        low = high
        high = spare


@wp.kernel(enable_backward=False)
def right_reference_arguments(x: wp.array[float], y: wp.array[float], out: wp.array[wp.vec2]):
    # x = 3, y = 1: out is (1, 3).
    i = wp.tid()
    a = x[i]
    b = y[i]
    put_in_order(a, b)
    out[i] = wp.vec2(a, b)


@wp.kernel
def right_wrapping_hash(keys: wp.array[wp.uint32], x: wp.array[float], out: wp.array[float]):
    # keys = 7, x = 0.5: out is 2, gradient 4.
    i = wp.tid()
    h = keys[i] * wp.uint32(1597334677) + wp.uint32(2000000011)
    h = (h ^ (h >> wp.uint32(15))) * wp.uint32(1911520717)
    out[i] = x[i] * float(h % wp.uint32(10))


@wp.kernel
def right_type_of_value(x: wp.array[wp.float64], out: wp.array[wp.float64]):
    # x = 3: out is 4.5, gradient 3.
    i = wp.tid()
    v = x[i]
    out[i] = type(v)(0.5) * v * v


@wp.kernel
def right_generic_quaternion(x: wp.array[float], out: wp.array[wp.quat]):
    # x = 0.5: out is (0.5, 1, 0, 1), gradient 3.
    i = wp.tid()
    out[i] = wp.quaternion(x[i], 2.0 * x[i], 0.0, 1.0)


@wp.kernel
def right_quat_from_matrix(angle: wp.array[float], out: wp.array[wp.vec3]):
    # angle = 0.7: out is (0.765, 0.644, 0), gradient 0.121.
    i = wp.tid()
    c = wp.cos(angle[i])
    s = wp.sin(angle[i])
    q = wp.quat_from_matrix(wp.mat33(c, -s, 0.0, s, c, 0.0, 0.0, 0.0, 1.0))
    out[i] = wp.quat_rotate(q, wp.vec3(1.0, 0.0, 0.0))


@wp.func
def well(r: float):
    return r * r * r - wp.sin(r)


@wp.kernel(enable_backward=False)
def right_force_by_grad(r: wp.array[float], force: wp.array[float]):
    # r = 0.7: force is -0.705.
    i = wp.tid()
    force[i] = -wp.grad(well)(r[i])


@wp.kernel
def right_noise(seed: int, x: wp.array[float], out: wp.array[float]):
    # seed = 1, x = 0.3: out is 0.316, gradient 1.095.
    i = wp.tid()
    out[i] = wp.noise(wp.rand_init(seed), x[i])


@wp.kernel
def right_edge_distance(p: wp.array[wp.vec3], out: wp.array[float]):
    # p = (1, 0.6, 0.8): out is 1, gradient (0, 0.6, 0.8).
    i = wp.tid()
    top = p[i] + wp.vec3(0.0, 1.0, 0.0)
    out[i] = wp.closest_point_edge_edge(wp.vec3(-3.0, 0.0, 0.0), wp.vec3(3.0, 0.0, 0.0), p[i], top, 1.0e-6)[2]


@wp.kernel
def right_largest_stretch(f: wp.array[wp.mat33], out: wp.array[float]):
    # f all 1: out is 4.109, and the gradient of f[0, 0] is 0.0996.
    i = wp.tid()
    _u, sigma, _v = wp.svd3(wp.diag(wp.vec3(4.0, 2.0, 1.0)) + 0.1 * f[i])
    out[i] = sigma[0]


@wp.kernel
def right_log_volume(f: wp.array[wp.mat33], out: wp.array[float]):
    # f = diag(1, 2, 4): out is 2.079, gradient diag(1, 0.5, 0.25).
    i = wp.tid()
    out[i] = wp.log(wp.determinant(f[i]))


@wp.kernel
def right_tile_assign_and_dot(x: wp.array2d[float], y: wp.array2d[float], out: wp.array[float]):
    # x = (1, 2), y = (3, 4, 5, 6): out is 14, gradients (4, 5) and (0, 1, 2, 0).
    i = wp.tid()
    padded = wp.tile_zeros(shape=4, dtype=float)
    wp.tile_assign(padded, wp.tile_load(x[i], shape=2), offset=(1,))
    wp.tile_store(out, wp.tile_dot(padded, wp.tile_load(y[i], shape=4)), offset=i)


@wp.kernel
def right_tile_diagonal_and_matmul(b: wp.array3d[float], out: wp.array3d[float]):
    # b = (1, 2; 3, 4): out is (5, 8; 10, 14), gradient (3, 3; 4, 4).
    i = wp.tid()
    mixer = wp.tile_diag_add(wp.tile_ones(shape=(2, 2), dtype=float), wp.tile_arange(1.0, 3.0, dtype=float))
    wp.tile_store(out[i], wp.tile_matmul(mixer, wp.tile_load(b[i], shape=(2, 2))))


@wp.kernel(enable_backward=False)
def right_distance_to_mesh(mesh: wp.uint64, p: wp.array[wp.vec3], out: wp.array[float]):
    # One triangle (0, 0, 0), (4, 0, 0), (0, 4, 0), and p = (1, 1, 2): out is 2.
    i = wp.tid()
    query = wp.mesh_query_point(mesh, p[i], 100.0)
    if query.result:
        out[i] = wp.length(p[i] - wp.mesh_eval_position(mesh, query.face, query.u, query.v))


@wp.kernel(enable_backward=False)
def right_count_neighbours(grid: wp.uint64, p: wp.array[wp.vec3], count: wp.array[int]):
    # A grid built on p = (0, 0, 0), (1, 0, 0), (2, 0, 0): count is 2 3 2.
    i = wp.tid()
    found = int(0)
    for j in wp.hash_grid_query(grid, p[i], 1.5):
        if wp.length(p[j] - p[i]) < 1.5:
            found += 1
    count[i] = found


@wp.kernel(enable_backward=False)
def right_count_boxes(bvh: wp.uint64, p: wp.array[wp.vec3], count: wp.array[int]):
    # Boxes [0, 1] and [2, 3] on each axis, p all 1.2, then all 5: count is 1 0.
    i = wp.tid()
    query = wp.bvh_query_aabb(bvh, p[i] - wp.vec3(0.5), p[i] + wp.vec3(0.5))
    box = int(0)
    found = int(0)
    while wp.bvh_query_next(query, box):
        found += 1
    count[i] = found


@wp.struct
class Interval:
    low: float
    high: float


@wp.func
def div(a: Interval, b: float):
    return Interval(a.low / b, a.high / b)


@wp.kernel
def right_struct_operator(x: wp.array[float], out: wp.array[float]):
    # x = 3: out is 1.5, gradient 1.25.
    i = wp.tid()
    quarter = Interval(x[i], x[i] * x[i]) / 4.0
    out[i] = quarter.high - quarter.low


@wp.struct
class Floor:
    tile_price: float


@wp.kernel
def right_field_named_like_tile(floor: Floor, area: wp.array[float], cost: wp.array[float]):
    # tile_price = 3, area = 1 2: cost grows by 9, gradient 3 3.
    i = wp.tid()
    wp.atomic_add(cost, 0, floor.tile_price * area[i])


@wp.func
def first_whole_above(limit: float):
    k = int(0)
    while k < 8:
        if float(k) > limit:
            return k
        k += 1
    return 8


@wp.kernel
def right_return_inside_while(x: wp.array[float], out: wp.array[float]):
    # x = 1.5: out is 3, gradient 2. The adjoint ends only if it is optimized, as by default.
    i = wp.tid()
    out[i] = x[i] * float(first_whole_above(x[i]))
