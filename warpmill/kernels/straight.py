"""Moves without control flow."""

from collections.abc import Callable

from warpmill.kernels import inputs, spans
from warpmill.kernels.catalogue import CATALOGUE, Op
from warpmill.kernels.conditions import can_test, condition
from warpmill.kernels.expressions import expression, leaf, nouns_for, operand, operation, slot_for, spend, value_type
from warpmill.kernels.folding import SINKS, fold, sink_type
from warpmill.kernels.frame import Frame, Move, Site
from warpmill.kernels.operators import add, apply, component, integer, mul, real, zero
from warpmill.kernels.policy import LARGE_VALUE, MAX_UNUSED
from warpmill.kernels.spans import FRACTION, UNIT, Span
from warpmill.kernels.tree import NONE, Assign, Expr, call, node
from warpmill.kernels.types import BOOL, INT, LINEAR, QUAT, REAL, TRANSFORM, UINT, VEC2, VEC3, VEC4


def _define(frame: Frame, value: Expr) -> bool:
    if value.form == "name":
        return False
    frame.define(value, nouns_for(frame, value))
    return True


def let(frame: Frame, _room: int) -> bool:
    if len(frame.unused) >= MAX_UNUSED:
        return _define(frame, fold(frame, sink_type(frame), leave=len(frame.unused) - 3))
    return _define(frame, expression(frame, value_type(frame), frame.dice.between(2, 3)))


def featuring(wanted: Callable[[Op], bool]) -> Move:
    """A move that applies one of the wanted operations, to an unused variable if one fits."""
    weights = {op: op.weight for op in CATALOGUE if wanted(op) and op.form != "new"}

    def move(frame: Frame, _room: int) -> bool:
        op = frame.dice.weighted(weights)
        fitting = [
            key for key, value in frame.unused.items() if slot_for(op, value) >= 0 and value.span.bound <= LARGE_VALUE
        ]
        value = operation(frame, op, 2, spend(frame, fitting[-1]) if fitting else None)
        return value.text == op.text and _define(frame, value)

    return move


def scalar_param(frame: Frame, _room: int) -> bool:
    scaled = mul(operand(frame, REAL, 2), inputs.uniform(frame, REAL))
    return _define(frame, apply(frame.dice.pick("+-"), scaled, inputs.uniform(frame, REAL)))


def change(frame: Frame, variable: Expr, term: Expr) -> Expr:
    """Add a term to a variable, or the like. Returns the variable with what is known of it afterwards."""
    dice, type_ = frame.dice, variable.type
    operator = dice.pick("^^+" if type_ is UINT else "+++-")
    if type_ is REAL and max(term.span.bound, variable.span.bound) <= LARGE_VALUE and dice.chance(0.25):
        operator = dice.pick(("*", "*", "wp.max", "wp.min"))
    value = apply(operator, variable, term)
    if len(operator) == 1 and dice.chance(0.75):
        frame.emit(Assign(variable, operator + "=", term))
    else:
        frame.emit(Assign(variable, "=", value))
    return frame.variable(variable.text, value)._replace(levers=NONE)


def changeable(frame: Frame) -> Expr | None:
    known = [name for name in frame.mutable if name in frame.values and frame.values[name].type in SINKS]
    return spend(frame, frame.dice.pick(known[-4:])) if known else None


def update(frame: Frame, _room: int) -> bool:
    variable = changeable(frame)
    if variable is None:
        return False
    frame.offer(variable.text, change(frame, variable, expression(frame, variable.type, 2)))
    return True


def select(frame: Frame, _room: int) -> bool:
    if not can_test(frame):
        return False
    type_, tested = value_type(frame), frame.tested
    test = condition(frame)
    frame.tested = tested
    chosen = operand(frame, type_, 1)
    if type_ in (QUAT, TRANSFORM) and not frame.unit.style.double:
        other = call("wp.quat_identity" if type_ is QUAT else "wp.transform_identity", type_=type_, span=UNIT)
    elif type_ in LINEAR and frame.dice.chance(0.3):
        other = real(0) if type_ is REAL else zero(type_)
    else:
        other = leaf(frame, type_)
    args, span = (test, chosen, other), spans.union(chosen.span, other.span)
    if frame.dice.chance(0.6):
        return _define(frame, node("call", "wp.where", args, type_, span))
    return _define(frame, node("choice", "", args, type_, span))


def sanitize(frame: Frame, _room: int) -> bool:
    """The guard against NaN that real kernels carry."""
    value = next((value for value in frame.unused.values() if value.type is REAL and value.form == "name"), None)
    if value is None:
        return False
    if frame.dice.chance(0.8):
        args = (call("wp.isfinite", value, type_=BOOL), value, real(0))
    else:
        args = (call("wp.isnan", value, type_=BOOL), real(0), value)
    frame.define(node("call", "wp.where", args, REAL, spans.union(value.span, spans.ZERO)), [f"safe_{value.text}"])
    return True


def set_components(frame: Frame, room: int) -> bool:
    """Warp's adjoint does not undo a change to a component, so with a backward pass only a new vector gets one."""
    dice = frame.dice
    vector = None if frame.unit.style.backward else changeable(frame)
    if vector is None or vector.type not in (VEC2, VEC3, VEC4):
        if room < 3 or VEC3 not in frame.types:
            return False
        vector = frame.bind(zero(VEC3), frame.unit.nouns(VEC3, derived=True))
    count = dice.between(1, vector.type.components - 1) if vector.roots else min(room - 1, 3)
    for position in sorted(dice.shuffled(range(vector.type.components))[:count]):
        target, term = component(vector, integer(position)), operand(frame, REAL, 2)
        frame.emit(Assign(target, "=", term))
        vector = vector._replace(span=spans.union(vector.span, term.span), roots=vector.roots | term.roots, levers=NONE)
    frame.offer(vector.text, vector)
    return True


def gather(frame: Frame, _room: int) -> bool:
    if not frame.sites or len(frame.sites) > 2:
        return False
    site: Site = (inputs.read_index(frame, frame.sites[-1]),)
    if len(frame.thread) > 1 and frame.dice.chance(0.6):
        site = (frame.thread[0], *site)
    frame.sites.append(site)
    inputs.read(frame, frame.dice.weighted(frame.types), site=site)
    return True


def draw(frame: Frame, _room: int) -> bool:
    """Warp replays a dynamic loop backwards, which would give each turn another turn's numbers."""
    dice = frame.dice
    if frame.caller is not None or (frame.in_dynamic_loop and frame.unit.style.backward):
        return False
    if frame.random_state is None:
        if frame.nesting:
            return False
        offset = frame.thread[0]
        for index in frame.thread[1:]:
            offset = add(mul(offset, integer(spans.MAX_EXTENT)), index)
        seed = inputs.parameter(frame, INT, ["seed"], spans.INT_INPUT)
        frame.random_state = frame.bind(call("wp.rand_init", seed, offset, type_=UINT), ["state", "rng"])
    state = frame.random_state
    low, high = dice.pick(((-1.0, 1.0), (-0.5, 0.5), (0.5, 1.5), (0.0, 2.0)))
    ranged = call("wp.randf", state, real(low), real(high), type_=REAL, span=Span(low, high))
    plain = call("wp.randf", state, type_=REAL, span=FRACTION)
    top = dice.between(3, 9)
    value, nouns = dice.pick(
        (
            (plain, "u sample xi"),
            (ranged, "jitter noise kick"),
            (apply(VEC3, ranged, ranged, ranged), "random_dir scatter"),
            (call("wp.randi", state, integer(0), integer(top), type_=INT, span=Span(0, top)), "choice roll"),
        )
    )
    frame.define(value._replace(roots=frozenset((f"draw{frame.unit.lines}",))), frame.unit.words(nouns))
    return True
