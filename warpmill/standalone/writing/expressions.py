"""Write expressions, with only the parentheses and casts that C++ needs or that a compiler would warn without."""

import math
from enum import IntEnum, auto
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


class Precedence(IntEnum):
    CHOICE = auto()
    OR = auto()
    AND = auto()
    BITS = auto()
    COMPARISON = auto()
    SHIFT = auto()
    SUM = auto()
    PRODUCT = auto()
    PREFIX = auto()
    POSTFIX = auto()


_BINARY = {
    "||": Precedence.OR,
    "&&": Precedence.AND,
    **dict.fromkeys("&|^", Precedence.BITS),
    **dict.fromkeys(COMPARISONS, Precedence.COMPARISON),
    **dict.fromkeys(("<<", ">>"), Precedence.SHIFT),
    **dict.fromkeys("+-", Precedence.SUM),
    **dict.fromkeys("*/%", Precedence.PRODUCT),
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
    if (
        isinstance(value, Call)
        and value.function.name.startswith("operator")
        and not value.function.name.isidentifier()
    ):
        symbol = value.function.name.removeprefix("operator")
        return "neg" if symbol == "-" and len(value.args) == 1 else symbol
    return value.operator if isinstance(value, Operation) else None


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


def _literal(literal: Literal, is_converted: bool) -> _Written:
    type_, value = tensor(literal.type), literal.value
    if type_ == BOOL:
        return str(bool(value)).lower(), Precedence.POSTFIX
    if is_narrow_float(type_):
        return f"{name_of_tensor(type_)}({_float(value, FLOAT)})", Precedence.POSTFIX
    if type_.is_float:
        text = _float(value, type_)
    else:
        limits, suffix = np.iinfo(type_.dtype), _SUFFIXES.get(type_.dtype.name, "")
        # As in Warp, a bare integer that is too large wraps around.
        value = (int(value) - limits.min) % 2**limits.bits + limits.min
        if value == limits.min < -(2**15):
            return f"{value + 1}{suffix} - 1", Precedence.SUM
        text = (f"0x{value:X}" if literal.is_hexadecimal and value >= 0 else str(value)) + suffix
        text = f"({name_of_tensor(type_)}){text}" if is_narrow_integer(type_) and not is_converted else text
    return text, Precedence.PREFIX if text[0] in "-(" else Precedence.POSTFIX


class ExpressionWriter:
    def __init__(self, names: Names) -> None:
        self._names = names

    def text(self, value: Expr, least: Precedence = Precedence.CHOICE, is_converted: bool = False) -> str:
        """Write a value where an operator that binds less than `least` needs parentheses.

        `is_converted` says that it may be left an `int`, since it will be cut to its own narrower type anyway.
        """
        text, precedence = self._written(value, is_converted)
        return f"({text})" if precedence < least else text

    def initializer(self, value: Expr) -> str:
        """Write a value whose type is known from what it is assigned to."""
        if isinstance(value, Construct) and not isinstance(value.type, Pointer):
            return self._braced(value)
        return self.text(value, is_converted=True)

    def condition(self, value: Expr, least: Precedence = Precedence.CHOICE) -> str:
        return self.text(value.args[0] if isinstance(value, Cast) and value.type == BOOL else value, least)

    def _braced(self, value: Construct) -> str:
        parts = value.args
        if (
            isinstance(value.type, Tensor)
            and value.type.kind == "mat"
            and all(isinstance(row, Construct) and row.args for row in parts)
        ):
            parts = tuple(number for row in parts for number in row.args)
        return "{" + ", ".join(self.text(part, is_converted=isinstance(part, Literal)) for part in parts) + "}"

    def _written(self, value: Expr, is_converted: bool) -> _Written:
        names, postfix = self._names, Precedence.POSTFIX
        if operator := operator_of(value):
            text, precedence = self._operation(operator, value)
            is_widened = is_narrow_integer(value.type) or (value.type == BOOL and operator in _WRAPPING)
            if is_widened and operator != "?" and not is_converted:
                inner = text if precedence >= Precedence.PREFIX else f"({text})"
                return f"({names.of_type(value.type)}){inner}", Precedence.PREFIX
            return text, precedence
        match value:
            case Variable():
                return names.of_variable(value), postfix
            case Constant():
                return names.of_constant(value), postfix
            case Literal():
                return _literal(value, is_converted)
            case Field(name=name, args=(owner,)):
                return f"{self.text(owner, postfix)}.{member_name(name)}", postfix
            case Item(args=(owner, Literal(value=index))) if is_named_component(value):
                return f"{self.text(owner, postfix)}.{'xyzw'[int(index)]}", postfix
            case Item(args=(owner, index)) | Cell(args=(owner, index)):
                return f"{self.text(owner, postfix)}[{self.text(index)}]", postfix
            case Construct(type=Pointer()):
                return "nullptr", postfix
            case Construct():
                return names.of_type(value.type) + self._braced(value), postfix
            case Cast():
                return self._cast(value)
            case Call(function=function, args=args):
                return f"{names.of_function(function)}({', '.join(map(self.text, args))})", postfix
        raise TypeError(f"{type(value).__name__} cannot be written")

    def _cast(self, cast: Cast) -> _Written:
        (inner,), name = cast.args, self._names.of_type(cast.type)
        if inner.type == cast.type:
            return self._written(inner, False)
        if is_narrow_float(cast.type):
            return f"{name}({self.text(inner)})", Precedence.POSTFIX
        return f"({name}){self.text(inner, Precedence.PREFIX)}", Precedence.PREFIX

    def _operation(self, operator: str, value: Expr) -> _Written:
        args, wraps = value.args, isinstance(value, Operation) and operator in _WRAPPING
        if operator == "?":
            test, chosen = self.condition(args[0], Precedence.OR), self.text(args[1], Precedence.OR)
            return f"{test} ? {chosen} : {self.text(args[2])}", Precedence.CHOICE
        if operator == "!":
            return f"!{self.condition(args[0], Precedence.PREFIX)}", Precedence.PREFIX
        if operator in _PREFIXES:
            # In floats, -(a * b) is (-a) * b to the last bit.
            is_product = operator == "neg" and operator_of(args[0]) in ("*", "/") and tensor(value.type).is_float
            text = self.text(args[0], Precedence.PRODUCT if is_product else Precedence.PREFIX, wraps)
            if text.startswith("-"):
                return f"{_PREFIXES[operator]}({text})", Precedence.PREFIX
            return _PREFIXES[operator] + text, Precedence.PRODUCT if is_product else Precedence.PREFIX
        if operator not in _BINARY:
            return f"{self.text(args[0])} {operator} {self.text(args[1])}", Precedence.CHOICE
        precedence = _BINARY[operator]
        if precedence <= Precedence.AND:
            left, right = (
                self.condition(arg, precedence if operator_of(arg) == operator else Precedence.COMPARISON)
                for arg in args
            )
            return f"{left} {operator} {right}", precedence
        tighter = Precedence(precedence + 1)
        if precedence in (Precedence.BITS, Precedence.SHIFT):
            tighter = Precedence.PREFIX
        first = (
            precedence
            if precedence >= Precedence.SUM or (operator_of(args[0]) == operator and operator in "&|^")
            else tighter
        )
        if operator == "*" and operator_of(args[0]) in ("%", "/") and is_integer(value.type):
            first = tighter
        left, right = (
            self.text(arg, least, wraps or (isinstance(arg, Literal) and isinstance(value, Operation)))
            for arg, least in zip(args, (first, tighter), strict=True)
        )
        return f"{left} {operator} {right}", precedence
