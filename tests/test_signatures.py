"""A prompt's signature is enough to start from: with an empty body it compiles, and takes the kernel's arguments."""

import pytest

from tests.support.signatures import faults
from tests.support.warps import before
from warpmill import prompts
from warpmill.scoring.bench.questions import frozen_set


def with_types_of_their_own(rows):
    return [row for row in rows if "wp.struct" in row["python_source"] or "wp.types." in row["python_source"]]


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("task", prompts.IR_TASKS)
def test_a_task_on_the_ir_defines_all_that_its_signature_names(compiler, task, target):
    if before("1.19") and target == "cpu" and task != "python":
        pytest.skip("these rows' CPU kernels are templates, which came with Warp 1.19")
    rows = with_types_of_their_own(question.row for question in frozen_set(1).questions)
    assert faults(compiler, rows, target, task) == []


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("task", prompts.STANDALONE_TASKS)
def test_a_task_on_standalone_code_does_too(compiler, first_rows, task, target):
    assert faults(compiler, with_types_of_their_own(first_rows), target, task) == []
