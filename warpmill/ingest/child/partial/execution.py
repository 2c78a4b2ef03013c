"""Running one statement in its module."""

import ast
import copy
import inspect
from contextlib import ExitStack
from typing import Any

from warpmill.ingest.child.partial.modules import Namespace, namespace_of
from warpmill.ingest.child.partial.uses import dotted, is_declaration

# A name that no program has, for handing a value to its code.
GIVEN = "<given>"


def evaluate(namespace: Namespace, node: ast.expr) -> Any:
    code = compile(ast.Expression(node), namespace.parsed.path, "eval", dont_inherit=True)
    return eval(code, namespace.values)


def execute(namespace: Namespace, node: ast.stmt, scope: dict[str, Any] | None = None) -> None:
    """With the file's own name and lines, by which Warp finds a function's text."""
    tree, parsed = ast.Module([_with_deferred_annotations(namespace, node)], []), namespace.parsed
    exec(compile(tree, parsed.path, "exec", parsed.compiler_flags, dont_inherit=True), namespace.values, scope)


def enter(namespace: Namespace, node: ast.With, stack: ExitStack) -> None:
    for item in node.items:
        value = stack.enter_context(evaluate(namespace, item.context_expr))
        if item.optional_vars:
            scope, given = {GIVEN: value}, ast.copy_location(ast.Name(GIVEN, ast.Load()), node)
            execute(namespace, ast.copy_location(ast.Assign([item.optional_vars], given), node), scope)
            namespace.values.update({name: value for name, value in scope.items() if name != GIVEN})


def _with_deferred_annotations(namespace: Namespace, node: Any) -> Any:
    """`def make(like: torch.Tensor)` does not need torch. As a string, an annotation waits until it is read."""
    if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.AnnAssign | ast.arg):
        return node
    if isinstance(node, ast.FunctionDef) and is_declaration(node):
        return node
    node = copy.copy(node)
    for label in ("annotation", "returns"):
        written = getattr(node, label, None)
        if written and any(_is_unknown(namespace, dotted(part)) for part in ast.walk(written)):
            # `dataclasses` looks up the name that a string starts with, to see whether it is ClassVar.
            head = written.value if isinstance(written, ast.Subscript) else written
            text = f"({ast.unparse(written)})" if _is_unknown(namespace, dotted(head)) else ast.unparse(written)
            setattr(node, label, ast.copy_location(ast.Constant(text), written))
    if isinstance(node, ast.ClassDef):
        # Warp reads a struct's fields at once.
        fields = {member for member in node.body if is_declaration(node) and isinstance(member, ast.AnnAssign)}
        node.body = [each if each in fields else _with_deferred_annotations(namespace, each) for each in node.body]
    elif isinstance(node, ast.FunctionDef):
        node.args = copy.copy(node.args)
        for label, held in ast.iter_fields(node.args):
            deferred = [
                _with_deferred_annotations(namespace, each) for each in (held if isinstance(held, list) else [held])
            ]
            setattr(node.args, label, deferred if isinstance(held, list) else deferred[0])
    return node


def _is_unknown(namespace: Namespace | None, path: tuple[str, ...]) -> bool:
    for name in path:
        if namespace is None or namespace.why_unknown(name):
            return namespace is not None
        value = namespace.values.get(name)
        namespace = namespace_of(value) if inspect.ismodule(value) else None
    return False
