"""Python's operators as Warp means them: `%` and integer `/` are C's, `//` is Python's, `*` is the type's product."""

import ast
from collections.abc import Callable, Hashable

import numpy as np

from warpmill.reference import geometry
from warpmill.reference.lanes import Lanes
from warpmill.reference.types import BOOL, Data, Tensor, UnsupportedError
from warpmill.reference.values import Value, spread


def _truncated_quotient(a: Data, b: Data) -> Data:
    return np.asarray((a - np.fmod(a, b)) // b)


_CLOSE = 0.3
Operator = type[ast.operator]
Function = Callable[[Data, Data], Data]
_COMMON: dict[Operator, Function] = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Mod: np.fmod}
_FLOAT: dict[Operator, Function] = {
    **_COMMON,
    ast.Div: np.divide,
    ast.FloorDiv: lambda a, b: np.floor(a / b),
    ast.Pow: np.power,
}
_INTEGER: dict[Operator, Function] = {
    **_COMMON,
    ast.Div: _truncated_quotient,
    ast.FloorDiv: np.floor_divide,
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.BitXor: np.bitwise_xor,
    ast.LShift: np.left_shift,
    ast.RShift: np.right_shift,
}
_COMPARISONS: dict[type[ast.cmpop], Function] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}


def binary(lanes: Lanes, operator: Operator, a: Value, b: Value) -> Value:
    if a.type.dtype != b.type.dtype:
        raise UnsupportedError(f"arithmetic that mixes {a.type.dtype} and {b.type.dtype}")
    if operator in (ast.Mult, ast.MatMult) and a.type.shape and b.type.shape:
        return _product(lanes, a, b)
    type_ = a.type if a.type.shape else b.type
    x, y = spread(a.data, b.data), spread(b.data, a.data)
    function = (_FLOAT if type_.is_float else _INTEGER).get(operator)
    if function is None or type_.dtype.kind == "b":
        raise UnsupportedError(f"the operator {operator.__name__} on {type_.dtype}")
    if not type_.is_float:
        y = _defined_operand(lanes, operator, type_, x, y)
    elif operator in (ast.Mod, ast.FloorDiv):
        lanes.edge(type_, x / y - np.rint(x / y), np.maximum(1.0, np.abs(x / y)))
    return lanes.result(type_, function(x, y), a, b)


def _defined_operand(lanes: Lanes, operator: Operator, type_: Tensor, x: Data, y: Data) -> Data:
    """Fault where C++ leaves an integer operation undefined, and give a right operand that NumPy can take."""
    bits = 8 * type_.dtype.itemsize
    if operator in (ast.Div, ast.FloorDiv, ast.Mod):
        lanes.fault("an integer division by zero", y == 0)
        return np.where(y == 0, np.ones_like(y), y)
    if operator in (ast.LShift, ast.RShift):
        lanes.fault("a shift by more than the type's width", (y < 0) | (y >= bits))
    if type_.dtype.kind == "i" and bits >= 32 and operator in (ast.Add, ast.Sub, ast.Mult) and not lanes.exact:
        true = _COMMON[operator](x.astype(np.float64), y.astype(np.float64))
        lanes.fault("a signed integer overflow", (true >= 2.0 ** (bits - 1)) | (true < -(2.0 ** (bits - 1))))
    return y


def _product(lanes: Lanes, a: Value, b: Value) -> Value:
    match a.type.kind, b.type.kind:
        case "mat", "mat":
            data, like = a.data @ b.data, a
        case "mat", "vec":
            data, like = (a.data * b.data[:, None, :]).sum(axis=2), b
        case "vec", "mat":
            data, like = (a.data[:, :, None] * b.data).sum(axis=1), a
        case "quat", "quat":
            data, like = geometry.quat_multiply(a.data, b.data), a
        case "transform", "transform":
            data, like = geometry.transform_multiply(a.data, b.data), a
        case "tile", "tile":
            data, like = a.data * b.data, a
        case left, right:
            raise UnsupportedError(f"the product of a {left} and a {right}")
    return lanes.result(like.type._replace(shape=data.shape[1:]), data, a, b)


def unary(lanes: Lanes, operator: ast.unaryop, a: Value) -> Value:
    match operator:
        case ast.Invert():
            return Value(a.type, ~a.data)
        case ast.USub():
            return Value(a.type, -a.data, None if a.literal is None else -a.literal)
    return a


def compare(lanes: Lanes, operator: ast.cmpop, a: Value, b: Value, place: Hashable) -> Value:
    function = _COMPARISONS.get(type(operator))
    if function is None or (a.type.shape and not isinstance(operator, ast.Eq)):
        raise UnsupportedError(f"the comparison {type(operator).__name__} on a {a.type.kind}")
    if a.type.dtype.kind != b.type.dtype.kind and "u" in (a.type.dtype.kind, b.type.dtype.kind):
        lanes.fault("a negative number compared with an unsigned one", (a.data < 0) | (b.data < 0))
    near_tie(lanes, a, b, place)
    data = function(a.data, b.data)
    return Value(BOOL, np.asarray(data.reshape(len(data), -1).all(axis=1)) if a.type.shape else data)


def near_tie(lanes: Lanes, a: Value, b: Value, place: Hashable) -> None:
    """Inputs are sought that come close to a threshold from both sides, which pins it down, but not too close."""
    if a.type.is_float and not lanes.exact:
        gap = a.data - b.data
        if not a.type.shape:
            lanes.reach((place, "just under"), (gap < 0) & (gap > -_CLOSE))
            lanes.reach((place, "just over"), (gap > 0) & (gap < _CLOSE))
        # A computed value near zero may be all rounding error. A true zero, or a tiny literal, is what it seems.
        doubt = [0.1 * (side.data != 0) if side.literal is None else 0.0 for side in (a, b)]
        lanes.edge(a.type, gap, np.maximum(np.abs(a.data) + doubt[0], np.abs(b.data) + doubt[1]))


def truth(value: Value) -> Data:
    if value.type.shape:
        raise UnsupportedError(f"a {value.type.kind} as a condition")
    return value.data if value.type is BOOL else value.data != 0
