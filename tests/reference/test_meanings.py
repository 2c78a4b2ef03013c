"""What the reference reads from a module's text before any launch. None of this needs Warp."""

import ast
import math

import numpy as np
import pytest

from tests.support.kernels import kernel_source
from warpmill.reference.language.meanings import Builtin, Pattern
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import FLOAT, INT, NAMED_TYPES, Array, Struct, Tensor, UnsupportedError

pytestmark = pytest.mark.fast

DEFINITIONS = """
SIZE = wp.constant(2 + 3)
SCALES = {"near": 0.5, "far": 40.0}

class Side(enum.IntEnum):
    LEFT = 1
    RIGHT = 2

@wp.struct
class Cloud:
    points: wp.array2d[wp.vec3]
    count: int
"""


def module(*body, params="y: wp.array[float]"):
    return Module(kernel_source(params, *body, before=DEFINITIONS))


def meaning(text):
    return module().meaning(ast.parse(text, mode="eval").body)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SIZE * 2", 10),
        ("1 << 40", 2**40),
        ("-7 % 2", 1),
        ("SCALES['far'] if 1 < SIZE < 9 else 0", 40.0),
        ("Side.RIGHT.value", 2),
        ("wp.PI + math.sqrt(4)", math.pi + 2),
        ("wp.static(max(SIZE, 3))", 5),
        ("wp.vec3d.dtype", NAMED_TYPES["float64"]),
        ("wp.types.vector(length=SIZE, dtype=int)", Tensor("vec", np.dtype("int32"), (5,))),
        ("wp.types.matrix((2, 3), wp.float16)", Tensor("mat", np.dtype("float16"), (2, 3))),
        ("wp.array(dtype=float, ndim=3)", Array(FLOAT, 3)),
        ("wp.array[Any]", Pattern("array", Builtin("Any"), (1,))),
        ("Cloud", Struct("Cloud", (("points", Array(NAMED_TYPES["vec3"], 2)), ("count", INT)))),
    ],
)
def test_constants_and_types_mean_what_they_do_in_python(text, expected):
    assert meaning(text) == expected


def test_an_unknown_call_is_not_executed():
    assert isinstance(meaning("exit()"), ast.Call)
    with pytest.raises(UnsupportedError, match="the Python expression"):
        meaning("exit() + 1")


def test_a_struct_is_passed_as_its_leaves():
    assert [(leaf.path, leaf.rank) for leaf in module(params="c: Cloud").leaves] == [("c.points", 2), ("c.count", 0)]


def test_what_a_constant_condition_leaves_out_is_not_code():
    found = module("if wp.static(SIZE > 9):", "    y[i] = 7.5", "else:", "    y[i] = 2.5")
    assert found.constants == [2.5]
    assert len(found.statements) == 3
