"""Forward-only rows: those whose only fault is Warp's gradient. They still serve the tasks that do not show it."""

import ast
import re
from collections.abc import Iterable

from warpmill import prompts
from warpmill.models.rows import Row
from warpmill.records.fingerprint import is_kernel
from warpmill.records.line_map import LineMap

_GRADIENT_DECORATOR = re.compile(r"\bfunc_(grad|replay)\b")
_HELPERS_ADJOINT = re.compile(r"\badj_\w+_\d+\(")


def _is_custom_gradient(function: ast.FunctionDef) -> bool:
    called = (ast.unparse(node.func) for node in function.decorator_list if isinstance(node, ast.Call))
    return any(name.rpartition(".")[2] == "func_grad" for name in called)


def _globals_used(statements: Iterable[ast.stmt]) -> set[str]:
    used = set()
    for statement in statements:
        nodes = list(ast.walk(statement))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        own = {node.arg for node in nodes if isinstance(node, ast.arg)}
        own |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        used |= {name.id for name in names} - own
    return used


def _without_custom_gradients(source: str) -> str | None:
    """Remove a module's `@wp.func_grad` functions. Return None if other code for the backward pass would remain."""
    if not _GRADIENT_DECORATOR.search(source):
        return source
    body, lines = ast.parse(source).body, source.split("\n")
    functions = [node for node in body if isinstance(node, ast.FunctionDef)]
    gradients = list(filter(_is_custom_gradient, functions))
    used_only_by_them = _globals_used(gradients) - _globals_used(node for node in body if node not in gradients)
    if any(function.name in used_only_by_them for function in functions):
        return None
    for gradient in reversed(gradients):
        # The blank lines and comments above it go with it.
        del lines[body[body.index(gradient) - 1].end_lineno : gradient.end_lineno]
    rest = "\n".join(lines)
    return None if _GRADIENT_DECORATOR.search(rest) else rest


def _kernel_line(source: str) -> int:
    return next(node.lineno for node in ast.parse(source).body if is_kernel(node))


def _forward_lines(packed: str, whole: str, cut: str) -> str:
    """Make a line map that of the forward function alone, and of the source `cut`, where the kernel may lie higher."""
    shift = 0 if cut == whole else _kernel_line(whole) - _kernel_line(cut)
    return LineMap(tuple(line and line - shift for line in LineMap.unpacked(packed).forward), None).packed()


def without_gradient(row: Row) -> Row | None:
    """Take the backward function, the helpers' adjoints and any hand-written gradients out of a row.

    The PTX goes too, since it holds them. The standalone gradient stays, since a row has one only if it passed.
    Return None if some cannot be taken out, as when the forward pass calls an adjoint through `wp.grad`.
    """
    source = _without_custom_gradients(row["python_source"])
    prelude = prompts.forward_prelude(row["ir_prelude"], row["ir_forward"])
    if source is None or _HELPERS_ADJOINT.search(prelude):
        return None
    lines = row.get("line_map") and _forward_lines(row["line_map"], row["python_source"], source)
    return row | {"python_source": source, "ir_prelude": prelude, "ir_backward": None, "line_map": lines, "ptx": None}
