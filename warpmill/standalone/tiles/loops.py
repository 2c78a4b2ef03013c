"""Emit the loops and branches that tile builtins are made of."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import TypeGuard

from warpmill.standalone.reading.scope import Scope
from warpmill.standalone.tree.building import binary, constant_value, integer, product_of, sum_of_integers
from warpmill.standalone.tree.nodes import Expr, Statement, Variable, writes_of
from warpmill.standalone.tree.statements import For, If
from warpmill.standalone.tree.types import INT, Buffer, Type
from warpmill.standalone.writing.launch import BLOCK_SIZE, THREAD

Shape = tuple[Expr, ...]
ZERO: Expr = integer(0)
ONE: Expr = integer(1)
TWO: Expr = integer(2)
IS_FIRST_THREAD = binary("==", THREAD, ZERO)


def number(length: Expr) -> int:
    known = constant_value(length)
    assert isinstance(known, int)
    return known


def numbers(shape: Shape) -> tuple[int, ...]:
    return tuple(map(number, shape))


def is_tile_storage(type_: Type) -> TypeGuard[Buffer]:
    return isinstance(type_, Buffer) and type_.length is not None


def is_spread(statement: Statement) -> TypeGuard[For]:
    """Tell whether this is a loop whose iterations are spread over the block's threads."""
    return isinstance(statement, For) and statement.step == BLOCK_SIZE


def is_for_first_thread(statement: Statement) -> TypeGuard[If]:
    return isinstance(statement, If) and statement.test == IS_FIRST_THREAD


@dataclass(frozen=True)
class Position:
    """One cell of a shape, counted in row-major order."""

    flat: Expr
    shape: Shape

    @property
    def indices(self) -> Shape:
        return tuple(map(self._index, range(len(self.shape))))

    def _index(self, axis: int) -> Expr:
        lengths = numbers(self.shape)
        if lengths[axis] == 1 or self.flat == ZERO:
            return ZERO
        inner = product_of(self.shape[axis + 1 :])
        index = self.flat if number(inner) == 1 else binary("/", self.flat, inner)
        return index if math.prod(lengths[:axis]) == 1 else binary("%", index, self.shape[axis])


@contextmanager
def spread(scope: Scope, name: str, start: Expr, stop: Expr) -> Iterator[Variable]:
    """Open a loop in which neighbouring threads take neighbouring indices."""
    with scope.nested() as body:
        yield (index := Variable(INT, name=name))
    first = sum_of_integers(start, THREAD)
    scope.emit(For(binary("<", index, stop), tuple(body), counter=index, start=first, step=BLOCK_SIZE))


@contextmanager
def each_cell(scope: Scope, shape: Shape) -> Iterator[Position]:
    """Open a loop over a shape's cells. Every thread computes a lone cell, unless that is stored to memory."""
    if number(product_of(shape)) > 1:
        with spread(scope, "idx", ZERO, product_of(shape)) as index:
            yield Position(index, shape)
        return
    with scope.nested() as body:
        yield Position(ZERO, shape)
    stores = any(each.writes_memory for each in body) or any(is_tile_storage(each.type) for each in writes_of(body))
    scope.emit(*([If(IS_FIRST_THREAD, tuple(body))] if stores else body))


@contextmanager
def serial(
    scope: Scope, name: str, start: Expr, comparison: str, bound: Expr, operator: str = "+"
) -> Iterator[Variable]:
    """Open an ordinary loop. Its counter goes up or down by one, or is doubled or halved."""
    with scope.nested() as body:
        yield (index := Variable(INT, name=name))
    step = {"+": ONE, "-": integer(-1)}.get(operator, TWO)
    test, operator = binary(comparison, index, bound), operator.replace("-", "+")
    scope.emit(For(test, tuple(body), counter=index, start=start, step=step, operator=operator))


@contextmanager
def only_if(scope: Scope, test: Expr | None) -> Iterator[None]:
    with scope.nested() as body:
        yield
    scope.emit(*(body if test is None else [If(test, tuple(body))]))


def all_of(*tests: Expr) -> Expr | None:
    return reduce(lambda a, b: binary("&&", a, b), tests) if tests else None


def minus(a: Expr, b: Expr) -> Expr:
    return sum_of_integers(a, integer(-1)) if b == ONE else binary("-", a, b)
