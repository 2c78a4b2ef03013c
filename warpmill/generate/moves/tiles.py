"""Moves on tiles. Each block of threads works on one tile, and no result depends on the block's size."""

import math

from warpmill.generate.builders.function import FunctionBuilder
from warpmill.generate.moves.helpers import body_result, finish
from warpmill.generate.moves.loops import fixed_header, loop_index
from warpmill.generate.moves.outputs import new_output
from warpmill.generate.operands import inputs
from warpmill.generate.operands.expressions import expression, leaf, operand
from warpmill.generate.operands.folding import fold
from warpmill.generate.operands.operators import add, integer, mul, real
from warpmill.generate.tree import intervals
from warpmill.generate.tree.intervals import UNIT, Interval
from warpmill.generate.tree.nodes import Assign, Do, Expr, For, Param, call, group, word
from warpmill.generate.tree.types import REAL, TILE


def begin_tiles(builder: FunctionBuilder) -> None:
    names = ["TILE_SIZE"] if len(builder.thread) == 1 else ["TILE_M", "TILE_N"]
    length = builder.rng.pick((4, 8) if len(names) == 1 else (2, 4))
    builder.program.tile_shape = tuple(inputs.constant(builder, integer(length), [name]) for name in names)


def _cells(builder: FunctionBuilder) -> int:
    return math.prod(int(length.interval.high) for length in builder.program.tile_shape)


def _tile(name: str, *args: Expr, interval: Interval, **keywords: Expr) -> Expr:
    return call(name, *args, type_=TILE, interval=interval, **keywords)


def tile_map(builder: FunctionBuilder, budget: int) -> bool:
    if builder.caller is not None:
        return False
    rng = builder.rng
    tiles = [operand(builder, TILE, 1) for _ in range(rng.between(1, 2))]
    if budget >= 2 and builder.chance("tile_map_has_helper"):
        inner = FunctionBuilder(builder.program, builder)
        for tile, name in zip(tiles, "ab", strict=False):
            root = frozenset((name,))
            sign_inputs = root if tile.interval == intervals.REAL_INPUT else frozenset()
            inner.inputs.append(Param(inner.names.fresh([name]), REAL))
            inner.expose(name, Expr("name", name, (), REAL, tile.interval, root, root, sign_inputs))
        result = body_result(inner, REAL, rng.between(1, min(budget - 1, 7)))
        function, interval = finish(inner, [result]).name, result.interval
    elif len(tiles) == 1:
        function, interval = rng.pick(("wp.sin", "wp.cos", "wp.tanh")), UNIT
    elif builder.chance("tile_map_multiplies"):
        function, interval = "wp.mul", intervals.multiply(tiles[0].interval, tiles[1].interval)
    else:
        function, interval = rng.pick(("wp.max", "wp.min")), intervals.union(tiles[0].interval, tiles[1].interval)
    builder.define(_tile("wp.tile_map", word(function), *tiles, interval=interval), ["mapped"])
    return True


def tile_reduce(builder: FunctionBuilder, _budget: int) -> bool:
    """Of the reductions, Warp has an adjoint for the sum alone."""
    if builder.caller is not None or builder.scope.in_loop:
        return False
    rng, tile = builder.rng, leaf(builder, TILE, additive=True)
    kind = "sum" if builder.program.style.backward else rng.pick(("sum", "max", "min", "reduce", "reduce"))
    args = (word(rng.pick(("wp.max", "wp.min", "wp.add"))), tile) if kind == "reduce" else (tile,)
    reduced = builder.bind(call(f"wp.tile_{kind}", *args), [f"block_{kind}", "reduced"])
    array = new_output(builder, REAL, 1, [f"{reduced.text}_out"])
    if len(builder.thread) == 1 and builder.chance("tile_sum_is_stored"):
        builder.emit(Do(call("wp.tile_store", word(array.name), reduced, offset=builder.thread[0])))
    else:
        builder.emit(Do(call("wp.tile_atomic_add", word(array.name), reduced)))
    return True


def tile_loop(builder: FunctionBuilder, budget: int) -> bool:
    if builder.caller is not None or builder.scope.in_loop or budget < 3:
        return False
    zeros = _tile(
        "wp.tile_zeros", interval=intervals.ZERO, shape=group(*builder.program.tile_shape), dtype=word("float")
    )
    total = builder.bind(zeros, ["acc", "running"])
    header, index = fixed_header(builder, 3), loop_index(builder)
    with builder.block(header.trip_count) as body:
        builder.scope.sites = [(*builder.thread[:-1], index)]
        start = inputs.load(builder, TILE)[0]
        value = fold(
            builder,
            TILE,
            add(start, expression(builder, TILE, 1)) if builder.chance("tile_loop_adds_a_term") else start,
        )
        builder.emit(Assign(total, "+=", value))
    builder.emit(For(index.text, header.bounds, tuple(body)))
    builder.expose(
        total.text,
        total._replace(
            interval=intervals.around(value.interval.bound * header.trip_count), dependencies=value.dependencies
        ),
    )
    return True


def tile_special(builder: FunctionBuilder, _budget: int) -> bool:
    if builder.caller is not None:
        return False
    rng, shape = builder.rng, group(*builder.program.tile_shape)
    tile = leaf(builder, TILE, additive=True)
    if len(builder.thread) == 2 and builder.chance("tile_transpose"):
        builder.define(_tile("wp.tile_transpose", tile, interval=tile.interval), ["transposed"])
    elif len(builder.thread) == 1 and not builder.program.style.backward:
        name = rng.pick(("wp.tile_scan_inclusive", "wp.tile_scan_exclusive"))
        builder.define(_tile(name, tile, interval=intervals.around(tile.interval.bound * _cells(builder))), ["prefix"])
    elif len(builder.thread) == 1 and builder.chance("tile_ramp"):
        ramp = _tile("wp.tile_arange", real(0), real(_cells(builder)), interval=Interval(0, 8), dtype=word("float"))
        builder.define(add(tile, mul(ramp, inputs.uniform(builder, REAL))), ["ramped"])
    else:
        level = inputs.uniform(builder, REAL)
        full = _tile("wp.tile_full", interval=level.interval, shape=shape, value=level, dtype=word("float"))
        builder.define(add(tile, full), ["shifted"])
    return True
