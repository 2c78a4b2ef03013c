"""The prompts and the right answers for the tasks that a model can be given on a row."""

import ast
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from warpmill.errors import UsageError
from warpmill.records.fingerprint import is_kernel
from warpmill.records.targets import Target, target_named
from warpmill.standalone.outline import block_size, kernel_head, structs_named

IR_TASKS = ("forward", "backward", "python")
# The tasks on standalone code, and the column that holds each one's answer.
STANDALONE_TASKS = {"standalone": "standalone_forward", "gradient": "standalone_backward"}
TASKS = (*IR_TASKS, *STANDALONE_TASKS)
_ADJOINT_HELPER = re.compile(
    r"^(?:template<[^\n]*\n)?static [^\n(]*\b(adj_\w+_\d+)\(\n.*?^\}\n", re.MULTILINE | re.DOTALL
)
_ARGUMENT_STRUCT = re.compile(r"^struct wp_args_\w+ \{\n.*?^\};\n", re.MULTILINE | re.DOTALL)


class _Wording(NamedTuple):
    to_ir: str
    to_python: str
    # What stands between the question's code and the signature.
    before_signature: str
    to_standalone: str
    to_gradient: str


# Benchmarks are frozen by their prompts, so a wording is never changed: add another.
_WORDINGS = (
    _Wording(
        "Write the {task} {language} function that {warp} generates for this kernel, "
        "after the structs and helpers that it needs.",
        "Write the Python module for which {warp} generates this forward {language} code.",
        "",
        "Write this {warp} kernel as plain {language}, without Warp.",
        "Write the backward pass of this {language} kernel.",
    ),
    _Wording(
        "Write the {task} {language} function of this {warp} kernel, after the structs and helpers that it needs. "
        "Warp's headers are included already.",
        "Write a Python module with one {warp} kernel that computes what this forward {language} code does.",
        "{rules} It must have this signature:",
        "Port the {warp} kernel below to {language} that needs no Warp header and computes the same.",
        "Differentiate the {language} kernel below in reverse mode, and write the result as a kernel of its own.",
    ),
    _Wording(
        "Translate the {task} pass of the kernel below from {warp} to {language}. "
        "You may use Warp's native `wp::` library; define every other struct and helper first.",
        "Translate the {language} below back to {warp}: a whole Python module, with its imports and one kernel.",
        "Keep to the signature below. {rules}",
        "Translate this Python from {warp} to standalone {language}, as a person would have written it.",
        "Here is a forward kernel in {language}. Write by hand the kernel that computes its gradients.",
    ),
    _Wording(
        "I have a kernel for {warp} and need its {task} pass in {language}, with any structs and helpers, "
        "to compile after Warp's own headers.",
        "I have the {language} that {warp} made of a kernel, and have lost the source. "
        "Can you give me a Python module that does the same?",
        "{rules} My launcher expects exactly this:",
        "I have a kernel for {warp} and want to drop that dependency. Can you rewrite it in plain {language}?",
        "I need to backpropagate through this {language} kernel of mine. Can you write its backward kernel?",
    ),
)
# Every wording gives the answer's signature and rules, except 0 for a task on the IR.
WORDINGS = range(len(_WORDINGS))


def task_named(name: str) -> str:
    if name not in TASKS:
        raise UsageError(f"unknown task {name!r:.40}; choose from {', '.join(TASKS)}")
    return name


def forward_prelude(prelude: str, forward: str) -> str:
    """Remove the helpers' adjoints, which are two thirds of a prelude, unless `wp.grad` calls one going forward."""
    trimmed = _ADJOINT_HELPER.sub("", prelude)
    called = any(f"{name}(" in trimmed + forward for name in _ADJOINT_HELPER.findall(prelude))
    return prelude if called else trimmed


def answer(row: Mapping[str, Any], task: str) -> str | None:
    """Return the task's right answer, or None if the row has no such code."""
    if task in STANDALONE_TASKS:
        # An export from before 0.2.0 lacks these columns.
        return row.get(STANDALONE_TASKS[task])
    if task == "python":
        return str(row["python_source"])
    if task == "forward":
        return forward_prelude(row["ir_prelude"], row["ir_forward"]) + str(row["ir_forward"])
    return None if row["ir_backward"] is None else str(row["ir_prelude"] + row["ir_backward"])


def _signature(row: Mapping[str, Any], task: str) -> str:
    if task == "python":
        body = ast.parse(row["python_source"]).body
        kernel = next(node for node in body if isinstance(node, ast.FunctionDef) and is_kernel(node))
        return f"@wp.kernel\ndef {kernel.name}({ast.unparse(kernel.args)}):\n"
    if row[f"ir_{task}"] is None:
        raise UsageError(f"the kernel {row['id']} has no backward pass to ask for")
    head = row[f"ir_{task}"].partition("\n{")[0]
    return "".join(_ARGUMENT_STRUCT.findall(row["ir_prelude"])) + f"{head}\n"


def _rules(task: str, for_gpu: bool) -> str:
    if task == "python":
        return "Use Warp's Python alone, with no native snippets."
    work = (
        "Spread the work over the launch's threads, which run at once: no thread may do it all."
        if for_gpu
        else "One call does the work of one `task_index`."
    )
    return f"{work} Add exact derivatives to the gradients; never overwrite them." if task == "backward" else work


def _fenced(code: str, is_python: bool) -> str:
    return f"```{'python' if is_python else 'cpp'}\n{code}```\n"


def _launch_rules(head: str, target: Target) -> str:
    """Say how a standalone function with this head is called."""
    if not target.for_gpu:
        return "The function is called once, and loops over the launch's indices. Include no header but <math.h>."
    if threads := block_size(head):
        grid = f"one block of {threads} threads for each of the launch's indices, in row-major order"
    else:
        grid = "a thread for each of the launch's indices, in row-major order, and spare ones that must do nothing"
    return f"The grid is 1-D, with {grid}. Include no header."


_ARRAY_RULES = (
    "Arrays are contiguous and row-major, or null if absent. "
    "`int NAME_shapeK` is an array's length along axis K, and `int dimK` the launch's; add any that you need."
)
_GRADIENT_RULES = (
    "It runs after the forward kernel, on the arrays as that left them. `NAME_grad` holds the gradient of `NAME`. "
    "Add to the gradients of the cells that were read; never overwrite them. "
    "Where a cell was stored to, use its gradient and then set that to zero. "
    "Where a cell was added to, atomically or with `+=`, use its gradient and leave that as it is."
)


def _standalone_prompt(row: Mapping[str, Any], task: str, words: _Wording) -> str:
    code, target = answer(row, task), target_named(row["target"])
    if code is None:
        raise UsageError(f"the kernel {row['id']} has no {STANDALONE_TASKS[task]} to ask for")
    head, prelude = kernel_head(code), row["standalone_prelude"] or ""
    structs, rules = structs_named(head, code), [_launch_rules(head, target), _ARRAY_RULES]
    if task == "gradient":
        given = "\n".join(filter(None, (prelude, row["standalone_forward"])))
        parts = [f"{words.to_gradient.format(language=target.language)}\n", _fenced(given, False)]
        rules = ["Your code is compiled after that, so do not repeat it.", _GRADIENT_RULES, *rules]
    else:
        question = words.to_standalone.format(language=target.language, warp=f"NVIDIA Warp {row['warp_version']}")
        parts = [f"{question}\n", _fenced(row["python_source"], True)]
        if prelude.strip():
            parts += ["Your code is compiled after this, so do not repeat it:\n", _fenced(prelude, False)]
    demand = "Define these structs, and use this signature:" if structs else "Use this signature:"
    return "\n".join([*parts, f"{' '.join(rules)} {demand}\n", _fenced("\n".join([*structs, f"{head}\n"]), False)])


def prompt(row: Mapping[str, Any], task: str, wording: int = 0) -> str:
    """Write the prompt for a task on a row.

    It ends in exactly one newline: tokenizers split two differently once an answer follows, which shifts the loss mask.
    """
    if wording not in WORDINGS:
        raise UsageError(f"unknown wording {wording!r:.40}; choose from 0 to {WORDINGS[-1]}")
    if task in STANDALONE_TASKS:
        return _standalone_prompt(row, task, _WORDINGS[wording])
    words, target, to_python = _WORDINGS[wording], target_named(row["target"]), task == "python"
    question = (words.to_python if to_python else words.to_ir).format(
        task=task, language=target.language, warp=f"NVIDIA Warp {row['warp_version']}"
    )
    code = answer(row, "forward") if to_python else row["python_source"]
    text = f"{question}\n\n{_fenced(str(code), not to_python)}"
    if not words.before_signature:
        return text
    demand = words.before_signature.format(rules=_rules(task, target.for_gpu))
    return f"{text}\n{demand}\n\n{_fenced(_signature(row, task), to_python)}"
