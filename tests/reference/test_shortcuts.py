"""The reference's quick paths and kept values give what the plain way gives. None of this needs Warp."""

import json

import numpy as np
import pytest

from tests.support.kernels import kernel_source
from warpmill.reference.case import UNCHECKED, Launch, launch_to_json
from warpmill.reference.compare import rounded_up
from warpmill.reference.inputs.sampling import one_of
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module
from warpmill.reference.machine.per_lane import all_of, any_of, finite_or_zero, in_any_part, reduced

pytestmark = pytest.mark.fast

PARAMS = "x: wp.array[float], y: wp.array[float]"
ARGS = {"x": np.float32([[1, 2]]), "y": np.float32([[0, 0]])}
HELPERS = """
SCALE = 7.0

@wp.func
def twice(a: float):
    return 2.0 * a

@wp.func
def twice(a: int):
    return float(20 * a)

@wp.func
def through(a: Any):
    return twice(a)

@wp.func
def blank():
    return wp.mat33()
"""


def two_runs(*body):
    """The second run finds what the first has kept."""
    module = Module(kernel_source(PARAMS, *body, before=HELPERS))
    return [run(module, (2,), ARGS) for _ in range(2)]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (["v = wp.vec2(1.0, -2.0)", "v[1] += x[i]", "y[i] = v[1]"], [-1, 0]),
        (["y[i] = through(x[i]) + through(i)"], [2, 24]),
        (["for k in range(2):", "    y[i] += wp.float32(SCALE) - -SCALE", "    SCALE = x[i]"], [16, 18]),
        (["q = blank()", "r = blank()", "wp.qr3(wp.diag(wp.vec3(x[i])), q, r)", "y[i] = (q * r)[0, 0]"], [1, 2]),
        (["for k in range(2):", "    y[i] += x[k] + x[1 - k] * x[i]"], [6, 9]),
    ],
)
def test_what_one_run_keeps_does_not_change_the_next(body, expected):
    assert [memory.buffers["y"].data[0].tolist() for memory in two_runs(*body)] == [expected] * 2


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("float(int(1.0e30))", "a float too large for its integer type"),
        ("x[i + 1] + x[i]", "an index past the end of an array"),
        ("wp.vec2(1.0, 2.0)[2]", "a component index out of range"),
    ],
)
def test_every_run_records_a_fault(expression, cause):
    assert [list(memory.lanes.faults) for memory in two_runs(f"y[i] = {expression}")] == [[cause]] * 2


def test_a_cell_names_the_threads_that_touch_it():
    memory, _ = two_runs("y[i] = x[1] + x[i]")
    assert [memory.buffers["x"].lanes_at((cell,)) for cell in range(2)] == [[0], [0, 1]]


@pytest.mark.parametrize("shape", [(1,), (40,), (40, 3), (300, 3), (300, 3, 3)])
@pytest.mark.parametrize("share", [0.0, 0.2, 1.0])
def test_masks_are_reduced_as_numpy_reduces_them(shape, share):
    mask = np.random.RandomState(0).random_sample(shape) < share
    for each in (mask, mask[::-2], np.broadcast_to(mask[:1], shape)):
        assert (any_of(each), all_of(each)) == (each.any(), each.all())
        assert in_any_part(each).tolist() == each.reshape(len(each), -1).any(axis=1).tolist()


def test_many_short_rows_add_up_to_the_same_bits():
    data = np.random.RandomState(0).uniform(-1, 1, (300, 3))
    data[0] = -0.0
    assert reduced(np.add, data).tobytes() == data.sum(axis=1).tobytes()


def test_what_is_not_finite_becomes_zero_of_the_same_type():
    cleared = finite_or_zero(np.float16([1, np.nan, np.inf, -np.inf]))
    assert (cleared.tolist(), cleared.dtype) == ([1, 0, 0, 0], np.float16)


def test_one_of_draws_what_numpy_would():
    own, numpy = np.random.RandomState(0), np.random.RandomState(0)
    assert one_of(own, (3, 5, 8), (9, 2)).tolist() == numpy.choice((3, 5, 8), (9, 2)).tolist()
    assert own.random_sample() == numpy.random_sample()


def test_tolerances_of_any_size_are_rounded_up_to_one_digit():
    assert rounded_up(np.array([0.0, 8.3e-6, 9.1e-40, 2.5e40])).tolist() == [0.0, 9e-6, 1e-39, 3e40]
    assert (rounded_up(np.array([np.inf, np.nan])) >= UNCHECKED).all()


@pytest.mark.parametrize("x", [[0.101, -1.999, -0.0], [0.101, 1 / 3], [999.999, 16384.125], [1e-5, 0.0]])
def test_json_has_the_shortest_decimal_of_each_float(x):
    module, data = Module(kernel_source("x: wp.array[float]")), np.float32(x)
    written = json.loads(launch_to_json(module, Launch(dim=(1,), args={"x": data})))["args"]["x"]
    assert list(map(repr, written)) == [repr(float(str(number))) for number in data]
