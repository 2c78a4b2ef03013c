"""The move that combines a grid cell with its neighbours."""

from functools import reduce

from warpmill.generate.builders.function import FunctionBuilder
from warpmill.generate.builders.scope import Site
from warpmill.generate.moves.branches import leave_if
from warpmill.generate.operands import inputs
from warpmill.generate.operands.operators import add, apply, integer, mul, real, sub
from warpmill.generate.tree.nodes import Expr, Jump, Param, compare
from warpmill.generate.tree.types import REAL

_INTERIOR = "interior"
_SIDES = (("west", "east"), ("south", "north"), ("below", "above"))


def _neighbour_indices(builder: FunctionBuilder, array: Param, axis: int, boundary: str) -> tuple[Expr, Expr]:
    index, one, length = builder.thread[axis], integer(1), inputs.extent(array, axis)
    if boundary == "guard":
        return sub(index, one), add(index, one)
    if boundary == "clamp":
        before = apply("wp.max", sub(index, one), integer(0))
        after = apply("wp.min", add(index, one), sub(length, one))
    else:
        before, after = apply("%", sub(add(index, length), one), length), apply("%", add(index, one), length)
    if builder.program.size.most <= 8:
        return before, after
    return builder.bind(before, [f"{index.text}_prev"]), builder.bind(after, [f"{index.text}_next"])


def _guard(builder: FunctionBuilder, array: Param) -> None:
    for axis, index in enumerate(builder.thread):
        last = sub(inputs.extent(array, axis), integer(1))
        leave_if(builder, compare(compare(index, "==", integer(0)), "or", compare(index, ">=", last)), Jump("return"))
    builder.scope.tested |= {_INTERIOR, "edges"}


def stencil(builder: FunctionBuilder, budget: int) -> bool:
    if builder.caller is not None or builder.scope.depth:
        return False
    rng, thread = builder.rng, builder.thread
    type_ = rng.weighted(builder.program.policy.choices["stencil"])
    array = inputs.shared_array(builder, type_, thread, fresh=not builder.arrays)
    noun = builder.arrays[array]
    boundary = "guard" if _INTERIOR in builder.scope.tested else rng.pick(("guard", "clamp", "clamp", "wrap"))
    if boundary == "guard" and _INTERIOR not in builder.scope.tested:
        if len(thread) == 3 or budget < 2 * len(thread) + 1:
            boundary = "clamp"
        else:
            _guard(builder, array)
    axes = range(len(thread)) if budget >= 3 * len(thread) else [rng.between(0, len(thread) - 1)]
    named = budget >= 5 * len(thread) and builder.chance("neighbours_are_named")
    pairs = []
    for axis in axes:
        pair = []
        for index, side in zip(_neighbour_indices(builder, array, axis, boundary), _SIDES[axis], strict=True):
            site: Site = (*thread[:axis], index, *thread[axis + 1 :])
            value = inputs.cell(array, site)
            pair.append(builder.bind(value, [f"{noun}_{side}"]) if named else value)
            builder.scope.sites.insert(0, site)
        pairs.append(pair)
    kind = rng.pick(("laplacian", "average", "gradient"))
    if kind == "gradient":
        for axis, (before, after) in zip(axes, pairs, strict=True):
            scale = inputs.uniform(builder, REAL) if builder.chance("spacing_is_an_argument") else real(0.5)
            builder.define(mul(sub(after, before), scale), [f"d{noun}_d{'xyz'[axis]}"])
        return True
    around = reduce(add, [value for pair in pairs for value in pair])
    if kind == "average":
        builder.define(apply("/", around, real(2 * len(pairs))), [f"mean_{noun}", "average"])
    else:
        builder.define(sub(around, mul(inputs.cell(array, thread), real(2 * len(pairs)))), ["laplacian", "curvature"])
    return True
