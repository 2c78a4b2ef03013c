"""Moves without control flow."""

from collections.abc import Callable

from warpmill.generate.builders.function import FunctionBuilder, Move
from warpmill.generate.builders.scope import Site
from warpmill.generate.operands import inputs
from warpmill.generate.operands.conditions import can_test, condition
from warpmill.generate.operands.expressions import (
    expression,
    leaf,
    nouns_for,
    operand,
    operation,
    slot_for,
    spend,
    value_type,
)
from warpmill.generate.operands.folding import SINKS, fold, sink_type
from warpmill.generate.operands.operators import add, apply, component, integer, mul, real, zero
from warpmill.generate.policies.catalogue import CATALOGUE, Op
from warpmill.generate.policies.policy import LARGE_VALUE, MAX_UNUSED
from warpmill.generate.tree import intervals
from warpmill.generate.tree.intervals import FRACTION, UNIT, Interval
from warpmill.generate.tree.nodes import NONE, Assign, Expr, call, node
from warpmill.generate.tree.types import BOOL, INT, LINEAR, QUAT, REAL, TRANSFORM, UINT, VEC2, VEC3, VEC4


def _define(builder: FunctionBuilder, value: Expr) -> bool:
    if value.form == "name":
        return False
    builder.define(value, nouns_for(builder, value))
    return True


def let(builder: FunctionBuilder, _budget: int) -> bool:
    if len(builder.scope.unused) >= MAX_UNUSED:
        return _define(builder, fold(builder, sink_type(builder), leave=len(builder.scope.unused) - 3))
    return _define(builder, expression(builder, value_type(builder), builder.rng.between(2, 3)))


def featuring(wanted: Callable[[Op], bool]) -> Move:
    """A move that applies one of the wanted operations, to an unused variable if one fits."""
    weights = {op: op.weight for op in CATALOGUE if wanted(op) and op.form != "new"}

    def move(builder: FunctionBuilder, _budget: int) -> bool:
        op = builder.rng.weighted(weights)
        fitting = [
            key
            for key, value in builder.scope.unused.items()
            if slot_for(op, value) >= 0 and value.interval.bound <= LARGE_VALUE
        ]
        value = operation(builder, op, 2, spend(builder, fitting[-1]) if fitting else None)
        return value.text == op.text and _define(builder, value)

    return move


def scalar_param(builder: FunctionBuilder, _budget: int) -> bool:
    scaled = mul(operand(builder, REAL, 2), inputs.uniform(builder, REAL))
    return _define(builder, apply(builder.rng.pick("+-"), scaled, inputs.uniform(builder, REAL)))


def change(builder: FunctionBuilder, variable: Expr, term: Expr) -> Expr:
    """Add a term to a variable, or the like. Returns the variable with what is known of it afterwards."""
    rng, type_ = builder.rng, variable.type
    operator = rng.pick("^^+" if type_ is UINT else "+++-")
    if (
        type_ is REAL
        and max(term.interval.bound, variable.interval.bound) <= LARGE_VALUE
        and builder.chance("change_is_not_a_sum")
    ):
        operator = rng.pick(("*", "*", "wp.max", "wp.min"))
    value = apply(operator, variable, term)
    if len(operator) == 1 and builder.chance("change_in_place"):
        builder.emit(Assign(variable, operator + "=", term))
    else:
        builder.emit(Assign(variable, "=", value))
    return builder.variable(variable.text, value)._replace(sign_inputs=NONE)


def changeable(builder: FunctionBuilder) -> Expr | None:
    known = [
        name
        for name in builder.scope.mutable
        if name in builder.scope.values and builder.scope.values[name].type in SINKS
    ]
    return spend(builder, builder.rng.pick(known[-4:])) if known else None


def update(builder: FunctionBuilder, _budget: int) -> bool:
    variable = changeable(builder)
    if variable is None:
        return False
    builder.expose(variable.text, change(builder, variable, expression(builder, variable.type, 2)))
    return True


def select(builder: FunctionBuilder, _budget: int) -> bool:
    if not can_test(builder):
        return False
    type_, tested = value_type(builder), builder.scope.tested
    test = condition(builder)
    builder.scope.tested = tested
    chosen = operand(builder, type_, 1)
    if type_ in (QUAT, TRANSFORM) and not builder.program.style.double:
        other = call("wp.quat_identity" if type_ is QUAT else "wp.transform_identity", type_=type_, interval=UNIT)
    elif type_ in LINEAR and builder.chance("select_zero"):
        other = real(0) if type_ is REAL else zero(type_)
    else:
        other = leaf(builder, type_)
    args, interval = (test, chosen, other), intervals.union(chosen.interval, other.interval)
    if builder.chance("select_with_where"):
        return _define(builder, node("call", "wp.where", args, type_, interval))
    return _define(builder, node("choice", "", args, type_, interval))


def sanitize(builder: FunctionBuilder, _budget: int) -> bool:
    """The guard against NaN that real kernels carry."""
    value = next(
        (value for value in builder.scope.unused.values() if value.type is REAL and value.form == "name"), None
    )
    if value is None:
        return False
    if builder.chance("sanitize_with_isfinite"):
        args = (call("wp.isfinite", value, type_=BOOL), value, real(0))
    else:
        args = (call("wp.isnan", value, type_=BOOL), real(0), value)
    builder.define(
        node("call", "wp.where", args, REAL, intervals.union(value.interval, intervals.ZERO)), [f"safe_{value.text}"]
    )
    return True


def set_components(builder: FunctionBuilder, budget: int) -> bool:
    """Warp's adjoint does not undo a change to a component, so with a backward pass only a new vector gets one."""
    rng = builder.rng
    vector = None if builder.program.style.backward else changeable(builder)
    if vector is None or vector.type not in (VEC2, VEC3, VEC4):
        if budget < 3 or VEC3 not in builder.types:
            return False
        vector = builder.bind(zero(VEC3), builder.program.nouns(VEC3, derived=True))
    count = rng.between(1, vector.type.components - 1) if vector.dependencies else min(budget - 1, 3)
    for position in sorted(rng.shuffled(range(vector.type.components))[:count]):
        target, term = component(vector, integer(position)), operand(builder, REAL, 2)
        builder.emit(Assign(target, "=", term))
        vector = vector._replace(
            interval=intervals.union(vector.interval, term.interval),
            dependencies=vector.dependencies | term.dependencies,
            sign_inputs=NONE,
        )
    builder.expose(vector.text, vector)
    return True


def gather(builder: FunctionBuilder, _budget: int) -> bool:
    if not builder.scope.sites or len(builder.scope.sites) > 2:
        return False
    site: Site = (inputs.read_index(builder, builder.scope.sites[-1]),)
    if len(builder.thread) > 1 and builder.chance("gather_keeps_first_axis"):
        site = (builder.thread[0], *site)
    builder.scope.sites.append(site)
    inputs.read(builder, builder.rng.weighted(builder.types), site=site)
    return True


def draw(builder: FunctionBuilder, _budget: int) -> bool:
    """Warp replays a dynamic loop backwards, which would give each iteration another's numbers."""
    rng = builder.rng
    if builder.caller is not None or (builder.scope.in_dynamic_loop and builder.program.style.backward):
        return False
    if builder.scope.random_state is None:
        if builder.scope.depth:
            return False
        offset = builder.thread[0]
        for index in builder.thread[1:]:
            offset = add(mul(offset, integer(intervals.MAX_EXTENT)), index)
        seed = inputs.parameter(builder, INT, ["seed"], intervals.INT_INPUT)
        builder.scope.random_state = builder.bind(call("wp.rand_init", seed, offset, type_=UINT), ["state", "rng"])
    state = builder.scope.random_state
    low, high = rng.pick(((-1.0, 1.0), (-0.5, 0.5), (0.5, 1.5), (0.0, 2.0)))
    ranged = call("wp.randf", state, real(low), real(high), type_=REAL, interval=Interval(low, high))
    plain = call("wp.randf", state, type_=REAL, interval=FRACTION)
    top = rng.between(3, 9)
    value, nouns = rng.pick(
        (
            (plain, "u sample xi"),
            (ranged, "jitter noise kick"),
            (apply(VEC3, ranged, ranged, ranged), "random_dir scatter"),
            (call("wp.randi", state, integer(0), integer(top), type_=INT, interval=Interval(0, top)), "choice roll"),
        )
    )
    builder.define(
        value._replace(dependencies=frozenset((f"draw{builder.program.lines}",))), builder.program.words(nouns)
    )
    return True
