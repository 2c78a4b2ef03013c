"""Moves that make if statements."""

from collections.abc import Sequence

from warpmill.kernels import inputs, spans
from warpmill.kernels.conditions import can_test, condition, ladder
from warpmill.kernels.expressions import expression, operand
from warpmill.kernels.folding import fold, sink_type
from warpmill.kernels.frame import Frame
from warpmill.kernels.operators import zero
from warpmill.kernels.outputs import write, write_atomic
from warpmill.kernels.policy import MAX_NESTING
from warpmill.kernels.straight import change, changeable
from warpmill.kernels.tree import NONE, Assign, Branch, Expr, Jump, Statement, compare
from warpmill.kernels.types import INT, LINEAR, Type


def term(frame: Frame, type_: Type, room: int) -> Expr:
    """Fill the open block with about `room` lines, and return a value that depends on all of them."""
    if type_ in LINEAR:
        frame.unit.grow(frame, room)
    return fold(frame, type_) if frame.unused else expression(frame, type_, 2)


def _arms(frame: Frame, tests: Sequence[Expr | None], room: int) -> None:
    """Give one variable a different value in each arm. It is new, or an old one that the arms change."""
    each = (room - 2 * len(tests)) // len(tests)
    old = changeable(frame) if frame.dice.chance(0.5) else None
    type_ = old.type if old else sink_type(frame)
    if old is None and tests[-1] is not None:
        start = zero(type_) if frame.dice.chance(0.5) else expression(frame, type_, 1)
        old = frame.bind(start, frame.unit.nouns(type_, derived=True))
    name = old.text if old else frame.name(frame.unit.nouns(type_, derived=True))
    outcomes = [old] if old else []
    arms: list[tuple[Expr | None, tuple[Statement, ...]]] = []
    for test in tests:
        with frame.block() as body:
            frame.values.pop(name, None)
            value = term(frame, type_, frame.dice.between(0, max(0, each)))
            if old is not None and (old.roots or old.span != spans.ZERO):
                outcomes.append(change(frame, old, value))
            else:
                outcomes.append(frame.variable(name, value))
                frame.emit(Assign(outcomes[-1], "=", value))
        arms.append((test, tuple(body)))
    frame.emit(Branch(tuple(arms)))
    span = spans.union(*[outcome.span for outcome in outcomes])
    roots = NONE.union(*[outcome.roots for outcome in outcomes], *[test.roots for test in tests if test])
    frame.offer(name, outcomes[-1]._replace(span=span, roots=roots, levers=NONE))
    frame.mutable.append(name)


def _fits(frame: Frame, room: int, least: int) -> bool:
    return room >= least and frame.nesting < MAX_NESTING and can_test(frame)


def if_else(frame: Frame, room: int) -> bool:
    if not _fits(frame, room, 4):
        return False
    tested = frame.tested
    _arms(frame, [condition(frame), None], min(room, 16))
    frame.tested = tested
    return True


def branch(frame: Frame, room: int) -> bool:
    if not _fits(frame, room, 3):
        return False
    if room >= 4 and frame.dice.chance(0.35):
        return if_else(frame, room)
    tested = frame.tested
    test = condition(frame)
    if frame.caller is None and not frame.in_loop and frame.dice.chance(0.25):
        type_ = sink_type(frame)
        with frame.block() as body:
            sink = write_atomic if frame.dice.chance(0.4) else write
            sink(frame, term(frame, type_, frame.dice.between(0, min(room - 2, 8))))
        frame.emit(Branch(((test, tuple(body)),)))
    else:
        _arms(frame, [test], min(room, 12))
    frame.tested = tested
    return True


def chain(frame: Frame, room: int) -> bool:
    if not _fits(frame, room, 6) or not frame.sites:
        return False
    tested = frame.tested
    _arms(frame, [*ladder(frame, frame.dice.between(2, max(2, min(3, room // 2 - 2)))), None], min(room, 22))
    frame.tested = tested
    return True


def leave_if(frame: Frame, test: Expr, jump: Jump) -> None:
    with frame.block() as body:
        frame.emit(jump)
    frame.emit(Branch(((test, tuple(body)),)))


def guard(frame: Frame, room: int) -> bool:
    """An early return. Few, and early: each one leaves fewer threads to reach the rest."""
    if frame.caller is not None or frame.nesting or room < 3 or len(frame.body) > 12 or len(frame.tested) > 1:
        return False
    if not frame.body[1:] and frame.dice.chance(0.6):
        nouns = [f"num_{frame.unit.words(frame.unit.theme.subjects)[0]}", "count"]
        test = compare(frame.thread[-1], ">=", inputs.parameter(frame, INT, nouns, spans.INDEX))
        frame.tested |= {"count"}
    else:
        test = condition(frame)
    leave_if(frame, test, Jump("return"))
    return True


def early_result(frame: Frame, type_: Type) -> Expr:
    """An early return from a helper. Gives the value returned."""
    test = condition(frame)
    with frame.block() as body:
        value = zero(type_) if frame.dice.chance(0.4) else operand(frame, type_, 2)
        if frame.unused:
            value = fold(frame, type_, value)
        frame.emit(Jump("return", value))
    frame.emit(Branch(((test, tuple(body)),)))
    return value
