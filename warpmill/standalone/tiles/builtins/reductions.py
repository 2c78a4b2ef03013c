"""Sums, extremes and other reductions: by shuffles in a block of one warp, and else by a tree in shared memory."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from warpmill.reference.language.meanings import Builtin
from warpmill.standalone.reading.scope import Static, Value
from warpmill.standalone.tiles.builtins.registry import WARP_SIZE, Site, builtin
from warpmill.standalone.tiles.loops import ONE, ZERO, Position, each_cell, only_if, serial, spread
from warpmill.standalone.tiles.value import Tile, computed, new_tile, workspace
from warpmill.standalone.tree.building import binary, call, integer, literal, zero
from warpmill.standalone.tree.nodes import Expr, Function, Literal, Origin, Variable
from warpmill.standalone.tree.statements import Assign, Comment
from warpmill.standalone.tree.types import INT, UINT, Struct, Tensor, is_scalar, tensor

_ALL_LANES = Literal(UINT, value=0xFFFFFFFF, is_hexadecimal=True)
_NAMES = {"add": "sum", "min": "smallest", "max": "largest"}


@cache
def _shuffle(type_: Tensor) -> Function:
    params = (Variable(UINT, name="mask"), Variable(type_, name="value"), Variable(INT, name="lanes"))
    name = "__shfl_xor_sync"
    return Function(name, params, type_, origin=Origin.LIBRARY, built_in={"cuda": name}, has_hidden_effects=True)


def combine(site: Site, operator: str | Value, place: Expr, value: Expr) -> None:
    """Emit `place = operator(place, value)`."""
    new = Assign(place, value, "+") if operator == "add" else Assign(place, site.apply(operator, place, value))
    site.scope.emit(new)


def _identity(operator: str | Value, held: Tensor | Struct) -> Expr | None:
    """Return the value that leaves a reduction as it is, if one is known."""
    if operator == "add" and isinstance(held, Tensor):
        return zero(held)
    if operator not in ("min", "max") or not is_scalar(held) or held.dtype.kind == "b":
        return None
    lowest, highest = (-math.inf, math.inf) if held.is_float else (np.iinfo(held.dtype).min, np.iinfo(held.dtype).max)
    return literal(highest if operator == "min" else lowest, held)


def _one_by_one(site: Site, operator: str | Value, result: Expr, count: Expr, term: Callable[[Expr], Expr]) -> None:
    """Reduce in a single thread."""
    identity = _identity(operator, term(ZERO).type) if operator == "add" else None  # type: ignore[arg-type]
    site.scope.emit(Assign(result, identity or term(ZERO)))
    with serial(site.scope, "k", ZERO if identity else ONE, "<", count) as k:
        combine(site, operator, result, term(k))


def _halving(site: Site, a: Tile, merge: Callable[[Expr, Expr], None]) -> None:
    """Fold the upper half of the cells onto the lower half, until one is left."""
    width = 1 << (a.size - 1).bit_length()
    is_even = width == a.size
    start = binary("/", a.count, integer(2)) if is_even and not isinstance(a.count, Literal) else integer(width // 2)
    site.scope.emit(Comment("Tree reduction: each step halves the cells that are left."))
    with serial(site.scope, "stride", start, ">", ZERO, "/") as stride, spread(site.scope, "idx", ZERO, stride) as own:
        other = binary("+", own, stride)
        with only_if(site.scope, None if is_even else binary("<", other, a.count)):
            merge(own, other)


def _whole(site: Site, operator: str | Value, a: Tile, name: str) -> Tile:
    """Reduce all cells. Every thread gets the result."""
    scope, result = site.scope, new_tile(name, a.cell, (ONE,))
    total, identity = result.storage, _identity(operator, a.cell)
    can_shuffle = site.threads == WARP_SIZE and is_scalar(a.cell) and a.cell.dtype.itemsize >= 4
    if a.size == 1:
        scope.emit(Assign(total, a[ZERO]))
    elif identity and (site.threads == 1 or (can_shuffle and site.name != "tile_reduce")):
        scope.emit(Assign(total, identity))
        with each_cell(scope, a.shape) as position:
            combine(site, operator, total, a[position])
        if can_shuffle:
            scope.emit(Comment(f"The block is one warp, so shuffles give every thread the {_NAMES[str(operator)]}."))
            with serial(scope, "lanes", integer(WARP_SIZE // 2), ">", ZERO, "/") as lanes:
                combine(site, operator, total, call(_shuffle(tensor(a.cell)), _ALL_LANES, total, lanes))
    elif site.threads == 1:
        _one_by_one(site, operator, total, a.count, a.__getitem__)
    else:
        partial = workspace(scope, a, "partial")
        _halving(site, a, lambda own, other: combine(site, operator, partial[own], partial[other]))
        scope.emit(Assign(total, partial[ZERO]))
    return result


def _reduced(site: Site, operator: str | Value, a: Tile, axis: Value | None) -> Tile:
    name = _NAMES.get(operator, "reduced") if isinstance(operator, str) else "reduced"
    if axis is None or len(a.shape) == 1:
        return _whole(site, operator, a, name)
    along = site.scope.whole_number(axis) % len(a.shape)

    def value_at(position: Position) -> Expr:
        total, indices = Variable(a.cell, name=name, is_temporary=True), position.indices
        _one_by_one(site, operator, total, a.shape[along], lambda k: a[(*indices[:along], k, *indices[along:])])
        return total

    return computed(site.scope, f"{name}_tile", a.shape[:along] + a.shape[along + 1 :], value_at)


@builtin("tile_sum", "tile_min", "tile_max")
def _built_in(site: Site, a: Tile, axis: Value | None = None) -> Tile:
    return _reduced(site, site.name.removeprefix("tile_").replace("sum", "add"), a, axis)


@builtin("tile_reduce")
def _reduce(site: Site, op: Static, a: Tile, axis: Value | None = None) -> Tile:
    return _reduced(site, op.meaning.name if isinstance(op.meaning, Builtin) else op, a, axis)


@builtin("tile_dot")
def _dot(site: Site, a: Tile, b: Tile) -> Tile:
    product = {"scalar": "mul", "mat": "ddot"}.get(tensor(a.cell).kind, "dot")
    products = computed(site.scope, "products", a.shape, lambda position: site.apply(product, a[position], b[position]))
    return _whole(site, "add", products, "dot_product")


@builtin("tile_argmin", "tile_argmax")
def _position_of_extreme(site: Site, a: Tile) -> Tile:
    scope, result = site.scope, new_tile("best", INT, (ONE,))

    def keep_better(place: Expr, candidate: Expr) -> None:
        with only_if(scope, binary("<" if site.name == "tile_argmin" else ">", a[candidate], a[place])):
            scope.emit(Assign(place, candidate))

    if site.threads == 1 or a.size == 1:
        scope.emit(Assign(result.storage, ZERO))
        with serial(scope, "k", ONE, "<", a.count) as k:
            keep_better(result.storage, k)
    else:
        best = computed(scope, "candidates", (a.count,), lambda position: position.flat)
        _halving(site, a, lambda own, other: keep_better(best[own], best[other]))
        scope.emit(Assign(result.storage, best[ZERO]))
    return result
