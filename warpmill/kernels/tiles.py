"""Moves on tiles. Each block of threads works on one tile, and no result depends on the block's size."""

import math

from warpmill.kernels import inputs, spans
from warpmill.kernels.expressions import expression, leaf, operand
from warpmill.kernels.folding import fold
from warpmill.kernels.frame import Frame
from warpmill.kernels.helpers import body_result, finish
from warpmill.kernels.loops import fixed_header, loop_index
from warpmill.kernels.operators import add, integer, mul, real
from warpmill.kernels.outputs import new_output
from warpmill.kernels.spans import UNIT, Span
from warpmill.kernels.tree import Assign, Do, Expr, For, Param, call, group, word
from warpmill.kernels.types import REAL, TILE


def begin_tiles(frame: Frame) -> None:
    names = ["TILE_SIZE"] if len(frame.thread) == 1 else ["TILE_M", "TILE_N"]
    length = frame.dice.pick((4, 8) if len(names) == 1 else (2, 4))
    frame.unit.tile_shape = tuple(inputs.constant(frame, integer(length), [name]) for name in names)


def _cells(frame: Frame) -> int:
    return math.prod(int(length.span.high) for length in frame.unit.tile_shape)


def _tile(name: str, *args: Expr, span: Span, **keywords: Expr) -> Expr:
    return call(name, *args, type_=TILE, span=span, **keywords)


def tile_map(frame: Frame, room: int) -> bool:
    if frame.caller is not None:
        return False
    dice = frame.dice
    tiles = [operand(frame, TILE, 1) for _ in range(dice.between(1, 2))]
    if room >= 2 and dice.chance(0.6):
        inner = Frame(frame.unit, frame)
        for tile, name in zip(tiles, "ab", strict=False):
            root = frozenset((name,))
            levers = root if tile.span == spans.REAL_INPUT else frozenset()
            inner.inputs.append(Param(inner.name([name]), REAL))
            inner.offer(name, Expr("name", name, (), REAL, tile.span, root, root, levers))
        result = body_result(inner, REAL, dice.between(1, min(room - 1, 7)))
        function, span = finish(inner, [result]).name, result.span
    elif len(tiles) == 1:
        function, span = dice.pick(("wp.sin", "wp.cos", "wp.tanh")), UNIT
    elif dice.chance(0.6):
        function, span = "wp.mul", spans.multiply(tiles[0].span, tiles[1].span)
    else:
        function, span = dice.pick(("wp.max", "wp.min")), spans.union(tiles[0].span, tiles[1].span)
    frame.define(_tile("wp.tile_map", word(function), *tiles, span=span), ["mapped"])
    return True


def tile_reduce(frame: Frame, _room: int) -> bool:
    """Of the reductions, Warp has an adjoint for the sum alone."""
    if frame.caller is not None or frame.in_loop:
        return False
    dice, tile = frame.dice, leaf(frame, TILE, additive=True)
    kind = "sum" if frame.unit.style.backward else dice.pick(("sum", "max", "min", "reduce", "reduce"))
    args = (word(dice.pick(("wp.max", "wp.min", "wp.add"))), tile) if kind == "reduce" else (tile,)
    reduced = frame.bind(call(f"wp.tile_{kind}", *args), [f"block_{kind}", "reduced"])
    array = new_output(frame, REAL, 1, [f"{reduced.text}_out"])
    if len(frame.thread) == 1 and dice.chance(0.6):
        frame.emit(Do(call("wp.tile_store", word(array.name), reduced, offset=frame.thread[0])))
    else:
        frame.emit(Do(call("wp.tile_atomic_add", word(array.name), reduced)))
    return True


def tile_loop(frame: Frame, room: int) -> bool:
    if frame.caller is not None or frame.in_loop or room < 3:
        return False
    zeros = _tile("wp.tile_zeros", span=spans.ZERO, shape=group(*frame.unit.tile_shape), dtype=word("float"))
    total = frame.bind(zeros, ["acc", "running"])
    header, index = fixed_header(frame, 3), loop_index(frame)
    with frame.block(header.turns) as body:
        frame.sites = [(*frame.thread[:-1], index)]
        start = inputs.load(frame, TILE)[0]
        value = fold(frame, TILE, add(start, expression(frame, TILE, 1)) if frame.dice.chance(0.5) else start)
        frame.emit(Assign(total, "+=", value))
    frame.emit(For(index.text, header.bounds, tuple(body)))
    frame.offer(total.text, total._replace(span=spans.around(value.span.bound * header.turns), roots=value.roots))
    return True


def tile_special(frame: Frame, _room: int) -> bool:
    if frame.caller is not None:
        return False
    dice, shape = frame.dice, group(*frame.unit.tile_shape)
    tile = leaf(frame, TILE, additive=True)
    if len(frame.thread) == 2 and dice.chance(0.7):
        frame.define(_tile("wp.tile_transpose", tile, span=tile.span), ["transposed"])
    elif len(frame.thread) == 1 and not frame.unit.style.backward:
        name = dice.pick(("wp.tile_scan_inclusive", "wp.tile_scan_exclusive"))
        frame.define(_tile(name, tile, span=spans.around(tile.span.bound * _cells(frame))), ["prefix"])
    elif len(frame.thread) == 1 and dice.chance(0.5):
        ramp = _tile("wp.tile_arange", real(0), real(_cells(frame)), span=Span(0, 8), dtype=word("float"))
        frame.define(add(tile, mul(ramp, inputs.uniform(frame, REAL))), ["ramped"])
    else:
        level = inputs.uniform(frame, REAL)
        full = _tile("wp.tile_full", span=level.span, shape=shape, value=level, dtype=word("float"))
        frame.define(add(tile, full), ["shifted"])
    return True
