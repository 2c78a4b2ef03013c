"""Every operator and builtin that an expression may use. A new builtin is one entry here."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from warpmill.generate.tree import intervals
from warpmill.generate.tree.intervals import Interval, Rule, first, power, product, total, union, within
from warpmill.generate.tree.nodes import Form
from warpmill.generate.tree.types import (
    INT,
    MAT22,
    MAT33,
    QUAT,
    REAL,
    SPATIAL,
    TILE,
    TRANSFORM,
    UINT,
    VEC2,
    VEC3,
    VEC4,
    Type,
)


class Need(Enum):
    """What an operand must be like, beyond its type."""

    ANY = auto()
    SIGNED = auto()  # can be negative, or the operation would do nothing
    SMALL = auto()
    POSITIVE = auto()
    INSIDE_UNIT = auto()
    FRACTION = auto()
    DIRECTION = auto()
    INVERTIBLE = auto()
    NATURAL = auto()
    LOW = auto()  # this and the rest are literals
    HIGH = auto()
    EXPONENT = auto()
    DIVISOR = auto()
    SHIFT = auto()
    MASK = auto()
    MULTIPLIER = auto()


# How a result's sign follows its operands': like a sum's, like a product's, or in no known way.
Sign = Literal["sum", "product", ""]
Operand = Type | tuple[Type, Need]


@dataclass(frozen=True, eq=False, kw_only=True)
class Op:
    group: str
    weight: float
    form: Form
    text: str
    types: tuple[Type, ...]
    needs: tuple[Need, ...]
    result: Type
    interval: Rule
    sign: Sign
    # What a variable that holds the result might be called.
    nouns: tuple[str, ...]


def _op(
    group: str, weight: float, text: str, operands: list[Operand], result: Type, interval: Rule, sign: Sign, nouns: str
) -> Op:
    """`text` is an operator, a function's name, or empty for the result's constructor."""
    form: Form = "call" if text.startswith("wp.") else "infix" if len(operands) == 2 else "prefix"
    pairs = [operand if isinstance(operand, tuple) else (operand, Need.ANY) for operand in operands]
    types, needs = tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)
    return Op(
        group=group,
        weight=weight,
        form=form if text else "new",
        text=text,
        types=types,
        needs=needs,
        result=result,
        interval=interval,
        sign=sign,
        nouns=tuple(nouns.split()),
    )


POSITIVE, SIGNED, SMALL = (REAL, Need.POSITIVE), (REAL, Need.SIGNED), (REAL, Need.SMALL)
LOW, HIGH, FRACTION = (REAL, Need.LOW), (REAL, Need.HIGH), (REAL, Need.FRACTION)
ANGLE = within(-3.2, 3.2)
UNIT = within(-1.0, 1.0)


def _linear(group: str, t: Type, weight: float) -> Iterator[Op]:
    yield _op(group, 4 * weight, "+", [t, t], t, intervals.add, "sum", "")
    yield _op(group, 3 * weight, "-", [t, t], t, intervals.subtract, "sum", "delta diff offset")
    yield _op(group, 4 * weight, "*", [t, REAL], t, intervals.multiply, "product", "scaled weighted")
    yield _op(group, weight, "/", [t, POSITIVE], t, intervals.divide, "product", "ratio scaled")
    yield _op(group, 0.3 * weight, "-", [t], t, intervals.negate, "product", "opposite flipped")


def _scalar() -> Iterator[Op]:
    yield from _linear("arithmetic", REAL, 2.0)
    yield _op("limits", 3, "wp.min", [REAL, REAL], REAL, intervals.minimum, "", "smaller lower capped")
    yield _op("limits", 3, "wp.max", [REAL, REAL], REAL, intervals.maximum, "", "larger upper peak")
    yield _op("limits", 2, "wp.abs", [SIGNED], REAL, intervals.absolute, "", "magnitude size error")
    yield _op("limits", 1.5, "wp.clamp", [SIGNED, LOW, HIGH], REAL, intervals.clamp, "", "clamped limited bounded")
    yield _op("limits", 0.6, "wp.lerp", [REAL, REAL, FRACTION], REAL, union, "", "blend mixed")
    yield _op("limits", 0.2, "wp.smoothstep", [LOW, HIGH, REAL], REAL, within(0, 1), "", "fade ramp")
    yield _op("limits", 0.2, "wp.sign", [SIGNED], REAL, UNIT, "product", "side polarity")
    yield _op("limits", 0.1, "wp.step", [SIGNED], REAL, within(0, 1), "", "gate inside")
    for name in ("floor", "ceil", "round"):
        yield _op("limits", 0.1, f"wp.{name}", [SIGNED], REAL, intervals.rounded, "", "level snapped")
    yield _op("limits", 0.1, "wp.frac", [SIGNED], REAL, UNIT, "", "fraction phase")
    yield _op("limits", 0.1, "%", [SIGNED, HIGH], REAL, lambda _, b: intervals.around(b.high), "", "wrapped phase")
    yield _op("math", 2, "wp.sin", [REAL], REAL, UNIT, "", "wave s ripple")
    yield _op("math", 2, "wp.cos", [REAL], REAL, UNIT, "", "wave c swing")
    yield _op("math", 2.5, "wp.sqrt", [POSITIVE], REAL, intervals.root, "", "root rms spread")
    yield _op("math", 1.2, "wp.exp", [SMALL], REAL, within(0.04, 21.0), "", "growth decay falloff")
    yield _op("math", 0.8, "wp.log", [POSITIVE], REAL, lambda a: Interval(-3.3, min(a.high, 40)), "", "log_value level")
    yield _op("math", 1, "wp.tanh", [REAL], REAL, UNIT, "product", "activation squashed")
    yield _op("math", 0.8, "wp.atan2", [REAL, POSITIVE], REAL, ANGLE, "product", "angle heading theta")
    yield _op("math", 0.3, "wp.atan", [REAL], REAL, ANGLE, "product", "angle slope_angle")
    yield _op("math", 0.3, "wp.acos", [(REAL, Need.INSIDE_UNIT)], REAL, within(0, 3.2), "", "angle theta")
    yield _op("math", 0.2, "wp.asin", [(REAL, Need.INSIDE_UNIT)], REAL, ANGLE, "product", "elevation phi")
    yield _op("math", 0.2, "wp.tan", [(REAL, Need.INSIDE_UNIT)], REAL, within(-1.6, 1.6), "product", "slope")
    yield _op("math", 0.1, "wp.sinh", [SMALL], REAL, within(-11, 11), "product", "stretch")
    yield _op("math", 0.1, "wp.cosh", [SMALL], REAL, within(1, 11), "", "sag")

    def raised(base: Interval, _: Interval) -> Interval:
        return Interval(0.0, max(1.0, base.high * base.high * base.high))

    yield _op("math", 0.7, "wp.pow", [POSITIVE, (REAL, Need.EXPONENT)], REAL, raised, "", "response curve")
    yield _op("math", 0.2, "**", [POSITIVE, (REAL, Need.EXPONENT)], REAL, raised, "", "response curve")


def _vector() -> Iterator[Op]:
    for t, weight in ((VEC2, 0.15), (VEC3, 1.0), (VEC4, 0.1)):
        n = t.components
        yield from _linear("vector", t, weight)
        yield _op("vector", weight, "", [REAL] * n, t, union, "", "")
        yield _op("vector", 4 * weight, "wp.dot", [t, t], REAL, product(n), "product", "projection alignment along")
        yield _op("vector", 3 * weight, "wp.length", [t], REAL, power(2, 1), "", "dist norm speed")
        yield _op("vector", weight, "wp.length_sq", [t], REAL, power(n, 2), "", "dist_sq norm_sq")
        yield _op("vector", 1.5 * weight, "wp.normalize", [t], t, UNIT, "product", "direction axis n")
        yield _op("vector", weight, "wp.cw_mul", [t, t], t, intervals.multiply, "product", "scaled stretched")
        yield _op("vector", 0.3 * weight, "wp.min", [t, t], t, intervals.minimum, "", "lower corner")
        yield _op("vector", 0.3 * weight, "wp.max", [t, t], t, intervals.maximum, "", "upper corner")
        yield _op("vector", 0.3 * weight, "wp.lerp", [t, t, FRACTION], t, union, "", "blend midpoint")
    yield _op("vector", 3, "wp.cross", [VEC3, VEC3], VEC3, product(2), "product", "moment normal tangent")
    yield _op("vector", 0.2, "wp.abs", [(VEC3, Need.SIGNED)], VEC3, intervals.absolute, "", "extent")


def _matrix() -> Iterator[Op]:
    for m, v, weight in ((MAT22, VEC2, 0.2), (MAT33, VEC3, 1.0)):
        n = v.components
        yield from _linear("matrix", m, 0.5 * weight)
        yield _op("matrix", 4 * weight, "*", [m, v], v, product(n), "product", "mapped image")
        yield _op("matrix", 2 * weight, "*", [m, m], m, product(n), "product", "combined")
        yield _op("matrix", 0.5 * weight, "@", [m, m], m, product(n), "product", "combined")
        yield _op("matrix", 0.3 * weight, "wp.mul", [m, v], v, product(n), "product", "mapped")
        yield _op("matrix", 2.5 * weight, "wp.transpose", [m], m, first, "product", "transposed")
        yield _op("matrix", 1.2 * weight, "wp.outer", [v, v], m, intervals.multiply, "product", "dyad moment_matrix")
        yield _op("matrix", 0.8 * weight, "wp.inverse", [(m, Need.INVERTIBLE)], m, UNIT, "", "inverse")
        yield _op("matrix", 0.6 * weight, "wp.diag", [v], m, total(1), "", "scaling")
        yield _op("matrix", 0.4 * weight, "wp.get_diag", [m], v, first, "product", "diagonal")
        yield _op("matrix", weight, "wp.determinant", [m], REAL, power(6, n, signed=True), "product", "det jacobian")
        yield _op("matrix", weight, "wp.trace", [m], REAL, total(n), "product", "trace dilation")
        yield _op("matrix", 0.6 * weight, "wp.ddot", [m, m], REAL, product(n * n), "product", "work contraction")
    yield _op("matrix", 0.5, "wp.skew", [VEC3], MAT33, total(1), "", "spin")


def _rigid() -> Iterator[Op]:
    x, q, v, s = TRANSFORM, QUAT, VEC3, SPATIAL

    def turned(_: Interval, vector: Interval) -> Interval:
        return intervals.around(2 * vector.bound)

    yield _op("rigid", 2.5, "wp.quat_rotate", [q, v], v, turned, "product", "world_dir rotated")
    yield _op("rigid", 1.5, "wp.quat_rotate_inv", [q, v], v, turned, "product", "local_dir unrotated")
    yield _op("rigid", 2, "*", [q, q], q, UNIT, "", "q_total q_rel")
    yield _op("rigid", 1.5, "wp.quat_inverse", [q], q, UNIT, "", "q_inv")
    yield _op("rigid", 1, "wp.quat_from_axis_angle", [(v, Need.DIRECTION), REAL], q, UNIT, "", "turn dq")
    yield _op("rigid", 0.3, "wp.quat_rpy", [REAL] * 3, q, UNIT, "", "attitude")
    yield _op("rigid", 1.5, "wp.quat_to_matrix", [q], MAT33, UNIT, "", "basis R")
    yield _op("rigid", 2, "", [v, q], x, total(1), "", "pose frame")
    yield _op("rigid", 3, "wp.transform_point", [x, v], v, total(2), "sum", "world_pos anchor")
    yield _op("rigid", 1.5, "wp.transform_vector", [x, v], v, turned, "product", "world_axis")
    yield _op("rigid", 2, "wp.transform_get_translation", [x], v, first, "product", "origin center")
    yield _op("rigid", 3, "wp.transform_get_rotation", [x], q, UNIT, "", "rot orientation")
    yield _op("rigid", 1.5, "wp.transform_inverse", [x], x, total(2), "", "X_inv to_local")
    yield _op("rigid", 1.5, "wp.transform_multiply", [x, x], x, total(2), "", "X_world chained")
    yield _op("rigid", 1.5, "*", [x, x], x, total(2), "", "X_world chained")
    yield from _linear("rigid", s, 0.3)
    yield _op("rigid", 4, "", [v, v], s, union, "", "wrench twist")
    yield _op("rigid", 1.2, "wp.spatial_top", [s], v, first, "product", "linear_part")
    yield _op("rigid", 1.2, "wp.spatial_bottom", [s], v, first, "product", "angular_part")
    yield _op("rigid", 0.3, "wp.spatial_dot", [s, s], REAL, product(6), "product", "power")
    yield _op("rigid", 0.5, "wp.spatial_cross", [s, s], s, product(4), "product", "bias_accel")


def _integer() -> Iterator[Op]:
    i, u = INT, UINT
    small, natural, divisor, shift = (i, Need.SMALL), (i, Need.NATURAL), (i, Need.DIVISOR), (i, Need.SHIFT)
    yield _op("integer", 3, "+", [i, i], i, intervals.add, "", "")
    yield _op("integer", 2, "-", [i, i], i, intervals.subtract, "", "gap steps")
    yield _op("integer", 2, "*", [small, small], i, intervals.multiply, "", "stride span")
    yield _op("integer", 1.5, "//", [i, divisor], i, lambda a, _: intervals.around(a.bound + 1), "", "group tier")
    yield _op("integer", 0.3, "/", [i, divisor], i, lambda a, _: intervals.around(a.bound), "", "group tier")
    yield _op("integer", 2, "%", [i, divisor], i, lambda _, b: intervals.around(b.high), "", "lane slot")
    yield _op("integer", 1.5, "&", [i, (i, Need.MASK)], i, lambda _, b: Interval(0, b.high), "", "low_bits field")
    yield _op("integer", 0.8, "|", [i, i], i, intervals.bits, "", "merged bits")
    yield _op("integer", 0.8, "^", [i, i], i, intervals.bits, "", "toggled code")
    yield _op("integer", 0.8, "<<", [natural, shift], i, lambda a, _: Interval(0, a.high * 8), "", "packed shifted")
    yield _op("integer", 0.8, ">>", [i, shift], i, lambda a, _: intervals.around(a.bound), "", "high_bits coarse")
    yield _op("integer", 0.2, "~", [i], i, lambda a: intervals.around(a.bound + 1), "", "inverted")
    yield _op("integer", 1, "wp.min", [i, i], i, intervals.minimum, "", "first_item fewest")
    yield _op("integer", 1, "wp.max", [i, i], i, intervals.maximum, "", "last_item most")
    yield _op("integer", 0.5, "wp.abs", [(i, Need.SIGNED)], i, intervals.absolute, "", "hops")
    yield _op("integer", 0.5, "wp.clamp", [i, (i, Need.LOW), (i, Need.HIGH)], i, intervals.clamp, "", "bucket")
    yield _op("integer", 0.4, "", [SMALL], i, intervals.rounded, "", "cell level")
    yield _op("integer", 2, "", [small], REAL, first, "", "amount factor")
    # Unsigned arithmetic wraps by definition, so any operands will do.
    any_bits = within(0, 2**32)
    yield _op("bits", 3, "^", [u, u], u, any_bits, "", "mixed state_bits")
    yield _op("bits", 3, "*", [u, (u, Need.MULTIPLIER)], u, any_bits, "", "scrambled digest")
    yield _op("bits", 1.5, "+", [u, u], u, any_bits, "", "checksum")
    yield _op("bits", 1, "|", [u, u], u, any_bits, "", "union_bits")
    yield _op("bits", 1.5, ">>", [u, (u, Need.SHIFT)], u, any_bits, "", "high_bits")
    yield _op("bits", 1, "<<", [u, (u, Need.SHIFT)], u, any_bits, "", "shifted")
    yield _op("bits", 1.5, "", [i], u, any_bits, "", "key")
    yield _op("bits", 1, "", [(u, Need.SMALL)], i, first, "", "bucket slot")


def _tile() -> Iterator[Op]:
    yield _op("tile", 4, "+", [TILE, TILE], TILE, intervals.add, "", "summed merged")
    yield _op("tile", 3, "-", [TILE, TILE], TILE, intervals.subtract, "", "residual difference")
    yield _op("tile", 4, "*", [TILE, REAL], TILE, intervals.multiply, "", "scaled weighted")
    yield _op("tile", 0.5, "-", [TILE], TILE, intervals.negate, "", "negated")


# Warp gives these an adjoint of zero, though their derivative is not.
WRONG_ADJOINT = ("wp.frac",)

CATALOGUE = (*_scalar(), *_vector(), *_matrix(), *_rigid(), *_integer(), *_tile())
BY_SIGNATURE = {(op.text or op.result, op.types): op for op in CATALOGUE}
BY_RESULT = {op.result: [other for other in CATALOGUE if other.result is op.result] for op in CATALOGUE}
