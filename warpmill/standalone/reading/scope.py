"""What an expression can stand for while a function is read, and the state of that reading."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from warpmill.reference.language.meanings import Builtin
from warpmill.standalone.errors import NoFunctionError, UntranslatableError
from warpmill.standalone.passes.inlining import is_trivial, spoils
from warpmill.standalone.tree.building import constant_value
from warpmill.standalone.tree.nodes import Expr, Literal, Statement, Variable
from warpmill.standalone.tree.statements import Assign
from warpmill.standalone.tree.temporaries import temporary
from warpmill.standalone.tree.types import Buffer, Pointer, Struct, Tensor, Type


@dataclass(frozen=True)
class View:
    """An array, or the part of one that indices and slices select."""

    pointer: Expr
    lengths: tuple[Expr, ...]
    # In cells, if they are not contiguous.
    strides: tuple[Expr, ...] | None = None

    @property
    def cell(self) -> Tensor | Struct:
        assert isinstance(self.pointer.type, Pointer | Buffer)
        return self.pointer.type.cell


@dataclass(frozen=True)
class Group:
    """A tuple."""

    items: tuple[Value, ...]
    # The name of the constant that it is.
    name: str | None = None


@dataclass(frozen=True)
class Static:
    """A type, a function or a string. It is known before the launch, and leaves no trace in the code."""

    meaning: object


class Container(ABC):
    """A value that says itself what Python's syntax does with it. A tile is one."""

    @abstractmethod
    def attribute(self, name: str) -> Value: ...

    @abstractmethod
    def select(self, scope: Scope, keys: Sequence[Expr | tuple[Expr | None, ...]]) -> Value:
        """Index it. A slice is given as its start, stop and step."""

    @abstractmethod
    def bound(self, scope: Scope, name: str) -> Value:
        """Return what a variable stands for once this is assigned to it."""

    @abstractmethod
    def store(self, scope: Scope, value: Value) -> None:
        """Overwrite its cells."""


Value = Expr | View | Group | Static | Container
NOTHING = Static(None)


def parts_of(value: Value) -> list[Expr]:
    """List the expressions that make up a value, as they are passed to a function."""
    match value:
        case View(strides=None):
            return [value.pointer, *value.lengths]
        case View():
            raise NoFunctionError("a strided view that is passed to a helper")
        case Group(items=items):
            return [part for item in items for part in parts_of(item)]
    return [value] if isinstance(value, Expr) else []


def map_parts(value: Value, change: Callable[[Expr], Expr]) -> Value:
    match value:
        case View(pointer, lengths, strides):
            return View(change(pointer), tuple(map(change, lengths)), strides and tuple(map(change, strides)))
        case Group(items=items):
            return Group(tuple(map_parts(item, change) for item in items), value.name)
    return change(value) if isinstance(value, Expr) else value


def expression(value: Value) -> Expr:
    if not isinstance(value, Expr):
        raise UntranslatableError(f"a {type(value).__name__.lower()} where a number or a vector is needed")
    return value


class Source(Protocol):
    """Where a function comes from: the author's module, or the library."""

    @property
    def is_library(self) -> bool: ...

    def static(self, node: ast.expr, known: Mapping[str, object], scope: Scope) -> Value:
        """Evaluate a global name, or an expression inside `wp.static`."""

    def call(self, function: object, args: Sequence[Value], keywords: Mapping[str, Value], scope: Scope) -> Value:
        """Call a helper or a function of the library."""

    def overloaded_operator(self, name: str, args: Sequence[Value]) -> object | None:
        """Return the helper that overloads an operator for these arguments, if there is one."""

    def comments_around(self, node: ast.stmt) -> tuple[list[Statement], list[Statement]]:
        """Return the comments and blank lines that go before a statement, and those that go after it."""


@dataclass(eq=False)
class Scope:
    source: Source
    # Passed in, since the modules that evaluate each kind of expression call back for its parts.
    evaluator: Callable[[Scope, ast.expr], Value]
    bindings: dict[str, Value] = field(default_factory=dict)
    # The indices that `wp.tid()` gives.
    thread: tuple[Variable, ...] = ()
    # The variables that were last assigned a literal. Warp takes those where it needs a constant.
    literals: dict[Variable, Literal] = field(default_factory=dict)
    # In a custom gradient, what `wp.adjoint[x]` stands for.
    adjoint: Callable[[Value], Value] | None = None
    # What each saved value was read from, which a parameter that is passed by reference needs instead.
    saved_from: dict[Expr, Expr] = field(default_factory=dict)
    _variables: dict[tuple[str, Type], Variable] = field(default_factory=dict)
    _block: list[Statement] = field(default_factory=list)
    _outer_blocks: list[list[Statement]] = field(default_factory=list)

    def value(self, node: ast.expr) -> Value:
        return self.evaluator(self, node)

    def expression(self, node: ast.expr) -> Expr:
        return expression(self.value(node))

    def builtin(self, name: str, *args: Value) -> Value:
        """Call a builtin of the library, or of tiles."""
        return self.source.call(Builtin(name), args, {}, self)

    def values(self, nodes: Iterable[ast.expr]) -> list[Value]:
        """Evaluate expressions from left to right. An earlier value is saved if a later one's effects may change it."""
        start = len(self._block)
        evaluated = [(self.evaluator(self, node), len(self._block)) for node in nodes]
        if len(self._block) == start:
            return [value for value, _ in evaluated]
        return [self._saved(value, position) for value, position in reversed(evaluated)][::-1]

    def _saved(self, value: Value, position: int) -> Value:
        later = self._block[position:]

        def saved(part: Expr) -> Expr:
            if isinstance(part.type, Buffer) or not any(spoils(statement, part) for statement in later):
                return part
            self._block.insert(position, Assign(variable := temporary(part), part))
            self.saved_from[variable] = part
            return variable

        return map_parts(value, saved) if later else value

    def variable(self, name: str, type_: Type, is_temporary: bool = False) -> Variable:
        """Return the variable for a name. Python lets one name hold two types in turn, which are then two variables."""
        if (name, type_) not in self._variables:
            self.declare(Variable(type_, name=name, is_temporary=is_temporary))
        return self._variables[name, type_]

    def declare(self, variable: Variable) -> Variable:
        self._variables[variable.name, variable.type] = variable
        return variable

    @property
    def block(self) -> list[Statement]:
        """The statements that have been emitted into the innermost open block."""
        return self._block

    def is_inside(self, block: list[Statement]) -> bool:
        return any(block is each for each in (*self._outer_blocks, self._block))

    def emit(self, *statements: Statement) -> None:
        self._block.extend(statements)

    def named(self, value: Expr, name: str | None = None) -> Variable:
        """Compute a value into a new temporary."""
        self.emit(Assign(variable := temporary(value, name), value))
        return variable

    def reusable(self, value: Expr) -> Expr:
        """Return an expression for this value that may be written several times."""
        return value if is_trivial(value) else self.named(value)

    @contextmanager
    def nested(self) -> Iterator[list[Statement]]:
        """Collect the statements that are emitted inside a `with` block in a list of their own."""
        self._outer_blocks.append(self._block)
        self._block = []
        try:
            yield self._block
        finally:
            self._block = self._outer_blocks.pop()

    def whole_number(self, value: Value) -> int:
        """Return an integer that must be known before the launch, such as the length of a vector."""
        known = self.literals.get(value, value) if isinstance(value, Variable) else value
        number = constant_value(known) if isinstance(known, Expr) else None
        if not isinstance(number, int):
            raise UntranslatableError("a size or an index that must be constant, and is not")
        return number
