"""Which arrays a function reads and writes, directly, through a local pointer, or in the functions that it calls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

from warpmill.standalone.tree.nodes import (
    Atomic,
    Block,
    Call,
    Cell,
    Construct,
    Expr,
    Field,
    Function,
    Item,
    Operation,
    Passing,
    Statement,
    Variable,
    walk,
)
from warpmill.standalone.tree.statements import Assign
from warpmill.standalone.tree.types import Pointer, Struct, has_pointers


class Storage(NamedTuple):
    """An array: a variable that points to it, or that is a struct with a pointer at these fields."""

    variable: Variable
    fields: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ".".join((self.variable.name, *self.fields))


@dataclass
class Accesses:
    read: set[Storage] = field(default_factory=set)
    written: set[Storage] = field(default_factory=set)
    # The pointers that are put in a struct, whose own are never const.
    kept: set[Storage] = field(default_factory=set)


def cell_of(place: Expr) -> Cell | None:
    """Return the array's cell that a place is, or is part of."""
    while isinstance(place, Field | Item):
        place = place.args[0]
    return place if isinstance(place, Cell) else None


class _Pointers:
    """What the pointers of one block may point into."""

    def __init__(self, block: Block) -> None:
        self._assigned: dict[Variable, list[Expr]] = defaultdict(list)
        for statement in walk(block):
            if isinstance(statement, Assign) and statement.defined and has_pointers(statement.target.type):
                self._assigned[statement.defined].append(statement.value)

    def targets(self, pointer: Expr, fields: tuple[str, ...] = (), seen: tuple[Expr, ...] = ()) -> Iterator[Storage]:
        if isinstance(pointer, Field):
            yield from self.targets(pointer.args[0], (pointer.name, *fields), seen)
        elif isinstance(pointer, Operation):
            for arg in pointer.args[1:] if pointer.operator == "?" else pointer.args[:1]:
                yield from self.targets(arg, fields, seen)
        elif isinstance(pointer, Variable) and pointer not in seen:
            yield Storage(pointer, fields)
            for value in self._assigned.get(pointer, ()):
                yield from self.targets(value, fields, (*seen, pointer))


class _Finder:
    def __init__(self, context: Block) -> None:
        self._targets, self.found = _Pointers(context).targets, Accesses()

    def statement(self, statement: Statement) -> None:
        if isinstance(statement, Assign):
            self._store(statement.target)
            if isinstance(statement.target, Field) and isinstance(statement.target.type, Pointer):
                self.found.kept.update(self._targets(statement.value))
        self._visit([statement.value] if isinstance(statement, Assign) else statement.expressions)

    def _store(self, place: Expr) -> None:
        if stored := cell_of(place):
            self.found.written.update(self._targets(stored.args[0]))
            self._visit(stored.args[1:])

    def _visit(self, values: Iterable[Expr]) -> None:
        for value in values:
            if not value.args:
                continue
            if isinstance(value, Cell):
                self.found.read.update(self._targets(value.args[0]))
            elif isinstance(value, Call):
                self._call(value)
            elif isinstance(value, Construct) and isinstance(value.type, Struct):
                self.found.kept.update(target for arg in value.args for target in self._targets(arg))
            elif isinstance(value, Atomic):
                self._store(value.args[0])
            self._visit(value.args[1:] if isinstance(value, Atomic) else value.args)

    def _call(self, call: Call) -> None:
        for place in call.passed(Passing.REFERENCE, Passing.RESULT) if call.function.takes_references else ():
            self._store(place)
        found, inner = self.found, accesses_of(call.function)
        for own, theirs in ((found.read, inner.read), (found.written, inner.written), (found.kept, inner.kept)):
            for variable, fields in theirs:
                if variable in call.function.params:
                    own.update(self._targets(call.args[call.function.params.index(variable)], fields))


def accesses_in(block: Block, context: Block | None = None) -> Accesses:
    """Find the arrays that a block touches. `context` is the whole function, where its pointers are assigned."""
    finder = _Finder(context or block)
    for statement in walk(block):
        finder.statement(statement)
    return finder.found


_OF_FUNCTIONS = WeakKeyDictionary[Function, Accesses]()


def accesses_of(function: Function) -> Accesses:
    if (found := _OF_FUNCTIONS.get(function)) is None:
        found = _OF_FUNCTIONS[function] = accesses_in(function.body)
    return found
