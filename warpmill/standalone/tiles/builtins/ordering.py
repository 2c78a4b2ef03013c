"""Scans and sorting."""

from warpmill.standalone.reading.scope import Scope
from warpmill.standalone.tiles.builtins.reductions import combine
from warpmill.standalone.tiles.builtins.registry import Site, builtin
from warpmill.standalone.tiles.loops import ONE, TWO, ZERO, Position, all_of, each_cell, minus, only_if, serial
from warpmill.standalone.tiles.value import Tile, computed, new_tile, workspace
from warpmill.standalone.tree.building import binary, choice, product_of_integers, zero
from warpmill.standalone.tree.nodes import Expr, Variable
from warpmill.standalone.tree.statements import Assign, Break, Comment
from warpmill.standalone.tree.types import INT


@builtin("tile_scan_inclusive", "tile_scan_exclusive", "tile_scan_min_inclusive", "tile_scan_max_inclusive")
def _scan(site: Site, a: Tile) -> Tile:
    scope, operator = site.scope, next((name for name in ("min", "max") if name in site.name), "add")
    is_exclusive = site.name == "tile_scan_exclusive"
    if a.size == 1:
        return computed(scope, "scanned", a.shape, lambda position: zero(a.cell) if is_exclusive else a[position])

    def shifted(position: Position) -> Expr:
        return choice(binary(">", position.flat, ZERO), a[minus(position.flat, ONE)], zero(a.cell))

    if site.threads == 1 and operator == "add":
        return _running_sums(scope, a, is_exclusive)
    scanned = computed(scope, "scanned", a.shape, shifted) if is_exclusive else workspace(scope, a, "scanned")
    if site.threads == 1:
        with serial(scope, "k", ONE, "<", a.count) as k:
            combine(site, operator, scanned[k], scanned[minus(k, ONE)])
        return scanned
    earlier = new_tile("earlier", a.cell, a.shape)
    scope.emit(Comment("Parallel scan: each step doubles the number of cells that a result covers."))
    with serial(scope, "stride", ONE, "<", a.count, "*") as stride:
        with each_cell(scope, a.shape) as own, only_if(scope, binary(">=", own.flat, stride)):
            scope.emit(Assign(earlier[own], scanned[minus(own.flat, stride)]))
        with each_cell(scope, a.shape) as own, only_if(scope, binary(">=", own.flat, stride)):
            combine(site, operator, scanned[own], earlier[own])
    return scanned


def _running_sums(scope: Scope, a: Tile, is_exclusive: bool) -> Tile:
    """Scan in one thread. The sum that is carried along keeps this loop's iterations in order."""
    running, scanned = Variable(a.cell, name="running_sum", is_temporary=True), new_tile("scanned", a.cell, a.shape)
    scope.emit(Assign(running, zero(a.cell)))
    with each_cell(scope, a.shape) as position:
        steps = [Assign(running, a[position], "+"), Assign(scanned[position], running)]
        scope.emit(*(reversed(steps) if is_exclusive else steps))
    return scanned


def _swap(scope: Scope, first: Expr, second: Expr, keys: Tile, values: Tile) -> None:
    for tile, name in ((keys, "key"), (values, "value")):
        saved = scope.named(tile[first], name)
        scope.emit(Assign(tile[first], tile[second]), Assign(tile[second], saved))


@builtin("tile_sort")
def _sort(site: Site, keys: Tile, values: Tile) -> None:
    if keys.size > 1:
        (_bitonic_sort if site.threads > 1 else _insertion_sort)(site.scope, keys, values)


def _insertion_sort(scope: Scope, keys: Tile, values: Tile) -> None:
    scope.emit(Comment("Insertion sort."))
    with serial(scope, "last", ONE, "<", keys.count) as last, serial(scope, "k", last, ">", ZERO, "-") as k:
        with only_if(scope, binary("<=", keys[minus(k, ONE)], keys[k])):
            scope.emit(Break())
        _swap(scope, k, minus(k, ONE), keys, values)


def _bitonic_sort(scope: Scope, keys: Tile, values: Tile) -> None:
    """Every comparison puts the smaller key first, so cells past the end can be left out, and any size works."""
    scope.emit(Comment("Bitonic sort. The first step of each merge compares a run with its neighbour reversed."))
    with serial(scope, "run", ONE, "<", keys.count, "*") as run, serial(scope, "stride", run, ">", ZERO, "/") as stride:
        mirror = minus(product_of_integers(TWO, run), ONE)
        mask = scope.named(choice(binary("==", stride, run), mirror, stride), "mask")
        with each_cell(scope, keys.shape) as position:
            own, partner = position.flat, Variable(INT, name="partner")
            scope.emit(Assign(partner, binary("^", own, mask)))
            is_pair = (binary("<", own, partner), binary("<", partner, keys.count))
            with only_if(scope, all_of(*is_pair, binary("<", keys[partner], keys[own]))):
                _swap(scope, own, partner, keys, values)
