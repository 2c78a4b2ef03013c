"""Volumes and textures in the reference. tests/cases/checks has the kernels that compare it with Warp."""

import numpy as np
import pytest

from tests.support.kernels import kernel_source
from warpmill.checking.oracle import oracle_for
from warpmill.reference.builtins.geometry.interpolation import Cell, closest, dense_field
from warpmill.reference.machine.lanes import Lanes, Mode

pytestmark = pytest.mark.fast

PARAMS = "g: wp.uint64, tex: wp.Texture2D, p: wp.array[wp.vec3], y: wp.array[float]"
# Four rows of four texels, which count from 0 to 15, with -1 round them.
RAMP = dense_field(np.arange(16.0).reshape(1, 4, 4), np.zeros(1, int), np.array([-1.0]))


def one_lane():
    return Lanes(1, (1,), False, Mode())


def anywhere(position):
    return np.ones(len(position), bool)


@pytest.mark.parametrize(("position", "value", "slopes"), [((1.7, 1.3), 8.1, (4, 1)), ((3.5, 0.0), 5.5, (-13, 0.5))])
def test_a_linear_sample_blends_the_corners_of_its_cell(position, value, slopes):
    cell = Cell(one_lane(), RAMP, np.array([position]), anywhere)
    assert (cell.value()[0], *cell.gradient()[0]) == pytest.approx((value, *slopes))


@pytest.mark.parametrize(("position", "value"), [((0.5, 2.5), 7), ((-0.5, 1.0), -1), ((-0.4, 1.4), 1)])
def test_the_closest_sample_rounds_halves_away_from_zero(position, value):
    assert closest(one_lane(), RAMP, np.array([position]), anywhere) == value


@pytest.mark.parametrize(("offset", "is_refused"), [(0.0, False), (1e-6, True), (-1e-6, True), (1e-3, False)])
def test_a_position_that_rounding_could_take_into_another_cell_is_refused(offset, is_refused):
    linear, nearest = one_lane(), one_lane()
    Cell(linear, RAMP, np.array([[1 + offset, 0.3]]), anywhere)
    closest(nearest, RAMP, np.array([[1.5 + offset, 0.3]]), anywhere)
    assert bool(linear.faults) == bool(nearest.faults) == is_refused


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (["wp.volume_store_f(g, i, 0, 0, y[i])"], "a store into a volume"),
        (["y[i] = wp.volume_sample_f(g, p[i], 2)"], "neither CLOSEST nor LINEAR"),
        (["y[i] = wp.volume_lookup_f(g, i, 0, 0) + wp.volume_lookup_v(g, i, 0, 0)[0]"], "two kinds"),
        (["y[i] = float(wp.volume_sample(g, p[i], wp.Volume.LINEAR, dtype=int))"], "linear sampling of integers"),
    ],
)
def test_what_cannot_be_compared_is_declined(body, reason):
    assert reason in oracle_for(kernel_source(PARAMS, *body))


@pytest.mark.parametrize("other", ["tables[i]", "Table()"])
def test_a_store_of_another_array_into_a_cell_is_declined(other):
    struct = "@wp.struct\nclass Table:\n    size: int\n    rows: wp.array[float]"
    source = kernel_source("tables: wp.array[Table], out: wp.array[Table]", f"out[i] = {other}", before=struct)
    assert "a store of another array" in oracle_for(source)


@pytest.mark.parametrize(("at", "is_fine"), [("p[i][0]", True), ("wp.floor(p[i][0]) + 0.5", False)])
def test_a_case_says_whether_a_gpu_would_round_its_texture_weights(at, is_fine):
    source = kernel_source(PARAMS, f"y[i] = p[i][1] * wp.texture_sample(tex, {at}, 1.25, dtype=float)")
    assert oracle_for(source).case.needs_exact_filtering == is_fine


def test_no_launch_changes_a_handle_and_even_a_texture_that_is_not_sampled_is_built():
    source = kernel_source(PARAMS, "y[i] = wp.volume_sample_f(g, p[i], wp.Volume.LINEAR) * float(tex.height)")
    cases = oracle_for(source).cases
    assert any(case.edges for case in cases)
    for case in cases:
        assert [case.geometry[str(case.args[name])]["kind"] for name in ("g", "tex")] == ["volume", "texture"]
