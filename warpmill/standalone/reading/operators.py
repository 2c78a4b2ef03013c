"""Read Python's operators with Warp's meaning."""

import ast

import numpy as np

from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.reading.arrays import outline
from warpmill.standalone.reading.constructors import filled
from warpmill.standalone.reading.scope import Scope, Value, View, expression
from warpmill.standalone.tree.building import bare_value, binary, converted, negative, truth
from warpmill.standalone.tree.nodes import Cast, Expr, Operation
from warpmill.standalone.tree.types import FLOAT, tensor

# By the name of the builtin that Warp calls for each.
SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "mod": "%",
    "bit_and": "&", "bit_or": "|", "bit_xor": "^", "lshift": "<<", "rshift": ">>",
}  # fmt: skip
UNARY = ("neg", "pos", "invert")
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}


def condition(value: Value) -> Expr:
    """Convert a value to a bool. An array is true unless it is absent."""
    value = outline(value)
    return truth(value.pointer if isinstance(value, View) else expression(value))


def operate(scope: Scope, name: str, *operands: Value) -> Value:
    """Apply an operator, which one of the author's helpers may overload."""
    if helper := scope.source.overloaded_operator(name, operands):
        return scope.source.call(helper, operands, {}, scope)
    return built_in_operator(scope, name, *map(expression, operands))


def built_in_operator(scope: Scope, name: str, a: Expr, b: Expr | None = None) -> Value:
    if b is None:
        return negative(a) if name == "neg" else a if name == "pos" else Operation(a.type, (a,), operator="~")
    left, right = tensor(a.type), tensor(b.type)
    if name == "pow" or (name in ("mod", "floordiv") and left.is_float):
        return scope.builtin(name, a, b)
    if name in ("add", "sub") and bool(left.shape) != bool(right.shape):
        a, b = (a, filled(scope, left, b)) if left.shape else (filled(scope, right, a), b)
    return binary(SYMBOLS[name], a, b)


def compare(scope: Scope, operator: ast.cmpop, a: Expr, b: Expr) -> Expr:
    if type(operator) not in _COMPARISONS:
        raise UntranslatableError(f"the comparison `{type(operator).__name__}`")
    if not scope.source.is_library:
        a, b = _as_written(a, b), _as_written(b, a)
    return binary(_COMPARISONS[type(operator)], a, b)


def _as_written(value: Expr, other: Expr) -> Expr:
    """Keep a bare number from taking the other side's type where that would change it: Warp compares as C does."""
    number, wanted = bare_value(value), tensor(other.type).scalar
    if number is None or wanted == value.type or bare_value(other) is not None:
        return value
    with np.errstate(all="ignore"):
        own = np.float32(number) if value.type == FLOAT else number
        is_kept = wanted.dtype.kind != "b" and float(np.array(own).astype(wanted.dtype)) == float(own) == number
    return converted(value, wanted) if is_kept else Cast(value.type, (value,))
