"""Builtins for single cells, and for the values of single threads.

The second kind is translated only for the CPU, where a block is one thread. No test case holds for a larger block.
"""

from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.reading.operators import condition
from warpmill.standalone.reading.scope import Value
from warpmill.standalone.tiles.builtins.registry import Site, builtin
from warpmill.standalone.tiles.loops import ONE, ZERO, each_cell, numbers, only_if
from warpmill.standalone.tiles.value import Tile, computed
from warpmill.standalone.tree.building import integer, item, zero
from warpmill.standalone.tree.nodes import Constant, Expr, Variable
from warpmill.standalone.tree.statements import Assign
from warpmill.standalone.tree.types import INT, Tensor, tensor

DEPENDS_ON_THE_BLOCK = (
    "its results may depend on the size of its block, and can be checked only for a block of one thread"
)
_BLOCK_THREADS = Constant(
    INT, name="BLOCK_THREADS", value=ONE, is_authors=True, comments=("On the CPU, a block is one thread.",)
)


def _refuse_on_a_gpu(site: Site) -> None:
    if site.threads > 1:
        raise UntranslatableError(DEPENDS_ON_THE_BLOCK)


def _component(whole: Expr, indices: tuple[Expr, ...]) -> Expr:
    return _component(item(whole, indices[0]), indices[1:]) if indices else whole


@builtin("block_dim")
def _block_dim(site: Site) -> Expr:
    _refuse_on_a_gpu(site)
    return _BLOCK_THREADS


@builtin("tile")
def _from_threads(site: Site, x: Expr, preserve_type: Value | None = None) -> Tile:
    _refuse_on_a_gpu(site)
    if not isinstance(x.type, Tensor) or x.type.kind in ("scalar", "transform") or site.flag(preserve_type, False):
        return computed(site.scope, "lanes", (ONE,), lambda _: x)
    whole, shape = site.scope.reusable(x), (*map(integer, x.type.shape), ONE)
    return computed(site.scope, "lanes", shape, lambda position: _component(whole, position.indices[:-1]))


@builtin("untile")
def _to_threads(site: Site, a: Tile) -> Expr:
    _refuse_on_a_gpu(site)
    *lengths, lanes = numbers(a.shape)
    if lanes != 1:
        raise UntranslatableError("`wp.untile` of a tile for a block of several threads")
    if not lengths:
        return a[ZERO]
    type_ = Tensor("vec" if len(lengths) == 1 else "mat", tensor(a.cell).dtype, tuple(lengths))
    whole = Variable(type_, name="own", is_temporary=True)
    site.scope.emit(Assign(whole, zero(type_)))
    with each_cell(site.scope, a.shape) as position:
        site.scope.emit(Assign(_component(whole, position.indices[:-1]), a[position]))
    return whole


@builtin("tile_from_thread")
def _from_thread(site: Site, shape: Value, value: Expr, thread_idx: Expr, storage: Value | None = None) -> Tile:
    _refuse_on_a_gpu(site)
    given = site.scope.reusable(value)
    return computed(site.scope, "filled", site.shape(shape), lambda _: given)


@builtin("tile_extract")
def _extract(site: Site, a: Tile, *indices: Expr, **named: Expr) -> Value:
    return a.select(site.scope, (*indices, *(named[name] for name in sorted(named))))


@builtin("tile_scatter_add", "tile_scatter_masked")
def _scatter(site: Site, a: Tile, *args: Expr, **named: Expr) -> None:
    _refuse_on_a_gpu(site)
    indices = "ijkl"[: len(a.shape)]
    given = dict(zip((*indices, "value", "has_value", "atomic"), args, strict=False)) | named
    place = a[tuple(given[name] for name in indices)]
    with only_if(site.scope, condition(given["has_value"])):
        site.scope.emit(Assign(place, given["value"], "+" if site.name == "tile_scatter_add" else ""))
