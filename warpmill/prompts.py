"""The three things that a model can be asked to do with a row, as prompts and their right answers."""

import re
from collections.abc import Mapping
from typing import Any

from warpmill.errors import UsageError
from warpmill.targets import target_named

TASKS = ("forward", "backward", "python")
_ADJOINT_HELPER = re.compile(
    r"^(?:template<[^\n]*\n)?static [^\n(]*\b(adj_\w+_\d+)\(\n.*?^\}\n", re.MULTILINE | re.DOTALL
)


def task_named(name: str) -> str:
    if name not in TASKS:
        raise UsageError(f"unknown task {name!r:.40}; choose from {', '.join(TASKS)}")
    return name


def forward_prelude(prelude: str, forward: str) -> str:
    """Without the helpers' adjoints, which are two thirds of a prelude. Only `wp.grad` calls one going forward."""
    trimmed = _ADJOINT_HELPER.sub("", prelude)
    called = any(f"{name}(" in trimmed + forward for name in _ADJOINT_HELPER.findall(prelude))
    return prelude if called else trimmed


def answer(row: Mapping[str, Any], task: str) -> str | None:
    """None for the backward task of a kernel without a backward pass."""
    if task == "python":
        return str(row["python_source"])
    if task == "forward":
        return forward_prelude(row["ir_prelude"], row["ir_forward"]) + str(row["ir_forward"])
    return None if row["ir_backward"] is None else str(row["ir_prelude"] + row["ir_backward"])


def prompt(row: Mapping[str, Any], task: str) -> str:
    """It ends in one newline. Tokenizers split two differently once an answer follows, which shifts the loss mask."""
    language, warp = target_named(row["target"]).language, f"NVIDIA Warp {row['warp_version']}"
    if task == "python":
        question = f"Write the Python module for which {warp} generates this forward {language} code."
        return f"{question}\n\n```cpp\n{answer(row, 'forward')}```\n"
    question = (
        f"Write the {task} {language} function that {warp} generates for this kernel, "
        "after the structs and helpers that it needs."
    )
    return f"{question}\n\n```python\n{row['python_source']}```\n"
