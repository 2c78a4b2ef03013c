"""A tile while a kernel is read: a window on storage, and the rules for assigning it to a variable."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.reading.arrays import from_the_start
from warpmill.standalone.reading.scope import Container, Group, Scope, Static, Value
from warpmill.standalone.tiles.loops import ZERO, Position, Shape, each_cell, is_spread, number, numbers
from warpmill.standalone.tree.building import (
    cell,
    converted,
    integer,
    item,
    product_of,
    product_of_integers,
    sum_of_integers,
)
from warpmill.standalone.tree.nodes import Cell, Expr, Statement, Variable, nodes_of
from warpmill.standalone.tree.rewriting import renamed
from warpmill.standalone.tree.statements import Assign
from warpmill.standalone.tree.types import INT, Buffer, Struct, Tensor, tensor

_AMBIGUOUS = "a variable that stands for one tile or another, depending on a branch or a loop"


@dataclass(eq=False)
class Binding:
    """Where a tile was assigned to its variable."""

    scope: Scope
    block: list[Statement]
    # Whether the storage is the variable's own, so that its next value can be copied there.
    owns_storage: bool
    # Whether it took the place of a tile from another block, and so holds only until its own block ends.
    is_local: bool = False
    is_replaced: bool = False


@dataclass(frozen=True, eq=False)
class Tile(Container):
    # A buffer, or a plain variable for a tile of one cell, which every thread then holds.
    storage: Variable
    shape: Shape
    strides: Shape
    offset: Expr = ZERO
    # Whether nothing else refers to the storage.
    is_fresh: bool = True
    binding: Binding | None = None

    @property
    def cell(self) -> Tensor | Struct:
        type_ = self.storage.type
        held = type_.cell if isinstance(type_, Buffer) else type_
        assert isinstance(held, Tensor | Struct)
        return held

    @property
    def count(self) -> Expr:
        return product_of(self.shape)

    @property
    def size(self) -> int:
        return math.prod(numbers(self.shape))

    @property
    def is_contiguous(self) -> bool:
        pairs = zip(numbers(self.shape), numbers(self.strides), numbers(row_major(self.shape)), strict=True)
        return all(length == 1 or own == usual for length, own, usual in pairs)

    @property
    def _is_whole(self) -> bool:
        type_ = self.storage.type
        return self.is_contiguous and self.size == (type_.size if isinstance(type_, Buffer) else 1)

    def _refuse_if_ambiguous(self) -> None:
        own = self.binding
        if own and (own.is_replaced or (own.is_local and not own.scope.is_inside(own.block))):
            raise UntranslatableError(_AMBIGUOUS)

    def _stored(self, offset: Expr) -> Expr:
        self._refuse_if_ambiguous()
        return cell(self.storage, offset) if isinstance(self.storage.type, Buffer) else self.storage

    def offset_of(self, indices: Sequence[Expr]) -> Expr:
        pairs = sorted(zip(indices, self.strides, strict=False), key=lambda pair: -number(pair[1]))
        terms = (product_of_integers(converted(index, INT), stride) for index, stride in pairs)
        return reduce(sum_of_integers, terms, self.offset)

    def __getitem__(self, where: Position | Expr | tuple[Expr, ...]) -> Expr:
        """Return the place of a cell, given by its indices, its position, or its number in row-major order."""
        if isinstance(where, tuple):
            return self._stored(self.offset_of(where))
        position = where if isinstance(where, Position) else Position(where, self.shape)
        return (
            self._stored(sum_of_integers(self.offset, position.flat)) if self.is_contiguous else self[position.indices]
        )

    def view(self, shape: Shape, strides: Shape, start: Sequence[Expr] = ()) -> Tile:
        self._refuse_if_ambiguous()
        return Tile(self.storage, shape, strides, self.offset_of(start), self.is_fresh)

    def transposed(self) -> Tile:
        return self.view(self.shape[::-1], self.strides[::-1])

    def attribute(self, name: str) -> Value:
        if name not in ("shape", "dtype"):
            raise UntranslatableError(f"the attribute `{name}` of a tile")
        return Group(self.shape) if name == "shape" else Static(self.cell)

    def select(self, scope: Scope, keys: Sequence[Expr | tuple[Expr | None, ...]]) -> Value:
        start, shape, strides = list[Expr](), list[Expr](), list[Expr]()
        padded = [*keys, *[(None, None, None)] * len(self.shape)]
        for key, length, stride in zip(padded, self.shape, self.strides, strict=False):
            if isinstance(key, Expr):
                start.append(from_the_start(key, length))
                continue
            ends = [None if end is None else scope.whole_number(end) for end in key]
            chosen = range(number(length))[slice(*ends)]
            start.append(integer(chosen.start))
            shape.append(length if len(chosen) == number(length) else integer(len(chosen)))
            strides.append(product_of_integers(integer(chosen.step), stride))
        if shape:
            return self.view(tuple(shape), tuple(strides), start)
        place = self[tuple(start)]
        for key in keys[len(self.shape) :]:
            if not isinstance(key, Expr):
                raise UntranslatableError("a slice of a tile's cell")
            place = item(place, from_the_start(key, integer(tensor(place.type).shape[0])))
        return place

    def store(self, scope: Scope, value: Value) -> None:
        source = self.apart(scope, tile_of(value))
        fill(scope, self, source.__getitem__)

    def apart(self, scope: Scope, source: Tile) -> Tile:
        """Return the source, or a copy of it if writing this tile cell by cell could spoil cells yet to be read."""
        same_cells = (source.offset, numbers(source.strides)) == (self.offset, numbers(self.strides))
        return copy_of(scope, source) if source.storage is self.storage and not same_cells else source

    def bound(self, scope: Scope, name: str) -> Tile:
        """As in Warp, a view stays a view, and another variable's tile is copied."""
        value = copy_of(scope, self) if self.binding else self
        old = scope.bindings.get(name)
        if not (isinstance(old, Tile) and old.binding):
            return value._named(scope, name, is_local=False)
        is_elsewhere = old.binding.block is not scope.block
        if old._can_take(scope, value) and (is_elsewhere or _is_made_cell_by_cell(scope.block, value, old)):
            old.store(scope, value)
            return old
        if is_elsewhere and scope.is_inside(old.binding.block):
            raise UntranslatableError(_AMBIGUOUS)
        old.binding.is_replaced = True
        return value._named(scope, name, is_local=is_elsewhere or old.binding.is_local)

    def _can_take(self, scope: Scope, value: Tile) -> bool:
        assert self.binding
        holders = [each for each in scope.bindings.values() if isinstance(each, Tile) and each.storage is self.storage]
        is_alike = (self.cell, numbers(self.shape)) == (value.cell, numbers(value.shape))
        is_usable = self.binding.owns_storage and not (self.binding.is_local or self.binding.is_replaced)
        return is_usable and is_alike and value.is_fresh and len(holders) == 1

    def _named(self, scope: Scope, name: str, is_local: bool) -> Tile:
        storage, offset = self.storage, self.offset
        if self.is_fresh:
            storage = Variable(storage.type, name=name)
            scope.block[:] = renamed(scope.block, {self.storage: storage})
        if offset.variables:
            offset = scope.named(offset, f"{name}_start")
        binding = Binding(scope, scope.block, self.is_fresh and self._is_whole, is_local)
        return replace(self, storage=storage, offset=offset, is_fresh=False, binding=binding)


def _is_made_cell_by_cell(block: list[Statement], new: Tile, old: Tile) -> bool:
    """Tell whether the last loop makes each new cell from the same old cell, as in `x = wp.tile_map(f, x)`."""
    if not (block and is_spread(loop := block[-1]) and new.storage in loop.writes and new.is_contiguous):
        return False
    offsets = {node.args[1] for node in nodes_of([loop]) if isinstance(node, Cell) and node.args[0] is old.storage}
    return offsets == {loop.counter}


def tile_of(value: Value) -> Tile:
    if not isinstance(value, Tile):
        raise UntranslatableError("a tile builtin that is given something else where it needs a tile")
    return value


def row_major(shape: Shape) -> Shape:
    return tuple(product_of(shape[axis + 1 :]) for axis in range(len(shape)))


def new_tile(name: str, held: Tensor | Struct, shape: Shape, in_memory: bool = False) -> Tile:
    """Make a tile whose cells are not set. `in_memory` gives it an array even if it has only one."""
    count = product_of(shape)
    type_ = Buffer(held, number(count), length=count) if in_memory or number(count) > 1 else held
    return Tile(Variable(type_, name=name, is_temporary=True), shape, row_major(shape))


def fill(scope: Scope, tile: Tile, value_at: Callable[[Position], Expr], operator: str = "") -> Tile:
    """Assign every cell. `value_at` may emit statements, which become part of the loop."""
    with each_cell(scope, tile.shape) as position:
        scope.emit(Assign(tile[position], value_at(position), operator))
    return tile


def computed(scope: Scope, name: str, shape: Shape, value_at: Callable[[Position], Expr]) -> Tile:
    """Make a tile of whatever type `value_at` gives."""
    with each_cell(scope, shape) as position:
        value = value_at(position)
        assert isinstance(value.type, Tensor | Struct)
        tile = new_tile(name, value.type, shape)
        scope.emit(Assign(tile[position], value))
    return tile


def copy_of(scope: Scope, tile: Tile, name: str | None = None, in_memory: bool = False) -> Tile:
    return fill(
        scope, new_tile(name or f"{tile.storage.name}_copy", tile.cell, tile.shape, in_memory), tile.__getitem__
    )


def workspace(scope: Scope, tile: Tile, name: str) -> Tile:
    """Return an array with the tile's cells that may be overwritten: the tile itself, if nothing else refers to it."""
    if tile.is_fresh and tile._is_whole and isinstance(tile.storage.type, Buffer):
        return tile
    return copy_of(scope, tile, name, in_memory=True)
