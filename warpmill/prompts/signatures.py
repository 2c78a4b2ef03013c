"""The signature that a prompt gives: the function's head, after the definition of every name that it uses."""

import ast
import re

from warpmill.errors import UsageError
from warpmill.prompts.comments import uncommented
from warpmill.prompts.tasks import STANDALONE_TASKS, Row
from warpmill.records.fingerprint import is_kernel
from warpmill.standalone.outline import kernel_head, structs_named


def _names_used(*nodes: ast.AST) -> set[str]:
    """List the names in the nodes, also those in an annotation that is written as a string."""
    inside = [each for node in nodes for each in ast.walk(node)]
    quoted = (getattr(each, "annotation", None) for each in inside)
    texts = (each.value for each in quoted if isinstance(each, ast.Constant) and isinstance(each.value, str))
    return {each.id for each in inside if isinstance(each, ast.Name)} | set(re.findall(r"\w+", " ".join(texts)))


def _names_defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    return {each.id for each in ast.walk(statement) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}


def _is_setting(statement: ast.stmt) -> bool:
    """Tell whether it acts without being named, as `wp.set_module_options(...)` and `wp.config.NAME = ...` do."""
    return not _names_defined(statement) or (isinstance(statement, ast.ImportFrom) and statement.module == "__future__")


def _first_line(statement: ast.stmt) -> int:
    return min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))


def _python_signature(source: str) -> str:
    """Quote the module's settings, its kernel without a body, and all that those name, in the module's order."""
    notices, code = uncommented(source)
    module, lines = ast.parse(code).body, code.split("\n")
    kernel = next(each for each in module if isinstance(each, ast.FunctionDef) and is_kernel(each))
    kept = set(filter(_is_setting, module))
    needed = _names_used(kernel.args, *kernel.decorator_list, *kept)
    while more := {each for each in module if each not in (kernel, *kept) and _names_defined(each) & needed}:
        kept |= more
        needed |= _names_used(*more)
    parts = []
    for statement in module:
        if statement is kernel:
            decorators = "".join(f"@{ast.unparse(each)}\n" for each in kernel.decorator_list)
            parts.append(f"\n{decorators}def {kernel.name}({ast.unparse(kernel.args)}):\n    ...\n")
        elif statement in kept:
            text = "\n".join(lines[_first_line(statement) - 1 : statement.end_lineno]) + "\n"
            parts.append(f"\n{text}" if isinstance(statement, ast.ClassDef | ast.FunctionDef) else text)
    # Statements that share a line quote it once.
    return notices + "".join(dict.fromkeys(parts))


def head_of(row: Row, task: str) -> str:
    """Return the definition of a task's C++ or CUDA function, up to the end of its parameters."""
    column = STANDALONE_TASKS.get(task, f"ir_{task}")
    if (code := row.get(column)) is None:
        raise UsageError(f"the kernel {row['id']} has no {STANDALONE_TASKS.get(task, 'backward pass')} to ask for")
    return kernel_head(code) if task in STANDALONE_TASKS else str(code.partition("\n{")[0])


def signature(row: Row, task: str) -> str:
    """Return the code that an answer starts from. With an empty body for its function, it compiles."""
    if task == "python":
        return _python_signature(row["python_source"])
    head = head_of(row, task)
    return "\n".join([*structs_named(head, row[STANDALONE_TASKS.get(task, "ir_prelude")]), f"{head}\n"])
