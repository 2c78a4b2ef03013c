"""Load tiles from arrays and store them. Neighbouring threads take neighbouring cells, so that accesses coalesce."""

from functools import reduce

from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.reading.scope import Value, View
from warpmill.standalone.tiles.builtins.registry import Site, builtin
from warpmill.standalone.tiles.loops import ZERO, Position, Shape, all_of, each_cell, only_if
from warpmill.standalone.tiles.value import Tile, computed, new_tile
from warpmill.standalone.tree.building import (
    binary,
    cell,
    choice,
    converted,
    product_of_integers,
    sum_of_integers,
    zero,
)
from warpmill.standalone.tree.nodes import Atomic, Expr, Literal, Operation
from warpmill.standalone.tree.statements import Assign, If
from warpmill.standalone.tree.temporaries import name_of
from warpmill.standalone.tree.types import INT


class _Region:
    """The cells of an array that a tile covers. As in Warp, a load past the end gives zero, and a store is dropped."""

    def __init__(
        self, site: Site, array: Value, shape: Shape, offset: Value | None, bounds_check: Value | None
    ) -> None:
        if not isinstance(array, View) or len(array.lengths) != len(shape):
            raise UntranslatableError("a tile with another number of axes than its array")
        self._site, self._array, self._shape = site, array, shape
        base, *skipped = (
            array.pointer.args
            if isinstance(array.pointer, Operation) and array.pointer.operator == "+"
            else [array.pointer]
        )
        self._base, self._name = base, name_of(base)
        self._skipped = site.once(skipped[0], f"{self._name}_start") if skipped else ZERO
        self._starts, self._is_checked = site.offset(offset, len(shape)), site.flag(bounds_check, default=True)
        self._lookup: tuple[int, Tile] | None = None

    def through(self, indices: Tile, axis: Value | None) -> "_Region":
        self._lookup = self._site.scope.whole_number(axis) if axis else 0, indices
        return self

    def _locate(self, position: Position) -> tuple[Expr, Expr | None]:
        """Return the array's cell, and the condition under which it exists."""
        indices = list(map(sum_of_integers, self._starts, position.indices))
        tests = list[Expr]()
        if self._lookup:
            axis, table = self._lookup
            looked_up = sum_of_integers(self._starts[axis], converted(table[position.indices[axis]], INT))
            indices[axis] = self._site.scope.named(looked_up, "index")
            # A negative index stands for padding.
            tests.append(binary(">=", indices[axis], ZERO))
        for index, length in zip(indices, self._array.lengths, strict=True) if self._is_checked else ():
            tests.append(binary(">", length, index) if isinstance(index, Literal) else binary("<", index, length))
        if self._array.strides:
            offset = reduce(sum_of_integers, map(product_of_integers, indices, self._array.strides))
        else:
            offset = self._row_major(indices)
        return cell(
            self._base, offset if self._array.strides is None else sum_of_integers(self._skipped, offset)
        ), all_of(*tests)

    def _row_major(self, indices: list[Expr]) -> Expr:
        """Write the offset as `(i * rows + row) * columns + col`, where the array is `a[i]`."""
        outer, rest = self._skipped, ZERO
        for length in reversed(self._array.lengths):
            if not (isinstance(outer, Operation) and outer.operator == "*" and outer.args[1] == length):
                outer, rest = ZERO, self._skipped
                break
            outer = outer.args[0]
        for index, length in zip(indices, self._array.lengths, strict=True):
            outer = sum_of_integers(product_of_integers(outer, length), index)
        return sum_of_integers(rest, outer)

    def load(self) -> Tile:
        def value_at(position: Position) -> Expr:
            place, exists = self._locate(position)
            return choice(exists, place, zero(place.type)) if exists else place

        return computed(self._site.scope, f"{self._name}_tile", self._shape, value_at)

    def put(self, tile: Tile) -> Tile | None:
        """Store the tile, or add it atomically. The old values are dropped later if nothing reads them."""
        scope = self._site.scope
        old = new_tile("old", tile.cell, tile.shape, in_memory=True) if "atomic" in self._site.name else None
        with each_cell(scope, tile.shape) as position:
            place, exists = self._locate(position)
            if old is None:
                with only_if(scope, exists):
                    scope.emit(Assign(place, tile[position]))
            else:
                added = Assign(old[position], Atomic(place.type, (place, tile[position]), kind="add"))
                scope.emit(If(exists, (added,), (Assign(old[position], zero(place.type)),)) if exists else added)
        return old


@builtin("tile_load")
def _load(
    site: Site,
    a: Value,
    shape: Value,
    offset: Value | None = None,
    storage: Value | None = None,
    bounds_check: Value | None = None,
    aligned: Value | None = None,
) -> Tile:
    return _Region(site, a, site.shape(shape), offset, bounds_check).load()


@builtin("tile_store", "tile_atomic_add")
def _store(
    site: Site,
    a: Value,
    t: Tile,
    offset: Value | None = None,
    bounds_check: Value | None = None,
    aligned: Value | None = None,
) -> Tile | None:
    return _Region(site, a, t.shape, offset, bounds_check).put(t)


@builtin("tile_load_indexed")
def _gather(
    site: Site,
    a: Value,
    indices: Tile,
    shape: Value,
    offset: Value | None = None,
    axis: Value | None = None,
    storage: Value | None = None,
) -> Tile:
    return _Region(site, a, site.shape(shape), offset, None).through(indices, axis).load()


@builtin("tile_store_indexed", "tile_atomic_add_indexed")
def _scatter(
    site: Site, a: Value, indices: Tile, t: Tile, offset: Value | None = None, axis: Value | None = None
) -> Tile | None:
    return _Region(site, a, t.shape, offset, None).through(indices, axis).put(t)
