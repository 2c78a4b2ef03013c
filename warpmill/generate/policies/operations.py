"""What Warp's table does not say about a builtin: its preconditions, its range, and names for its values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Operation:
    group: str
    # Names for its result, in which `{}` stands for the operand's name.
    result: str
    # By parameter: its precondition, and names for an input that is created for it.
    needs: Mapping[str, str]
    nouns: Mapping[str, str]
    # The range of its result, and the operand ranges on which it would change nothing.
    range: str = ""
    idle_on: tuple[str, ...] = ()
    # An operator, `new` or `index`, if it is not written as a call.
    syntax: str = ""
    # Conditions on the operand's type, of which one must hold.
    types: tuple[str, ...] = ("",)
    has_gradient: bool = True
    # Zero means that the weight follows from how many real kernels use it.
    weight: float = 0.0


# Names that suit a variable but not a docstring, since they claim too much: a cross product need not be a normal.
LOOSE_NAMES = """{}_sum {}_error normalized_{} signed_{} {}_magnitude min_{} max_{} nearest_{} {}_fraction smooth_{}
{}_growth {}_angle {}_phase {}_moment {}_normal world_{} local_{} point_velocity {}_rate {}_bias {}_adjoint"""


def _op(group: str, result: str, known: str = "", /, **options: Any) -> Operation:
    """Describe a builtin. `known` has a word `parameter:precondition:nouns` for some parameters: `b:divisor:n,size`."""
    params = [word.split(":") for word in known.split()]
    needs = {name: need for name, need, *_ in params if need}
    nouns = {name: rest[0].replace(",", " ") for name, _, *rest in params if rest}
    return Operation(group=group, result=result, needs=needs, nouns=nouns, **options)


_REAL, _INTEGER = ("real",), ("integer",)
_SIGNLESS = ("nonnegative", "positive")
_WHOLE: dict[str, Any] = {"range": "whole", "idle_on": ("whole",), "has_gradient": False}
_TEST: dict[str, Any] = {"has_gradient": False, "weight": 0.6}
_LIMIT = "a::threshold,limit b::threshold,limit,cutoff"
_BIT = "a:mask:mask b:mask:mask,bits,flags"
_POSE = "xform::pose,frame,xform a::parent_pose,frame b::local_pose,offset"

OPERATIONS = {
    "add": _op(
        "arithmetic", "shifted_{} {}_sum biased_{}", "a::base,offset b::offset,bias,delta", syntax="+", weight=3
    ),
    "sub": _op(
        "arithmetic", "{}_error {}_diff relative_{}", "a::target b::reference,target,baseline", syntax="-", weight=3
    ),
    "mul": _op(
        "arithmetic", "scaled_{} weighted_{}", "a::scale,weight,gain b::scale,weight,factor", syntax="*", weight=2.5
    ),
    "div": _op(
        "arithmetic", "{}_ratio normalized_{}", "a::numerator b:divisor:divisor,norm,unit", syntax="/", weight=1.2
    ),
    "neg": _op("arithmetic", "negated_{} opposite_{}", syntax="-", types=("signed",), weight=0.7),
    "pos": _op("arithmetic", "signed_{}", syntax="+", types=("signed",), weight=0.03),
    "floordiv": _op(
        "rounding", "{}_bucket {}_block", "a::total b:divisor:block_size,stride", syntax="//", weight=1.2, **_WHOLE
    ),
    "mod": _op(
        "rounding", "wrapped_{} {}_remainder", "a::total b:divisor:period,modulus", syntax="%", has_gradient=False
    ),
    "cw_mul": _op("vector", "scaled_{} weighted_{}", "b::axis_scale,weights,gains"),
    "cw_div": _op("vector", "normalized_{} {}_ratio", "b:divisor:extents,spacing,axis_scale"),
    "abs": _op("limits", "abs_{} {}_magnitude", range="nonnegative", idle_on=_SIGNLESS, types=("signed",), weight=1),
    "min": _op("limits", "capped_{} min_{}", "b:high:upper,ceiling,cap", weight=1),
    "max": _op("limits", "floored_{} max_{}", "b:low:lower,floor_value", idle_on=_SIGNLESS, weight=1),
    "clamp": _op("limits", "clamped_{} limited_{}", "low:low:lower,lo high:high:upper,hi", idle_on=("unit",)),
    "sign": _op("rounding", "{}_sign", types=("signed",), range="unit", idle_on=_SIGNLESS, has_gradient=False),
    "step": _op("rounding", "{}_below_zero", types=("signed",), range="unit", idle_on=_SIGNLESS, has_gradient=False),
    "nonzero": _op("rounding", "{}_indicator", types=_INTEGER, range="unit", has_gradient=False),
    "copysign": _op("limits", "signed_{}", "y:varying:direction,side"),
    "floor": _op("rounding", "{}_floor", **_WHOLE),
    "ceil": _op("rounding", "{}_ceiling", **_WHOLE),
    "round": _op("rounding", "rounded_{}", **_WHOLE),
    "rint": _op("rounding", "rounded_{} nearest_{}", **_WHOLE),
    "trunc": _op("rounding", "truncated_{}", **_WHOLE),
    "frac": _op("rounding", "{}_fraction", range="unit", idle_on=("whole",), has_gradient=False),
    "lerp": _op("limits", "blended_{} mixed_{}", "b::target,goal t:fraction:alpha,blend", types=_REAL, weight=0.5),
    "smoothstep": _op("limits", "{}_ramp smooth_{}", "a:low:edge0,lower b:high:edge1,upper", range="unit"),
    "sqrt": _op("math", "sqrt_{} {}_root", "x:positive", range="positive", weight=1.2),
    "cbrt": _op("math", "{}_cube_root", "x:positive", range="positive"),
    "pow": _op("math", "{}_power", "x:positive y:exponent:exponent,power,gamma", range="positive"),
    "exp": _op("math", "exp_{} {}_growth", "x:small", range="positive"),
    **{name: _op("math", f"{name}_{{}}", "x:positive") for name in ("log", "log2", "log10")},
    **{name: _op("math", f"{name}_{{}}", range="unit") for name in ("sin", "cos", "tanh", "erf")},
    **{name: _op("math", f"{name}_{{}}", "x:small") for name in ("sinh", "cosh", "erfc")},
    **{name: _op("math", f"{name}_{{}}", "x:inside_unit") for name in ("tan", "erfinv")},
    **{name: _op("math", "{}_angle", "x:inside_unit") for name in ("asin", "acos")},
    "atan": _op("math", "{}_angle"),
    "atan2": _op("math", "{}_angle {}_phase", "x:varying:adjacent,run"),
    "degrees": _op("math", "{}_degrees"),
    "radians": _op("math", "{}_radians"),
    "dot": _op("vector", "projected_{} {}_projection", "b::axis,direction,weights", weight=1.5),
    "cross": _op("vector", "{}_moment {}_normal", "b::arm,axis,direction", weight=1.5),
    "length": _op("vector", "{}_norm {}_length", range="nonnegative", idle_on=("direction",), weight=1.2),
    "length_sq": _op("vector", "{}_norm_sq squared_{}", range="nonnegative", idle_on=("direction",), weight=0.8),
    "normalize": _op("vector", "unit_{} {}_direction", range="direction", idle_on=("direction",), weight=1.2),
    "smooth_normalize": _op("vector", "{}_direction", "delta:small_positive:smoothing,delta"),
    "norm_l1": _op("vector", "{}_l1", range="nonnegative"),
    "norm_l2": _op("vector", "{}_l2", range="nonnegative", idle_on=("direction",)),
    "norm_huber": _op("vector", "{}_penalty", "delta:fraction:delta", idle_on=("direction",)),
    "norm_pseudo_huber": _op("vector", "{}_penalty", "delta:fraction:delta", idle_on=("direction",)),
    "argmax": _op("vector", "{}_argmax", has_gradient=False),
    "argmin": _op("vector", "{}_argmin", has_gradient=False),
    "outer": _op("matrix", "{}_outer {}_dyad", "b::direction,basis"),
    "diag": _op("matrix", "{}_matrix"),
    "get_diag": _op("matrix", "{}_diagonal"),
    "skew": _op("matrix", "{}_skew"),
    "transpose": _op("matrix", "transposed_{}"),
    "trace": _op("matrix", "{}_trace"),
    "determinant": _op("matrix", "{}_det"),
    "ddot": _op("matrix", "{}_contraction", "b::weights,metric"),
    "quat_from_axis_angle": _op("rigid", "{}_rotation", "axis:direction:axis angle::angle"),
    "quat_rpy": _op("rigid", "{}_rotation"),
    "quat_inverse": _op("rigid", "inverse_{}"),
    "quat_rotate": _op("rigid", "rotated_{} world_{}", "quat::rotation,orientation vec::axis,offset"),
    "quat_rotate_inv": _op("rigid", "local_{} unrotated_{}", "quat::rotation,orientation vec::axis,offset"),
    "quat_to_matrix": _op("rigid", "{}_matrix"),
    "transformation": _op("rigid", "{}_frame", "p::origin q::orientation"),
    "transform_point": _op("rigid", "world_{} transformed_{}", _POSE, weight=1.2),
    "transform_vector": _op("rigid", "world_{} rotated_{}", f"{_POSE} vec::axis,direction", weight=1),
    "transform_multiply": _op("rigid", "composed_{}", _POSE),
    "transform_inverse": _op("rigid", "inverse_{}"),
    "transform_get_rotation": _op("rigid", "{}_rotation", weight=1),
    "transform_get_translation": _op("rigid", "{}_origin", weight=1),
    "transform_to_matrix": _op("rigid", "{}_matrix"),
    "transform_compose": _op("rigid", "{}_matrix"),
    "transform_twist": _op("rigid", "world_{}", "t::frame x::twist"),
    "transform_wrench": _op("rigid", "world_{}", "t::frame x::wrench"),
    "velocity_at_point": _op("rigid", "point_velocity", "qd::twist r::arm"),
    "spatial_top": _op("rigid", "{}_top", weight=1),
    "spatial_bottom": _op("rigid", "{}_bottom", weight=1),
    "spatial_dot": _op("rigid", "projected_{}", "b::motion_axis"),
    "spatial_cross": _op("rigid", "{}_rate", "b::motion"),
    "spatial_cross_dual": _op("rigid", "{}_bias", "b::momentum"),
    "spatial_adjoint": _op("rigid", "{}_adjoint", "s::coupling"),
    "bit_and": _op("bits", "masked_{}", _BIT, syntax="&", weight=1.5),
    "bit_or": _op("bits", "merged_{} flagged_{}", _BIT, syntax="|", weight=1),
    "bit_xor": _op("bits", "toggled_{} mixed_{}", _BIT, syntax="^", weight=0.8),
    "invert": _op("bits", "inverted_{}", syntax="~", weight=0.5),
    "lshift": _op("bits", "shifted_{}", "b:shift", syntax="<<", weight=0.8),
    "rshift": _op("bits", "{}_high_bits", "b:shift", syntax=">>", weight=1),
    "bit_count": _op("bits", "{}_bit_count"),
    "isfinite": _op("logic", "{}_is_finite", has_gradient=False, weight=0.3),
    "isnan": _op("logic", "{}_is_nan", has_gradient=False, weight=0.1),
    "isinf": _op("logic", "{}_is_inf", has_gradient=False, weight=0.05),
    "less": _op("logic", "{}_is_below", _LIMIT, syntax="<", idle_on=_SIGNLESS, **_TEST),
    "at_most": _op("logic", "{}_is_within", _LIMIT, syntax="<=", idle_on=_SIGNLESS, **_TEST),
    "greater": _op("logic", "{}_is_above", _LIMIT, syntax=">", idle_on=_SIGNLESS, **_TEST),
    "at_least": _op("logic", "{}_is_enough", _LIMIT, syntax=">=", idle_on=_SIGNLESS, **_TEST),
    "equal": _op("logic", "{}_matches", "b::expected,wanted", syntax="==", **_TEST),
    "unequal": _op("logic", "{}_differs", "b::previous,expected", syntax="!=", **_TEST),
    "unot": _op("logic", "negated_{}", syntax="not ", **_TEST),
    "both": _op("logic", "both_hold", "b::enabled,valid", syntax="and", **_TEST),
    "either": _op("logic", "either_holds", "b::forced,pinned", syntax="or", **_TEST),
    "where": _op("limits", "selected_{} chosen_{}", "cond::mask,keep,valid b::fallback,default_value", weight=0.8),
    "cast": _op("casts", "converted_{}", syntax="new", weight=0.3),
    "fill": _op("vector", "uniform_{} {}_splat", syntax="new", weight=0.15),
    "assemble": _op("vector", "packed_{} {}_vector", "y::second z::third w::fourth", syntax="new", weight=0.2),
    "component": _op("vector", "{}_component", "index:index", syntax="index", weight=1),
    "row": _op("matrix", "{}_row", "index:index", syntax="index", weight=0.8),
    "element": _op("matrix", "{}_entry", "index:index column:column", syntax="index", weight=0.8),
}
