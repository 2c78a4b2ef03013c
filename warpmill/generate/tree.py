"""The program tree, as plain data, and functions that build its expressions."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from warpmill.generate.types import BOOL, OPAQUE, Precision, Type

Form = Literal[
    "name",
    "number",
    "type",
    "call",
    "new",
    "keyword",
    "tuple",
    "bracketed",
    "infix",
    "prefix",
    "index",
    "slice",
    "member",
    "choice",
]
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_BITS = ("&", "|", "^", "<<", ">>")
# The text of an `index` node that picks one world's part of an array. Later indices go into the same brackets.
VIEW = "view"


class Expr(NamedTuple):
    """An expression. `text` is its name, number, operator, callee or field, as its form requires."""

    form: Form
    text: str
    args: tuple["Expr", ...]
    type: Type


class Assign(NamedTuple):
    target: Expr
    operator: str
    value: Expr


class Comment(NamedTuple):
    """A comment, or a blank line if it has no text."""

    text: str = ""


class Do(NamedTuple):
    """A call whose result is not used."""

    call: Expr


class Jump(NamedTuple):
    keyword: Literal["return", "break", "continue", "assert"]
    value: Expr | None = None


class Branch(NamedTuple):
    """An if/elif/else chain. The `else` arm has no condition."""

    arms: tuple[tuple[Expr | None, tuple["Statement", ...]], ...]


class For(NamedTuple):
    variable: str
    # The arguments of `range`, or else the one query whose results the loop visits.
    bounds: tuple[Expr, ...]
    body: tuple["Statement", ...]
    over_range: bool


class While(NamedTuple):
    condition: Expr
    body: tuple["Statement", ...]


Statement = Assign | Comment | Do | Jump | Branch | For | While


class Param(NamedTuple):
    name: str
    type: Type
    # Dimensions of an array; 0 for a plain value.
    rank: int = 0
    indexed: bool = False
    # Printed above the parameter, if the signature has a line for each.
    comment: str = ""


@dataclass(frozen=True, kw_only=True)
class Function:
    name: str
    params: tuple[Param, ...]
    body: tuple[Statement, ...]
    returns: tuple[Type, ...] = ()
    docstring: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Style:
    """The choices that hold for a whole module. policies/chances.py has their odds."""

    precision: Precision
    backward: bool
    # Whether to write `wp.array(dtype=float)` for `wp.array[float]`.
    call_spelling: bool
    annotate_returns: bool
    # Whether to write `wp.float32` for `float`.
    explicit_scalars: bool
    # Whether to leave out `wp.constant`.
    bare_constants: bool
    # A signature longer than this gets a line for each parameter.
    signature_width: int


@dataclass(frozen=True, kw_only=True)
class Program:
    domain: str
    # Module options that are set to False.
    switched_off: tuple[str, ...]
    constants: tuple[tuple[str, Expr], ...]
    # Each enum's name, and the names of its members, which are numbered from 0.
    enums: tuple[tuple[str, tuple[str, ...]], ...]
    structs: tuple[tuple[Type, tuple[Param, ...]], ...]
    helpers: tuple[Function, ...]
    kernel: Function
    style: Style


def plain(form: Form, text: str, *args: Expr, type_: Type = OPAQUE) -> Expr:
    """Build an expression of any form, with no parentheses added."""
    return Expr(form, text, args, type_)


def infix(left: Expr, operator: str, right: Expr, type_: Type = OPAQUE) -> Expr:
    """Join two operands, adding parentheses for clarity around mixed bit operators and an `and` inside an `or`."""

    def clear(side: Expr) -> Expr:
        is_bits = operator in _BITS or side.text in _BITS
        mixed = side.form == "infix" and side.text != operator and (is_bits or (operator, side.text) == ("or", "and"))
        return plain("bracketed", "", side) if mixed else side

    return plain("infix", operator, clear(left), clear(right), type_=type_)


def compared(operand: Expr) -> Expr:
    """Put parentheses around a comparison that is itself compared, or Python would read the two as a chain."""
    return plain("bracketed", "", operand) if operand.form == "infix" and operand.text in _COMPARISONS else operand


def literal(value: float, type_: Type) -> Expr:
    typed = float(value) if type_.is_float else bool(value) if type_ is BOOL else int(value)
    return plain("number", repr(typed), type_=type_)


def word(text: str) -> Expr:
    """Build an expression that is printed as this very text."""
    return plain("name", text)


def type_value(type_: Type) -> Expr:
    """Build the name of a type used as a value, as in `dtype=wp.float64`."""
    return plain("type", "", type_=type_)


def group(*parts: Expr) -> Expr:
    """Build a tuple of several parts. A single part stays as it is."""
    return parts[0] if len(parts) == 1 else plain("tuple", "", *parts)
