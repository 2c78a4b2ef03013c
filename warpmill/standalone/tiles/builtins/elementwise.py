"""Apply operators and functions to every cell of a tile."""

from warpmill.standalone.passes.inlining import is_trivial
from warpmill.standalone.reading.builtins import type_given
from warpmill.standalone.reading.operators import SYMBOLS
from warpmill.standalone.reading.scope import Static, Value, expression
from warpmill.standalone.tiles.builtins.creation import as_type
from warpmill.standalone.tiles.builtins.registry import Site, builtin
from warpmill.standalone.tiles.loops import Position
from warpmill.standalone.tiles.value import Tile, computed, fill
from warpmill.standalone.tree.nodes import Expr, Operation

OPERATORS = ("add", "sub", "mul", "div", "neg", "bit_and", "bit_or", "bit_xor")


def _operand(site: Site, given: Value) -> Tile | Expr:
    """Compute what is not a tile once, for all cells."""
    if isinstance(given, Tile):
        return given
    value = expression(given)
    return value if is_trivial(value) or not value.variables else site.scope.named(value, "operand")


def _mapped(site: Site, function: str | Value, *given: Value) -> Tile:
    operands = [_operand(site, each) for each in given]
    first = next(each for each in operands if isinstance(each, Tile))

    def value_at(position: Position) -> Expr:
        return site.apply(function, *(each[position] if isinstance(each, Tile) else each for each in operands))

    name = "mapped" if isinstance(function, Static) else "result"
    return computed(site.scope, name, first.shape, value_at)


@builtin("tile_map")
def _map(site: Site, op: Value, *args: Value, **named: Value) -> Tile:
    return _mapped(site, op, *args, *(named[name] for name in sorted(named)))


@builtin(*OPERATORS)
def _operate(site: Site, *operands: Value) -> Tile:
    return _mapped(site, site.name, *operands)


@builtin(*(f"{name}_inplace" for name in OPERATORS))
def _update(site: Site, a: Tile, b: Value) -> None:
    operator, other = site.name.removesuffix("_inplace"), _operand(site, b)
    other = a.apart(site.scope, other) if isinstance(other, Tile) else other

    def operand_at(position: Position) -> Expr:
        # This gives a bare number the type of the cells.
        new = site.apply(operator, a[position], other[position] if isinstance(other, Tile) else other)
        assert isinstance(new, Operation)
        return new.args[1]

    fill(site.scope, a, operand_at, SYMBOLS[operator])


@builtin("tile_axpy")
def _axpy(site: Site, alpha: Expr, src: Tile, dest: Tile) -> None:
    factor, source = site.scope.reusable(alpha), dest.apart(site.scope, src)
    fill(site.scope, dest, lambda position: site.apply("mul", factor, source[position]), "+")


@builtin("tile_astype")
def _astype(site: Site, t: Tile, dtype: Value) -> Tile:
    return computed(site.scope, "converted", t.shape, lambda position: as_type(site, t[position], type_given(dtype)))
