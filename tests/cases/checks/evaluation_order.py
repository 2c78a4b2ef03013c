"""Side effects inside expressions, which must happen in Python's order."""

import warp as wp


@wp.func
def halve(level: wp.array[float], i: int) -> float:
    level[i] = 0.5 * level[i]
    return 3.0


@wp.func
def tally(total: wp.array[float], i: int) -> float:
    wp.atomic_add(total, i + 1, 1.0)
    return 2.0


# At 8, Python gives 8 - 3 = 5. Warp reads the target last, and gives 1.
@wp.kernel(enable_backward=False)
def miscompiled_target_changed_by_its_update(level: wp.array[float]):
    i = wp.tid()
    level[i] -= halve(level, i)


# The helper adds to other threads' cells, which leaves every update atomic.
@wp.kernel(enable_backward=False)
def right_update_beside_atomics(total: wp.array[float]):
    i = wp.tid()
    total[i] += tally(total, i)
