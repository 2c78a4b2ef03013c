"""Lanes, memory and rounding, on single runs of tiny kernels. None of this needs Warp."""

import numpy as np
import pytest

from tests.support.kernels import kernel_source
from warpmill.reference.language.interpreter import ENDLESS, run
from warpmill.reference.language.module import Module
from warpmill.reference.machine.lanes import Lanes, Mode
from warpmill.reference.machine.memory import BEYOND_END, RACE
from warpmill.reference.machine.numeric import Numeric, rounded
from warpmill.reference.machine.turns import Turns
from warpmill.reference.machine.types import FLOAT, NAMED_TYPES

pytestmark = pytest.mark.fast

THREADS = 4
PARAMS = "x: wp.array[float], y: wp.array[float], n: wp.array[int]"


def launched(*body, x=(1, 2, 3, 4), n=(0, 0, 0, 0), **mode):
    """Run one trial of four threads, in which `y` starts as zeros."""
    args = {"x": np.float32([x]), "y": np.zeros((1, THREADS), np.float32), "n": np.int32([n])}
    return run(Module(kernel_source(PARAMS, *body)), (THREADS,), args, Mode(**mode))


def contents(memory, path):
    return memory.buffers[path].data[0].tolist()


def faults(lanes):
    return {cause: np.flatnonzero(where).tolist() for cause, where in lanes.faults.items()}


def two_trials(**mode):
    return Lanes(2, (2,), False, Mode(**mode))


def test_a_lane_is_one_thread_of_one_trial():
    lanes = two_trials()
    assert (lanes.trial.tolist(), lanes.thread.tolist()) == ([0, 0, 1, 1], [0, 1, 0, 1])
    assert lanes.by_trial(np.array([False, False, False, True])).tolist() == [False, True]


def test_only_active_lanes_fault_or_cover_a_goal():
    lanes = two_trials()
    lanes.active = np.array([True, False, True, False])
    lanes.fault("cause", np.array([True, True, False, False]))
    lanes.reach("goal")
    assert faults(lanes) == {"cause": [0]}
    assert lanes.reached["goal"].tolist() == [True, False, True, False]


def test_an_exact_run_records_neither_faults_nor_coverage():
    lanes = two_trials(exact=True)
    lanes.fault("cause", lanes.everyone)
    lanes.reach("goal")
    assert not lanes.faults and not lanes.reached


def test_a_value_near_a_branchs_edge_is_a_fault_but_an_exact_tie_is_not():
    lanes = two_trials()
    lanes.edge(FLOAT, np.array([0.0, 1e-5, -1e-5, 1e-3]))
    assert faults(lanes) == {"a value at a branch's edge": [1, 2]}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (["a = 1.0", "if i % 2 == 0:", "    a = x[i] * 10.0", "y[i] = a"], [10, 1, 30, 1]),
        (["if i > 1:", "    return", "y[i] = x[i]"], [1, 2, 0, 0]),
        (["for k in range(9):", "    if k == i:", "        break", "    y[i] += 1.0"], [0, 1, 2, 3]),
        (["for k in range(3):", "    if k == i:", "        continue", "    y[i] += 1.0"], [2, 2, 2, 3]),
        (["if i < 3 and x[i + 1] > 2.5:", "    y[i] = 1.0"], [0, 1, 1, 0]),
    ],
)
def test_each_lane_follows_its_own_branches(body, expected):
    memory = launched(*body)
    assert (contents(memory, "y"), faults(memory.lanes)) == (expected, {})


def test_only_the_lane_that_never_leaves_a_loop_faults():
    assert faults(launched("while i == 2:", "    pass").lanes) == {ENDLESS: [2]}


def test_an_overrun_is_a_fault_and_says_how_long_the_array_must_be():
    memory = launched("y[i] = x[2 * i]")
    assert faults(memory.lanes) == {BEYOND_END: [2, 3]}
    assert memory.needed_lengths["x", 0].tolist() == [7]


def test_a_negative_index_counts_from_the_end_but_only_once():
    assert contents(launched("y[i] = x[-1 - i]"), "y") == [4, 3, 2, 1]
    assert faults(launched("y[i] = x[i - 5]").lanes) == {"an index before the start of an array": [0]}


@pytest.mark.parametrize(
    ("body", "racing"),
    [
        (["y[0] = x[i]"], [0, 1, 2, 3]),
        (["y[i] = x[i]", "if i == 0:", "    x[3] = 9.0"], [0, 3]),
        (["wp.atomic_add(n, 0, 1)", "wp.atomic_max(n, 0, i)"], [0, 1, 2, 3]),
        (["y[i] = x[0]"], None),
        (["y[0] = 7.0"], None),
        (["y[0] += x[i]", "wp.atomic_sub(y, 0, 1.0)"], None),
    ],
)
def test_threads_race_where_their_order_matters(body, racing):
    assert faults(launched(*body).lanes).get(RACE) == racing


def test_atomics_combine_every_active_lane():
    memory = launched("if i > 0:", "    wp.atomic_add(y, 0, x[i])", "wp.atomic_max(y, 1, x[i])")
    assert contents(memory, "y") == [9, 4, 0, 0]


def test_a_counter_gives_each_thread_a_slot_in_the_order_of_their_turns():
    body = "y[wp.atomic_add(n, 0, 1)] = x[i]"
    assert contents(launched(body), "y") == [1, 2, 3, 4]
    turns = Turns(of_lane=np.array([3, 2, 1, 0]), threads=THREADS)
    launched(body, turns=turns)
    assert turns.repeat()
    assert contents(launched(body, turns=turns), "y") == [4, 3, 2, 1]
    assert not turns.repeat()


@pytest.mark.parametrize("name", ["float16", "float32", "float64"])
def test_a_result_is_rounded_to_its_type_unless_the_run_is_exact(name):
    third, type_ = np.array([1 / 3]), NAMED_TYPES[name]
    assert rounded(two_trials(), type_, third).data.item() == third.astype(name).item()
    assert rounded(two_trials(exact=True), type_, third).data.item() == 1 / 3


def test_noise_moves_only_what_the_type_cannot_hold_exactly():
    lanes = two_trials(exact=True, noise=np.random.RandomState(0))
    halves, thirds = rounded(lanes, FLOAT, np.tile([0.5, 1 / 3], (4, 1))).data.T
    assert (halves == 0.5).all()
    assert len(set(thirds)) > 1 and np.abs(thirds - 1 / 3).max() < 1e-7


def test_a_float_overflow_is_a_fault_but_a_given_infinity_is_not():
    lanes, operand = two_trials(), Numeric(FLOAT, np.array([1.0, 1.0, np.inf, np.inf]))
    with np.errstate(over="ignore"):
        rounded(lanes, FLOAT, np.array([1.0, 1e39, np.inf, np.nan]), operand)
    assert faults(lanes) == {"a result that is not finite": [1, 3]}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("n[i] / 2", [3, -3, 0, 63]),
        ("n[i] // 2", [3, -4, 0, 63]),
        ("n[i] % 2", [1, -1, 0, 1]),
        ("int(float(n[i]) * 0.25)", [1, -1, 0, 31]),
        ("int(wp.int8(n[i]) + wp.int8(1))", [8, -6, 1, -128]),
        ("int(wp.uint8(n[i]))", [7, 249, 0, 127]),
    ],
)
def test_integers_truncate_floor_and_wrap_as_in_warp(expression, expected):
    memory = launched(f"n[i] = {expression}", n=(7, -7, 0, 127))
    assert (contents(memory, "n"), faults(memory.lanes)) == (expected, {})


@pytest.mark.parametrize(
    ("expression", "cause", "lanes"),
    [
        ("2147483646 + i", "a signed integer overflow", [2, 3]),
        ("6 / i", "an integer division by zero", [0]),
        ("1 << (29 + i)", "a shift by more than the type's width", [3]),
        ("int(x[i] * 1.0e9)", "a float too large for its integer type", [2, 3]),
    ],
)
def test_what_cpp_leaves_undefined_is_a_fault(expression, cause, lanes):
    assert faults(launched(f"n[i] = {expression}").lanes) == {cause: lanes}
