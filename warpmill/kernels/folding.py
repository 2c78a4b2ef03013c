"""Joining the variables that nothing uses yet into one value, so that every statement reaches an output."""

from warpmill.kernels import inputs
from warpmill.kernels.catalogue import Need
from warpmill.kernels.expressions import expression, fit, leaf, nouns_for, part, spend
from warpmill.kernels.frame import Frame
from warpmill.kernels.operators import add, apply, mul
from warpmill.kernels.policy import LARGE_VALUE
from warpmill.kernels.tree import Expr
from warpmill.kernels.types import INT, LINEAR, MAT22, MAT33, QUAT, REAL, SPATIAL, TILE, TRANSFORM, UINT, VEC3, Type

# Sinks that any value can be folded into.
SINKS = (*LINEAR, INT, UINT, TILE)


def simplify(frame: Frame, value: Expr, toward: Type) -> Expr:
    """One step from a rich type to a plainer one."""
    dice, type_ = frame.dice, value.type
    if type_ is TRANSFORM:
        return apply("wp.transform_point", value, leaf(frame, VEC3))
    if type_ is QUAT:
        vector = inputs.axis_vector(frame) if dice.chance(0.4) else leaf(frame, VEC3)
        return apply(dice.pick(("wp.quat_rotate", "wp.quat_rotate_inv")), value, vector)
    if type_ is SPATIAL:
        if value.form != "name":
            value = frame.bind(value, frame.unit.nouns(SPATIAL))
        return add(apply("wp.spatial_top", value), apply("wp.spatial_bottom", value))
    if type_ is MAT33 and (toward is VEC3 or dice.chance(0.5)):
        return mul(value, leaf(frame, VEC3))
    if type_ in (MAT22, MAT33):
        return apply("wp.trace", value)
    if type_ is UINT:
        return apply(INT, fit(frame, value, Need.SMALL))
    if type_ is INT:
        return apply(UINT, value) if toward is UINT else apply(REAL, fit(frame, value, Need.SMALL))
    if type_ is REAL:
        return apply(INT, fit(frame, value, Need.SMALL))
    if dice.chance(0.4):
        return apply("wp.dot", value, leaf(frame, type_))
    return apply("wp.length", value) if dice.chance(0.8) or value.form != "name" else part(frame, value)


def absorb(frame: Frame, sink: Expr, value: Expr) -> Expr:
    """An expression of the sink's type that depends on both."""
    type_, dice = sink.type, frame.dice
    while value.type is not type_ and not (value.type is REAL and type_ in (*LINEAR, TILE)):
        value = simplify(frame, value, type_)
    if type_ is UINT:
        return apply(dice.pick("^^+"), sink, value)
    if value.type is not type_:
        return mul(sink, value if value.span.bound <= 10 * LARGE_VALUE else apply("wp.atan", value))
    if type_ is REAL and max(sink.span.bound, value.span.bound) <= LARGE_VALUE and dice.chance(0.3):
        return mul(sink, value)
    return apply(dice.pick("++-"), sink, value)


def fold(frame: Frame, type_: Type, start: Expr | None = None, leave: int = 0) -> Expr:
    """A value of the type, which must be among SINKS, that uses all but `leave` of the unused variables."""
    result = start
    joined = 0
    while True:
        waiting = [
            key for key in frame.unused if key not in frame.spent and (result is None or key not in result.reads)
        ]
        if result is None:
            alike = [key for key in waiting if frame.unused[key].type is type_]
            result = spend(frame, alike[-1]) if alike else expression(frame, type_, 1)
        elif len(waiting) <= leave:
            return result
        elif joined == 2:
            # Keep lines short.
            result = frame.bind(result, [*nouns_for(frame, result), *frame.unit.nouns(type_, derived=True)])
            joined = 0
        else:
            result = absorb(frame, result, spend(frame, waiting[-1]))
            joined += 1


def sink_type(frame: Frame) -> Type:
    """A type to fold into: that of the latest unused variable, if it can be one."""
    for value in reversed(frame.unused.values()):
        if value.type in SINKS and (value.type in LINEAR or _only_integers(frame) or value.type is TILE):
            return value.type
    weights = {type_: weight for type_, weight in frame.types.items() if type_ in SINKS}
    type_ = frame.dice.weighted(weights)
    return type_ if type_ not in (INT, UINT) or _only_integers(frame) else REAL


def _only_integers(frame: Frame) -> bool:
    """Folding a float into an integer would throw most of it away."""
    return all(value.type in (INT, UINT) for value in frame.unused.values())
