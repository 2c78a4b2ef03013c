"""Kernels in which Python and C differ, or whose gradient takes thought. Each must get standalone code that passes.

One whose name starts with `forward_` needs no gradient.
"""

from enum import IntEnum
from typing import Any

import warp as wp

TENTH = wp.constant(0.1)
UP = wp.constant(wp.vec3(0.0, 0.0, 1.0))
WEIGHTS = (0.25, 0.5, 0.25)
vec5 = wp.types.vector(5, float)


class Joint(IntEnum):
    FIXED = 0
    HINGE = 1


@wp.struct
class Spring:
    rest: float
    axis: wp.vec3
    kind: int


@wp.struct
class Cloth:
    x: wp.array[wp.vec3]
    mass: wp.array2d[float]
    gravity: float


@wp.func
def stretch(spring: Spring, offset: wp.vec3):
    return wp.dot(offset, spring.axis) - spring.rest


@wp.func_grad(stretch)
def stretch_gradient(spring: Spring, offset: wp.vec3, adj_result: float):
    wp.adjoint[spring.axis] += adj_result * offset
    wp.adjoint[spring].rest -= adj_result
    wp.adjoint[offset] += adj_result * spring.axis


@wp.func
def weight_of(cloth: Cloth, i: int):
    return cloth.mass[i, 1] * cloth.gravity * cloth.x[i]


@wp.func
def split(v: wp.vec3):
    size = wp.length(v)
    if size < 0.1:
        return 0.0, v
    return size, v / size


@wp.func
def split_twice_as_long(v: wp.vec3):
    return split(2.0 * v)


@wp.func
def with_powers(a: float):
    return a, (a * a, a * a * a)


@wp.func
def first_above(x: wp.array2d[float], i: int, limit: float):
    for j in range(x.shape[1]):
        for k in range(2):
            if x[i, j] > limit + float(k):
                return x[i, j] * x[i, j]
    return limit


@wp.func
def first_positive_of(x: wp.array2d[float], i: int, backup: float):
    for j in range(x.shape[1]):
        if x[i, j] > 0.0:
            return x[i, j] * backup
    return backup


@wp.func
def decay(value: float, rate: float):
    value = value * wp.exp(-rate)
    value *= value
    return value


@wp.func
def square(a: Any):
    return a * a


@wp.func
def store_and_double(out: wp.array[float], i: int, value: float):
    out[i] = value * value
    return 2.0 * value


@wp.func
def store_if_positive(out: wp.array[float], i: int, value: float):
    if value < 0.0:
        return 0
    out[i] = value * value


@wp.func
def row_of(table: wp.array2d[float], i: int):
    return table[i]


@wp.func
def row_of_either(a: wp.array2d[float], b: wp.array2d[float], i: int):
    if i % 2 == 0:
        return a[i]
    return b[i]


@wp.func
def last_of(row: wp.array[float]):
    return row[-1]


@wp.func
def grow(total: wp.ref[float], factor: float):
    total *= factor


@wp.func
def softplus(x: float):
    return wp.log(1.0 + wp.exp(x))


@wp.func_grad(softplus)
def softplus_gradient(x: float, adj_result: float):
    wp.adjoint[x] += adj_result / (1.0 + wp.exp(-x))


@wp.func
def take_slot(counter: wp.array[int], slots: wp.array[int], i: int):
    slot = wp.atomic_add(counter, 0, 1)
    slots[i] = slot
    return slot


@wp.func_replay(take_slot)
def take_slot_again(counter: wp.array[int], slots: wp.array[int], i: int):
    return slots[i]


@wp.func
def clamp(value: float, limit: float):
    return wp.clamp(value, -limit * limit, limit * limit)


@wp.kernel
def forward_integers(a: wp.array[int], b: wp.array[int], out: wp.array2d[int]):
    i = wp.tid()
    divisor = wp.abs(b[i] % 5) + 1
    out[i, 0] = (a[i] % 50 - 25) // divisor
    out[i, 1] = (a[i] % 50 - 25) % divisor
    out[i, 2] = (i + 3) // 2 - (i - 3) // 2
    out[i, 3] = (a[i] & 0xFF) << 2 | (a[i] >> 1 & 1) ^ 1
    out[i, 4] = 7 - (b[i] % 9 - (divisor - 2)) * -(0 - divisor)


@wp.kernel
def forward_narrow_integers(a: wp.array[wp.uint8], b: wp.array[wp.int16], out: wp.array2d[int]):
    i = wp.tid()
    out[i, 0] = int((a[i] + wp.uint8(250)) / wp.uint8(2))
    out[i, 1] = int(~a[i] >> wp.uint8(4))
    out[i, 2] = int(wp.max(b[i] * wp.int16(9000), wp.int16(-5)))
    out[i, 3] = int(a[i] - wp.uint8(200) < wp.uint8(100))


@wp.kernel
def forward_wide_constants(x: wp.array[wp.float64], n: wp.array[wp.int64], out: wp.array[wp.float64]):
    i = wp.tid()
    out[i] = (wp.float64(TENTH) - wp.float64(TENTH * 1.0)) * wp.float64(1e9) + x[i]
    n[i] = (wp.int64(1) << wp.int64(40)) + wp.int64(i) + wp.int64(5000000000)


@wp.kernel
def negative_indices(x: wp.array[float], m: wp.array2d[float], v: wp.array[wp.vec3], out: wp.array[float]):
    i = wp.tid()
    out[i] = x[i - 1] * x[-1] + m[-1, -2] * v[i][-1] + v[i][i % 3 - 2]


@wp.kernel
def half_precision(x: wp.array[wp.float16], v: wp.array[wp.vec2h], out: wp.array[wp.float16]):
    i = wp.tid()
    out[i] = wp.sin(x[i]) * x[i] + wp.dot(v[i], v[i]) - wp.float16(TENTH)


@wp.kernel
def copies_and_swaps(a: wp.array[wp.vec3], b: wp.array[wp.vec3], out: wp.array[wp.vec3]):
    i = wp.tid()
    p, q = a[i], b[i]
    p, q = q * p[0], p
    p[1] = p[1] * p[2]
    p[0] *= q[2]
    out[i] = wp.cross(p, q) + UP * q.y


@wp.kernel
def slices(m: wp.array[wp.mat33], v: wp.array[vec5], out: wp.array[wp.mat33]):
    i = wp.tid()
    a = m[i]
    a[:, 0] = v[i][1:4] * a[2, 2]
    out[i] = a * wp.transpose(a)


@wp.kernel
def forward_ranges(n: wp.array[int], out: wp.array2d[int]):
    i = wp.tid()
    stop = n[i] % 4 + 4
    total = int(0)
    for k in range(stop):
        stop -= 1
        total += k
    out[i, 0] = total
    last = int(0)
    for j in range(9, 0, -2 - i % 2):
        last = last * 2 + j
    out[i, 1] = last
    for j in reversed(range(1, 8, 3)):
        last = last * 2 + j
    for j in reversed(range(i, 20, 2147483647 - i)):
        last += j
    out[i, 2] = last


@wp.kernel
def product_of_any_length(x: wp.array2d[float], count: wp.array[int], out: wp.array[float]):
    i = wp.tid()
    product = float(1.0)
    for k in range(wp.min(count[i], x.shape[1])):
        product *= wp.sin(x[i, k]) + 1.5
    out[i] = product


@wp.kernel
def iteration_of_fixed_length(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    a = x[i]
    b = float(0.5)
    for _ in range(1, 40, 2):
        a, b = wp.sin(b), wp.cos(a) * x[i]
    out[i] = a + b


@wp.kernel
def while_with_state(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    value = x[i]
    steps = int(0)
    while steps < i % 4 + 2:
        steps += 1
        if steps == 2:
            continue
        value = wp.sin(value) * x[i] + 0.3
    out[i] = value


@wp.kernel
def sum_until(x: wp.array2d[float], out: wp.array[float]):
    i = wp.tid()
    total = float(0.0)
    k = int(0)
    while k < x.shape[1]:
        value = x[i, k]
        k += 1
        if value < -0.8:
            continue
        total += value * value * float(k)
        if value > 0.7:
            break
    out[i] = total


@wp.kernel
def product_until(x: wp.array2d[float], out: wp.array[float]):
    i = wp.tid()
    product = float(1.0)
    for k in range(x.shape[1] - 1, -1, -1):
        if x[i, k] > 0.8:
            break
        product = product * x[i, k] + 1.0
    out[i] = product


@wp.kernel
def nested_products(x: wp.array2d[float], out: wp.array2d[float]):
    i = wp.tid()
    outer = float(1.0)
    for j in range(x.shape[1]):
        inner = outer
        for k in range(j):
            inner = inner * wp.cos(x[i, k])
        outer = inner + x[i, j]
        out[i, j] = outer


@wp.kernel
def partial_exits(x: wp.array[float], y: wp.array[float], out: wp.array2d[float]):
    i = wp.tid()
    a = x[i] * y[i]
    out[i, 0] = a
    if x[i] > 0.0:
        if y[i] > 0.5:
            return
        a = a * a
    b = wp.sin(a)
    out[i, 1] = b * x[i]
    out[i, 2] = b * y[i]


@wp.kernel
def returns_from_loops(x: wp.array2d[float], limit: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    for j in range(2):
        if x[i, j] < -0.7:
            return
    out[i] = first_above(x, i, limit[i])


@wp.kernel
def first_positive(x: wp.array2d[float], backup: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = first_positive_of(x, i, backup[i])


@wp.kernel
def guard_at_zero(v: wp.array[wp.vec3], out: wp.array[wp.vec3]):
    i = wp.tid()
    size = wp.sqrt(wp.dot(v[i], v[i]))
    if size < 0.01:
        return
    out[i] = v[i] / size


@wp.kernel
def helpers(v: wp.array[wp.vec3], x: wp.array[float], kept: wp.array[float], out: wp.array[wp.vec3]):
    i = wp.tid()
    size, direction = split_twice_as_long(v[i])
    size = decay(size, x[i]) + decay(x[i], 0.5) + size
    grow(size, softplus(x[i]))
    out[i] = direction * square(size) * store_and_double(kept, i, x[i]) * float(square(i % 2 + 1))


@wp.kernel
def views(table: wp.array2d[float], cube: wp.array3d[float], out: wp.array2d[float]):
    i = wp.tid()
    row = row_of(table, i)
    plane = cube[i]
    column = table[:, 1]
    own = out[i]
    first, powers = with_powers(row[0])
    own[0] = (first + powers[1]) * last_of(plane[1])
    own[1] = column[i] * last_of(table[:, 0])


@wp.kernel
def chosen_array(a: wp.array2d[float], b: wp.array2d[float], scale: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    row = row_of_either(a, b, i)
    out[i] = row[0] * row[-1] * (1.0 if scale.shape[0] == 0 else scale[i])


@wp.kernel
def structs(springs: wp.array[Spring], cloth: Cloth, out: wp.array[Spring]):
    i = wp.tid()
    spring = springs[i]
    if spring.kind == Joint.HINGE:
        spring.axis = wp.normalize(spring.axis + UP)
    spring.rest = stretch(spring, weight_of(cloth, i))
    out[i] = spring


@wp.kernel
def local_array(x: wp.array2d[float], out: wp.array[float]):
    i = wp.tid()
    kept = wp.zeros(shape=3, dtype=float)
    for k in range(3):
        kept[k] = x[i, k] * wp.static(WEIGHTS[k])
    kept[i % 3] *= kept[(i + 1) % 3]
    out[i] = kept[0] + kept[1] * kept[2]


@wp.kernel
def unrolled(x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    total = float(0.0)
    for k in range(3):
        total += wp.static(0.5**k) * wp.sin(x[i] * float(k))
    out[i] = total


@wp.kernel
def updates_in_place(x: wp.array[wp.vec3], v: wp.array[wp.vec3], peak: wp.array[float], dt: float):
    i = wp.tid()
    wp.atomic_max(peak, 0, v[i].x * 2.0)
    x[i] = x[i] * 0.5 + v[i] * dt
    x[i][1] += v[i][2] * v[i][0]


@wp.kernel
def replayed_slots(x: wp.array[float], counter: wp.array[int], slots: wp.array[int], out: wp.array[float]):
    i = wp.tid()
    out[take_slot(counter, slots, i)] = x[i] * x[i]


@wp.kernel
def forward_indexed(x: wp.indexedarray[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = x[i] * float(x.shape[0])


@wp.kernel
def descends(x_grad: wp.array[float], x: wp.array[float], kept: wp.array[float], dim0: int):
    i = wp.tid()
    x[i] -= 0.5 * x_grad[i]
    store_if_positive(kept, i, float(i - 2))


@wp.kernel
def exp(new: wp.array[float], new_grad: wp.array2d[float], dim0: float, vec3: wp.array[wp.vec3], y1: wp.array[float]):
    i = wp.tid()
    double = new[i] * dim0
    length = wp.length(vec3[i])
    d_length = clamp(double, length) + new_grad[i, 1]  # a comment that ends in a backslash \
    dim0 = dim0 + 1.0
    y1[i] = wp.exp(d_length * 0.1) * length * dim0
