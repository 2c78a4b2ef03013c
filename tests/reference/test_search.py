"""What the search makes of matrices, wraps and asserts, and the inputs that it finds on a second, careful attempt."""

import numpy as np
import pytest

from tests.support.kernels import kernel_source
from warpmill.reference.inputs.case_builder import build_case
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import UnsupportedError

pytestmark = pytest.mark.fast

FLOATS = "x: wp.array[float], z: wp.array[float], y: wp.array[float]"
VECTORS = "x: wp.array[wp.vec3], y: wp.array[wp.vec3]"
INTEGERS = "x: wp.array[int], n: int, y: wp.array[int]"
GRID = "x: wp.array2d[float], y: wp.array[float]"


def case_of(params, *body, before=""):
    source = kernel_source(params, *body, before=before, decorator="@wp.kernel(enable_backward=False)")
    return build_case(Module(source), source)


@pytest.mark.parametrize(
    ("params", "matrix", "path"),
    [
        ("m: wp.array[wp.mat33]", "m[i]", "m"),
        ("m: wp.mat33", "m", "m"),
        ("m: wp.array[Body]", "m[i].strain", "m.strain"),
        ("m: wp.array3d[float]", "wp.mat22(m[i, 0, 0], m[i, 0, 1], m[i, 1, 0], m[i, 1, 1])", "m"),
    ],
)
def test_matrices_are_not_symmetric_even_where_the_determinant_must_be_positive(params, matrix, path):
    struct = "@wp.struct\nclass Body:\n    strain: wp.mat33"
    case = case_of(f"{params}, y: wp.array[float]", f"y[i] = wp.log(wp.determinant({matrix}))", before=struct)
    assert not (case.args[path] == case.args[path].swapaxes(-1, -2)).all(axis=(-1, -2)).any()


@pytest.mark.parametrize(
    ("params", "expression", "acts"),
    [
        (FLOATS, "x[i] % (z[0] * z[0] + 2.0)", lambda x, z, y: abs(x) >= z[0] ** 2 + 2),
        (FLOATS, "x[i] // (z[0] * z[0] + 30.0)", lambda x, z, y: abs(x) >= z[0] ** 2 + 30),
        (FLOATS, "wp.frac(0.1 * x[i])", lambda x, z, y: abs(x) >= 10),
        (FLOATS, "wp.floor(x[i] * 0.3) + x[i]", lambda x, z, y: abs(x) >= 1 / 0.3),
        (FLOATS, "wp.min(x[i], z[0] * z[0] + 2.5)", lambda x, z, y: x > z[0] ** 2 + 2.5),
        (INTEGERS, "x[i] % (n * n + 13)", lambda x, n, y: abs(x) >= n * n + 13),
        (INTEGERS, "x[i] + i % 50", lambda x, n, y: np.arange(len(y)) >= 50),
    ],
)
def test_a_wrap_or_a_limit_acts_in_some_threads_and_not_in_others(params, expression, acts):
    assert set(acts(**case_of(params, f"y[i] = {expression}").args)) == {True, False}


@pytest.mark.parametrize(
    ("params", "condition", "holds"),
    [
        (FLOATS, "x[i] < 0.0 and z[i] > 0.0", lambda x, z, y: (x < 0) & (z > 0)),
        (FLOATS, "0.2 <= x[i] <= 0.25", lambda x, z, y: (x >= 0.2) & (x <= 0.25)),
        (FLOATS, "x[i] > 250.0 and x[i] < 400.0", lambda x, z, y: (x > 250) & (x < 400)),
        (FLOATS, "0.0 < x[i] < z[i] < y[i] < 1.0", lambda x, z, y: (x > 0) & (x < z) & (z < y) & (y < 1)),
        (FLOATS, "x[i] < x[i + 1]", lambda x, z, y: np.diff(x) > 0),
        (FLOATS, "x.shape[0] == 2 * y.shape[0]", lambda x, z, y: len(x) == 2 * len(y)),
        (FLOATS, "len(x) % 8 == 0 and len(z) > 100", lambda x, z, y: len(x) % 8 == 0 and len(z) > 100),
        (VECTORS, "wp.abs(wp.length(x[i]) - 1.0) < 1.0e-6", lambda x, y: abs(np.linalg.norm(x, axis=1) - 1) < 2e-6),
        (VECTORS, "wp.min(x[i]) >= 0.0 and wp.max(x[i]) <= 1.0", lambda x, y: (x >= 0) & (x <= 1)),
        (INTEGERS, "n % 2 == 1 and x[i] > n", lambda x, n, y: (n % 2 == 1) & (x > n)),
        (INTEGERS, "x.shape[0] == n + 1", lambda x, n, y: len(x) == n + 1),
    ],
)
def test_the_inputs_satisfy_the_asserts(params, condition, holds):
    case = case_of(params, f"assert {condition}", "y[i] += x[i]")
    assert np.all(holds(**case.args))
    assert (case.dim, case.coverage) == ((12,), 1)


def test_an_assert_can_fix_the_length_of_an_axis():
    assert case_of(GRID, "assert x.shape[1] == 3", "y[i] = x[i, 0]").args["x"].shape == (12, 3)


def test_an_assert_in_a_helper_counts_too():
    helper = "@wp.func\ndef cube(a: float):\n    assert a < -1.0\n    return a * a * a"
    assert (case_of(FLOATS, "y[i] = cube(x[i])", before=helper).args["x"] < -1).all()


def test_code_that_serves_only_asserts_does_not_count_against_coverage():
    helper = "@wp.func\ndef valid(a: float):\n    if a < 0.0:\n        return False\n    return True"
    body = "assert valid(x[i])", "if z[i] > 1.0:", "    assert False", "    return", "y[i] = x[i]"
    case = case_of(FLOATS, *body, before=helper)
    assert (case.args["x"] >= 0).all() and (case.args["z"] <= 1).all()
    assert (case.coverage, case.unreached) == (1, ())


def test_an_assert_that_cannot_be_evaluated_is_left_out():
    native = '@wp.func_native("return true;")\ndef valid(a: float) -> bool: ...'
    case = case_of(FLOATS, "assert valid(x[i]) and x[i] < 0.0", "y[i] = x[i]", before=native)
    assert (case.args["x"] < 0).all() and case.coverage == 1


def test_an_assert_that_never_holds_is_named():
    with pytest.raises(UnsupportedError, match=r"a failure of `assert x\[i\] != x\[i\]`"):
        case_of(FLOATS, "assert x[i] != x[i]", "y[i] = x[i]")


def test_threads_that_write_long_blocks_get_blocks_apart():
    body = "for k in range(7):", "    y[x[i] + k] = x[i] + k + 9 * i"
    case = case_of(INTEGERS, *body)
    starts = np.sort(case.args["x"][: case.dim[0]] % len(case.args["y"]))
    assert len(starts) > 1 and np.diff(starts).min() >= 7


def test_a_guard_against_infinities_is_given_one():
    case = case_of(FLOATS, "if not wp.isfinite(x[i]):", "    y[i] = 1.0")
    assert np.isinf(case.args["x"]).any() and case.coverage == 1


def test_a_kink_is_no_obstacle_without_a_gradient():
    assert case_of(FLOATS, "y[i] = x[i] + wp.max(1.0e-8, wp.tanh(z[i]) * 1.0e-6)").dim == (12,)
