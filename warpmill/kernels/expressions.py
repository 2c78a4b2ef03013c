"""Random expressions of a wanted type, whose operands meet each operation's needs."""

from collections.abc import Sequence

from warpmill.kernels import inputs
from warpmill.kernels.catalogue import CATALOGUE, Need, Op
from warpmill.kernels.frame import DeadEndError, Frame
from warpmill.kernels.operators import add, apply, apply_op, component, identity, integer, member, mul, real
from warpmill.kernels.policy import LARGE_VALUE
from warpmill.kernels.spans import FRACTION, Span
from warpmill.kernels.tree import Expr, node, number
from warpmill.kernels.types import INT, MAT22, MAT33, QUAT, REAL, TILE, UINT, VEC2, VEC3, VEC4, Type

_LITERALS: dict[tuple[Need, Type], Sequence[float]] = {
    (Need.LOW, REAL): (-1.5, -1.0, -1.0, -0.5, 0.0),
    (Need.HIGH, REAL): (0.75, 1.0, 1.0, 1.5, 2.0),
    (Need.EXPONENT, REAL): (0.5, 0.75, 1.5, 2.0, 2.2, 3.0),
    (Need.LOW, INT): (-2, 0, 0, 1),
    (Need.HIGH, INT): (4, 5, 7),
    (Need.DIVISOR, INT): (2, 2, 3, 4, 5),
    (Need.SHIFT, INT): (1, 2, 3),
    (Need.MASK, INT): (1, 3, 6, 7, 15),
    (Need.SHIFT, UINT): (1, 2, 3, 4, 5),
    (Need.MULTIPLIER, UINT): (31, 16777619, 73856093, 19349663, 83492791, 1664525),
}
_NOUNS = {(op.text, op.result): op.nouns for op in CATALOGUE if op.text and op.form != "prefix"}
# Of two ranges, for their minimum or maximum to depend on both.
_LEAST_OVERLAP = 0.5
_TAKE_LITERAL = ("+", "-", "*", "/", "wp.min", "wp.max")


def expression(frame: Frame, type_: Type, depth: int) -> Expr:
    """At least one operation, where the policy has any for the type."""
    weights = frame.unit.ops(type_)
    if not weights:
        return leaf(frame, type_)
    op = frame.dice.weighted(weights)
    waiting = [value.type for key, value in frame.unused.items() if key not in frame.spent]
    for _ in range(3):
        if _suits(frame, op, waiting):
            break
        op = frame.dice.weighted(weights)
    return operation(frame, op, depth)


def _suits(frame: Frame, op: Op, waiting: Sequence[Type]) -> bool:
    """Prefer operations on variables that wait to be used, or at least on types that the kernel deals in."""
    if waiting:
        return any(type_ in waiting for type_ in op.types)
    return all(type_ in frame.types for type_ in op.types)


def operation(frame: Frame, op: Op, depth: int, given: Expr | None = None) -> Expr:
    """Apply `op`, with `given` as the first operand that can take it."""
    slot = -1 if given is None else slot_for(op, given)
    args: list[Expr] = []
    for position, (type_, need) in enumerate(zip(op.types, op.needs, strict=True)):
        if (need, type_) in _LITERALS:
            args.append(number(frame.dice.pick(_LITERALS[need, type_]), type_))
            continue
        if given is not None and position == slot:
            arg = given
        elif position and op.text in _TAKE_LITERAL and type_ in (REAL, INT) and frame.dice.chance(0.25):
            # A limit that few values reach would leave the other operand unused.
            limiting = op.form == "call" and type_ is REAL
            arg = real(frame.dice.pick((0.0, 0.1, 0.25, 0.5))) if limiting else inputs.literal(frame, type_)
        elif (
            position
            and need is Need.ANY
            and type_ in (REAL, VEC3, INT)
            and frame.dice.chance(frame.unit.policy.uniform)
        ):
            arg = inputs.uniform(frame, type_)
        elif type_ is REAL and op.result is TILE:
            arg = inputs.uniform(frame, REAL) if frame.dice.chance(0.5) else inputs.literal(frame, REAL)
        else:
            arg = operand(frame, type_, depth - 1 - (len(op.types) > 2), additive=op.sign == "sum")
        args.append(fit(frame, arg, need))
    if all(arg.form == "number" for arg in args):
        raise DeadEndError
    if _idle(op, args):
        return given or next(arg for arg in args if arg.form != "number")
    return apply_op(op, *args)


def slot_for(op: Op, value: Expr) -> int:
    """Which operand of `op` the value could be, or -1."""
    slots = zip(op.types, op.needs, strict=True)
    return next((n for n, (t, need) in enumerate(slots) if t is value.type and (need, t) not in _LITERALS), -1)


def _idle(op: Op, args: Sequence[Expr]) -> bool:
    """Whether the operation would undo or repeat its operand's, or always give the same answer."""
    if op.result is not args[0].type:
        return False
    if len(args) > 1 and args[0] == args[1]:
        return op.text != "*"
    if op.text == "wp.cross":
        # Vectors from a common source are often parallel, and then the product is nothing but rounding error.
        return bool(args[0].roots & args[1].roots)
    if op.text in ("wp.sign", "wp.step"):
        return not args[0].levers
    if op.text in ("wp.min", "wp.max"):
        a, b = args[0].span, args[1].span
        return min(a.high - b.low, b.high - a.low) < _LEAST_OVERLAP or op.text in (args[0].text, args[1].text)
    if op.text in ("wp.clamp", "wp.smoothstep"):
        value, low, high = args if op.text == "wp.clamp" else (args[2], *args[:2])
        return not (value.roots and value.span.low < low.span.low and high.span.high < value.span.high)
    return len(args) == 1 and args[0].text == op.text and len(args[0].args) == 1


def operand(frame: Frame, type_: Type, depth: int, additive: bool = False) -> Expr:
    if depth > 0 and frame.dice.chance(frame.unit.policy.deeper):
        return expression(frame, type_, depth)
    return leaf(frame, type_, additive)


def leaf(frame: Frame, type_: Type, additive: bool = False) -> Expr:
    """A variable or an input that this statement has not used yet."""
    dice = frame.dice
    usable = [
        key
        for key, value in frame.values.items()
        if value.type is type_ and key not in frame.spent and (additive or type_ is UINT or _modest(value))
    ]
    waiting = [key for key in usable if key in frame.unused]
    full = inputs.crowded(frame)
    if waiting and dice.chance(0.9):
        return spend(frame, dice.pick(waiting))
    if usable and dice.chance(0.95 if full else 0.55):
        return spend(frame, dice.pick(usable[-6:]))
    if type_ is REAL and dice.chance(0.8 if full else 0.2):
        vectors = [key for key, value in frame.values.items() if value.type in (VEC2, VEC3, VEC4) and _modest(value)]
        if vectors := [key for key in vectors if key not in frame.spent]:
            return part(frame, spend(frame, dice.pick(vectors)))
    if not frame.sites and frame.caller is not None:
        if frame.unit.tile_shape:
            # It can have no more parameters, so it uses one again.
            return frame.values[dice.pick([param.name for param in frame.inputs if param.name in frame.values])]
        received = inputs.receive(frame, leaf(frame.caller, type_))
        frame.values[received.text] = received
        return spend(frame, received.text)
    if dice.chance(frame.unit.policy.named_load) and frame.unit.size.most > 8:
        return inputs.read(frame, type_)
    return inputs.load(frame, type_)[0]


def _modest(value: Expr) -> bool:
    return value.span.bound <= LARGE_VALUE


def spend(frame: Frame, key: str) -> Expr:
    frame.spent.add(key)
    return frame.values[key]


def part(frame: Frame, value: Expr) -> Expr:
    """One component of a vector or matrix."""
    dice = frame.dice
    if value.type in (MAT22, MAT33):
        last = 1 if value.type is MAT22 else 2
        return component(value, integer(dice.between(0, last)), integer(dice.between(0, last)))
    position = dice.between(0, value.type.components - 1)
    if value.type.components <= 4 and dice.chance(0.4):
        return member(value, "xyzw"[position])
    return component(value, integer(position))


def fit(frame: Frame, value: Expr, need: Need) -> Expr:
    """Wrap a value, as a careful author would, until its range meets the need."""
    dice, span, type_ = frame.dice, value.span, value.type
    if need is Need.SIGNED and span.low >= 0:
        return apply("-", value, leaf(frame, type_))
    if need is Need.POSITIVE and span.low < 0.1:
        floor = real(dice.pick((0.1, 0.25, 0.5, 1.0)))
        if span.low >= 0:
            return add(value, floor)
        if value.form == "name" and dice.chance(0.4):
            return add(floor, mul(value, value))
        return (
            apply("wp.max", value, floor)
            if value.levers and span.high >= 2 and dice.chance(0.3)
            else add(apply("wp.abs", value), floor)
        )
    if need is Need.SMALL and type_ is UINT:
        return node("infix", "&", (value, number(dice.pick((7, 15, 31)), UINT)), UINT, Span(0, 31))
    if need is Need.SMALL and type_ is INT and span.bound > 300:
        return apply("%", value, integer(dice.pick((7, 10, 16))))
    if need is Need.SMALL and type_ is REAL and span.bound > 3:
        return apply("wp.clamp", value, real(-2), real(2)) if span.low < -2 else apply("wp.min", value, real(2))
    if need is Need.NATURAL and not Span(0, 300).holds(span):
        return apply("&", value, integer(dice.pick((7, 15))))
    if need is Need.INSIDE_UNIT and span.bound > 0.95:
        if span.bound <= 2:
            return mul(value, real(0.9 if span.bound <= 1 else 0.45))
        return apply("wp.clamp", value, real(-0.9), real(0.9))
    if need is Need.FRACTION and not FRACTION.holds(span):
        return apply("wp.clamp", value, real(0), real(1))
    if need is Need.DIRECTION and value.text != "wp.normalize":
        return apply("wp.normalize", value)
    if need is Need.INVERTIBLE:
        # The identity plus a Gram matrix has no eigenvalue under 1, and with small entries it is well conditioned.
        if span.bound > 4:
            raise DeadEndError
        if value.form != "name":
            value = frame.bind(value, frame.unit.nouns(type_))
        return add(mul(apply("wp.transpose", value), value), identity(type_, frame.unit.style.double))
    return value


def nouns_for(frame: Frame, value: Expr) -> list[str]:
    """Names that suit the last operation, where it says something."""
    if value.form == "call" or frame.dice.chance(0.25):
        return frame.dice.shuffled(_NOUNS.get((value.text, value.type), ()))
    return []


def value_type(frame: Frame) -> Type:
    """Often that of a variable that waits to be used."""
    weights = frame.types
    waiting = [value.type for value in frame.unused.values() if value.type in weights and value.type is not QUAT]
    return frame.dice.pick(waiting) if waiting and frame.dice.chance(0.4) else frame.dice.weighted(weights)
