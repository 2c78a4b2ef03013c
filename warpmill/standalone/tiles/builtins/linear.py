"""Linear algebra on tiles: products, Cholesky factors and triangular solves."""

# ruff: noqa: N803  (parameters are named as Warp names them)
from collections.abc import Iterator
from contextlib import contextmanager

from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.reading.scope import Scope, Static, Value
from warpmill.standalone.tiles.builtins.creation import as_type
from warpmill.standalone.tiles.builtins.registry import Site, builtin
from warpmill.standalone.tiles.loops import ONE, ZERO, Position, each_cell, minus, number, only_if, serial, spread
from warpmill.standalone.tiles.value import Tile, computed, fill, new_tile, workspace
from warpmill.standalone.tree.building import binary, choice, constant_value, sum_of_integers, zero
from warpmill.standalone.tree.nodes import Expr, Variable
from warpmill.standalone.tree.statements import Assign, Comment, If
from warpmill.standalone.tree.types import Buffer


def _refuse_lone_cell(site: Site, tile: Tile) -> None:
    """Every thread has its own copy of such a tile, which one thread's loop would not update."""
    if site.threads > 1 and not isinstance(tile.storage.type, Buffer):
        raise UntranslatableError(f"`wp.{site.name}` of a tile of one cell")


@builtin("tile_matmul")
def _matmul(site: Site, a: Tile, b: Tile, *rest: Value, **named: Value) -> Tile | None:
    """Each thread computes cells of the product, from a row and a column in shared memory."""
    names = ("out", "alpha", "beta") if rest and isinstance(rest[0], Tile) else ("alpha",)
    given, scope = dict(zip(names, rest, strict=False)) | named, site.scope
    out = given.get("out")
    held = out.cell if isinstance(out, Tile) else a.cell
    alpha, beta = (
        scope.reusable(as_type(site, factor, held)) if isinstance(factor := given.get(name), Expr) else None
        for name in ("alpha", "beta")
    )
    weight, kept = (1 if factor is None else constant_value(factor) for factor in (alpha, beta))

    def product_at(position: Position) -> Expr:
        (row, column), total = position.indices, Variable(held, name="sum", is_temporary=True)
        scope.emit(Assign(total, zero(held)))
        with serial(scope, "k", ZERO, "<", a.shape[1]) as k:
            scope.emit(
                Assign(total, binary("*", *(as_type(site, each, held) for each in (a[row, k], b[k, column]))), "+")
            )
        return (
            binary("*", alpha, total) if alpha and weight != 1 and (weight, kept, bool(out)) != (-1, 1, True) else total
        )

    if not isinstance(out, Tile):
        return computed(scope, "product", (a.shape[0], b.shape[1]), product_at)
    if beta and kept not in (0, 1):
        fill(scope, out, lambda position: binary("+", product_at(position), binary("*", beta, out[position])))
    else:
        fill(scope, out, product_at, "" if kept == 0 else "-" if weight == -1 else "+")
    return None


@builtin("tile_diag_add")
def _diag_add(site: Site, a: Tile, d: Tile) -> Tile:
    def value_at(position: Position) -> Expr:
        row, column = position.indices
        return choice(binary("==", row, column), binary("+", a[position], d[row]), a[position])

    return computed(site.scope, "shifted", a.shape, value_at)


def _is_upper(fill_mode: Value | None) -> bool:
    return fill_mode == Static("upper")


@builtin("tile_cholesky", "tile_cholesky_inplace")
def _cholesky(site: Site, A: Tile, fill_mode: Value | None = None, zero_opposite: Value | None = None) -> Tile | None:
    scope, in_place, size = site.scope, site.name.endswith("_inplace"), A.shape[0]
    factor = A if in_place else new_tile("factor", A.cell, A.shape, in_memory=True)
    _refuse_lone_cell(site, factor)
    clears = site.flag(zero_opposite, default=True) and A.size > 1

    def is_opposite(position: Position) -> Expr:
        return binary(">" if _is_upper(fill_mode) else "<", *position.indices)

    if not in_place:
        fill(scope, factor, lambda at: choice(is_opposite(at), zero(A.cell), A[at]) if clears else A[at])
    elif clears:
        with each_cell(scope, A.shape) as position, only_if(scope, is_opposite(position)):
            scope.emit(Assign(factor[position], zero(A.cell)))
    lower = factor.transposed() if _is_upper(fill_mode) else factor
    scope.emit(Comment(f"Cholesky factorization, one {'row' if _is_upper(fill_mode) else 'column'} at a time."))
    with serial(scope, "j", ZERO, "<", size) as j:
        with spread(scope, "row", j, size) as row, serial(scope, "k", ZERO, "<", j) as k:
            scope.emit(Assign(lower[row, j], binary("*", lower[row, k], lower[j, k]), "-"))
        pivot = scope.named(site.apply("sqrt", lower[j, j]), "pivot")
        with spread(scope, "row", j, size) as row:
            scope.emit(Assign(lower[row, j], pivot, "/"))
    return None if in_place else factor


@contextmanager
def _in_solving_order(scope: Scope, name: str, size: Expr, is_upper: bool) -> Iterator[Variable]:
    scope.emit(Comment("Back substitution." if is_upper else "Forward substitution."))
    bounds = (minus(size, ONE), ">=", ZERO, "-") if is_upper else (ZERO, "<", size, "+")
    with serial(scope, name, *bounds) as index:
        yield index


def _substitute_alone(scope: Scope, matrix: Tile, x: Tile, column: Expr, is_upper: bool) -> None:
    """Solve for one right-hand side in one thread."""
    size = matrix.shape[0]
    with _in_solving_order(scope, "row", size, is_upper) as row:
        rest = scope.named(x[row, column], "rest")
        start, stop = (sum_of_integers(row, ONE), size) if is_upper else (ZERO, row)
        with serial(scope, "k", start, "<", stop) as k:
            scope.emit(Assign(rest, binary("*", matrix[row, k], x[k, column]), "-"))
        scope.emit(Assign(x[row, column], binary("/", rest, matrix[row, row])))


def _substitute_together(scope: Scope, matrix: Tile, x: Tile, is_upper: bool) -> None:
    """Solve for a lone right-hand side. The threads take each new unknown out of the rows that are left."""
    size = matrix.shape[0]
    with _in_solving_order(scope, "j", size, is_upper) as j:
        solved = scope.named(binary("/", x[j, ZERO], matrix[j, j]), "solved")
        with spread(scope, "row", *((ZERO, sum_of_integers(j, ONE)) if is_upper else (j, size))) as row:
            eliminated = Assign(x[row, ZERO], binary("*", matrix[row, j], solved), "-")
            scope.emit(If(binary("==", row, j), (Assign(x[row, ZERO], solved),), (eliminated,)))


def _solve(site: Site, right: Tile, *systems: tuple[Tile, bool]) -> Tile | None:
    """Solve triangular systems in turn. Each comes with whether it is upper."""
    scope, in_place = site.scope, site.name.endswith("_inplace")
    x = right if in_place else workspace(scope, right, "solution")
    _refuse_lone_cell(site, x)
    # A vector has no second stride, and so ignores the column.
    if len(x.shape) > 1 and number(x.shape[1]) > 1:
        with spread(scope, "col", ZERO, x.shape[1]) as column:
            for matrix, is_upper in systems:
                _substitute_alone(scope, matrix, x, column, is_upper)
    else:
        for matrix, is_upper in systems:
            if site.threads == 1:
                _substitute_alone(scope, matrix, x, ZERO, is_upper)
            else:
                _substitute_together(scope, matrix, x, is_upper)
    return None if in_place else x


@builtin("tile_lower_solve", "tile_lower_solve_inplace")
def _lower_solve(site: Site, L: Tile, y: Tile) -> Tile | None:
    return _solve(site, y, (L, False))


@builtin("tile_upper_solve", "tile_upper_solve_inplace")
def _upper_solve(site: Site, U: Tile, z: Tile) -> Tile | None:
    return _solve(site, z, (U, True))


@builtin("tile_cholesky_solve", "tile_cholesky_solve_inplace")
def _cholesky_solve(site: Site, L: Tile, y: Tile, fill_mode: Value | None = None) -> Tile | None:
    lower = L.transposed() if _is_upper(fill_mode) else L
    return _solve(site, y, (lower, False), (lower.transposed(), True))
