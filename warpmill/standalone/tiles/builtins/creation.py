"""Make tiles: from numbers, or as views that share another tile's storage."""

import math

import numpy as np

from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.reading.arrays import from_the_start
from warpmill.standalone.reading.builtins import type_given
from warpmill.standalone.reading.constructors import filled
from warpmill.standalone.reading.scope import Static, Value, expression
from warpmill.standalone.tiles.builtins.registry import Site, builtin, items_of
from warpmill.standalone.tiles.loops import ZERO, Position, number, numbers
from warpmill.standalone.tiles.value import Tile, computed, fill, new_tile, row_major, tile_of
from warpmill.standalone.tree.building import binary, constant_value, converted, integer, literal, product_of, zero
from warpmill.standalone.tree.nodes import Expr
from warpmill.standalone.tree.types import INT, Struct, Tensor, tensor


def as_type(site: Site, value: Expr, type_: Tensor | Struct) -> Expr:
    return value if value.type == type_ else site.apply(Static(type_), value)


@builtin("tile_full")
def _full(site: Site, shape: Value, value: Expr, dtype: Value | None = None, storage: Value | None = None) -> Tile:
    given = site.scope.reusable(as_type(site, value, type_given(dtype)) if dtype else value)
    return computed(site.scope, "filled", site.shape(shape), lambda _: given)


@builtin("tile_zeros", "tile_ones", "tile_empty")
def _uniform(site: Site, shape: Value, dtype: Value | None = None, storage: Value | None = None) -> Tile:
    held, name = type_given(dtype), site.name.removeprefix("tile_")
    tile = new_tile(name, held, site.shape(shape))
    if name == "empty":
        return tile
    value = zero(held) if name == "zeros" else filled(site.scope, tensor(held), literal(1, tensor(held).scalar))
    return fill(site.scope, tile, lambda _: value)


@builtin("tile_arange")
def _arange(site: Site, *bounds: Expr, dtype: Value | None = None, storage: Value | None = None) -> Tile:
    held = tensor(type_given(dtype))
    given = [ZERO, *bounds, integer(1)] if len(bounds) == 1 else [*bounds, integer(1)][:3]
    known = [constant_value(site.scope.literals.get(bound, bound)) for bound in given]  # type: ignore[call-overload]
    if None in known:
        raise UntranslatableError("a tile range that is not constant")
    start, stop, step = np.array(known, held.dtype).tolist()
    # Warp works the length out in the tile's own precision.
    count = math.ceil(held.dtype.type((stop - start) / step)) if held.is_float else -((start - stop) // step)
    is_named = given[1].type == INT and constant_value(given[1]) == count

    def value_at(position: Position) -> Expr:
        value = converted(position.flat, held)
        value = value if step == 1 else binary("*", value, literal(step, held))
        return binary("+", literal(start, held), value) if start else value

    return computed(site.scope, "ramp", (given[1] if is_named else integer(max(1, count)),), value_at)


@builtin("tile_view")
def _view(site: Site, t: Tile, offset: Value, shape: Value | None = None) -> Tile:
    if shape:
        return t.view(site.shape(shape), t.strides, site.offset(offset, len(t.shape)))
    return tile_of(t.select(site.scope, list(map(expression, items_of(offset)))))


@builtin("tile_gather")
def _gather(site: Site, t: Value, indices: Tile, axis: Value) -> Tile:
    """Warp has no builtin of this name. It stands for `t[indices]` and `t[:, indices]`, which are copies."""
    source, along = tile_of(t), site.scope.whole_number(axis)

    def value_at(position: Position) -> Expr:
        own = list(position.indices)
        own[along] = from_the_start(indices[own[along]], source.shape[along])
        return source[tuple(own)]

    return computed(
        site.scope, "gathered", (*source.shape[:along], indices.count, *source.shape[along + 1 :]), value_at
    )


@builtin("tile_assign")
def _assign(site: Site, dst: Tile, src: Tile, offset: Value | None = None) -> None:
    window = dst.view(src.shape, dst.strides, site.offset(offset, len(dst.shape)))
    source = window.apart(site.scope, src)
    fill(site.scope, window, lambda position: as_type(site, source[position], dst.cell))


@builtin("tile_transpose")
def _transpose(site: Site, a: Tile) -> Tile:
    return a.transposed()


@builtin("tile_reshape")
def _reshape(site: Site, t: Tile, shape: Value) -> Tile:
    if not t.is_contiguous:
        raise UntranslatableError("a reshape of a tile whose cells are not contiguous")
    given = site.shape(shape)
    lengths = tuple(integer(-t.size // number(product_of(given))) if number(each) < 0 else each for each in given)
    return t.view(lengths, row_major(lengths))


@builtin("tile_squeeze")
def _squeeze(site: Site, t: Tile, axis: Value | None = None) -> Tile:
    rank = len(t.shape)
    named = [each % rank for each in numbers(site.shape(axis))] if axis else range(rank)
    kept = [each for each in range(rank) if each not in named or number(t.shape[each]) > 1]
    return t.view(tuple(t.shape[each] for each in kept), tuple(t.strides[each] for each in kept))


@builtin("tile_broadcast")
def _broadcast(site: Site, a: Tile, shape: Value) -> Tile:
    lengths = site.shape(shape)
    strides = [ZERO if number(length) == 1 else stride for length, stride in zip(a.shape, a.strides, strict=True)]
    return a.view(lengths, (*[ZERO] * (len(lengths) - len(strides)), *strides))


@builtin("len")
def _length(site: Site, a: Tile) -> Expr:
    return a.shape[0]
