"""The launches besides the ordinary one, as the reference builds them. tests/cases/checks has their verdicts."""

import numpy as np
import pytest

from tests.support.kernels import kernel_source
from warpmill.checking.coverage import coverage_of, describe_missed
from warpmill.checking.expectations import failed_expectation
from warpmill.checking.launches.packing import pack, unpack
from warpmill.checking.oracle import circumstances, oracle_for
from warpmill.records.results import StoredCases
from warpmill.reference.case import UNCHECKED, to_json
from warpmill.reference.compare import Mismatch

pytestmark = pytest.mark.fast
FLOATS = "x: wp.array[float], y: wp.array[float]"


def cases_of(kind, params, *body):
    return [case for case in oracle_for(kernel_source(params, *body)).cases if case.kind == kind]


def threads_at(cases, words):
    return [(case, thread) for case in cases for thread, edges in enumerate(case.edges) if edges == (words,)]


def test_a_short_kernel_meets_the_edges_of_every_type():
    params = "v: wp.array[wp.vec3], m: wp.array[wp.mat33], q: wp.array[wp.quat], n: wp.array[wp.int64], k: float"
    body = "y[i] = wp.quat_rotate(q[i], m[i] * v[i]) * k + wp.vec3(float(n[i] % wp.int64(7)))"
    cases = cases_of("edges", f"{params}, y: wp.array[wp.vec3]", body)

    def value(name, words):
        case, thread = threads_at(cases, f"`{name}` is {words}")[0]
        return case.args[name][thread] if case.args[name].ndim else case.args[name]

    assert value("v", "the zero vector").tolist() == [0, 0, 0]
    assert (value("m", "the identity") == np.eye(3)).all()
    assert value("q", "the identity").tolist() == [0, 0, 0, 1]
    assert (value("v", "large and negative") < -89).all()
    assert value("n", "negative") < 0 < 2**32 < value("n", "above 32 bits")
    assert value("k", "0") == 0


@pytest.mark.parametrize(
    ("formula", "slope"),
    [
        ("x[i] * 3.0", 3.0),
        ("wp.where(x[i] == 0.0, 0.0, 3.0 * x[i])", 3.0),
        ("wp.max(x[i], 0.0) + wp.min(x[i], 0.0)", 1.0),
        ("wp.where(x[i] == 0.0, 1.0, wp.sin(x[i]) / x[i]) + x[i]", 1.0),
        ("wp.abs(x[i])", None),
        ("wp.sqrt(wp.abs(x[i])) + x[i]", None),
        ("wp.where(x[i] == 0.0, 0.0, wp.sign(x[i])) + x[i]", None),
    ],
)
def test_a_gradient_at_zero_is_expected_only_where_the_result_is_smooth(formula, slope):
    case, thread = threads_at(cases_of("edges", FLOATS, f"y[i] = {formula}"), "`x` is 0")[0]
    if slope is None:
        assert case.atols["expected_grads"]["x"][thread] == UNCHECKED
    else:
        assert case.atols["expected_grads"]["x"][thread] < 0.01
        assert case.expected_grads["x"][thread] == pytest.approx(slope * case.output_grads["y"][thread], 1e-4)


def test_a_sharp_curve_does_not_loosen_a_gradient_at_an_edge():
    case, thread = threads_at(cases_of("edges", FLOATS, "y[i] = x[i] + 20.0 * x[i] * x[i]"), "`x` is 0")[0]
    # The two sides' slopes differ by 3e-4, which counts once, and ten times at an edge.
    assert case.atols["expected_grads"]["x"][thread] <= 6e-3 * abs(case.output_grads["y"][thread])


def test_no_edge_breaks_an_assert_or_gives_a_result_that_is_not_finite():
    guarded = cases_of("edges", FLOATS, "assert x[i] > 0.0", "y[i] = x[i] * x[i]")
    assert threads_at(guarded, "`x` is large") and all((case.args["x"] > 0).all() for case in guarded)
    steep = cases_of("edges", FLOATS, "y[i] = wp.exp(x[i]) / x[i]")
    assert threads_at(steep, "`x` is large and negative")
    assert not threads_at(steep, "`x` is large") and not threads_at(steep, "`x` is 0")


def test_two_arguments_are_tied_where_the_kernel_compares_them():
    cases = cases_of("edges", f"w: wp.array[float], {FLOATS}", "y[i] = wp.where(x[i] > w[i], 1.0, 2.0) * x[i]")
    assert any(((case.args["x"] == case.args["w"]) & (case.args["x"] != 0)).any() for case in cases)


def test_a_thorough_check_of_a_long_kernel_has_more_launches_after_the_same_ones():
    params = ", ".join(f"x{n}: wp.array[float]" for n in range(8))
    source = kernel_source(f"{params}, y: wp.array[float]", *(f"y[i] += wp.sin(x{n % 8}[i])" for n in range(24)))
    usual, thorough = (oracle_for(source, thorough=thorough).launches(for_gpu=False) for thorough in (False, True))
    assert len(thorough) > len(usual) and thorough[: len(usual)] == usual


def test_a_mismatch_names_the_edge_of_the_thread_that_touches_its_cell():
    oracle = oracle_for(kernel_source(FLOATS, "y[i] = wp.sin(x[i])"))
    case, thread = threads_at(oracle.cases, "`x` is large")[0]
    wrong = Mismatch(role="gradient", array="x", index=(thread,), got="0", expected="1", differing=1, size=12)
    assert circumstances(oracle.module, case, wrong) == "`x` is large"


def test_the_layout_has_strided_arrays_that_are_longer_and_not_square():
    body = ("for j in range(x.shape[1]):", "    y[i, j] = 2.0 * x[i, j]")
    *_, case = cases_of("layout", "x: wp.array2d[float], y: wp.array2d[float]", *body)
    rows, columns = case.args["x"].shape
    assert case.dim[0] < rows != columns
    assert 4 < case.strides["x"][0] < case.strides["x"][1]
    assert (case.expected["y"][: case.dim[0]] == 2 * case.args["x"][: case.dim[0]]).all()


@pytest.mark.parametrize(
    ("formula", "launches"),
    [("2.0 * x[i]", 1), ("x[i] * x[x.shape[0] - 1]", 2), ("x[i] * x[-1]", 2), ("x[i] * x[::-1][0]", 2)],
)
def test_the_searched_inputs_are_strided_too_where_longer_arrays_change_the_results(formula, launches):
    oracle = oracle_for(kernel_source(FLOATS, f"y[i] = {formula}"))
    layouts, searched = [case for case in oracle.cases if case.kind == "layout"], oracle.case.expected["y"]
    assert len(layouts) == launches and all(case.strides for case in layouts)
    assert (layouts[0].expected["y"][: len(searched)] == searched).all()


def test_an_optional_array_is_left_out_and_its_branch_counts_as_covered():
    source = kernel_source(f"w: wp.array[float], {FLOATS}", "if w:", "    y[i] = w[i]", "else:", "    y[i] = x[i]")
    oracle = oracle_for(source)
    (absent,) = [case for case in oracle.cases if case.where == "`w` is None"]
    assert (absent.args["w"].size, absent.unreached, oracle.case.unreached) == (0, (9,), (11,))


def test_gradients_in_use_are_added_to_cleared_or_kept():
    body = ("y[i] = 2.0 * x[i]", "wp.atomic_add(total, 0, x[i])")
    ordinary, in_use, *_ = oracle_for(kernel_source(f"total: wp.array[float], {FLOATS}", *body)).cases
    held = in_use.output_grads
    assert held["x"].all() and (in_use.expected_grads["x"] == ordinary.expected_grads["x"] + held["x"]).all()
    assert held["y"].all() and not in_use.expected_grads["y"].any()
    assert (in_use.expected_grads["total"] == held["total"]).all()


def test_the_other_target_gets_the_same_launches_from_what_was_stored():
    params = "k: wp.float64, x: wp.array[wp.bfloat16], y: wp.array[wp.float64]"
    source = kernel_source(params, "y[i] = k * wp.float64(x[i])")
    built = oracle_for(source)
    assert pack(unpack(built.stored.other_cases)) == built.stored.other_cases
    # After a mismatch, the launch that showed it is the one that is stored as JSON.
    shown = StoredCases(to_json(built.module, built.cases[1]), pack([built.case, *built.cases[2:]]))
    for stored in (built.stored, shown):
        assert oracle_for(source, stored).launches(for_gpu=False) == built.launches(for_gpu=False)


@pytest.mark.parametrize(
    ("printed", "got"),
    [
        ("", None),
        ("Error, expect_eq() failed:\n\t Expected: 0.3\n\t Actual: 0.3\n", None),
        ("Error, expect_eq() failed:\n\t Expected: 0\n\t Actual: 1.19209e-07\n", None),
        ("Error, expect_eq() failed:\n\t Expected: 1000000\n\t Actual: 1000001\n", "1000001"),
        ("Error, expect_eq() failed:\n\t Expected: 1 2.5 \n\t Actual: 1 2.6 \n", "1,2.6"),
        ("Error, expect_eq() failed:\n\t Expected: True\n\t Actual: False\n", "False"),
        ("Error, expect_neq() failed:\n\t Expected: 2.5\n\t Actual: 2.5\n", "2.5"),
        ("Error, expect_near() failed with tolerance 0.1\n    Expected: 1.5\n    Actual: 1.7\n", "1.7"),
    ],
)
def test_a_kernel_fails_its_own_test_only_by_more_than_rounding(printed, got):
    found = failed_expectation(printed, rtol=2e-4)
    assert (found and found.got) == got


def test_a_kernel_whose_own_test_cannot_hold_is_not_run():
    assert "its own expectations hold" in oracle_for(kernel_source("n: int", "wp.expect_eq(n * 0 + i * 0, 1)"))


def test_an_edge_makes_a_number_negative_but_never_an_index():
    params = f"index: wp.array[int], axis: wp.array[int], n: wp.array[int], v: wp.array[wp.vec3], {FLOATS}"
    cases = cases_of("edges", params, "y[i] = x[index[i]] * v[i][axis[i]] * float(n[i] % 3)")
    assert any((case.args["n"] < 0).any() for case in cases)
    assert all((case.args[name][: case.dim[0]] >= 0).all() for case in cases for name in ("index", "axis"))


def test_no_edge_makes_a_loops_counter_overflow():
    body = ("for k in range(i, x.shape[0], stride):", "    wp.atomic_add(y, k, x[k])")
    cases = cases_of("edges", f"stride: int, {FLOATS}", *body)
    assert cases and all(int(case.args["stride"]) + case.dim[0] <= 2**31 for case in cases)


@pytest.mark.parametrize(
    "condition",
    [
        "wp.length(v[i] * k + wp.vec3(0.0, 0.0, 0.25)) < 1.0e-6",
        "n[i] * 3 + n[i + 1] == 1234 and wp.abs(x[i] * x[i] - 7.0) < 1.0e-2",
    ],
)
def test_inputs_are_steered_into_a_branch_that_chance_does_not_find(condition):
    params = f"v: wp.array[wp.vec3], n: wp.array[int], k: float, {FLOATS}"
    oracle = oracle_for(kernel_source(params, "y[i] = x[i]", f"if {condition}:", "    y[i] = 5.0"))
    assert oracle.case.unreached and coverage_of(oracle.module, oracle.cases) == 1
    assert (oracle.cases[-1].expected["y"] == 5).any()


def test_a_condition_that_goes_only_one_way_counts_against_coverage():
    oracle = oracle_for(kernel_source(FLOATS, "y[i] = wp.where(x[i] * x[i] < -1.0, 0.0, x[i])"))
    assert coverage_of(oracle.module, oracle.cases) == 3 / 4
    assert describe_missed(oracle.cases) == "a condition went only one way: line 8"


def test_an_optional_output_is_left_out_too():
    (absent,) = [c for c in cases_of("layout", FLOATS, "if y:", "    y[i] = x[i]") if c.where == "`y` is None"]
    assert not absent.expected
