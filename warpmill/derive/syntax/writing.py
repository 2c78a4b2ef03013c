"""Writing expressions into text, with the parentheses that they need and no others."""

import ast
import re
from collections.abc import Iterable, Mapping

from warpmill.derive.syntax.code import Code, Patch, arguments, without_comments

_LEVELS: tuple[tuple[type, ...], ...] = (
    (ast.IfExp,),
    (ast.Or,),
    (ast.And,),
    (ast.Not,),
    (ast.Compare,),
    (ast.BitOr,),
    (ast.BitXor,),
    (ast.BitAnd,),
    (ast.LShift, ast.RShift),
    (ast.Add, ast.Sub),
    (ast.Mult, ast.MatMult, ast.Div, ast.FloorDiv, ast.Mod),
    (ast.USub, ast.UAdd, ast.Invert),
    (ast.Pow,),
)
_PRECEDENCE = {kind: level for level, kinds in enumerate(_LEVELS) for kind in kinds}
_ATOM = len(_LEVELS)
SYMBOLS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
}
_OPPOSITES: dict[type, str] = {ast.Eq: "!=", ast.NotEq: "==", ast.Lt: ">=", ast.LtE: ">", ast.Gt: "<=", ast.GtE: "<"}


def precedence(node: ast.AST) -> int:
    return _PRECEDENCE.get(type(getattr(node, "op", node)), _ATOM)


def flat(code: Code, node: ast.expr, patches: Iterable[Patch] = ()) -> str:
    """An expression's text on one line."""
    text = code.of(node, patches)
    if "\n" not in text:
        return text
    text = re.sub(r"(?<=[(\[])\s*\n\s*|,?\s*\n\s*(?=[)\]])", "", without_comments(text))
    return re.sub(r"\s*\\?\n\s*", " ", text)


def _at_least(level: int, text: str) -> str:
    return text if precedence(ast.parse(text, mode="eval").body) >= level else f"({text})"


def binary(left: str, operator: type, right: str) -> str:
    level = _PRECEDENCE[operator]
    return f"{_at_least(level, left)} {SYMBOLS[operator]} {_at_least(level + 1, right)}"


def negation(code: Code, test: ast.expr) -> str:
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return flat(code, operand)
        case ast.Compare(left=left, ops=[operator], comparators=[right]) if type(operator) in _OPPOSITES:
            sides = [_at_least(_PRECEDENCE[ast.Add], flat(code, side)) for side in (left, right)]
            return f" {_OPPOSITES[type(operator)]} ".join(sides)
    return f"not {_at_least(_ATOM, flat(code, test))}"


def _level_for(parent: ast.AST, node: ast.expr) -> int:
    match parent:
        case ast.BinOp(op=operator, left=left):
            return precedence(parent) + (node is not left or isinstance(operator, ast.Pow))
        case ast.Compare():
            return _PRECEDENCE[ast.Add]
        case ast.BoolOp() | ast.IfExp() | ast.UnaryOp():
            return precedence(parent) + 1
        case ast.Attribute(value=owner) | ast.Subscript(value=owner) | ast.Call(func=owner) if owner is node:
            return _ATOM
    return 0


def substitution(code: Code, node: ast.expr, text: str) -> Patch:
    """Puts an expression of one line in a node's place."""
    start, end, parent = code.start(node), code.end(node), code.parents[node]
    before, after = code.text[:start].rstrip(), code.text[end:].lstrip()
    owns_parentheses = not (isinstance(parent, ast.Call) and arguments(parent) == [node])
    if before.endswith("(") and after.startswith(")") and owns_parentheses and before == without_comments(before):
        start, end = len(before) - 1, len(code.text) - len(after) + 1
    return Patch(start, end, _at_least(_level_for(parent, node), text))


def substitutions(code: Code, texts: Mapping[str, str], *roots: ast.AST) -> list[Patch]:
    """Puts a name or an expression in the place of each use of some variables."""
    return [
        code.replacing(name, text) if text.isidentifier() else substitution(code, name, text)
        for name in code.find(ast.Name, *roots)
        if (text := texts.get(name.id, name.id)) != name.id
    ]
