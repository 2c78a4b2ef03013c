"""The five tasks, and each one's right answer."""

import re
from collections.abc import Mapping
from typing import Any

from warpmill.errors import UsageError
from warpmill.prompts.comments import uncommented

Row = Mapping[str, Any]

IR_TASKS = ("forward", "backward", "python")
# The tasks on standalone code, and the column that holds each one's answer.
STANDALONE_TASKS = {"standalone": "standalone_forward", "gradient": "standalone_backward"}
TASKS = (*IR_TASKS, *STANDALONE_TASKS)
_ADJOINT_HELPER = re.compile(
    r"^(?:template<[^\n]*\n)?static [^\n(]*\b(adj_\w+_\d+)\(\n.*?^\}\n", re.MULTILINE | re.DOTALL
)


def task_named(name: str) -> str:
    if name not in TASKS:
        raise UsageError(f"unknown task {name!r:.40}; choose from {', '.join(TASKS)}")
    return name


def forward_prelude(prelude: str, forward: str) -> str:
    """Remove the helpers' adjoints, which are two thirds of a prelude, unless `wp.grad` calls one going forward."""
    trimmed = _ADJOINT_HELPER.sub("", prelude)
    called = any(f"{name}(" in trimmed + forward for name in _ADJOINT_HELPER.findall(prelude))
    return prelude if called else trimmed


def answer(row: Row, task: str) -> str | None:
    """Return the task's right answer, or None if the row has no such code."""
    if task in STANDALONE_TASKS:
        # An export from before 0.2.0 lacks these columns.
        return row.get(STANDALONE_TASKS[task])
    if task == "python":
        notices, code = uncommented(row["python_source"])
        return notices + code
    if task == "forward":
        return forward_prelude(row["ir_prelude"], row["ir_forward"]) + str(row["ir_forward"])
    return None if row["ir_backward"] is None else str(row["ir_prelude"] + row["ir_backward"])
