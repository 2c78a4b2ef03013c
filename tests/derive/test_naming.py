import pytest

from tests.support.kernels import kernel_source
from warpmill.derive.analysis.function import kernel_of
from warpmill.derive.analysis.types import FLOAT, Array, vector
from warpmill.derive.edits.naming import cell_name, fresh, helper_name, phrase, spelling, subject
from warpmill.derive.syntax.program import parse
from warpmill.records.rng import Rng

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    ("wanted", "taken", "context", "name"),
    [
        ("vel", [], "", "vel"),
        ("vel", ["vel"], "apply_drag", "drag_vel"),
        ("vel", ["vel"], "", "velocity"),
        ("x", ["x"], "", "x_local"),
        ("sum", [], "", "total"),
        ("x", ["x", "x_local", "x_new", "x_next", "x_other"], "", "x_"),
    ],
)
def test_a_fresh_name_clashes_with_nothing_and_stays_close_to_the_wanted_one(wanted, taken, context, name):
    assert fresh(wanted, taken, context) == name


@pytest.mark.parametrize(
    ("function", "text", "name"),
    [
        (cell_name, "velocities_in", "velocity"),
        (cell_name, "model.indices", "index"),
        (cell_name, "out_forces", "force"),
        (cell_name, "radius", "radius"),
        (subject, "_apply_body_forces_kernel", "body_forces"),
        (phrase, "# The penalty force.", "penalty_force"),
        (phrase, "# Scale by 2", ""),
    ],
)
def test_names_are_made_of_the_authors_words(function, text, name):
    assert function(text) == name


def test_a_new_helper_is_private_if_the_authors_are_and_takes_no_name_in_use():
    program = parse(kernel_source("x: float", before="@wp.func\ndef _get_mass():\n    return 1.0"))
    names = [helper_name(program, ["get"], noun, Rng("")) for noun in ("speed", "mass")]
    assert names == ["_get_speed", "_get_mass_entry"]


def test_a_type_is_spelled_as_the_author_does():
    kernel = kernel_of(parse(kernel_source("x: wp.array(dtype=wp.float32)")))
    types = [FLOAT, Array(FLOAT, 2), vector("float64", 3), vector("float32", 5)]
    spelled = [spelling(kernel, each) for each in types]
    assert spelled == ["wp.float32", "wp.array2d(dtype=wp.float32)", "wp.vec3d", None]
