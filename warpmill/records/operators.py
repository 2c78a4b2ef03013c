"""Finding the helpers that a function calls without naming them: Warp looks for `add` wherever it meets a `+`."""

import ast
from collections.abc import Iterable

_NAMES: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.BitAnd: "bit_and",
    ast.BitOr: "bit_or",
    ast.BitXor: "bit_xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Subscript: "extract",
}
OPERATOR_NAMES = frozenset(_NAMES.values())


def operators_among(nodes: Iterable[ast.AST]) -> list[str]:
    kinds = {type(getattr(node, "op", node)) for node in nodes}
    return [name for kind, name in _NAMES.items() if kind in kinds]
