import ast

import pytest

from tests.support.kernels import kernel_source
from warpmill.derive.analysis.flow import fragility, liveness, reached_by, unneeded
from warpmill.derive.analysis.function import kernel_of
from warpmill.derive.analysis.regions import (
    bound_before,
    destination,
    is_movable,
    maybe_unset,
    operations,
    region,
    runs,
    thread_index,
)
from warpmill.derive.analysis.types import BOOL, FLOAT, INT, Array, Numeric, matrix, quaternion, vector
from warpmill.derive.syntax.program import parse

pytestmark = pytest.mark.fast

PARAMS = "x: wp.array[float], grid: wp.array2d[wp.vec3], n: int, m: wp.mat33, body: Body, y: wp.array[float]"
GLOBALS = """
GAIN = wp.constant(2.0)
vec5 = wp.types.vector(5, wp.float64)
@wp.struct
class Body:
    pose: wp.transform
@wp.func
def same(value: Any):
    return value
@wp.func
def size(v: wp.vec3):
    return wp.length(v)
@wp.func
def size(v: int):
    return v
@wp.func
def clear(source: wp.array[float], target: wp.array[float]):
    target[0] = source[0]
"""
VEC3 = vector("float32", 3)


def kernel(*body):
    return kernel_of(parse(kernel_source(PARAMS, *body, before=GLOBALS)))


def first_lines(function, statements):
    return [function.code.lines[each.lineno - 1].strip() for each in statements]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("i + n", INT),
        ("x[i] * GAIN", FLOAT),
        ("x[i] > wp.pi", BOOL),
        ("x.shape[0]", INT),
        ("grid[i]", Array(VEC3, 1)),
        ("grid[i, 0].y", FLOAT),
        ("m * grid[i, 0]", VEC3),
        ("m[0]", VEC3),
        ("wp.outer(wp.vec2(), grid[i, 0])", matrix("float32", 2, 3)),
        ("wp.max(grid[i, 0])", FLOAT),
        ("wp.identity(n=2, dtype=wp.float64)", matrix("float64", 2, 2)),
        ("wp.atomic_add(y, i, 1.0)", FLOAT),
        ("body.pose.q", quaternion("float32")),
        ("vec5()[0]", Numeric("float64")),
        ("same(m[0])", VEC3),
        ("size(m[0])", FLOAT),
        ("size(n)", INT),
        ("x[i] + n", None),
        ("wp.unheard_of(n)", None),
    ],
)
def test_the_type_of_an_expression_is_inferred_or_unknown(expression, expected):
    assert kernel(f"value = {expression}").types.variables.get("value") == expected


def test_a_variable_on_whose_type_branches_disagree_has_none():
    assert kernel("if wp.static(GAIN > 1.0):", "    a = 1", "else:", "    a = 1.0").types.variables["a"] is None


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        (["a = x[i]"], []),
        (["y[i] += x[i]"], ["y"]),
        (["wp.atomic_add(y, i, x[i])"], ["y"]),
        (["clear(x, y)"], ["y"]),
        (["row = grid[i]", "row[0] = m[0]"], ["grid"]),
        (["copy = grid[i, 0]", "copy[0] = 1.0"], []),
    ],
)
def test_outputs_are_the_arrays_written_directly_or_through_a_helper_or_a_view(body, outputs):
    assert kernel(*body).outputs == outputs


@pytest.mark.parametrize(
    ("body", "dead"),
    [
        (["a = x[i]", "b = a * a", "y[i] = a"], ["b = a * a"]),
        (["a = x[i]", "a = x[n]", "y[i] = a"], ["a = x[i]"]),
        (["if i > n:", "    return", "y[i] = 1.0"], []),
        (["y[i] = 1.0", "if i > n:", "    return"], ["if i > n:", "return"]),
        (["a = x[i]", "print(a)"], []),
        (["a = 0.0", "if i > n:", "    a = 1.0", "else:", "    a = 2.0", "y[i] = a"], []),
        (["a = x[i]", "for k in range(n):", "    y[k] = a", "    a = x[k]"], []),
        (["for k in range(n):", "    y[i] = x[k]", "    if k > 2:", "        continue"], ["if k > 2:", "continue"]),
        (["for k in range(n):", "    y[i] = x[k]", "    if k > 2:", "        break"], []),
    ],
)
def test_a_statement_is_dead_if_nothing_that_a_caller_sees_depends_on_it(body, dead):
    function = kernel(*body)
    assert first_lines(function, unneeded(function, liveness(function))) == dead


def test_a_change_reaches_later_readers_and_in_a_loop_earlier_ones_too():
    function = kernel("a = x[i]", "b = a", "for k in range(n):", "    c = a", "    a = x[k]", "y[i] = c", "y[n] = b")
    changed = function.node.body[3].body[1]
    assert first_lines(function, reached_by(function, changed))[:3] == ["a = x[k]", "c = a", "y[i] = c"]
    assert function.node.body[2] not in reached_by(function, changed)


def test_what_an_index_or_a_divisor_is_computed_from_is_fragile():
    function = kernel("j = i + 1", "d = x[i] + 2.0", "free = x[i] * 3.0", "y[j] = free / d")
    operators = function.code.find(ast.BinOp, function.node)
    fragile = [function.code.of(each) for each in operators if each in fragility(function).expressions]
    assert fragile == ["i + 1", "x[i] + 2.0"]


def test_a_region_takes_what_it_reads_and_gives_what_is_read_later():
    function = kernel("a = x[i]", "b = a * a", "c = b + a", "y[i] = c")
    found = region(function, function.node.body[2:4], liveness(function))
    assert (found.inputs, found.outputs) == (["a"], ["c"])


def test_a_variable_that_only_one_branch_sets_may_be_unset_and_cannot_enter_a_region():
    function = kernel("if i > n:", "    a = 1.0", "    b = 1.0", "else:", "    b = 2.0", "y[i] = a + b")
    store = function.node.body[-1]
    assert maybe_unset(function) == ["a"]
    assert bound_before(function, store) == [*function.parameters, "i", "b"]
    assert region(function, [store], liveness(function)) is None


def test_runs_stop_at_the_thread_index_and_at_jumps_that_leave_them():
    function = kernel("a = x[i]", "for k in range(n):", "    break", "if i > n:", "    return", "y[i] = a")
    assert [is_movable(function, each) for each in function.node.body] == [False, True, True, False, True]
    assert [first_lines(function, run) for run in runs(function, 2)] == [
        ["a = x[i]"],
        ["a = x[i]", "for k in range(n):"],
        ["for k in range(n):"],
        ["y[i] = a"],
    ]


def test_the_thread_index_counts_only_if_it_is_taken_once_and_never_changed():
    assert thread_index(kernel("y[i] = 1.0")).names == ["i"]
    assert [thread_index(kernel(line)) for line in ("j = wp.tid()", "i += 1", "t = wp.tile(i)")] == [None] * 3


def test_a_store_has_a_destination_and_its_indices_and_conversions_are_not_counted_as_work():
    function = kernel("body.pose.p.x = wp.sin(x[i + 1]) * float(n)")
    store = function.node.body[-1]
    assert (destination(store), operations(function, store)) == ("p", 2)
