"""Moves that make loops.

Warp does not replay a loop that it has not unrolled, so in the adjoint the loop's results keep their starting
values. A kernel with a backward pass therefore only sums in such a loop, and uses the sum linearly: it stores it, or
returns it from a helper, whose forward call is replayed in full.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from warpmill.kernels import inputs, spans
from warpmill.kernels.branches import leave_if, term
from warpmill.kernels.catalogue import BY_SIGNATURE
from warpmill.kernels.conditions import condition
from warpmill.kernels.expressions import expression, leaf, operation
from warpmill.kernels.folding import fold
from warpmill.kernels.frame import Frame
from warpmill.kernels.operators import add, apply, integer, mul, real, zero
from warpmill.kernels.outputs import write
from warpmill.kernels.policy import MAX_NESTING, MAX_UNROLLED_TURNS
from warpmill.kernels.spans import INDEX, MAX_EXTENT, Span
from warpmill.kernels.tree import NONE, Assign, Branch, Expr, For, Jump, While, compare
from warpmill.kernels.types import INT, LINEAR, REAL, Type
from warpmill.kernels.vocabulary import ACCUMULATORS, CONSTANTS, LOOP_VARIABLES


class Header(NamedTuple):
    bounds: tuple[Expr, ...]
    turns: int
    dynamic: bool


def fixed_header(frame: Frame, most: int = 4) -> Header:
    most = min(most, MAX_UNROLLED_TURNS // frame.turns, 3 if frame.unit.size.most <= 8 else 4)
    turns = frame.dice.between(2, max(2, most))
    if frame.dice.chance(0.15):
        return Header((inputs.constant(frame, integer(turns), frame.unit.words(CONSTANTS[INT])),), turns, False)
    if turns < 4 and frame.dice.chance(0.15):
        return Header((integer(1), integer(turns + 1)), turns, False)
    return Header((integer(turns),), turns, False)


def _dynamic_header(frame: Frame) -> Header:
    dice = frame.dice
    kind = dice.pick(("argument", "count", "range", "range") if frame.sites else ("argument",))
    if kind == "range" and len(frame.sites[-1]) == 1:
        (row,) = frame.sites[-1]
        if row in frame.thread:
            offsets = inputs.new_array(frame, INT, 1, frame.unit.words("offsets row_starts"))
            start = frame.bind(inputs.cell(offsets, (row,), INDEX), ["start", "begin"])
            end = frame.bind(inputs.cell(offsets, (add(row, integer(1)),), INDEX), ["end", "stop"])
            return Header((start, end), MAX_EXTENT, True)
    if kind == "argument":
        nouns = frame.unit.words("n num_terms num_samples width")
        return Header((inputs.parameter(frame, INT, nouns, INDEX),), MAX_EXTENT, True)
    site = frame.sites[-1]
    counts = inputs.new_array(frame, INT, len(site), frame.unit.words("counts lengths num_neighbors"))
    return Header((inputs.cell(counts, site, INDEX),), MAX_EXTENT, True)


def loop_index(frame: Frame) -> Expr:
    while len(frame.loop_variables) <= frame.nesting:
        frame.loop_variables.append(frame.name(LOOP_VARIABLES.split()))
    return Expr("name", frame.loop_variables[frame.nesting], (), INT, INDEX)


def _use_indices(frame: Frame, indices: list[Expr], type_: Type) -> tuple[Expr, str]:
    """A value that differs from turn to turn of every loop, and a noun for it."""
    dice, last = frame.dice, indices[-1]
    if len(indices) == 1 and dice.chance(0.2) and not frame.in_dynamic_loop:
        return mul(leaf(frame, type_), apply(REAL, add(last._replace(span=Span(0, 4)), integer(1)))), "term"
    site = tuple(indices[-2:])
    if len(indices) == 1 and frame.thread and dice.chance(0.3 if frame.in_dynamic_loop else 0.65):
        site = (frame.thread[0], last)
    if frame.in_dynamic_loop and frame.unit.size.most > 8 and dice.chance(0.4):
        frame.sites.append(site)
        site = (inputs.read_index(frame, site),)
    frame.sites.append(site)
    return inputs.load(frame, type_, site)


def _summand(frame: Frame, indices: list[Expr], type_: Type, room: int) -> Expr:
    varying, noun = _use_indices(frame, indices, type_)
    if room > 0:
        frame.define(varying, [noun, f"{noun}_{indices[-1].text}"])
        return term(frame, type_, room - 1)
    operator = frame.dice.pick(("*", "*", "-"))
    op = BY_SIGNATURE[operator, (type_, REAL if operator == "*" else type_)]
    return fold(frame, type_, operation(frame, op, 2, varying))


def _accumulate(frame: Frame, total: Expr, value: Expr) -> Expr:
    """Returns the value, with the range of what one turn adds."""
    dice = frame.dice
    linear_only = frame.in_dynamic_loop and frame.unit.style.backward
    if total.type is REAL and not linear_only and dice.chance(0.15):
        frame.emit(Assign(total, "=", apply(dice.pick(("wp.max", "wp.min")), total, value)))
    elif not linear_only and dice.chance(0.2):
        frame.emit(Assign(total, "=", add(mul(total, real(dice.pick((0.5, 0.75, 0.9)))), value)))
    elif dice.chance(0.85):
        frame.emit(Assign(total, dice.pick(("+=", "+=", "+=", "-=")), value))
    else:
        frame.emit(Assign(total, "=", add(total, value)))
    return value


Body = Callable[[list[Expr], Expr, int], Expr]


def _nest(frame: Frame, headers: Sequence[Callable[[Frame], Header]], room: int, body: Body | None = None) -> Expr:
    """Loops inside each other, around one accumulator. Returns it."""
    weights = {type_: weight for type_, weight in frame.types.items() if type_ in LINEAR}
    type_ = REAL if body else frame.dice.weighted(weights)
    total = frame.bind(zero(type_), frame.unit.words(ACCUMULATORS))

    def level(indices: list[Expr]) -> Expr:
        if len(indices) == len(headers):
            spare = frame.dice.between(0, max(0, min(room - len(headers) - 2, 9 if frame.turns < 5 else 3)))
            if body is not None:
                return body(indices, total, spare)
            if frame.in_dynamic_loop and spare >= 2 and frame.dice.chance(0.5):
                _skip(frame, indices)
                spare -= 2
            return _accumulate(frame, total, _summand(frame, indices, type_, spare))
        header, index = headers[len(indices)](frame), loop_index(frame)
        with frame.block(header.turns, header.dynamic) as statements:
            added = level([*indices, index])
        frame.emit(For(index.text, header.bounds, tuple(statements)))
        return added._replace(span=spans.around(added.span.bound * header.turns))

    added = level([])
    return total._replace(span=added.span, roots=added.roots, levers=NONE)


def _skip(frame: Frame, indices: list[Expr]) -> None:
    """The adjoint walks the turns backwards, so it honours a `continue` but not a `break`."""
    frame.sites.append((indices[-1],))
    test = condition(frame, fresh=True)
    leave_if(frame, test, Jump("continue" if frame.unit.style.backward or frame.dice.chance(0.4) else "break"))


def _keep(frame: Frame, total: Expr) -> bool:
    frame.mutable.append(total.text)
    frame.offer(total.text, total)
    return True


def _fits(frame: Frame, room: int, depth: int) -> bool:
    return room >= depth + 2 and frame.nesting + depth <= MAX_NESTING and frame.turns * 2**depth <= MAX_UNROLLED_TURNS


def loop(frame: Frame, room: int) -> bool:
    if not _fits(frame, room, 1):
        return False
    if frame.caller is not None or frame.in_loop or not frame.dice.chance(0.2):
        return _keep(frame, _nest(frame, [fixed_header], room))
    header, index = fixed_header(frame), loop_index(frame)
    with frame.block(header.turns) as body:
        value = _summand(frame, [index], REAL, frame.dice.between(0, min(room - 2, 5)))
        write(frame, value, (*frame.thread, index))
    frame.emit(For(index.text, header.bounds, tuple(body)))
    return True


def nested_loop(frame: Frame, room: int) -> bool:
    if not _fits(frame, room, 2):
        return False
    if _may_be_dynamic(frame) and frame.dice.chance(0.35):
        headers = frame.dice.shuffled([_dynamic_header, frame.dice.pick((fixed_header, _dynamic_header))])
        return _settle(frame, _nest(frame, headers, room))
    return _keep(frame, _nest(frame, [lambda outer: fixed_header(outer, 3), fixed_header], room))


def _may_be_dynamic(frame: Frame) -> bool:
    return not frame.unit.style.backward or (frame.caller is None and not frame.in_loop)


def _settle(frame: Frame, total: Expr) -> bool:
    if not frame.unit.style.backward:
        return _keep(frame, total)
    if frame.dice.chance(0.5):
        total = add(total, expression(frame, total.type, 1))
    write(frame, total)
    return True


def dynamic_sum(frame: Frame, room: int) -> Expr:
    return _nest(frame, [_dynamic_header], room)


def dynamic_loop(frame: Frame, room: int) -> bool:
    return _fits(frame, room, 1) and _may_be_dynamic(frame) and _settle(frame, dynamic_sum(frame, room))


def combined(frame: Frame, room: int) -> bool:
    """A loop, a branch and a math function in one."""

    def body(indices: list[Expr], total: Expr, spare: int) -> Expr:
        varying, noun = _use_indices(frame, indices, REAL)
        sample = frame.define(varying, [noun, "sample"])
        test = condition(frame)
        frame.consume(sample)
        with frame.block() as arm:
            op = BY_SIGNATURE[frame.dice.pick(("wp.sin", "wp.cos", "wp.tanh", "wp.sqrt", "wp.exp")), (REAL,)]
            frame.spent.add(sample.text)
            curved = operation(frame, op, 1, sample)
            value = _accumulate(frame, total, fold(frame, REAL, mul(curved, term(frame, REAL, max(0, spare - 2)))))
        frame.emit(Branch(((test, tuple(arm)),)))
        return value

    return _fits(frame, room, 1) and _keep(frame, _nest(frame, [fixed_header], room, body))


def while_loop(frame: Frame, room: int) -> bool:
    """Counted, so that it ends whatever the data. Warp has no right adjoint for it."""
    if frame.unit.style.backward or not _fits(frame, room - 2, 1):
        return False
    dice = frame.dice
    total = frame.bind(zero(REAL), frame.unit.words(ACCUMULATORS))
    index = frame.bind(zero(INT), frame.unit.words("it step_count cursor"))._replace(span=INDEX)
    limit = _dynamic_header(frame).bounds[-1] if dice.chance(0.6) else integer(dice.between(3, 4))
    going = compare(index, "<", limit)
    if dice.chance(0.4):
        going = compare(going, "and", compare(apply("wp.abs", total), "<", real(dice.pick((2.0, 3.0, 5.0)))))
    with frame.block(MAX_EXTENT, dynamic=True) as body:
        added = _accumulate(frame, total, _summand(frame, [index], REAL, dice.between(0, min(room - 5, 6))))
        frame.emit(Assign(index, "+=", integer(1)))
    frame.emit(While(going, tuple(body)))
    return _keep(frame, total._replace(span=spans.around(added.span.bound * MAX_EXTENT), roots=added.roots))
