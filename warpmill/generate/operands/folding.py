"""Joining the variables that nothing uses yet into one value, so that every statement reaches an output."""

from warpmill.generate.builders.function import FunctionBuilder
from warpmill.generate.operands import inputs
from warpmill.generate.operands.expressions import expression, fit, leaf, nouns_for, part, spend
from warpmill.generate.operands.operators import add, apply, mul
from warpmill.generate.policies.catalogue import Need
from warpmill.generate.policies.policy import LARGE_VALUE
from warpmill.generate.tree.nodes import Expr
from warpmill.generate.tree.types import (
    INT,
    LINEAR,
    MAT22,
    MAT33,
    QUAT,
    REAL,
    SPATIAL,
    TILE,
    TRANSFORM,
    UINT,
    VEC3,
    Type,
)

# Sinks that any value can be folded into.
SINKS = (*LINEAR, INT, UINT, TILE)


def simplify(builder: FunctionBuilder, value: Expr, toward: Type) -> Expr:
    """One step from a rich type to a plainer one."""
    rng, type_ = builder.rng, value.type
    if type_ is TRANSFORM:
        return apply("wp.transform_point", value, leaf(builder, VEC3))
    if type_ is QUAT:
        vector = inputs.axis_vector(builder) if builder.chance("rotate_an_axis") else leaf(builder, VEC3)
        return apply(rng.pick(("wp.quat_rotate", "wp.quat_rotate_inv")), value, vector)
    if type_ is SPATIAL:
        if value.form != "name":
            value = builder.bind(value, builder.program.nouns(SPATIAL))
        return add(apply("wp.spatial_top", value), apply("wp.spatial_bottom", value))
    if type_ is MAT33 and (toward is VEC3 or builder.chance("matrix_folds_by_product")):
        return mul(value, leaf(builder, VEC3))
    if type_ in (MAT22, MAT33):
        return apply("wp.trace", value)
    if type_ is UINT:
        return apply(INT, fit(builder, value, Need.SMALL))
    if type_ is INT:
        return apply(UINT, value) if toward is UINT else apply(REAL, fit(builder, value, Need.SMALL))
    if type_ is REAL:
        return apply(INT, fit(builder, value, Need.SMALL))
    if builder.chance("vector_folds_by_dot"):
        return apply("wp.dot", value, leaf(builder, type_))
    return (
        apply("wp.length", value)
        if builder.chance("vector_folds_by_length") or value.form != "name"
        else part(builder, value)
    )


def absorb(builder: FunctionBuilder, sink: Expr, value: Expr) -> Expr:
    """An expression of the sink's type that depends on both."""
    type_, rng = sink.type, builder.rng
    while value.type is not type_ and not (value.type is REAL and type_ in (*LINEAR, TILE)):
        value = simplify(builder, value, type_)
    if type_ is UINT:
        return apply(rng.pick("^^+"), sink, value)
    if value.type is not type_:
        return mul(sink, value if value.interval.bound <= 10 * LARGE_VALUE else apply("wp.atan", value))
    if (
        type_ is REAL
        and max(sink.interval.bound, value.interval.bound) <= LARGE_VALUE
        and builder.chance("fold_multiplies")
    ):
        return mul(sink, value)
    return apply(rng.pick("++-"), sink, value)


def fold(builder: FunctionBuilder, type_: Type, start: Expr | None = None, leave: int = 0) -> Expr:
    """A value of the type, which must be among SINKS, that uses all but `leave` of the unused variables."""
    result = start
    joined = 0
    while True:
        waiting = [
            key
            for key in builder.scope.unused
            if key not in builder.spent and (result is None or key not in result.reads)
        ]
        if result is None:
            alike = [key for key in waiting if builder.scope.unused[key].type is type_]
            result = spend(builder, alike[-1]) if alike else expression(builder, type_, 1)
        elif len(waiting) <= leave:
            return result
        elif joined == 2:
            # Keep lines short.
            result = builder.bind(result, [*nouns_for(builder, result), *builder.program.nouns(type_, derived=True)])
            joined = 0
        else:
            result = absorb(builder, result, spend(builder, waiting[-1]))
            joined += 1


def sink_type(builder: FunctionBuilder) -> Type:
    """A type to fold into: that of the latest unused variable, if it can be one."""
    for value in reversed(builder.scope.unused.values()):
        if value.type in SINKS and (value.type in LINEAR or _only_integers(builder) or value.type is TILE):
            return value.type
    weights = {type_: weight for type_, weight in builder.types.items() if type_ in SINKS}
    type_ = builder.rng.weighted(weights)
    return type_ if type_ not in (INT, UINT) or _only_integers(builder) else REAL


def _only_integers(builder: FunctionBuilder) -> bool:
    """Folding a float into an integer would throw most of it away."""
    return all(value.type in (INT, UINT) for value in builder.scope.unused.values())
