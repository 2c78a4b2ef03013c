"""The order of side effects, ranges, and arrays that depend on a branch, on single runs of tiny kernels."""

import itertools

import numpy as np
import pytest

from tests.support.kernels import kernel_source
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module
from warpmill.reference.machine.lanes import Mode
from warpmill.reference.machine.memory import RACE

pytestmark = pytest.mark.fast

PARAMS = "x: wp.array[int], y: wp.array[int], v: wp.array[wp.vec2i]"
HELPERS = """
@wp.func
def clear(a: wp.array[int], k: int):
    a[k] = 0
    return 3

@wp.func
def swap_in(a: wp.array[wp.vec2i], k: int):
    a[k] = wp.vec2i(70, 80)
    return 1

@wp.func
def count(a: wp.array[int], k: int):
    wp.atomic_add(a, k, 1)
    return k

@wp.func
def bump(a: wp.ref[int]):
    a += 100
    return 1

@wp.func
def store_unless_first(a: wp.array[int], k: int):
    if k == 0:
        return 0
    a[k] = 9
"""


def launched(*body, threads=2, exact=False):
    args = {"x": np.int32([[10, 20]]), "y": np.int32([[0, 0]]), "v": np.int32([[[1, 2], [3, 4]]])}
    return run(Module(kernel_source(PARAMS, *body, before=HELPERS)), (threads,), args, Mode(exact=exact))


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("body", "path", "expected"),
    [
        (["x[i] += clear(x, i)"], "x", [13, 23]),
        (["x[i] ^= clear(x, i)"], "x", [9, 23]),
        (["x[i] *= clear(x, i)"], "x", [30, 60]),
        (["x[i] += count(x, i)"], "x", [10, 21]),
        (["x[i] += count(x, 1 - i)"], "x", [12, 21]),
        (["y[0] += clear(x, i)"], "y", [6, 0]),
        (["v[i].y -= swap_in(v, i)"], "v", [[70, 1], [70, 3]]),
        (["a = x[i]", "a += bump(a)", "y[i] = a"], "y", [11, 21]),
        (["y[i] = x[i] + clear(x, i)"], "y", [13, 23]),
        (["y[i] = v[i][swap_in(v, i)]"], "y", [2, 4]),
        (["bump(x[count(y, i)])"], "y", [1, 1]),
        (["if 0 < i < count(y, i):", "    pass"], "y", [0, 1]),
        (["assert count(y, i) == i"], "y", [1, 1]),
        (["store_unless_first(y, i)"], "y", [0, 9]),
        (["a = x", "if i == 1:", "    a = y", "a[i] = a[i] + 5"], "x", [15, 20]),
        (["a = x if i == 1 else y", "a[i] = a[i] + a.shape[0]"], "y", [2, 0]),
    ],
)
def test_side_effects_happen_as_in_python(body, path, expected, exact):
    memory = launched(*body, exact=exact)
    assert (memory.buffers[path].data[0].tolist(), memory.lanes.faults) == (expected, {})


def test_an_update_whose_right_side_writes_the_shared_target_is_a_race():
    assert RACE in launched("y[0] += count(y, 0)").lanes.faults


def test_a_draw_inside_the_limits_of_another_comes_first():
    start = "s = wp.rand_init(7, i)"
    nested = launched(start, "y[i] = wp.randi(s, 0, wp.randi(s, 50, 99))")
    apart = launched(start, "top = wp.randi(s, 50, 99)", "y[i] = wp.randi(s, 0, top)")
    assert nested.buffers["y"].data.tolist() == apart.buffers["y"].data.tolist()


def test_a_reversed_range_has_the_items_that_it_has_in_python():
    for start, stop, step in itertools.product((0, 2, 7), (0, 5, 7), (1, 3, -2)):
        loop = f"for k in reversed(range({start} + i, {stop}, {step})):", "    y[i] = 10 * y[i] + k + 1"
        digits = ("".join(str(k + 1) for k in reversed(range(start + i, stop, step))) for i in range(2))
        assert launched(*loop).buffers["y"].data[0].tolist() == [int(text or 0) for text in digits]


def test_a_static_length_of_a_constant_vector_is_known():
    source = kernel_source("y: wp.array[int]", "y[i] = wp.static(len(AXES))", before="AXES = wp.constant(wp.vec3i(7))")
    assert run(Module(source), (1,), {"y": np.int32([[0]])}).buffers["y"].data.item() == 3
