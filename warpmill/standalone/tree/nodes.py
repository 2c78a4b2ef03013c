"""Expressions, statements and functions.

Never change an expression or a statement: each works out what it reads and writes when it is made. They are not frozen
only because that would slow the making. Two expressions are equal if they are written alike, with the same variables.
Variables are not declared here: that is left to `writing/declarations.py`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, auto
from functools import cached_property
from operator import is_
from typing import Self

from warpmill.standalone.tree.types import VOID, Buffer, Type


class Passing(Enum):
    """How a parameter is passed."""

    VALUE = auto()
    # By reference, to be read and changed.
    REFERENCE = auto()
    # By reference, for one of several results.
    RESULT = auto()


Variables = frozenset["Variable"]
NONE: Variables = frozenset()


class Code:
    """What the passes ask of any expression or statement."""

    # The variables that it mentions, those whose values it may use, and those that it may change.
    variables: Variables
    reads: Variables
    writes: Variables
    # Whether it may read a cell of any array, and whether it may write where other threads can see.
    reads_memory: bool
    writes_memory: bool
    # All the expressions inside it, outermost first.
    inner_nodes: tuple[Expr, ...]
    # The lines of the Python that it came from. They are set only while `sources.py` records them.
    lines: frozenset[int] | None = None

    def in_place_of(self, old: Code) -> Self:
        """Take over the lines of what this replaces."""
        if old.lines is not None:
            self.lines = old.lines
        return self

    def _sum_up(self, expressions: tuple[Expr, ...]) -> None:
        """Take the answers from its expressions. A class that does something itself then adds to them."""
        variables = writes = NONE
        reads_memory = writes_memory = False
        nodes: tuple[Expr, ...] = ()
        for part in expressions:
            nodes += (part, *part.inner_nodes) if part.args else (part,)
            if not part.variables <= variables:
                variables = variables | part.variables if variables else part.variables
            if part.writes:
                writes |= part.writes
            reads_memory = reads_memory or part.reads_memory
            writes_memory = writes_memory or part.writes_memory
        self.variables, self.writes, self.inner_nodes = variables, writes, nodes
        # Only what a call overwrites is mentioned without being read.
        self.reads = NONE.union(*[part.reads for part in expressions]) if writes else variables
        self.reads_memory, self.writes_memory = reads_memory, writes_memory


@dataclass(eq=False)
class Expr(Code):
    type: Type
    args: tuple[Expr, ...] = ()

    def __post_init__(self) -> None:
        self._sum_up(self.args)
        self._hash: int | None = None

    @property
    def nodes(self) -> tuple[Expr, ...]:
        """This expression and all inside it. It is not stored, since only a garbage collection frees a cycle."""
        return (self, *self.inner_nodes)

    @property
    def _label(self) -> object:
        """What tells this expression from others of its class with the same type and arguments."""
        return None

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.__class__, self._label, self.args))
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Expr) or self.__class__ is not other.__class__:
            return False
        return self._label == other._label and self.args == other.args and self.type == other.type

    def with_args(self, args: Iterable[Expr]) -> Expr:
        """Return an expression like this one with other arguments, or this one itself if they are its own."""
        args = tuple(args)
        return self if all(map(is_, args, self.args)) else self._remade(args).in_place_of(self)

    def _remade(self, args: tuple[Expr, ...]) -> Expr:
        return self.__class__(self.type, args)

    @property
    def has_effects(self) -> bool:
        return self.writes_memory or bool(self.writes)


@dataclass(eq=False, kw_only=True)
class Variable(Expr):
    name: str
    # Whether the translator made it up, and so may remove it.
    is_temporary: bool = False
    passing: Passing = Passing.VALUE
    # In a gradient: the variable of which this holds one of the successive values.
    version_of: Variable | None = None

    __hash__, __eq__ = object.__hash__, object.__eq__

    def __post_init__(self) -> None:
        super().__post_init__()
        self.variables = self.reads = frozenset((self,))


@dataclass(eq=False, kw_only=True)
class Literal(Expr):
    value: float
    # Whether it is a bare Python number, which keeps all its digits when it is cast.
    is_bare: bool = False
    is_hexadecimal: bool = False

    @property
    def _label(self) -> object:
        return repr(self.value)


@dataclass(eq=False, kw_only=True)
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
        # The author may give another value to a name of the library's.
        return self.group, self.name, self.value


@dataclass(eq=False, kw_only=True)
class Operation(Expr):
    """One of C's operators, or "neg" for the unary minus and "?" for a choice.

    Two more exist until `passes/integers.py` replaces them: "//", and "wrap" for an index with its array's length.
    """

    operator: str

    @property
    def _label(self) -> object:
        return self.operator

    def _remade(self, args: tuple[Expr, ...]) -> Expr:
        return Operation(self.type, args, operator=self.operator)


@dataclass(eq=False, kw_only=True)
class Field(Expr):
    """A member of a struct, or the `p` or `q` of a transform."""

    name: str

    @property
    def _label(self) -> object:
        return self.name

    def _remade(self, args: tuple[Expr, ...]) -> Expr:
        return Field(self.type, args, name=self.name)


class Item(Expr):
    """A component of a vector or a row of a matrix. The arguments are the whole and the index."""


class Cell(Expr):
    """A cell of an array. The arguments are a pointer or a buffer, and the offset."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reads_memory = True


class Cast(Expr):
    """A number as another type."""


class Construct(Expr):
    """A vector, matrix, struct or buffer from its parts. Without parts it is all zeros."""


@dataclass(eq=False, kw_only=True)
class Atomic(Expr):
    """An atomic update, whose value is the old one. The arguments are the place and the operands."""

    # add, sub, min, max, and, or, xor, exch or cas
    kind: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self.writes_memory = True

    @property
    def _label(self) -> object:
        return self.kind

    def _remade(self, args: tuple[Expr, ...]) -> Expr:
        return Atomic(self.type, args, kind=self.kind)


@dataclass(eq=False, kw_only=True)
class Unknown(Expr):
    """A value of the forward pass that a gradient cannot compute again."""

    reason: str


@dataclass(eq=False, kw_only=True)
class Call(Expr):
    function: Function

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reads_memory |= self.function.reads_memory
        self.writes_memory |= self.function.writes_memory
        # The variables that the call overwrites without reading them.
        self.results = NONE
        if self.function.takes_references:
            self._note_references()

    def _note_references(self) -> None:
        self.reads = NONE
        for arg, param in zip(self.args, self.function.params, strict=True):
            if param.passing is Passing.RESULT and isinstance(arg, Variable):
                self.results |= arg.variables
            else:
                self.reads |= arg.reads
            if param.passing is not Passing.VALUE:
                root = root_variable(arg)
                self.writes |= root.variables if root else NONE
                self.writes_memory |= root is None

    @property
    def _label(self) -> object:
        return self.function

    def _remade(self, args: tuple[Expr, ...]) -> Expr:
        return Call(self.type, args, function=self.function)

    def passed(self, *ways: Passing) -> list[Expr]:
        return [arg for arg, param in zip(self.args, self.function.params, strict=True) if param.passing in ways]


def root_variable(place: Expr) -> Variable | None:
    """Return the variable that a place is part of, or None if it is in memory that others can see."""
    while not isinstance(place, Variable):
        if not (isinstance(place, (Field, Item)) or (isinstance(place, Cell) and _is_private(place.args[0].type))):
            return None
        place = place.args[0]
    return place


def _is_private(type_: Type) -> bool:
    return isinstance(type_, Buffer) and not type_.is_shared


@dataclass(eq=False)
class Statement(Code):
    def __post_init__(self) -> None:
        self._consist_of(())

    def _consist_of(self, expressions: tuple[Expr, ...], *blocks: Block) -> None:
        # Its own expressions, without those of the blocks inside it.
        self.expressions, self.blocks = expressions, blocks
        self.inner_statements: tuple[Statement, ...] = ()
        # The `break`, `continue` and `return` statements that leave it.
        self.exits: tuple[Statement, ...] = ()
        # The variables that a simple statement overwrites as a whole.
        self.overwrites = NONE
        self._sum_up(expressions)
        if blocks:
            self._add_up([statement for block in blocks for statement in block])

    def _add_up(self, parts: list[Statement]) -> None:
        """Add the answers of the statements in its blocks."""
        self.variables |= variables_of(parts)
        self.reads |= reads_of(parts)
        self.writes |= writes_of(parts)
        self.inner_nodes += tuple(nodes_of(parts))
        self.inner_statements = tuple(walk(parts))
        for part in parts:
            self.exits += part.exits
            self.reads_memory |= part.reads_memory
            self.writes_memory |= part.writes_memory

    @property
    def statements(self) -> tuple[Statement, ...]:
        """This statement and all that are inside it."""
        return (self, *self.inner_statements)

    def with_blocks(self, *blocks: Block) -> Statement:
        """Return a statement like this one with other blocks."""
        return self

    def mapped(self, on_expression: Callable[[Expr], Expr], on_block: Callable[[Block], Block]) -> Statement:
        """Put each of its expressions and blocks through a function. If none changes, return the statement itself."""
        return self


Block = tuple[Statement, ...]


def walk(block: Iterable[Statement]) -> list[Statement]:
    """List a block's statements with all that are inside them, in the order in which they are written."""
    found: list[Statement] = []
    for statement in block:
        found.append(statement)
        found += statement.inner_statements
    return found


def nodes_of(block: Iterable[Statement]) -> list[Expr]:
    found: list[Expr] = []
    for statement in block:
        found += statement.inner_nodes
    return found


def mentions_of(block: Iterable[Statement]) -> Counter[Variable]:
    """Count how often each variable is written out. They come in the order of their first mention."""
    return Counter([node for node in nodes_of(block) if isinstance(node, Variable)])


def uses_of(variable: Variable, block: Iterable[Statement]) -> int:
    """Count how often one variable is written out."""
    return len([node for each in block if variable in each.variables for node in each.inner_nodes if node is variable])


def reads_of(block: Iterable[Statement]) -> Variables:
    return NONE.union(*[statement.reads for statement in block])


def writes_of(block: Iterable[Statement]) -> Variables:
    return NONE.union(*[statement.writes for statement in block])


def variables_of(block: Iterable[Statement]) -> Variables:
    return NONE.union(*[statement.variables for statement in block])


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
    def takes_references(self) -> bool:
        return any(param.passing is not Passing.VALUE for param in self.params)

    @cached_property
    def reads_memory(self) -> bool:
        return any(statement.reads_memory for statement in self.body)

    @cached_property
    def writes_memory(self) -> bool:
        return self.has_hidden_effects or any(statement.writes_memory for statement in self.body)

    @cached_property
    def callees(self) -> tuple[Function, ...]:
        return tuple(dict.fromkeys(node.function for node in nodes_of(self.body) if isinstance(node, Call)))
