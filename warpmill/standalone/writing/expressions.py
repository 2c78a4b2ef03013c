"""Write expressions, with only the parentheses and casts that C++ needs or that a compiler would warn without."""

import math
from functools import lru_cache
from typing import Protocol

import numpy as np

from warpmill.standalone.tree.building import COMPARISONS
from warpmill.standalone.tree.nodes import (
    Call,
    Cast,
    Cell,
    Constant,
    Construct,
    Expr,
    Field,
    Function,
    Item,
    Literal,
    Operation,
    Variable,
)
from warpmill.standalone.tree.types import (
    BOOL,
    DOUBLE,
    FLOAT,
    Pointer,
    Tensor,
    Type,
    is_integer,
    is_narrow_float,
    is_narrow_integer,
    tensor,
)
from warpmill.standalone.writing.reserved import member_name
from warpmill.standalone.writing.types import has_named_components, name_of_tensor

# How tightly each kind of expression binds, from the least to the most.
Precedence = int
_CHOICE, _OR, _AND, _BITS, _COMPARISON, _SHIFT, _SUM, _PRODUCT, _PREFIX, _POSTFIX = range(10)
_BINARY = {
    "||": _OR,
    "&&": _AND,
    **dict.fromkeys("&|^", _BITS),
    **dict.fromkeys(COMPARISONS, _COMPARISON),
    **dict.fromkeys(("<<", ">>"), _SHIFT),
    **dict.fromkeys("+-", _SUM),
    **dict.fromkeys("*/%", _PRODUCT),
}
_PREFIXES = {"neg": "-", "~": "~", "!": "!", "address": "&"}
# The low bits of their result depend only on the low bits of their operands.
_WRAPPING = ("+", "-", "*", "&", "|", "^", "neg", "~")
_SUFFIXES = {"uint32": "u", "int64": "LL", "uint64": "ULL"}
_Written = tuple[str, Precedence]


class Names(Protocol):
    def of_variable(self, variable: Variable) -> str: ...
    def of_constant(self, constant: Constant) -> str: ...
    def of_function(self, function: Function) -> str: ...
    def of_type(self, type_: Type) -> str: ...


def operator_of(value: Expr) -> str | None:
    """Return the operator that a value is written with, which may be one that the library overloads."""
    if isinstance(value, Operation):
        return value.operator
    if (
        isinstance(value, Call)
        and value.function.name.startswith("operator")
        and not value.function.name.isidentifier()
    ):
        symbol = value.function.name.removeprefix("operator")
        return "neg" if symbol == "-" and len(value.args) == 1 else symbol
    return None


def is_named_component(selection: Item) -> bool:
    """Tell whether an item is written as `.x`. That of a matrix's row is not, so that both its indices look alike."""
    owner, index = selection.args
    return isinstance(index, Literal) and has_named_components(tensor(owner.type)) and not isinstance(owner, Item)


def _float(value: float, type_: Tensor) -> str:
    with np.errstate(over="ignore"):
        rounded = value if type_ == DOUBLE else np.float32(value)
    if not math.isfinite(rounded):
        return "-" * (value < 0) + "(double)" * (type_ == DOUBLE) + ("NAN" if math.isnan(value) else "INFINITY")
    # Python's and NumPy's shortest digits that read back as the same number.
    is_plain = value == 0 or 1e-4 <= abs(value) < 1e6
    digits = (
        np.format_float_positional(rounded, trim="0")
        if is_plain
        else np.format_float_scientific(rounded, trim="-", exp_digits=1)
    )
    return digits.replace("e+", "e") + "f" * (type_ != DOUBLE)


@lru_cache(maxsize=1024)
def _literal(literal: Literal, is_hexadecimal: bool, is_converted: bool) -> _Written:
    """`is_hexadecimal` is passed for the sake of the cache, since literals that differ only in that are equal."""
    type_, value = tensor(literal.type), literal.value
    if type_ == BOOL:
        return str(bool(value)).lower(), _POSTFIX
    if is_narrow_float(type_):
        return f"{name_of_tensor(type_)}({_float(value, FLOAT)})", _POSTFIX
    if type_.is_float:
        text = _float(value, type_)
    else:
        limits, suffix = np.iinfo(type_.dtype), _SUFFIXES.get(type_.dtype.name, "")
        # As in Warp, a bare integer that is too large wraps around.
        value = (int(value) - limits.min) % 2**limits.bits + limits.min
        if value == limits.min < -(2**15):
            return f"{value + 1}{suffix} - 1", _SUM
        text = (f"0x{value:X}" if is_hexadecimal and value >= 0 else str(value)) + suffix
        text = f"({name_of_tensor(type_)}){text}" if is_narrow_integer(type_) and not is_converted else text
    return text, _PREFIX if text[0] in "-(" else _POSTFIX


def _is_widened(type_: Type, operator: str) -> bool:
    """Tell whether C gives an `int` for an operation that has this narrower type in Warp."""
    if not isinstance(type_, Tensor) or type_.dtype.itemsize >= 4:
        return False
    return is_integer(type_) or (type_ == BOOL and operator in _WRAPPING)


class ExpressionWriter:
    def __init__(self, names: Names) -> None:
        self._names = names

    def text(self, value: Expr, least: Precedence = _CHOICE, is_converted: bool = False) -> str:
        """Write a value where an operator that binds less than `least` needs parentheses.

        `is_converted` says that it may be left an `int`, since it will be cut to its own narrower type anyway.
        """
        if isinstance(value, Variable):
            return self._names.of_variable(value)
        text, precedence = self._written(value, is_converted)
        return f"({text})" if precedence < least else text

    def initializer(self, value: Expr) -> str:
        """Write a value whose type is known from what it is assigned to."""
        if isinstance(value, Construct) and not isinstance(value.type, Pointer):
            return self._braced(value)
        return self.text(value, is_converted=True)

    def condition(self, value: Expr, least: Precedence = _CHOICE) -> str:
        return self.text(value.args[0] if isinstance(value, Cast) and value.type == BOOL else value, least)

    def _braced(self, value: Construct) -> str:
        parts = value.args
        if (
            isinstance(value.type, Tensor)
            and value.type.kind == "mat"
            and all(isinstance(row, Construct) and row.args for row in parts)
        ):
            parts = tuple(number for row in parts for number in row.args)
        return "{" + ", ".join([self.text(part, is_converted=isinstance(part, Literal)) for part in parts]) + "}"

    def _written(self, value: Expr, is_converted: bool) -> _Written:
        names, args = self._names, value.args
        if operator := operator_of(value):
            text, precedence = self._operation(operator, value)
            if is_converted or operator == "?" or not _is_widened(value.type, operator):
                return text, precedence
            inner = text if precedence >= _PREFIX else f"({text})"
            return f"({names.of_type(value.type)}){inner}", _PREFIX
        match value:
            case Literal():
                return _literal(value, value.is_hexadecimal, is_converted)
            case Item() if isinstance(index := args[1], Literal) and is_named_component(value):
                return f"{self.text(args[0], _POSTFIX)}.{'xyzw'[int(index.value)]}", _POSTFIX
            case Cell() | Item():
                return f"{self.text(args[0], _POSTFIX)}[{self.text(args[1])}]", _POSTFIX
            case Call():
                return f"{names.of_function(value.function)}({', '.join(map(self.text, args))})", _POSTFIX
            case Field():
                return f"{self.text(args[0], _POSTFIX)}.{member_name(value.name)}", _POSTFIX
            case Variable():
                return names.of_variable(value), _POSTFIX
            case Constant():
                return names.of_constant(value), _POSTFIX
            case Construct() if isinstance(value.type, Pointer):
                return "nullptr", _POSTFIX
            case Construct():
                return names.of_type(value.type) + self._braced(value), _POSTFIX
            case Cast():
                return self._cast(value)
        raise TypeError(f"{type(value).__name__} cannot be written")

    def _cast(self, cast: Cast) -> _Written:
        (inner,), name = cast.args, self._names.of_type(cast.type)
        if inner.type == cast.type:
            return self._written(inner, False)
        if is_narrow_float(cast.type):
            return f"{name}({self.text(inner)})", _POSTFIX
        return f"({name}){self.text(inner, _PREFIX)}", _PREFIX

    def _operation(self, operator: str, value: Expr) -> _Written:
        args, wraps = value.args, isinstance(value, Operation) and operator in _WRAPPING
        if operator == "?":
            test, chosen = self.condition(args[0], _OR), self.text(args[1], _OR)
            return f"{test} ? {chosen} : {self.text(args[2])}", _CHOICE
        if operator == "!":
            return f"!{self.condition(args[0], _PREFIX)}", _PREFIX
        if operator in _PREFIXES:
            # In floats, -(a * b) is (-a) * b to the last bit.
            is_product = operator == "neg" and operator_of(args[0]) in ("*", "/") and tensor(value.type).is_float
            text = self.text(args[0], _PRODUCT if is_product else _PREFIX, wraps)
            if text.startswith("-"):
                return f"{_PREFIXES[operator]}({text})", _PREFIX
            return _PREFIXES[operator] + text, _PRODUCT if is_product else _PREFIX
        if operator not in _BINARY:
            return f"{self.text(args[0])} {operator} {self.text(args[1])}", _CHOICE
        precedence = _BINARY[operator]
        if precedence <= _AND:
            left, right = (
                self.condition(arg, precedence if operator_of(arg) == operator else _COMPARISON) for arg in args
            )
            return f"{left} {operator} {right}", precedence
        tighter = _PREFIX if precedence in (_BITS, _SHIFT) else precedence + 1
        a, b = args
        may_chain = precedence >= _SUM or (operator in "&|^" and operator_of(a) == operator)
        if operator == "*" and operator_of(a) in ("%", "/") and is_integer(value.type):
            may_chain = False
        is_built_in = isinstance(value, Operation)
        left = self.text(a, precedence if may_chain else tighter, wraps or (is_built_in and isinstance(a, Literal)))
        right = self.text(b, tighter, wraps or (is_built_in and isinstance(b, Literal)))
        return f"{left} {operator} {right}", precedence
