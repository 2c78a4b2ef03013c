import ast
from pathlib import Path

import pytest

from tests.support.commands import read_rows
from warpmill import prompts
from warpmill.errors import UsageError
from warpmill.scoring.replies.code import extract_code, same_code

pytestmark = pytest.mark.fast

ROWS = read_rows(Path(__file__).with_name("released") / "0d58011" / "everything")
QUESTIONS = [(row, task) for row in ROWS for task in prompts.IR_TASKS if prompts.answer(row, task)]

COMMENTED = '''# SPDX-FileCopyrightText: Copyright (c) 2024 Someone
# SPDX-License-Identifier: MIT
"""A module."""
import enum
import math

import warp as wp

wp.set_module_options({"max_unroll": 4})  # or it takes ages


class Size(enum.IntEnum):
    """How wide — in numbers."""

    WIDE = 5


HIDDEN = math.pi
row = wp.types.vector(length=Size.WIDE, dtype=float)


@wp.struct
class Inner:
    values: row
    """What a field holds."""


@wp.struct
class Outer:
    inner: Inner


@wp.func_native(r"""
#pragma once
return 1.0f;
""")
def one() -> float:
    r"""Nothing but a docstring."""


@wp.func
def scaled(x: float):
    """Scale it.

    Adapted from https://example.org/scaling
    """
    return x * HIDDEN


@wp.kernel(enable_backward=False)
def fill(
    # In:
    outer: "Outer",
    out: wp.array[float],  # it's "out"
):
    # The first

    # and the second remark
    i = wp.tid()

    # A third

    # and a fourth

    wp.printf("# %d", i)
    "é"; out[i] = scaled(outer.inner.values[0]) * one()  # the end
'''
NOTICES = """# Scale it.
#
# Adapted from https://example.org/scaling

# SPDX-FileCopyrightText: Copyright (c) 2024 Someone
# SPDX-License-Identifier: MIT

"""


def last_block(prompt):
    return prompt.split("```")[-2].partition("\n")[2]


@pytest.mark.parametrize("wording", prompts.WORDINGS)
def test_every_wording_gives_the_signature_and_rules_but_not_the_body(wording):
    for row, task in QUESTIONS:
        prompt = prompts.prompt(row, task, wording)
        signature = last_block(prompt)
        assert prompt.endswith("\n```\n")
        assert ("native snippets" in prompt) == ("nothing more" in prompt) == (task == "python")
        assert ("must be right too" in prompt) == (task == "python" and row["ir_backward"] is not None)
        assert ("never overwrite" in prompt) == ("set that to zero" in prompt) == (task == "backward")
        assert ("spread the work" in prompt) == (task != "python" and row["target"] == "cuda")
        assert ("strided" in prompt) == (task != "python")
        assert ("double precision" in prompt) == ("float64" in prompts.answer(row, "forward"))
        if task == "python":
            given = ast.parse(signature).body[-1]
            (own,) = (node for node in ast.parse(row["python_source"]).body if getattr(node, "name", "") == given.name)
            assert (given.name, ast.dump(given.args)) == (row["kernel_name"], ast.dump(own.args))
            continue
        *structs, head = signature.split("\n\n")
        assert row[f"ir_{task}"].startswith(head + "{")
        assert all(struct in row["ir_prelude"] for struct in structs)
        assert ("struct wp_args_" in signature) == (row["target"] == "cpu")
        assert "var_0" not in prompt


def test_wordings_differ_and_a_bad_question_is_refused():
    for task in prompts.IR_TASKS:
        row = next(row for row, its in QUESTIONS if its == task)
        assert len({prompts.prompt(row, task, wording) for wording in prompts.WORDINGS}) == len(prompts.WORDINGS)
    with pytest.raises(UsageError, match="unknown wording -1"):
        prompts.prompt(ROWS[0], "forward", -1)
    with pytest.raises(UsageError, match="no backward pass"):
        prompts.prompt(ROWS[0] | {"ir_backward": None}, "backward", 1)


def test_a_python_answer_has_no_comment_but_the_notices_that_its_prompt_gives():
    row = ROWS[0] | {"python_source": COMMENTED}
    answer = prompts.answer(row, "python")
    assert answer.startswith(f"{NOTICES}import enum\n")
    assert last_block(prompts.prompt(row, "python")).startswith(f"{NOTICES}import enum\n")
    assert answer.endswith(
        '    outer: "Outer",\n    out: wp.array[float],\n):\n    i = wp.tid()\n\n    wp.printf("# %d", i)\n'
        "    ...; out[i] = scaled(outer.inner.values[0]) * one()\n"
    )
    assert '#pragma once\nreturn 1.0f;\n""")\ndef one() -> float:\n    ...\n\n\n' in answer
    assert (answer.removeprefix(NOTICES).count("#"), answer.count('"""')) == (2, 2)
    assert same_code(extract_code(answer, True), COMMENTED, True)
    assert not same_code(answer, COMMENTED.replace("1.0f", "2.0f"), True)


def test_a_python_signature_has_the_settings_and_every_name_that_it_uses_but_no_other():
    signature = prompts.signature(ROWS[0] | {"python_source": COMMENTED}, "python")
    assert [ast.unparse(each).split("\n")[:2] for each in ast.parse(signature).body] == [
        ["import enum"],
        ["import warp as wp"],
        ["wp.set_module_options({'max_unroll': 4})"],
        ["class Size(enum.IntEnum):", "    WIDE = 5"],
        ["row = wp.types.vector(length=Size.WIDE, dtype=float)"],
        ["@wp.struct", "class Inner:"],
        ["@wp.struct", "class Outer:"],
        ["@wp.kernel(enable_backward=False)", "def fill(outer: 'Outer', out: wp.array[float]):"],
    ]
