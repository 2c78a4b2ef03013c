"""Expressions, statements and functions.

Expressions and statements never change. Two expressions are equal if they are written alike, with the same variables.
Variables are not declared here: that is left to `writing/declarations.py`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Self

from warpmill.standalone.tree.types import VOID, Buffer, Type


class Passing(Enum):
    """How a parameter is passed."""

    VALUE = auto()
    # By reference, to be read and changed.
    REFERENCE = auto()
    # By reference, for one of several results.
    RESULT = auto()


def _union(sets: Iterable[Variables]) -> Variables:
    return frozenset().union(*sets)


@dataclass(frozen=True, eq=False)
class Expr:
    type: Type
    args: tuple[Expr, ...] = ()
    # The lines of the Python that it came from. Only `sources.py` sets and reads them.
    lines: frozenset[int] | None = field(default=None, kw_only=True)

    @property
    def _label(self) -> object:
        """What tells this expression from others of its class with the same type and arguments."""
        return None

    @cached_property
    def _hash(self) -> int:
        return hash((self.__class__, self._label, self.args))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Expr) or self.__class__ is not other.__class__ or self._hash != other._hash:
            return False
        return self is other or (self._label, self.args, self.type) == (other._label, other.args, other.type)

    def with_args(self, args: Iterable[Expr]) -> Self:
        args = tuple(args)
        return self if all(new is old for new, old in zip(args, self.args, strict=True)) else replace(self, args=args)

    @cached_property
    def nodes(self) -> tuple[Expr, ...]:
        """This expression and all that are inside it, outermost first."""
        return (self, *(node for arg in self.args for node in arg.nodes))

    @cached_property
    def variables(self) -> Variables:
        return _union(arg.variables for arg in self.args)

    @cached_property
    def reads(self) -> Variables:
        return _union(arg.reads for arg in self.args)

    @cached_property
    def writes(self) -> Variables:
        return _union(arg.writes for arg in self.args)

    @cached_property
    def reads_memory(self) -> bool:
        return any(arg.reads_memory for arg in self.args)

    @cached_property
    def writes_memory(self) -> bool:
        return any(arg.writes_memory for arg in self.args)

    @property
    def has_effects(self) -> bool:
        return self.writes_memory or bool(self.writes)


@dataclass(frozen=True, eq=False, kw_only=True)
class Variable(Expr):
    name: str
    # Whether the translator made it up, and so may remove it.
    is_temporary: bool = False
    passing: Passing = Passing.VALUE
    # In a gradient: the variable of which this holds one of the successive values.
    version_of: Variable | None = None

    __hash__, __eq__ = object.__hash__, object.__eq__

    @cached_property
    def variables(self) -> Variables:
        return frozenset([self])

    @cached_property
    def reads(self) -> Variables:
        return self.variables


Variables = frozenset[Variable]


@dataclass(frozen=True, eq=False, kw_only=True)
class Literal(Expr):
    value: float
    # Whether it is a bare Python number, which keeps all its digits when it is cast.
    is_bare: bool = False
    is_hexadecimal: bool = False

    @property
    def _label(self) -> object:
        return repr(self.value)


@dataclass(frozen=True, eq=False, kw_only=True)
class Constant(Expr):
    """A named constant. One without a value is built into CUDA, as `threadIdx.x` is."""

    name: str
    value: Expr | None = None
    # The enumeration that it is a member of.
    group: str | None = None
    is_authors: bool = False
    comments: tuple[str, ...] = ()

    @property
    def _label(self) -> object:
        return self.group, self.name


@dataclass(frozen=True, eq=False, kw_only=True)
class Operation(Expr):
    """One of C's operators, or "neg" for the unary minus and "?" for a choice.

    Two more exist until `passes/integers.py` replaces them: "//", and "wrap" for an index with its array's length.
    """

    operator: str

    @property
    def _label(self) -> object:
        return self.operator


@dataclass(frozen=True, eq=False, kw_only=True)
class Field(Expr):
    """A member of a struct, or the `p` or `q` of a transform."""

    name: str

    @property
    def _label(self) -> object:
        return self.name


class Item(Expr):
    """A component of a vector or a row of a matrix. The arguments are the whole and the index."""


class Cell(Expr):
    """A cell of an array. The arguments are a pointer or a buffer, and the offset."""

    @cached_property
    def reads_memory(self) -> bool:
        return True


class Cast(Expr):
    """A number as another type."""


class Construct(Expr):
    """A vector, matrix, struct or buffer from its parts. Without parts it is all zeros."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Atomic(Expr):
    """An atomic update, whose value is the old one. The arguments are the place and the operands."""

    # add, sub, min, max, and, or, xor, exch or cas
    kind: str

    @property
    def _label(self) -> object:
        return self.kind

    @cached_property
    def writes_memory(self) -> bool:
        return True


@dataclass(frozen=True, eq=False, kw_only=True)
class Unknown(Expr):
    """A value of the forward pass that a gradient cannot compute again."""

    reason: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Call(Expr):
    function: Function

    @property
    def _label(self) -> object:
        return self.function

    def passed(self, *ways: Passing) -> list[Expr]:
        return [arg for arg, param in zip(self.args, self.function.params, strict=True) if param.passing in ways]

    @cached_property
    def results(self) -> Variables:
        """The variables that the call overwrites without reading them."""
        return frozenset(arg for arg in self.passed(Passing.RESULT) if isinstance(arg, Variable))

    @cached_property
    def reads(self) -> Variables:
        places = (arg for arg in self.passed(Passing.RESULT) if not isinstance(arg, Variable))
        return _union(arg.reads for arg in (*self.passed(Passing.VALUE, Passing.REFERENCE), *places))

    @cached_property
    def writes(self) -> Variables:
        roots = map(root_variable, self.passed(Passing.REFERENCE, Passing.RESULT))
        return _union(arg.writes for arg in self.args) | {root for root in roots if root}

    @cached_property
    def reads_memory(self) -> bool:
        return self.function.reads_memory or any(arg.reads_memory for arg in self.args)

    @cached_property
    def writes_memory(self) -> bool:
        to_cells = any(root_variable(arg) is None for arg in self.passed(Passing.REFERENCE, Passing.RESULT))
        return to_cells or self.function.writes_memory or any(arg.writes_memory for arg in self.args)


def root_variable(place: Expr) -> Variable | None:
    """Return the variable that a place is part of, or None if it is in memory that others can see."""
    while isinstance(place, Field | Item) or (isinstance(place, Cell) and _is_private(place.args[0].type)):
        place = place.args[0]
    return place if isinstance(place, Variable) else None


def _is_private(type_: Type) -> bool:
    return isinstance(type_, Buffer) and not type_.is_shared


@dataclass(frozen=True, eq=False)
class Statement:
    # As an expression's.
    lines: frozenset[int] | None = field(default=None, kw_only=True)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        """Its own expressions, without those of the blocks inside it."""
        return ()

    @property
    def blocks(self) -> tuple[Block, ...]:
        return ()

    def mapped(self, on_expression: Callable[[Expr], Expr], on_block: Callable[[Block], Block]) -> Statement:
        """Return a statement like this, with each of its expressions and blocks put through a function."""
        return self

    @cached_property
    def statements(self) -> tuple[Statement, ...]:
        """This statement and all that are inside it."""
        return (self, *(inner for block in self.blocks for inner in walk(block)))

    @cached_property
    def variables(self) -> Variables:
        return _union(part.variables for part in self._parts)

    @cached_property
    def reads(self) -> Variables:
        return _union(part.reads for part in self._parts)

    @cached_property
    def writes(self) -> Variables:
        return _union(part.writes for part in self._parts)

    @cached_property
    def reads_memory(self) -> bool:
        return any(part.reads_memory for part in self._parts)

    @cached_property
    def writes_memory(self) -> bool:
        return any(part.writes_memory for part in self._parts)

    @property
    def _parts(self) -> tuple[Expr | Statement, ...]:
        return (*self.expressions, *(statement for block in self.blocks for statement in block))


Block = tuple[Statement, ...]


def walk(block: Iterable[Statement]) -> Iterator[Statement]:
    return (inner for statement in block for inner in statement.statements)


def nodes_of(block: Iterable[Statement]) -> Iterator[Expr]:
    return (node for statement in walk(block) for expression in statement.expressions for node in expression.nodes)


def mentions_of(block: Iterable[Statement]) -> Counter[Variable]:
    """Count how often each variable is written out. They come in the order of their first mention."""
    return Counter(node for node in nodes_of(block) if isinstance(node, Variable))


def reads_of(block: Iterable[Statement]) -> Variables:
    return _union(statement.reads for statement in block)


def writes_of(block: Iterable[Statement]) -> Variables:
    return _union(statement.writes for statement in block)


def variables_of(block: Iterable[Statement]) -> Variables:
    return _union(statement.variables for statement in block)


class Origin(Enum):
    AUTHOR = auto()
    LIBRARY = auto()


@dataclass(frozen=True, kw_only=True)
class ClosedForm:
    """A function's gradient as one formula for each parameter that has one."""

    # What stands in the formulas for the function's results, and for their gradients.
    results: tuple[Variable, ...]
    seeds: tuple[Variable, ...]
    formulas: dict[Variable, Expr]


@dataclass(frozen=True, kw_only=True)
class CustomGradient:
    """The gradient that an author wrote for a helper. It takes the helper's arguments, then its results' gradients."""

    function: Function
    # By parameter, the variables that `wp.adjoint[...]` stands for: the gradient of its numbers, and of its arrays.
    adjoints: dict[Variable, Variable]
    arrays: dict[Variable, Variable]


@dataclass(eq=False)
class Function:
    """A kernel, a helper or a function of the library, for arguments of certain types."""

    name: str
    params: tuple[Variable, ...]
    result: Type = VOID
    body: Block = ()
    _: KW_ONLY
    origin: Origin = Origin.AUTHOR
    comments: tuple[str, ...] = ()
    # By the name of a target that has this function built in, what it is called there.
    built_in: dict[str, str] = field(default_factory=dict)
    # C++ for its body, if the tree cannot express that, and the functions that this text calls.
    native: str | None = None
    native_calls: tuple[Function, ...] = ()
    # The whole definition of a template, with `@` for the qualifiers.
    text: str | None = None
    # Whether it must never be moved or removed, as a barrier must not.
    has_hidden_effects: bool = False
    # For a tile kernel on a GPU: the threads of the block that it gets for each index.
    block_size: int | None = None
    # Both are read only when a gradient needs them. Without the first, the gradient is derived from the body.
    read_gradient: Callable[[], ClosedForm | CustomGradient] | None = None
    read_replay: Callable[[], Function] | None = None

    @cached_property
    def reads_memory(self) -> bool:
        return any(statement.reads_memory for statement in self.body)

    @cached_property
    def writes_memory(self) -> bool:
        return self.has_hidden_effects or any(statement.writes_memory for statement in self.body)

    @cached_property
    def callees(self) -> tuple[Function, ...]:
        return tuple(dict.fromkeys(node.function for node in nodes_of(self.body) if isinstance(node, Call)))
