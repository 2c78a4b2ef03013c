"""Conditions that ordinary inputs send both ways, given the conditions around them."""

from warpmill.kernels import inputs
from warpmill.kernels.expressions import part
from warpmill.kernels.frame import Frame
from warpmill.kernels.operators import apply, integer, real
from warpmill.kernels.spans import REAL_INPUT
from warpmill.kernels.tree import Expr, compare, node
from warpmill.kernels.types import BOOL, INT, REAL, VEC2, VEC3, VEC4, Type

_VECTORS = (VEC2, VEC3, VEC4)


def can_test(frame: Frame) -> bool:
    """A function mapped over tiles has no source of fresh values."""
    return not frame.unit.tile_shape or any(_untested(frame, value) for value in frame.values.values())


def _untested(frame: Frame, value: Expr) -> bool:
    return bool(value.levers - frame.tested)


def subject(frame: Frame, type_: Type, noun: str = "", named: bool = False) -> Expr:
    """A fresh input, which nothing has been assumed about."""
    if not frame.sites and frame.caller is not None:
        value = inputs.receive(frame, subject(frame.caller, type_, noun))
    elif named or (type_ is REAL and frame.unit.size.most > 8 and frame.dice.chance(0.4)):
        value = inputs.read(frame, type_, noun, frame.sites[-1], fresh=True)
    else:
        value = inputs.load(frame, type_, frame.sites[-1], [noun] if noun else (), fresh=True)[0]
    frame.tested |= value.roots
    return value


def condition(frame: Frame, fresh: bool = False) -> Expr:
    """Marks what it tests in `frame.tested`, for the caller to undo where the code joins again."""
    test = _test(frame, fresh)
    if frame.unit.size.most > 8 and frame.dice.chance(0.18) and can_test(frame):
        test = compare(test, frame.dice.pick(("and", "or")), _test(frame, False))
    # Its variables count as used now, since the blocks that it governs are built before it is emitted.
    frame.consume(test)
    return test


def _test(frame: Frame, fresh: bool) -> Expr:
    dice = frame.dice
    known = [
        value
        for value in frame.values.values()
        if value.type in (REAL, *_VECTORS) and _untested(frame, value) and len(value.roots) <= 4
    ]
    if known and not fresh and (inputs.crowded(frame) or dice.chance(0.75) or frame.unit.tile_shape):
        value = dice.pick(known[-4:])
        frame.tested |= value.roots
        frame.spent.add(value.text)
        return _real_test(frame, value)
    kind = dice.weighted({REAL: 3.0, INT: 2.0 + frame.types.get(INT, 0.0), BOOL: 1.0})
    if kind is REAL:
        return _real_test(frame, subject(frame, REAL))
    if kind is BOOL:
        flag = subject(frame, BOOL)
        return node("prefix", "not ", (flag,), BOOL) if dice.chance(0.4) else flag
    if dice.chance(0.35):
        bit = apply("&", subject(frame, INT, "flag"), integer(dice.pick((1, 2, 4))))
        return compare(bit, dice.pick(("==", "!=")), integer(0))
    tag = subject(frame, INT)
    if dice.chance(0.2):
        return compare(apply("%", tag, integer(dice.between(2, 3))), "==", integer(0))
    return compare(tag, dice.pick(("==", "!=", "<", ">", ">=", "<=")), integer(dice.between(1, 2)))


def _real_test(frame: Frame, value: Expr) -> Expr:
    dice = frame.dice
    operator = dice.pick(("<", ">", "<", ">", "<=", ">="))
    plain = value.span == REAL_INPUT and len(value.roots) == 1
    if value.type in _VECTORS:
        if plain and dice.chance(0.4):
            return compare(apply("wp.length", value), operator, real(dice.pick((1.25, 1.5, 1.75))))
        if dice.chance(0.3) and not inputs.crowded(frame):
            return compare(apply("wp.dot", value, inputs.uniform(frame, value.type)), operator, real(0))
        value = part(frame, value)
    if not plain:
        return compare(value, operator, real(0))
    if dice.chance(0.2):
        return compare(apply("wp.abs", value), operator, real(dice.pick((0.5, 0.75, 1.0))))
    if dice.chance(0.3) and not frame.unit.tile_shape:
        return compare(value, operator, inputs.uniform(frame, REAL, frame.unit.words("threshold cutoff limit")))
    return compare(value, operator, real(dice.pick((-0.5, 0.0, 0.0, 0.1, 0.25, 0.5, 1.0))))


def ladder(frame: Frame, rungs: int) -> list[Expr]:
    """The conditions of an if/elif chain over one value."""
    dice = frame.dice
    if dice.chance(0.5):
        kind = subject(frame, INT, dice.pick(("mode", "kind", "shape_type", "state")), named=True)
        tests = [compare(kind, "==", integer(case)) for case in range(rungs)]
    else:
        value = subject(frame, REAL, named=True)
        steps = sorted(dice.shuffled((-1.0, -0.5, 0.0, 0.5, 1.0))[:rungs])
        operator, steps = ("<", steps) if dice.chance(0.6) else (">", steps[::-1])
        tests = [compare(value, operator, real(step)) for step in steps]
    frame.consume(tests[0])
    return tests
