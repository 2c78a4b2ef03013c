"""Rewriting an answer's syntax tree, so that all that it reads, calls and assigns to goes through the guard.

`a.b = f(c)` becomes `owner(read(a), "b").b = read(callee(read(f))(read(c)))`. What is not allowed becomes a call of
`refuse`, and so is refused only if it runs. Warp reads a kernel from the answer's text, which stays as it was.
"""

import ast
import re
from contextlib import suppress
from typing import Any, TypeVar

from warpmill.scoring.child.guard.refusal import GUARD
from warpmill.scoring.child.guard.strings import disarmed

_Node = TypeVar("_Node", bound=ast.AST)

# These need no check of their own. Any other statement or expression needs a `visit_` method, or is refused.
_PLAIN = (
    *(ast.Expr, ast.Assign, ast.Return, ast.If, ast.For, ast.While, ast.Break, ast.Continue, ast.Pass, ast.Assert),
    *(ast.Try, ast.Raise, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Lambda, ast.Starred),
    *(ast.Tuple, ast.List, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.Slice),
)
# Python gives a meaning to names such as `__module__`, and Warp to names such as `_wp_native_name_`.
_RESERVED = re.compile(r"(?!__(?:all|author|version|init)__$)_+[^_].*_")


def _at(place: ast.AST, node: _Node) -> _Node:
    return ast.copy_location(node, place)


def _check(place: ast.AST, method: str, *args: ast.expr | str) -> ast.Call:
    """Write a call of one of the guard's methods."""
    function = _at(place, ast.Attribute(_at(place, ast.Name(GUARD, ast.Load())), method, ast.Load()))
    arguments = [_at(place, ast.Constant(arg)) if isinstance(arg, str) else arg for arg in args]
    return _at(place, ast.Call(function, arguments, []))


def _refusal(place: ast.AST, action: str) -> ast.stmt:
    return _at(place, ast.Expr(_check(place, "refuse", action)))


def _unquoted(annotation: Any) -> Any:
    """Parse an annotation that is written as a string. Warp could not evaluate it once it is disarmed."""
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        with suppress(SyntaxError, ValueError):
            parsed = ast.parse(annotation.value.strip(), mode="eval").body
            for node in ast.walk(parsed):
                _at(annotation, node)
            return parsed
    return annotation


class Rewriter(ast.NodeTransformer):
    """Puts the guard's checks into a syntax tree. The checks themselves are the methods of `Guard` in running.py."""

    def visit(self, node: ast.AST) -> Any:
        kind = type(node).__name__
        if method := getattr(self, f"visit_{kind}", None):
            return method(node)
        if isinstance(node, _PLAIN) or not isinstance(node, ast.stmt | ast.expr):
            return self.generic_visit(node)
        action = f"runs Python's `{kind}`"
        return _refusal(node, action) if isinstance(node, ast.stmt) else _check(node, "refuse", action)

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if isinstance(node.value, bytes):
            return _check(node, "read", node, "bytes")
        return _at(node, ast.Constant(disarmed(node.value))) if isinstance(node.value, str) else node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        return _check(node, "read", self._with_checked_fields(node), "an f-string")

    def _with_checked_fields(self, node: Any) -> Any:
        for field in node.values:
            if isinstance(field, ast.FormattedValue):
                field.value = self.visit(field.value)
                field.format_spec = field.format_spec and self._with_checked_fields(field.format_spec)
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if isinstance(node.ctx, ast.Load):
            return _check(node, "read", node, node.id)
        if _RESERVED.fullmatch(node.id):
            return _at(node, ast.Attribute(_check(node, "refuse", f"defines `{node.id}`"), node.id, node.ctx))
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if isinstance(node.ctx, ast.Load):
            return _check(node, "attribute", self.visit(node.value), node.attr)
        node.value = _check(node, "owner", self.visit(node.value), node.attr)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            node.value = _check(node, "container", node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        self.generic_visit(node)
        node.func = _check(node, "callee", node.func)
        return _check(node, "read", node, f"{name}(...)")

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if not isinstance(node.target, ast.Name):
            return self.generic_visit(node)
        # `+=` would change a list in place, and the list need not be the answer's own.
        value = _at(node, ast.BinOp(_at(node, ast.Name(node.target.id, ast.Load())), node.op, node.value))
        return self.generic_visit(_at(node, ast.Assign([node.target], value)))

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        self.generic_visit(node)
        node.simple &= isinstance(node.target, ast.Name)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        if node.decorator_list:
            node.returns = _unquoted(node.returns)
            for arg in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
                arg.annotation = _unquoted(arg.annotation)
        return self._definition(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt:
        if node.keywords:
            return _refusal(node, "gives a class a keyword")
        for field in node.body:
            if node.decorator_list and isinstance(field, ast.AnnAssign):
                field.annotation = _unquoted(field.annotation)
        rewritten = self._definition(node)
        node.bases = [_check(base, "base", base) for base in node.bases]
        return rewritten

    def _definition(self, node: ast.FunctionDef | ast.ClassDef) -> ast.stmt:
        if _RESERVED.fullmatch(node.name):
            return _refusal(node, f"defines `{node.name}`")
        self.generic_visit(node)
        node.decorator_list = [_check(decorator, "callee", decorator) for decorator in node.decorator_list]
        return node

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        # `import a.b` binds `a`.
        modules = [(each.asname, each.name if each.asname else each.name.partition(".")[0]) for each in node.names]
        return [self._bind(node, alias or module, _check(node, "module", module)) for alias, module in modules]

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        module = "." * node.level + (node.module or "")
        if node.names[0].name == "*":
            return [_at(node, ast.Expr(_check(node, "import_all", module)))]
        return [
            self._bind(node, each.asname or each.name, _check(node, "member", module, each.name)) for each in node.names
        ]

    def _bind(self, place: ast.stmt, name: str, value: ast.expr) -> ast.stmt:
        return _at(place, ast.Assign([self.visit(_at(place, ast.Name(name, ast.Store())))], value))
