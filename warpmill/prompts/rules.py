"""The rules that a prompt states: all that the judge demands of an answer, and that the code alone does not show."""

import re
from collections.abc import Iterator

from warpmill.compiler.ir import block_dim, needs_whole_blocks
from warpmill.prompts.signatures import head_of
from warpmill.prompts.tasks import STANDALONE_TASKS, Row
from warpmill.records.targets import target_named
from warpmill.standalone.outline import block_size

_PARALLEL = "The threads run at once: spread the work over them, and let none race with another."
_DOUBLE = "Results in double precision are held to that precision."
_GRADIENTS = (
    "Add to the gradients of the cells that were read; never overwrite them. "
    "Where a cell was stored to, use its gradient and then set that to zero. "
    "Where a cell was added to, atomically or with `+=`, use its gradient and leave that as it is. "
    "Change nothing but gradients."
)
_AFTER_FORWARD = "It runs after the forward kernel, on the arrays as that left them."
_LAUNCH_RANK = re.compile(r"launch_bounds_t<(\d)>")


def _python_rules(row: Row) -> Iterator[str]:
    yield (
        "Write a kernel module and nothing more: imports, constants, types, structs, functions and that one kernel. "
        "Compute constants with Warp and `math` alone, and change no list in place."
    )
    if "func_native" not in row["python_source"]:
        yield "Use Warp's Python alone, with no native snippets."
    if (rank := _LAUNCH_RANK.search(row["ir_forward"])) and rank[1] != "1":
        yield f"Its `wp.tid()` must give {rank[1]} indices."
    if row["ir_backward"] is not None:
        yield "The gradient that Warp derives from it must be right too."


def _ir_rules(row: Row, task: str) -> Iterator[str]:
    for_gpu = target_named(row["target"]).for_gpu
    if not for_gpu:
        yield "One call does the work of one `task_index`, which counts through `dim.shape` in row-major order."
    elif needs_whole_blocks(row["ir_prelude"] + row["ir_forward"]):
        yield (
            f"The grid is 1-D, with one block of {block_dim(head_of(row, task))} threads for each index in "
            f"`dim.shape`, in row-major order, and `dim.size` threads in all. {_PARALLEL}"
        )
    else:
        yield (
            "The grid is 1-D, with `dim.size` threads for the indices in `dim.shape`, in row-major order, "
            f"and spare ones that must do nothing. {_PARALLEL}"
        )
    yield (
        "An array has `data`, `shape` and `strides` in bytes. "
        "It may be strided, longer than the launch, or absent, with null `data`."
    )
    if task == "backward":
        yield _AFTER_FORWARD
        yield f"{'`adj_NAME`' if for_gpu else '`_wp_adj_args->NAME`'} holds the gradient of `NAME`. {_GRADIENTS}"


def _standalone_rules(row: Row, task: str) -> Iterator[str]:
    if task == "gradient":
        yield f"Your code is compiled after that, so do not repeat it. {_AFTER_FORWARD}"
        yield f"It may take any of that kernel's parameters. `NAME_grad` holds the gradient of `NAME`. {_GRADIENTS}"
    if not target_named(row["target"]).for_gpu:
        yield "The function is called once, and loops over the launch's indices. Include no header but <math.h>."
    else:
        if threads := block_size(head_of(row, task)):
            grid = f"one block of {threads} threads for each of the launch's indices, in row-major order"
        else:
            grid = "a thread for each of the launch's indices, in row-major order, and spare ones that must do nothing"
        yield f"The grid is 1-D, with {grid}. {_PARALLEL} Include no header."
    yield (
        "Arrays are contiguous and row-major, or null if absent, and may be longer than the launch. "
        "`int NAME_shapeK` is an array's length along axis K, and `int dimK` the launch's; add any that you need."
    )


def _has_doubles(row: Row, task: str) -> bool:
    if task in STANDALONE_TASKS:
        return bool(re.search(r"\bdouble\b", f"{row['standalone_prelude']}{row['standalone_forward']}"))
    return "wp::float64" in row["ir_prelude"] + row["ir_forward"]


def rules_for(row: Row, task: str) -> str:
    """State the task's rules in one paragraph. A rule that cannot apply to this kernel is left out."""
    if task == "python":
        rules = _python_rules(row)
    else:
        rules = _standalone_rules(row, task) if task in STANDALONE_TASKS else _ir_rules(row, task)
    return " ".join([*rules, _DOUBLE] if _has_doubles(row, task) else rules)
