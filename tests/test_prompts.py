import ast
from pathlib import Path

import pytest

from tests.support.commands import read_rows
from warpmill import prompts
from warpmill.errors import UsageError

pytestmark = pytest.mark.fast

ROWS = read_rows(Path(__file__).with_name("released") / "0d58011" / "everything")
QUESTIONS = [(row, task) for row in ROWS for task in prompts.IR_TASKS if prompts.answer(row, task)]


def last_block(prompt):
    return prompt.split("```")[-2].partition("\n")[2]


def test_the_released_wording_is_the_default():
    row = next(row for row in ROWS if row["target"] == "cuda" and row["ir_backward"])
    assert prompts.prompt(row, "backward") == (
        "Write the backward CUDA function that NVIDIA Warp 1.20.1 generates for this kernel, "
        f"after the structs and helpers that it needs.\n\n```python\n{row['python_source']}```\n"
    )
    assert prompts.prompt(row, "python") == (
        "Write the Python module for which NVIDIA Warp 1.20.1 generates this forward CUDA code."
        f"\n\n```cpp\n{prompts.answer(row, 'forward')}```\n"
    )


@pytest.mark.parametrize("wording", prompts.WORDINGS[1:])
def test_the_others_give_the_signature_and_rules_but_not_the_body(wording):
    for row, task in QUESTIONS:
        prompt = prompts.prompt(row, task, wording)
        signature = last_block(prompt)
        assert prompt.endswith("\n```\n")
        assert ("native snippets" in prompt) == (task == "python")
        assert ("never overwrite" in prompt) == (task == "backward")
        assert ("launch's threads" in prompt) == (task != "python" and row["target"] == "cuda")
        if task == "python":
            (given,) = ast.parse(signature + "    pass").body
            (own,) = (node for node in ast.parse(row["python_source"]).body if getattr(node, "name", "") == given.name)
            assert (given.name, ast.dump(given.args)) == (row["kernel_name"], ast.dump(own.args))
            continue
        struct, _, head = signature.rpartition("};\n")
        assert row[f"ir_{task}"].startswith(head + "{")
        assert struct in row["ir_prelude"]
        assert struct.startswith("struct wp_args_") == (row["target"] == "cpu")
        assert "var_0" not in prompt


def test_wordings_differ_and_a_bad_question_is_refused():
    for task in prompts.IR_TASKS:
        row = next(row for row, its in QUESTIONS if its == task)
        assert len({prompts.prompt(row, task, wording) for wording in prompts.WORDINGS}) == len(prompts.WORDINGS)
    with pytest.raises(UsageError, match="unknown wording -1"):
        prompts.prompt(ROWS[0], "forward", -1)
    with pytest.raises(UsageError, match="no backward pass"):
        prompts.prompt(ROWS[0] | {"ir_backward": None}, "backward", 1)
