"""Which arrays a function reads and writes, directly, through a local pointer, or in the functions that it calls."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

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


def accesses_in(block: Block, context: Block | None = None) -> Accesses:
    """Find the arrays that a block touches. `context` is the whole function, where its pointers are assigned."""
    pointers, found = _Pointers(context or block), Accesses()

    def note_store(place: Expr) -> None:
        if stored := cell_of(place):
            found.written.update(pointers.targets(stored.args[0]))
            visit(stored.args[1])

    def visit(value: Expr) -> None:
        match value:
            case Cell(args=(pointer, _)):
                found.read.update(pointers.targets(pointer))
            case Atomic(args=(place, *operands)):
                note_store(place)
                for operand in operands:
                    visit(operand)
                return
            case Construct(type=Struct()):
                found.kept.update(target for arg in value.args for target in pointers.targets(arg))
            case Call(function=function):
                for place in value.passed(Passing.REFERENCE, Passing.RESULT):
                    note_store(place)
                given, inner = dict(zip(function.params, value.args, strict=True)), accesses_of(function)
                for own, theirs in ((found.read, inner.read), (found.written, inner.written), (found.kept, inner.kept)):
                    outer = (each for each in theirs if each.variable in given)
                    own.update(
                        target for each in outer for target in pointers.targets(given[each.variable], each.fields)
                    )
        for arg in value.args:
            visit(arg)

    for statement in walk(block):
        if isinstance(statement, Assign):
            note_store(statement.target)
            if isinstance(statement.target, Field) and isinstance(statement.target.type, Pointer):
                found.kept.update(pointers.targets(statement.value))
        for value in [statement.value] if isinstance(statement, Assign) else statement.expressions:
            visit(value)
    return found


@lru_cache(maxsize=256)
def accesses_of(function: Function) -> Accesses:
    return accesses_in(function.body)
