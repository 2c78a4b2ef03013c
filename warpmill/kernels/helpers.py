"""The move that writes a `@wp.func` helper and calls it."""

from collections.abc import Sequence

from warpmill.kernels import inputs, spans
from warpmill.kernels.branches import early_result
from warpmill.kernels.conditions import can_test
from warpmill.kernels.expressions import expression, leaf, value_type
from warpmill.kernels.folding import fold, sink_type
from warpmill.kernels.frame import Frame
from warpmill.kernels.loops import dynamic_sum
from warpmill.kernels.tree import NONE, Assign, Expr, Function, Jump, call, group
from warpmill.kernels.types import LINEAR, Type
from warpmill.kernels.vocabulary import HELPER_VERBS


def finish(inner: Frame, results: list[Expr]) -> Function:
    """Return the results from a helper, and add it to the program."""
    unit = inner.unit
    inner.emit(Jump("return", group(*results)))
    nouns = unit.nouns(results[0].type, derived=True)
    name = unit.global_name([f"{verb}_{noun}" for noun in nouns[:3] for verb in unit.words(HELPER_VERBS)[:1]])
    function = Function(name, tuple(inner.inputs), tuple(inner.body), tuple(result.type for result in results))
    unit.helpers.append((function, inner.arguments, results))
    return function


def body_result(inner: Frame, type_: Type | None, room: int) -> Expr:
    """Fill a helper, perhaps with an early return, and give the value for its last one."""
    early = None
    if room >= 3 and inner.dice.chance(0.35) and can_test(inner):
        type_ = type_ or sink_type(inner)
        early = early_result(inner, type_)
        room -= 2
    inner.unit.grow(inner, room - 1)
    type_ = type_ or sink_type(inner)
    result = fold(inner, type_, None if inner.body else expression(inner, type_, 2))
    return result if early is None else result._replace(span=spans.union(result.span, early.span), levers=NONE)


def _write_helper(frame: Frame, room: int) -> tuple[Function, list[Expr], list[Expr]]:
    dice, inner = frame.dice, Frame(frame.unit, frame)
    inner.turns = frame.turns
    for _ in range(dice.between(1, 2)):
        received = inputs.receive(inner, leaf(frame, value_type(frame)))
        inner.offer(received.text, received)
    room = dice.between(1, min(room - 1, 11))
    if room >= 4 and dice.chance(0.15):
        owed = inner.unused
        inner.unused = {}
        total = dynamic_sum(inner, room)
        inner.unused = owed
        # Returned as it is: the sum is not replayed inside the helper's own adjoint.
        results = [total] if not owed else [total, fold(inner, sink_type(inner))]
    elif room >= 3 and dice.chance(0.3):
        frame.unit.grow(inner, room - 2)
        first = fold(inner, sink_type(inner), leave=len(inner.unused) // 2)
        first = first if first.form == "name" else inner.bind(first, frame.unit.nouns(first.type, derived=True))
        inner.consume(first)
        type_ = sink_type(inner)
        results = [first, fold(inner, type_, expression(inner, type_, 1))]
    else:
        results = [body_result(inner, None, room)]
    finish(inner, results)
    return frame.unit.helpers[-1]


def _arguments_again(frame: Frame, function: Function, earlier: Sequence[Expr]) -> list[Expr] | None:
    """Other arguments for a helper, within the ranges that it was written for."""
    if any(
        p.rank or p.type not in LINEAR or not a.span.holds(spans.REAL_INPUT)
        for p, a in zip(function.params, earlier, strict=True)
    ):
        return None
    if not frame.sites or len(earlier) > 3:
        return None
    arguments = []
    for old in earlier:
        known = [
            v
            for k, v in frame.values.items()
            if v.type is old.type and old.span.holds(v.span) and k not in frame.spent and v != old
        ]
        arguments.append(frame.dice.pick(known) if known else inputs.load(frame, old.type)[0])
        frame.spent.add(arguments[-1].text)
    return arguments


def call_helper(frame: Frame, room: int) -> bool:
    depth = 0 if frame.caller is None else 1 if frame.caller.caller is None else 2
    if room < 2 or depth == 2:
        return False
    arguments = None
    if frame.unit.helpers and frame.dice.chance(0.35):
        function, earlier, results = frame.dice.pick(frame.unit.helpers)
        arguments = _arguments_again(frame, function, earlier)
    if arguments is None:
        function, arguments, results = _write_helper(frame, room)
    value = call(function.name, *arguments)
    nouns = [function.name.partition("_")[2]]
    variables = []
    for result in results:
        name = frame.name([*nouns, *frame.unit.nouns(result.type, derived=True)])
        variables.append(frame.variable(name, result._replace(roots=value.roots, levers=NONE)))
    frame.emit(Assign(group(*variables), "=", value))
    for variable in variables:
        frame.offer(variable.text, variable)
    return True
