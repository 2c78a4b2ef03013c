import ast

import pytest

from warpmill.derive.syntax.code import Code, Patch
from warpmill.derive.syntax.comments import Parameter, declaring, dropping_about, parameters, remarks, with_added
from warpmill.derive.syntax.program import Kind, parse
from warpmill.derive.syntax.writing import flat, negation, substitutions, with_long_lines_broken

pytestmark = pytest.mark.fast

COMMENTED = '''def f(x, y):
    """Whole."""
    # Paragraph, with `a`.
    a = x
    b = a

    c = b  # Beside a copy.

    # Heading.

    d = c

    e = d
    # Last, for y.
    y[0] = "# no comment"
'''
GROUPED = """def f(
    # inputs
    x: float,  # metres
    # outputs
    y: float,
):
    pass
"""


def test_patches_apply_in_order_and_one_inside_another_is_ignored():
    assert Code("a + b + c\n").patched([Patch(8, 9, "z"), Patch(4, 5, "lost"), Patch(0, 5, "y")]) == "y + z\n"


def test_a_module_is_split_into_definitions_with_one_statement_a_line():
    program = parse("import warp as wp\nN = 2\nM = N\nK = 3\n@wp.kernel\ndef k(x):\n    if x: a = M; b = a\n")
    assert [each.kind for each in program.definitions] == [Kind.IMPORT, *[Kind.VALUE] * 3, Kind.KERNEL]
    assert [each.text for each in program.needed_for(["M"])] == ["N = 2\n", "M = N\n"]
    assert program.kernel.text == "@wp.kernel\ndef k(x):\n    if x:\n        a = M\n        b = a\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("v * c", "(a + b) * c"),
        ("v - c", "a + b - c"),
        ("c - v", "c - (a + b)"),
        ("f(v)", "f(a + b)"),
        ("(v) + c", "a + b + c"),
        ("v[0]", "(a + b)[0]"),
        ("é + v", "é + (a + b)"),
    ],
)
def test_a_substitution_has_the_parentheses_that_it_needs_and_no_others(before, after):
    code = Code(f"y = {before}\n")
    assert code.patched(substitutions(code, {"v": "a + b"}, code.node)) == f"y = {after}\n"


@pytest.mark.parametrize(("test", "negated"), [("not a", "a"), ("a < b", "a >= b"), ("a or b", "not (a or b)")])
def test_a_negation_is_written_as_a_person_would(test, negated):
    code = Code(f"{test}\n")
    assert negation(code, code.node.value) == negated


def test_an_expression_goes_on_one_line_without_its_comments():
    code = Code("f(\n    a,  # first\n    b,\n)\n")
    assert flat(code, code.node.value) == "f(a, b)"


def test_a_long_line_is_broken_unless_the_author_wrote_it():
    a, b = "a" * 60, "b" * 60
    code = Code(f"def f():\n    y = {a} + {b}\n")
    assert with_long_lines_broken(code) == f"def f():\n    y = (\n        {a}\n        + {b}\n    )\n"
    assert with_long_lines_broken(code, code.lines) == code.text


def test_each_comment_describes_its_line_its_paragraph_or_its_section():
    assert {each.text: each.subject for each in remarks(Code(COMMENTED))} == {
        '"""Whole."""': (1, 15),
        "# Paragraph, with `a`.": (4, 5),
        "# Beside a copy.": (7, 7),
        "# Heading.": (11, 13),
        "# Last, for y.": (15, 15),
    }


def test_comments_go_with_the_code_that_they_describe_and_the_names_that_they_mention():
    code = Code(COMMENTED)

    def dropped(statements, names):
        text = code.patched(dropping_about(code, statements, names))
        return [each.text for each in remarks(code) if each.text not in text]

    assert dropped([code.find(ast.Assign, code.node)[4]], ()) == ["# Heading.", '"""Whole."""']
    assert dropped([], {"a", "y"}) == ["# Paragraph, with `a`.", "# Last, for y."]


def test_new_parameters_go_under_the_headings_that_fit_them():
    code = Code(GROUPED)
    new = [Parameter(name="z", annotation="int"), Parameter(name="w", annotation="int")]
    text = code.patched([declaring(code, with_added(parameters(code), new, ["y", "z"]))])
    assert text == GROUPED.replace("metres\n", "metres\n    w: int,\n").replace("):", "    z: int,\n):")
    assert code.patched([declaring(code, parameters(code), compact=True)]) == "def f(x: float, y: float):\n    pass\n"
