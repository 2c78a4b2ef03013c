import pytest

from tests.support.kernels import kernel_source
from warpmill.derive.reducer import steps
from warpmill.derive.syntax.program import parse

pytestmark = pytest.mark.fast

XY = "x: wp.array[float], y: wp.array[float]"
FIRST = "@wp.func\ndef first(a: float, b: float):\n    return a\n"


def offered(kind, source):
    return [step.take() for step in kind(parse(source))]


@pytest.mark.parametrize(
    ("kind", "before", "afters"),
    [
        (steps.slices, "y[i] = 1.0; x[i] = 2.0", ["x[i] = 2.0", "y[i] = 1.0", "y[i] = 1.0", "x[i] = 2.0"]),
        (steps.unwrappings, "if i > 0: y[i] = 1.0\n    else: y[i] = 2.0", ["y[i] = 1.0", "y[i] = 2.0"]),
        (steps.unwrappings, "for k in range(2, 5): y[k] = 1.0", ["k = 2; y[k] = 1.0"]),
        (steps.operands, "y[i] = wp.sin(x[i]) + 2.0", ["y[i] = wp.sin(x[i])", "y[i] = x[i]", "y[i] = x[i] + 2.0"]),
        (steps.operands, "a = 1.0; a += x[i]", ["a = 1.0; a = x[i]"]),
        (steps.constants, "y[i] = x[i + 1]", ["y[i] = 1.0", "y[i] = x[i]", "y[i] = x[1]"]),
        (steps.foldings, "a = x[i] + 1.0; y[i] = a * a", ["y[i] = (x[i] + 1.0) * (x[i] + 1.0)"]),
    ],
)
def test_a_step_offers_exactly_these_kernels(kind, before, afters):
    assert offered(kind, kernel_source(XY, before)) == [parse(kernel_source(XY, after)) for after in afters]


@pytest.mark.parametrize(
    ("kind", "parameter", "after"),
    [
        (steps.probes, "a_out", "a = wp.sin(x[0]); a_out[i] = a"),
        (steps.cuts, "a_in", "a = a_in[i]; y[i] = a"),
    ],
)
def test_a_variable_becomes_an_output_or_an_input(kind, parameter, after):
    expected = [parse(kernel_source(f"{XY}, {parameter}: wp.array[float]", after))]
    assert offered(kind, kernel_source(XY, "a = wp.sin(x[0]); y[i] = a")) == expected


def test_any_part_of_an_expression_becomes_an_input():
    afters = ["y[i] = x_local[i]", "y[i] = wp.sin(x_local[i])"]
    expected = [parse(kernel_source(f"{XY}, x_local: wp.array[float]", after)) for after in afters]
    assert offered(steps.inputs, kernel_source(XY, "y[i] = wp.sin(x[0])")) == expected


def test_deletions_go_from_the_whole_block_to_single_statements():
    programs = offered(steps.deletions, kernel_source(XY, "y[0] = 1.0"))
    bodies = [each.kernel.code.lines[2:-1] for each in programs]
    assert bodies == [
        ["    pass"],
        ["    i = wp.tid()"],
        ["    y[0] = 1.0"],
    ]


def test_a_call_is_inlined():
    source = kernel_source(XY, "y[i] = first(x[i], 2.0)", before=FIRST)
    assert offered(steps.inlinings, source) == [parse(kernel_source(XY, "y[i] = x[i]", before=FIRST))]


def test_options_and_a_helpers_unused_parameter_are_removed():
    call, with_option = "y[i] = first(x[i], 2.0)", '@wp.kernel(module="unique")'
    shorter = FIRST.replace(", b: float", "")
    assert offered(steps.declarations, kernel_source(XY, call, before=FIRST, decorator=with_option)) == [
        parse(kernel_source(XY, call, before=FIRST)),
        parse(kernel_source(XY, "y[i] = first(x[i])", before=shorter, decorator=with_option)),
    ]
