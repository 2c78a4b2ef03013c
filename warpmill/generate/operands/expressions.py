"""Random expressions of a wanted type, whose operands meet each operation's needs."""

from collections.abc import Sequence

from warpmill.generate.builders.function import DeadEndError, FunctionBuilder
from warpmill.generate.operands import inputs
from warpmill.generate.operands.operators import (
    add,
    apply,
    apply_op,
    component,
    identity,
    integer,
    member,
    mul,
    real,
)
from warpmill.generate.policies.catalogue import CATALOGUE, Need, Op
from warpmill.generate.policies.policy import LARGE_VALUE
from warpmill.generate.tree.intervals import FRACTION, Interval
from warpmill.generate.tree.nodes import Expr, node, number
from warpmill.generate.tree.types import INT, MAT22, MAT33, QUAT, REAL, TILE, UINT, VEC2, VEC3, VEC4, Type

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


def expression(builder: FunctionBuilder, type_: Type, depth: int) -> Expr:
    """At least one operation, where the policy has any for the type."""
    weights = builder.program.ops(type_)
    if not weights:
        return leaf(builder, type_)
    op = builder.rng.weighted(weights)
    waiting = [value.type for key, value in builder.scope.unused.items() if key not in builder.spent]
    for _ in range(3):
        if _suits(builder, op, waiting):
            break
        op = builder.rng.weighted(weights)
    return operation(builder, op, depth)


def _suits(builder: FunctionBuilder, op: Op, waiting: Sequence[Type]) -> bool:
    """Prefer operations on variables that wait to be used, or at least on types that the kernel deals in."""
    if waiting:
        return any(type_ in waiting for type_ in op.types)
    return all(type_ in builder.types for type_ in op.types)


def operation(builder: FunctionBuilder, op: Op, depth: int, given: Expr | None = None) -> Expr:
    """Apply `op`, with `given` as the first operand that can take it."""
    slot = -1 if given is None else slot_for(op, given)
    args: list[Expr] = []
    for position, (type_, need) in enumerate(zip(op.types, op.needs, strict=True)):
        if (need, type_) in _LITERALS:
            args.append(number(builder.rng.pick(_LITERALS[need, type_]), type_))
            continue
        if given is not None and position == slot:
            arg = given
        elif position and op.text in _TAKE_LITERAL and type_ in (REAL, INT) and builder.chance("operand_is_a_literal"):
            # A limit that few values reach would leave the other operand unused.
            limiting = op.form == "call" and type_ is REAL
            arg = real(builder.rng.pick((0.0, 0.1, 0.25, 0.5))) if limiting else inputs.literal(builder, type_)
        elif (
            position
            and need is Need.ANY
            and type_ in (REAL, VEC3, INT)
            and builder.rng.chance(builder.program.policy.uniform)
        ):
            arg = inputs.uniform(builder, type_)
        elif type_ is REAL and op.result is TILE:
            arg = (
                inputs.uniform(builder, REAL)
                if builder.chance("tile_factor_is_an_argument")
                else inputs.literal(builder, REAL)
            )
        else:
            arg = operand(builder, type_, depth - 1 - (len(op.types) > 2), additive=op.sign == "sum")
        args.append(fit(builder, arg, need))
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
        return bool(args[0].dependencies & args[1].dependencies)
    if op.text in ("wp.sign", "wp.step"):
        return not args[0].sign_inputs
    if op.text in ("wp.min", "wp.max"):
        a, b = args[0].interval, args[1].interval
        return min(a.high - b.low, b.high - a.low) < _LEAST_OVERLAP or op.text in (args[0].text, args[1].text)
    if op.text in ("wp.clamp", "wp.smoothstep"):
        value, low, high = args if op.text == "wp.clamp" else (args[2], *args[:2])
        return not (
            value.dependencies and value.interval.low < low.interval.low and high.interval.high < value.interval.high
        )
    return len(args) == 1 and args[0].text == op.text and len(args[0].args) == 1


def operand(builder: FunctionBuilder, type_: Type, depth: int, additive: bool = False) -> Expr:
    if depth > 0 and builder.rng.chance(builder.program.policy.deeper):
        return expression(builder, type_, depth)
    return leaf(builder, type_, additive)


def leaf(builder: FunctionBuilder, type_: Type, additive: bool = False) -> Expr:
    """A variable or an input that this statement has not used yet."""
    rng = builder.rng
    usable = [
        key
        for key, value in builder.scope.values.items()
        if value.type is type_ and key not in builder.spent and (additive or type_ is UINT or _modest(value))
    ]
    waiting = [key for key in usable if key in builder.scope.unused]
    full = inputs.crowded(builder)
    if waiting and builder.chance("leaf_is_unused"):
        return spend(builder, rng.pick(waiting))
    if usable and builder.chance("leaf_is_known_if_crowded" if full else "leaf_is_known"):
        return spend(builder, rng.pick(usable[-6:]))
    if type_ is REAL and builder.chance("leaf_is_a_component_if_crowded" if full else "leaf_is_a_component"):
        vectors = [
            key for key, value in builder.scope.values.items() if value.type in (VEC2, VEC3, VEC4) and _modest(value)
        ]
        if vectors := [key for key in vectors if key not in builder.spent]:
            return part(builder, spend(builder, rng.pick(vectors)))
    if not builder.scope.sites and builder.caller is not None:
        if builder.program.tile_shape:
            # It can have no more parameters, so it uses one again.
            return builder.scope.values[
                rng.pick([param.name for param in builder.inputs if param.name in builder.scope.values])
            ]
        received = inputs.receive(builder, leaf(builder.caller, type_))
        builder.scope.values[received.text] = received
        return spend(builder, received.text)
    if rng.chance(builder.program.policy.named_load) and builder.program.size.most > 8:
        return inputs.read(builder, type_)
    return inputs.load(builder, type_)[0]


def _modest(value: Expr) -> bool:
    return value.interval.bound <= LARGE_VALUE


def spend(builder: FunctionBuilder, key: str) -> Expr:
    builder.spent.add(key)
    return builder.scope.values[key]


def part(builder: FunctionBuilder, value: Expr) -> Expr:
    """One component of a vector or matrix."""
    rng = builder.rng
    if value.type in (MAT22, MAT33):
        last = 1 if value.type is MAT22 else 2
        return component(value, integer(rng.between(0, last)), integer(rng.between(0, last)))
    position = rng.between(0, value.type.components - 1)
    if value.type.components <= 4 and builder.chance("component_by_letter"):
        return member(value, "xyzw"[position])
    return component(value, integer(position))


def fit(builder: FunctionBuilder, value: Expr, need: Need) -> Expr:
    """Wrap a value, as a careful author would, until its range meets the need."""
    rng, interval, type_ = builder.rng, value.interval, value.type
    if need is Need.SIGNED and interval.low >= 0:
        return apply("-", value, leaf(builder, type_))
    if need is Need.POSITIVE and interval.low < 0.1:
        floor = real(rng.pick((0.1, 0.25, 0.5, 1.0)))
        if interval.low >= 0:
            return add(value, floor)
        if value.form == "name" and builder.chance("positive_by_squaring"):
            return add(floor, mul(value, value))
        return (
            apply("wp.max", value, floor)
            if value.sign_inputs and interval.high >= 2 and builder.chance("positive_by_maximum")
            else add(apply("wp.abs", value), floor)
        )
    if need is Need.SMALL and type_ is UINT:
        return node("infix", "&", (value, number(rng.pick((7, 15, 31)), UINT)), UINT, Interval(0, 31))
    if need is Need.SMALL and type_ is INT and interval.bound > 300:
        return apply("%", value, integer(rng.pick((7, 10, 16))))
    if need is Need.SMALL and type_ is REAL and interval.bound > 3:
        return apply("wp.clamp", value, real(-2), real(2)) if interval.low < -2 else apply("wp.min", value, real(2))
    if need is Need.NATURAL and not Interval(0, 300).holds(interval):
        return apply("&", value, integer(rng.pick((7, 15))))
    if need is Need.INSIDE_UNIT and interval.bound > 0.95:
        if interval.bound <= 2:
            return mul(value, real(0.9 if interval.bound <= 1 else 0.45))
        return apply("wp.clamp", value, real(-0.9), real(0.9))
    if need is Need.FRACTION and not FRACTION.holds(interval):
        return apply("wp.clamp", value, real(0), real(1))
    if need is Need.DIRECTION and value.text != "wp.normalize":
        return apply("wp.normalize", value)
    if need is Need.INVERTIBLE:
        # The identity plus a Gram matrix has no eigenvalue under 1, and with small entries it is well conditioned.
        if interval.bound > 4:
            raise DeadEndError
        if value.form != "name":
            value = builder.bind(value, builder.program.nouns(type_))
        return add(mul(apply("wp.transpose", value), value), identity(type_))
    return value


def nouns_for(builder: FunctionBuilder, value: Expr) -> list[str]:
    """Names that suit the last operation, where it says something."""
    if value.form == "call" or builder.chance("named_for_operator"):
        return builder.rng.shuffled(_NOUNS.get((value.text, value.type), ()))
    return []


def value_type(builder: FunctionBuilder) -> Type:
    """Often that of a variable that waits to be used."""
    weights = builder.types
    waiting = [
        value.type for value in builder.scope.unused.values() if value.type in weights and value.type is not QUAT
    ]
    return (
        builder.rng.pick(waiting) if waiting and builder.chance("type_of_an_unused") else builder.rng.weighted(weights)
    )
