"""The typed program tree. Nodes are plain data: others build, measure and print them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from warpmill.generate.tree.intervals import ZERO, Interval
from warpmill.generate.tree.types import BOOL, OPAQUE, Precision, Type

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
NONE: frozenset[str] = frozenset()


class Expr(NamedTuple):
    """An expression and what is known of its value."""

    form: Form
    text: str
    args: tuple["Expr", ...]
    type: Type
    interval: Interval = ZERO
    # The variables that it reads.
    reads: frozenset[str] = NONE
    # The array cells that it depends on. Without any, it is the same in every thread.
    dependencies: frozenset[str] = NONE
    # Those of them that can each flip its sign. A condition on one not tested before can go both ways.
    sign_inputs: frozenset[str] = NONE


class Assign(NamedTuple):
    target: Expr
    operator: str
    value: Expr


class Comment(NamedTuple):
    """Without text, a blank line."""

    text: str = ""


class Do(NamedTuple):
    call: Expr


class Jump(NamedTuple):
    keyword: Literal["return", "break", "continue", "assert"]
    value: Expr | None = None


class Branch(NamedTuple):
    """An if/elif/else chain. The `else` arm has no condition."""

    arms: tuple[tuple[Expr | None, tuple["Statement", ...]], ...]


class For(NamedTuple):
    variable: str
    # The arguments of `range`; or one query, whose answers it takes.
    bounds: tuple[Expr, ...]
    body: tuple["Statement", ...]
    over_range: bool = True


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
    # On a line before it, if each parameter has a line.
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
    precision: Precision
    backward: bool
    call_spelling: bool
    annotate_returns: bool
    explicit_scalars: bool = False
    bare_constants: bool = False
    breaks_long_lines: bool = False
    # A signature longer than this gets a line for each parameter.
    signature_width: int = 120

    @property
    def double(self) -> bool:
        return self.precision == "float64"


@dataclass(frozen=True, kw_only=True)
class Program:
    # Module options that are set to False.
    switched_off: tuple[str, ...] = ()
    constants: tuple[tuple[str, Expr], ...]
    # Each with its members' names, which count from 0.
    enums: tuple[tuple[str, tuple[str, ...]], ...] = ()
    structs: tuple[tuple[Type, tuple[Param, ...]], ...]
    helpers: tuple[Function, ...]
    kernel: Function
    style: Style


def node(form: Form, text: str, args: tuple[Expr, ...], type_: Type, interval: Interval = ZERO) -> Expr:
    """A node that reads what its arguments read."""
    reads = dependencies = NONE
    for arg in args:
        reads |= arg.reads
        dependencies |= arg.dependencies
    return Expr(form, text, args, type_, interval, reads, dependencies)


def number(value: float, type_: Type) -> Expr:
    return Expr("number", repr(value), (), type_, Interval(value, value))


def word(text: str) -> Expr:
    return Expr("name", text, (), OPAQUE)


def type_value(type_: Type) -> Expr:
    """A type as an argument. It costs no operation, as a name does not."""
    return Expr("type", "", (), type_)


def call(name: str, *args: Expr, type_: Type = OPAQUE, interval: Interval = ZERO, **keywords: Expr) -> Expr:
    named = tuple(node("keyword", key, (value,), OPAQUE) for key, value in keywords.items())
    return node("call", name, args + named, type_, interval)


def group(*parts: Expr) -> Expr:
    return parts[0] if len(parts) == 1 else node("tuple", "", parts, OPAQUE)


def convert(value: Expr, type_: Type) -> Expr:
    return node("new", "", (value,), type_, value.interval)


def compare(left: Expr, operator: str, right: Expr) -> Expr:
    """Also for `and` and `or`."""
    return node("infix", operator, (left, right), BOOL)
