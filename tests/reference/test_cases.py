"""Test cases: their tolerances, their comparison, their JSON and their gradients. None of this needs Warp."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.support.kernels import kernel_source
from warpmill.reference.case import UNCHECKED, Case, Launch, case_text, from_json, move_to_partial, to_json
from warpmill.reference.compare import backward_mismatch, forward_mismatch, largest_in_cell, rounded_up, typical_size
from warpmill.reference.inputs.candidates import candidate_of
from warpmill.reference.inputs.case_builder import best_case, seeded
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import NAMED_TYPES, Leaf

pytestmark = pytest.mark.fast

XY = "x: wp.array[float], y: wp.array[float]"
MODULE = Module(kernel_source(XY, "y[i] = x[i]"))
CASE = Case(
    dim=(3,),
    args={"x": np.float32([0.1, 2, 3]), "y": np.float32([0, 0, 0])},
    expected={"y": np.float32([0, 100, np.inf])},
    rtol=1e-3,
    atols={"expected": {"y": np.array([0.01, 0.01, 0.01])}, "expected_grads": {"x": np.array([0.1, UNCHECKED, 0.1])}},
    output_grads={"y": np.float32([1, 1, 1])},
    expected_grads={"x": np.float32([1, 0, 1])},
)


def case_at(x, *body):
    """Build a case on these very inputs, without a search."""
    module = Module(kernel_source(XY, *body))
    launch = Launch(dim=(len(x),), args={"x": np.float32(x), "y": np.full(len(x), 9, np.float32)})
    return best_case(module, [candidate_of(module, launch)], seeded(""))


@pytest.mark.parametrize(
    ("y", "wrong"),
    [
        ([0.009, 100.1, np.inf], None),
        ([0.011, 100, np.inf], (0,)),
        ([0, 100.12, np.inf], (1,)),
        ([0, np.nan, np.inf], (1,)),
        ([0, 100, 3e38], (2,)),
    ],
)
def test_a_float_passes_within_its_absolute_and_relative_tolerance(y, wrong):
    mismatch = forward_mismatch(CASE, {"y": np.float32(y)})
    assert (mismatch and mismatch.index) == wrong


def test_an_input_must_not_change_by_a_single_bit():
    x = CASE.args["x"].copy()
    x[1] = np.nextafter(x[1], np.float32(3))
    assert str(forward_mismatch(CASE, {"x": x})) == "read-only x[1] is 2.0000002, expected 2.0 (1 of 3 numbers differ)"


def test_only_an_unordered_array_may_have_its_rows_in_another_order():
    backwards = {"y": CASE.expected["y"][::-1]}
    assert forward_mismatch(CASE, backwards)
    assert not forward_mismatch(replace(CASE, unordered=(("y",),)), backwards)


def test_an_unchecked_gradient_may_be_anything():
    assert not backward_mismatch(CASE, {"x": np.float32([1, np.nan, 1])})
    assert backward_mismatch(CASE, {"x": np.float32([1, 0, 1.2])}).index == (2,)


def test_a_tolerance_follows_the_sizes_of_a_numbers_array_and_vector():
    assert typical_size(np.array([0, 0.1, 0.2, 50])) == 0.2
    assert typical_size(np.array([40, 50])) == 1
    leaf = Leaf("v", NAMED_TYPES["vec3"], "v", 1)
    assert largest_in_cell(leaf, np.array([[0.0, 2, 5], [0, 2, 500]]), 1.0).tolist() == [[5, 5, 5], [30, 60, 500]]
    assert rounded_up(np.array([0.0123, 4.5e-7])).tolist() == [0.02, 5e-7]


def test_a_case_reads_back_from_its_json():
    case = replace(CASE, unordered=(("y",),), unreached=(7,), note="a reason", captured=True)
    text = to_json(MODULE, case)
    assert '"x":[0.1,2.0,3.0]' in text and '"y":[0.0,100.0,1e999]' in text
    np.testing.assert_equal(vars(from_json(MODULE, text)), vars(case))


def test_exported_partial_gradients_read_back_as_they_were():
    document = json.loads(to_json(MODULE, CASE))
    move_to_partial(document, ["x"])
    assert document["atols"]["partial_grads"] == {"x": [0.1, None, 0.1]}
    np.testing.assert_equal(vars(from_json(MODULE, case_text(document))), vars(CASE))


def test_a_case_of_checker_version_1_is_still_read():
    document = json.loads(to_json(MODULE, CASE)) | {"atol": 0.5, "reset": ["y"]}
    del document["atols"]
    case = from_json(MODULE, case_text(document))
    assert case.reset == ("y",)
    assert case.atols["expected"]["y"].tolist() == case.atols["expected_grads"]["x"].tolist() == [0.5] * 3


@pytest.mark.parametrize(
    ("body", "slopes"),
    [
        ("y[i] = wp.abs(x[i])", [-1, 1, 1]),
        # Both sides of zero have the same slope here, so only the change of branch gives the kink away.
        ("y[i] = 1.0 / x[i] if x[i] != 0.0 else 0.0", [-4 / 9, -4, -1 / 4]),
    ],
)
def test_a_gradient_at_a_kink_is_unchecked_and_the_others_are_the_true_ones(body, slopes):
    case = case_at([0, -1.5, 0.5, 2], body)
    assert case.note is None
    assert (case.atols["expected_grads"]["x"] == UNCHECKED).tolist() == [True, False, False, False]
    np.testing.assert_allclose(case.expected_grads["x"][1:], case.output_grads["y"][1:] * slopes, rtol=1e-5)


def test_a_case_that_is_mostly_kinks_has_no_gradients():
    case = case_at([0, 0, 0, 2], "y[i] = wp.abs(x[i])")
    assert (case.note, case.expected_grads) == ("no inputs were found at which the kernel is smooth", {})
