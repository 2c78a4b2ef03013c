"""The move that combines a grid cell with its neighbours."""

from functools import reduce

from warpmill.kernels import inputs
from warpmill.kernels.branches import leave_if
from warpmill.kernels.frame import Frame, Site
from warpmill.kernels.operators import add, apply, integer, mul, real, sub
from warpmill.kernels.tree import Expr, Jump, Param, compare
from warpmill.kernels.types import REAL, VEC2, VEC3

_INTERIOR = "interior"
_SIDES = (("west", "east"), ("south", "north"), ("below", "above"))


def _neighbour_indices(frame: Frame, array: Param, axis: int, boundary: str) -> tuple[Expr, Expr]:
    index, one, length = frame.thread[axis], integer(1), inputs.extent(array, axis)
    if boundary == "guard":
        return sub(index, one), add(index, one)
    if boundary == "clamp":
        before = apply("wp.max", sub(index, one), integer(0))
        after = apply("wp.min", add(index, one), sub(length, one))
    else:
        before, after = apply("%", sub(add(index, length), one), length), apply("%", add(index, one), length)
    if frame.unit.size.most <= 8:
        return before, after
    return frame.bind(before, [f"{index.text}_prev"]), frame.bind(after, [f"{index.text}_next"])


def _guard(frame: Frame, array: Param) -> None:
    for axis, index in enumerate(frame.thread):
        last = sub(inputs.extent(array, axis), integer(1))
        leave_if(frame, compare(compare(index, "==", integer(0)), "or", compare(index, ">=", last)), Jump("return"))
    frame.tested |= {_INTERIOR, "edges"}


def stencil(frame: Frame, room: int) -> bool:
    if frame.caller is not None or frame.nesting:
        return False
    dice, thread = frame.dice, frame.thread
    type_ = dice.weighted({REAL: 5.0, VEC3: 1.0, VEC2: 0.5})
    array = inputs.shared_array(frame, type_, thread, fresh=not frame.arrays)
    noun = frame.arrays[array]
    boundary = "guard" if _INTERIOR in frame.tested else dice.pick(("guard", "clamp", "clamp", "wrap"))
    if boundary == "guard" and _INTERIOR not in frame.tested:
        if len(thread) == 3 or room < 2 * len(thread) + 1:
            boundary = "clamp"
        else:
            _guard(frame, array)
    axes = range(len(thread)) if room >= 3 * len(thread) else [dice.between(0, len(thread) - 1)]
    named = room >= 5 * len(thread) and dice.chance(0.6)
    pairs = []
    for axis in axes:
        pair = []
        for index, side in zip(_neighbour_indices(frame, array, axis, boundary), _SIDES[axis], strict=True):
            site: Site = (*thread[:axis], index, *thread[axis + 1 :])
            value = inputs.cell(array, site)
            pair.append(frame.bind(value, [f"{noun}_{side}"]) if named else value)
            frame.sites.insert(0, site)
        pairs.append(pair)
    kind = dice.pick(("laplacian", "average", "gradient"))
    if kind == "gradient":
        for axis, (before, after) in zip(axes, pairs, strict=True):
            scale = inputs.uniform(frame, REAL) if dice.chance(0.5) else real(0.5)
            frame.define(mul(sub(after, before), scale), [f"d{noun}_d{'xyz'[axis]}"])
        return True
    around = reduce(add, [value for pair in pairs for value in pair])
    if kind == "average":
        frame.define(apply("/", around, real(2 * len(pairs))), [f"mean_{noun}", "average"])
    else:
        frame.define(sub(around, mul(inputs.cell(array, thread), real(2 * len(pairs)))), ["laplacian", "curvature"])
    return True
