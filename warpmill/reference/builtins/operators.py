"""Python's operators as Warp means them: `%` and integer `/` are C's, `//` is Python's, `*` is the type's product."""

import ast
from collections.abc import Callable, Hashable

import numpy as np

from warpmill.reference.builtins import algebra
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.gaps import LARGEST_GUARD
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Numeric, rounded
from warpmill.reference.machine.per_lane import all_of, any_of, reduced, spread
from warpmill.reference.machine.types import BOOL, Data, Tensor, UnsupportedError
from warpmill.reference.machine.values import Value

# A float this near to a threshold covers the goal "just under" or "just over".
_CLOSE = 0.3
_LEAST_GUARD, _MARGIN = 1e-6, 0.1
Function = Callable[[Data, Data], Data]
_COMMON: dict[str, Function] = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "mod": np.fmod}
_FLOAT: dict[str, Function] = {**_COMMON, "div": np.divide, "floordiv": lambda a, b: np.floor(a / b), "pow": np.power}
_INTEGER: dict[str, Function] = {
    **_COMMON,
    "div": lambda a, b: (a - np.fmod(a, b)) // b,
    "floordiv": np.floor_divide,
    "bit_and": np.bitwise_and,
    "bit_or": np.bitwise_or,
    "bit_xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
_COMPARISONS: dict[type[ast.cmpop], Function] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}


@builtin(*(name for name in _FLOAT | _INTEGER if name != "pow"))
def _binary(call: Call, a: Numeric, b: Numeric) -> Numeric:
    return arithmetic(call.lanes, call.name, a, b, call.site)


@builtin("cw_mul", "cw_div")
def _by_component(call: Call, a: Numeric, b: Numeric) -> Numeric:
    return arithmetic(call.lanes, call.name.removeprefix("cw_"), a, b, call.site, by_component=True)


@builtin("pow")
def _power(call: Call, x: Numeric, y: Numeric) -> Numeric:
    return _binary(call, x, y)


def arithmetic(
    lanes: Lanes, operator: str, a: Numeric, b: Numeric, site: Hashable, by_component: bool = False
) -> Numeric:
    """Apply a binary operator, which is given by its builtin's name."""
    if a.type.dtype != b.type.dtype:
        raise UnsupportedError(f"arithmetic that mixes {a.type.dtype} and {b.type.dtype}")
    if operator == "mul" and a.type.shape and b.type.shape and not by_component:
        return _product(lanes, a, b)
    if operator == "add" and lanes.gaps is not None:
        note_guard(lanes, site, a, b)
    type_, x, y = a.type if a.type.shape else b.type, a.data, b.data
    if x.ndim != y.ndim:
        x, y = spread(x, y), spread(y, x)
    is_float = type_.is_float
    function = (_FLOAT if is_float else _INTEGER).get(operator)
    if function is None or type_.dtype.kind == "b":
        raise UnsupportedError(f"the operator {operator} on {type_.dtype}")
    if not is_float:
        y = _defined_operand(lanes, operator, type_, x, y)
    elif operator in ("mod", "floordiv"):
        lanes.edge(type_, x / y - np.rint(x / y), np.maximum(1.0, np.abs(x / y)))
    return rounded(lanes, type_, function(x, y), a, b)


def _defined_operand(lanes: Lanes, operator: str, type_: Tensor, x: Data, y: Data) -> Data:
    """Record a fault where C++ leaves an integer operation undefined. Return a right operand that NumPy accepts."""
    bits = 8 * type_.dtype.itemsize
    can_overflow = type_.dtype.kind == "i" and bits >= 32 and not lanes.exact
    if operator in ("div", "floordiv", "mod"):
        by_zero = y == 0
        lanes.fault("an integer division by zero", by_zero)
        if can_overflow and any_of(y == -1):
            lanes.fault("a signed integer overflow", (y == -1) & (x == np.iinfo(type_.dtype).min))
        return np.where(by_zero, np.ones_like(y), y) if any_of(by_zero) else y
    if operator in ("lshift", "rshift") and not lanes.exact:
        lanes.fault("a shift by more than the type's width", (y < 0) | (y >= bits))
    if can_overflow and operator in ("add", "sub", "mul"):
        true = _COMMON[operator](x.astype(np.float64), y.astype(np.float64))
        lanes.fault("a signed integer overflow", (true >= 2.0 ** (bits - 1)) | (true < -(2.0 ** (bits - 1))))
    return y


def _product(lanes: Lanes, a: Numeric, b: Numeric) -> Numeric:
    x, y = a.data, b.data
    if lanes.noise is not None:
        x, y = lanes.with_relative_noise(a.type, x), lanes.with_relative_noise(a.type, y)
    match a.type.kind, b.type.kind:
        case "mat", "mat":
            data, like = x @ y, a
        case "mat", "vec":
            data, like = reduced(np.add, x * y[:, None, :]), b
        case "vec", "mat":
            data, like = (x[:, :, None] * y).sum(axis=1), a
        case "quat", "quat":
            data, like = algebra.quat_multiply(x, y), a
        case "transform", "transform":
            data, like = algebra.transform_multiply(x, y), a
        case left, right:
            raise UnsupportedError(f"the product of a {left} and a {right}")
    return rounded(lanes, Tensor(like.type.kind, like.type.dtype, data.shape[1:]), data, a, b)


@builtin("neg")
def _negate(call: Call, x: Numeric) -> Numeric:
    return Numeric(x.type, -x.data, None if x.literal is None else -x.literal)


@builtin("pos")
def _keep(call: Call, x: Numeric) -> Numeric:
    return x


@builtin("invert")
def _invert(call: Call, a: Numeric) -> Numeric:
    return Numeric(a.type, ~a.data)


def compare(lanes: Lanes, operator: ast.cmpop, a: Numeric, b: Numeric, place: Hashable) -> Numeric:
    function = _COMPARISONS.get(type(operator))
    if function is None or (a.type.shape and not isinstance(operator, ast.Eq)):
        raise UnsupportedError(f"the comparison {type(operator).__name__} on a {a.type.kind}")
    if a.type.dtype.kind != b.type.dtype.kind and "u" in (a.type.dtype.kind, b.type.dtype.kind):
        lanes.fault("a negative number compared with an unsigned one", (a.data < 0) | (b.data < 0))
    near_tie(lanes, a, b, place)
    data = function(a.data, b.data)
    lanes.note_gap(place, a.data, b.data, data)
    data = np.asarray(data.reshape(len(data), -1).all(axis=1)) if a.type.shape else data
    if a.type.is_float:
        lanes.note_branch(data)
    return Numeric(BOOL, data)


def note_condition(lanes: Lanes, site: Hashable, value: Value) -> None:
    """Record the gap of a condition that is a flag or a number, and so is compared with zero."""
    if lanes.gaps is not None and isinstance(value, Numeric) and not isinstance(site, ast.Compare | ast.BoolOp):
        lanes.note_gap(site, value.data, np.zeros(1), value.truth())


def note_guard(lanes: Lanes, site: Hashable, *operands: Numeric) -> None:
    """If one operand is a small constant, record how near the first of the others comes to being smaller still."""
    if lanes.gaps is None or not operands[0].type.is_float:
        return
    small = [each for each in operands if each.data.shape == (1,) and 0 < abs(each.data[0]) <= LARGEST_GUARD]
    if small and (value := next((each.data for each in operands if each not in small), None)) is not None:
        size, least = np.abs(value), np.abs(small[0].data)
        lanes.note_gap(site, size, least, size < least, is_guard=True)


def near_tie(lanes: Lanes, a: Numeric, b: Numeric, place: Hashable) -> None:
    """Make coming close to a threshold, from each side, a coverage goal. Coming too close is a fault."""
    if a.type.is_float and not lanes.exact:
        gap = a.data - b.data
        if not a.type.shape:
            lanes.reach((place, "just under"), (gap < 0) & (gap > -_CLOSE))
            lanes.reach((place, "just over"), (gap > 0) & (gap < _CLOSE))
        # Most comparisons are nowhere near a tie, whatever the margins below would be.
        if all_of(np.abs(gap) > 2 * a.type.rounding_gap * (np.abs(b.data) + _MARGIN)):
            return
        # A computed value near zero may be all rounding error. An exact zero or a tiny literal can be trusted.
        margin = [_MARGIN * (side.data != 0) if side.literal is None else 0.0 for side in (a, b)]
        for own, other, position in ((a, b, 0), (b, a, 1)):
            # Well inside a guard such as `length < 1e-6`, the noisy runs tell whether rounding could leave it.
            if other.literal is not None and abs(other.literal) >= _LEAST_GUARD:
                margin[position] = margin[position] * (np.abs(own.data) > abs(other.literal) / 2)
        lanes.edge(a.type, gap, np.maximum(np.abs(a.data) + margin[0], np.abs(b.data) + margin[1]))
