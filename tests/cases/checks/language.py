"""Sound kernels in the less common forms of Warp's language."""

import warp as wp

TAPS = {"near": (1.0, 2.0), "far": 0.25}
SMOOTH = False


@wp.struct
class Dual:
    value: float
    slope: float


@wp.struct
class Walker:
    state: wp.uint32
    step: float


@wp.func
def add(a: Dual, b: Dual):
    return Dual(a.value + b.value, a.slope + b.slope)


@wp.func
def floordiv(a: Dual, b: float):
    return Dual(a.value / b, a.slope / b)


@wp.func
def bit_or(a: Dual, b: Dual):
    return a.value * b.slope


@wp.func
def bump(target: wp.ref[float], by: float = 0.5):
    target += by


@wp.func
def split(v: wp.vec2):
    return v[0] * v[1], v * v[0]


@wp.kernel
def right_update_by_an_overload(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    total = Dual(x[i], 1.0)
    total += Dual(2.0, x[i] * x[i])
    out[i] = total.value * total.slope + x[i]


@wp.kernel
def right_overloads_of_rarer_operators(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = (Dual(x[i], 1.0) // 4.0) | Dual(2.0, x[i] * x[i])


@wp.kernel
def right_state_in_a_struct(seed: int, x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    walker = Walker(wp.rand_init(seed, i), x[i])
    out[i] = wp.randf(walker.state) * walker.step + wp.randf(walker.state)


@wp.kernel(enable_backward=False)
def right_references_to_parts(x: wp.array[float], v: wp.array[wp.vec2]):
    i = wp.tid()
    own = v[i]
    bump(own.y, x[i])
    bump(x[i])
    v[i] = own


@wp.kernel
def right_static_choices(x: wp.array[wp.vec3], out: wp.array[float]):
    i = wp.tid()
    v = x[i]
    total = float(0.0)
    for k in range(wp.static(len(v))):
        if wp.static(k in (0, 2) and not SMOOTH):
            total += v[k] * wp.static(TAPS["near"][k // 2] ** 2)
    if wp.static(SMOOTH):
        total *= 0.5
    out[i] = total


@wp.kernel
def right_strided_and_reversed_views(x: wp.array2d[float], out: wp.array[float]):
    i = wp.tid()
    row = x[i]
    evens = row[::2]
    backwards = row[::-1]
    column = x[:, i]
    out[i] = evens[1] * backwards[0] + column[-2] * float(evens.shape[0] + len(row))


@wp.kernel
def right_index_from_the_end(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = x[i] * x[i - 1]


@wp.kernel
def right_starred_and_typed(x: wp.array[wp.vec3], out: wp.array[wp.vec4]):
    i = wp.tid()
    v = x[i]
    w = type(v)(v[2], x.dtype.dtype(0.5), v[0])
    out[i] = wp.vec4(*w, v.y)


@wp.kernel(enable_backward=False)
def right_gradient_of_a_vector_function(v: wp.array[wp.vec2], out: wp.array[wp.vec2]):
    i = wp.tid()
    out[i] = wp.grad(split)(v[i])


@wp.kernel(enable_backward=False)
def right_compaction(x: wp.array[float], count: wp.array[int], kept: wp.array[float], source: wp.array[int]):
    i = wp.tid()
    for k in range(2):
        if x[2 * i + k] > 0.0:
            slot = wp.atomic_add(count, 0, 1)
            kept[slot] = 3.0 * x[2 * i + k]
            source[slot] = i


@wp.kernel(enable_backward=False)
def right_indexed_rows(x: wp.indexedarray[float], table: wp.indexedarray(dtype=wp.vec2, ndim=2)):
    i = wp.tid()
    table[i, 1] = wp.vec2(x[i], float(x.shape[0]))


@wp.kernel
def right_sparse_rows(offsets: wp.array[int], columns: wp.array[int], x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    for k in range(offsets[i], offsets[i + 1]):
        out[k] = wp.sin(x[columns[k]])


@wp.kernel(enable_backward=False)
def miscompiled_bisection_of_a_strided_array(edges: wp.array[float], x: wp.array[float], bins: wp.array[int]):
    i = wp.tid()
    bins[i] = wp.lower_bound(edges, x[i])


@wp.kernel(enable_backward=False)
def right_flag_from_many_threads(x: wp.array[float], flag: wp.array[int], least: wp.array[float]):
    i = wp.tid()
    least[i] = wp.inf
    if x[i] > 0.0:
        flag[0] = 77


@wp.kernel
def right_in_one_thread(x: wp.array[float], total: wp.array[float]):
    total[0] = x[0] * x[1]


@wp.kernel
def right_loop_index_used_again_in_a_branch(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    total = float(0.0)
    for k in range(3):
        total += x[i] * float(k)
    if i % 2 == 1:
        for k in range(-1, 2, 2):
            total += wp.sin(x[i] + float(k))
    out[i] = total * float(k)


@wp.func
def scaled_at(x: wp.array[float], start: int, work: wp.array[float]):
    return 3.0 * x[start + 40]


@wp.func_grad(scaled_at)
def adj_scaled_at(x: wp.array[float], start: int, work: wp.array[float], adj_ret: float):
    work[start + 40] = 3.0 * adj_ret
    wp.adjoint[x][start + 40] += work[start + 40]


@wp.kernel
def right_custom_gradient_with_a_workspace(x: wp.array[float], work: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = scaled_at(x, i, work)
