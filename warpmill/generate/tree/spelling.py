"""An expression as Python text."""

from collections.abc import Sequence

from warpmill.generate.tree.nodes import Expr, Style
from warpmill.generate.tree.types import Type

_LEVELS = (
    "if",
    "or",
    "and",
    "not",
    "< <= > >= == !=",
    "|",
    "^",
    "&",
    "<< >>",
    "+ -",
    "* / // % @",
    "sign",
    "**",
    "atom",
)
# Only the first can be made of one value, and only the second of two halves.
_SPATIAL_VECTOR = ("wp.spatial_vectorf", "wp.spatial_vector")
_PRECEDENCE = {operator: level for level, row in enumerate(_LEVELS) for operator in row.split()}


def _precedence(expr: Expr) -> int:
    if expr.form == "infix":
        return _PRECEDENCE[expr.text]
    if expr.form == "prefix":
        return _PRECEDENCE["not" if expr.text == "not " else "sign"]
    return _PRECEDENCE["if" if expr.form == "choice" else "atom"]


def _is_simple(text: str) -> bool:
    """A formatter puts no spaces around a power of names and numbers."""
    return text.replace(".", "").replace("_", "").isalnum()


class Speller:
    def __init__(self, style: Style) -> None:
        self.style = style
        # The types spelled so far for which Warp has no name.
        self.aliases: dict[str, Type] = {}

    def type(self, type_: Type) -> str:
        name = type_.spelled(self.style.precision, self.style.explicit_scalars)
        if not type_.is_builtin:
            self.aliases[name] = type_
        return name

    def bare(self, expr: Expr) -> str:
        """A tuple without its parentheses."""
        return self.listed(expr.args) if expr.form == "tuple" else self.expression(expr)

    def listed(self, exprs: Sequence[Expr]) -> str:
        return ", ".join([self.expression(expr) for expr in exprs])

    def operand(self, expr: Expr, least: int) -> str:
        text = self.expression(expr)
        return f"({text})" if _precedence(expr) < least else text

    def call(self, expr: Expr) -> tuple[str, list[str]]:
        """The function or type, and the arguments. A constructor converts its literals itself."""
        if expr.form == "call":
            return expr.text, [self.expression(arg) for arg in expr.args]
        name = self.type(expr.type)
        if name in _SPATIAL_VECTOR and len(expr.args) in (1, 2):
            name = _SPATIAL_VECTOR[len(expr.args) - 1]
        return name, [arg.text if arg.form == "number" else self.expression(arg) for arg in expr.args]

    def terms(self, expr: Expr) -> list[str]:
        """Of a chain of operators of one precedence. All but the first begin with their operator."""
        (left, right), level = expr.args, _precedence(expr)
        before = (
            self.terms(left) if left.form == "infix" and _precedence(left) == level else [self.operand(left, level)]
        )
        return [*before, f"{expr.text} {self.operand(right, level + 1)}"]

    def expression(self, expr: Expr) -> str:
        args = expr.args
        match expr.form:
            case "name":
                return expr.text
            case "number":
                # A bare literal is a float32 or an int32 to Warp, and mixes with nothing else.
                is_bare = expr.type.dtype(self.style.precision) in ("float32", "int32", "bool")
                return expr.text if is_bare else f"{self.type(expr.type)}({expr.text})"
            case "type":
                return self.type(expr.type)
            case "infix" if expr.text == "**" and all(_is_simple(self.expression(arg)) for arg in args):
                return "**".join(map(self.expression, args))
            case "infix":
                return " ".join(self.terms(expr))
            case "call" | "new":
                function, parts = self.call(expr)
                return f"{function}({', '.join(parts)})"
            case "index":
                return f"{self.operand(args[0], _PRECEDENCE['atom'])}[{self.listed(args[1:])}]"
            case "slice":
                return ":".join(map(self.expression, args))
            case "member":
                return f"{self.operand(args[0], _PRECEDENCE['atom'])}.{expr.text}"
            case "prefix":
                return expr.text + self.operand(args[0], _precedence(expr))
            case "keyword":
                return f"{expr.text}={self.expression(args[0])}"
            case "tuple":
                return f"({self.listed(args)}{',' * (len(args) == 1)})"
            case "bracketed":
                return f"({self.listed(args)})"
            case "choice":
                condition, chosen, other = (self.operand(arg, _PRECEDENCE["or"]) for arg in args)
                return f"{chosen} if {condition} else {other}"
