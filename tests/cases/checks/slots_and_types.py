"""Kernels that take slots from an atomic counter, that use bfloat16, or that only test themselves."""

import warp as wp


@wp.kernel
def wrong_slot_that_the_adjoint_never_takes(x: wp.array[float], count: wp.array[int], kept: wp.array[float]):
    i = wp.tid()
    if x[i] > 0.0:
        wp.atomic_add(kept, wp.atomic_add(count, 0, 1), wp.sin(x[i]))


@wp.func
def next_slot(count: wp.array[int], slots: wp.array[int], i: int) -> int:
    slot = wp.atomic_add(count, 0, 1)
    slots[i] = slot
    return slot


@wp.func_replay(next_slot)
def replay_next_slot(count: wp.array[int], slots: wp.array[int], i: int):
    return slots[i]


@wp.kernel
def right_slots_that_are_replayed(x: wp.array[float], count: wp.array[int], slots: wp.array[int], y: wp.array[float]):
    i = wp.tid()
    if x[i] > 0.0:
        y[next_slot(count, slots, i)] = x[i] * x[i]


@wp.kernel
def right_slots_that_hold_no_float(x: wp.array[float], count: wp.array[int], ids: wp.array[int], y: wp.array[float]):
    i = wp.tid()
    y[i] = wp.exp(x[i])
    for side in range(2):
        ids[wp.atomic_add(count, 0, 1)] = 2 * i + side


@wp.kernel
def right_bfloat16_axpy(a: wp.bfloat16, x: wp.array[wp.bfloat16], y: wp.array[wp.bfloat16], z: wp.array[wp.bfloat16]):
    i = wp.tid()
    z[i] = a * x[i] + y[i] * y[i]


@wp.kernel
def right_bfloat16_on_the_way(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = float(wp.exp(wp.bfloat16(x[i])))


@wp.kernel
def wrong_bfloat16_product_in_a_loop(x: wp.array[wp.bfloat16], n: int, y: wp.array[wp.bfloat16]):
    i = wp.tid()
    product = wp.bfloat16(1.0)
    for _ in range(wp.clamp(n, 2, 3)):
        product = product * x[i]
    y[i] = product


@wp.kernel(enable_backward=False)
def right_test_of_itself():
    v = wp.vec3(1.0, 2.0, 2.0)
    wp.expect_eq(wp.length(v), 3.0)
    wp.expect_near(wp.normalize(v) * 3.0, v, 1.0e-5)
    wp.expect_neq(7 // 2, 4)


@wp.kernel(enable_backward=False)
def right_test_of_its_arguments(x: wp.array[float], scale: float):
    i = wp.tid()
    wp.expect_near(wp.abs(x[i]) * scale, wp.sqrt(x[i] * x[i]) * scale, 1.0e-5)


@wp.kernel(enable_backward=False)
def miscompiled_swap_in_a_test_of_itself(n: int):
    a, b = int(1), int(2)
    for _ in range(2 * wp.abs(n % 3) + 1):
        a, b = b, a
    wp.expect_eq(a - b, 1)
