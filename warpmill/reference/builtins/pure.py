"""Warp's functions of scalars, some of which also apply to each component of a vector."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from warpmill.reference.builtins.formulas import Precision, formula, plain
from warpmill.reference.builtins.goals import Reach
from warpmill.reference.builtins.operators import near_tie, note_guard
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.numeric import Numeric, rounded
from warpmill.reference.machine.per_lane import in_any_part, spread
from warpmill.reference.machine.types import BOOL, Data

Unary = Callable[[Data], Data]
_LARGEST_ANGLE = 1e4

for _name in ("sinh", "cosh", "exp", "log", "log2", "log10", "sqrt", "cbrt", "degrees", "radians"):
    plain(_name, "x", "same", getattr(np, _name), "one")
plain("atan", "x", "same", np.arctan, "one")
plain("value", "x", "same", np.asarray, "one")
plain("lerp", "a b t", "same", lambda a, b, t: a * (1 - spread(t, a)) + b * spread(t, a), "products")
plain("isfinite", "a", "bool", lambda a: np.isfinite(a).reshape(len(a), -1).all(axis=1), "one")
plain("isnan", "a", "bool", lambda a: np.isnan(a).reshape(len(a), -1).any(axis=1), "one")
plain("isinf", "a", "bool", lambda a: np.isinf(a).reshape(len(a), -1).any(axis=1), "one")


def _periodic(name: str) -> None:
    @formula(name, "x", "same", steps="one")
    def evaluate(precision: Precision, x: Data) -> Data:
        # The noisy runs detect this in narrower floats. In float64 they cannot, since they have no more digits.
        if precision.type.dtype.itemsize == 8:
            precision.lanes.fault(
                "an angle so large that a finite difference is lost in it", np.abs(x) > _LARGEST_ANGLE
            )
        return np.asarray(getattr(np, name)(x))


for _name in ("sin", "cos", "tan"):
    _periodic(_name)


def _piecewise(name: str, function: Unary, distance: Unary) -> None:
    """Register a piecewise function. `distance` measures how far a number is from a jump or a kink."""

    @formula(name, "x", "same", steps="one")
    def evaluate(precision: Precision, x: Data) -> Data:
        if precision.type.is_float and not precision.lanes.exact:
            precision.edge(distance(x))
        return function(x)


def _from_whole(x: Data) -> Data:
    return np.asarray((x - np.rint(x)) / np.maximum(1, np.abs(x)))


def _from_half(x: Data) -> Data:
    return np.asarray((x - np.floor(x) - 0.5) / np.maximum(1, np.abs(x)))


for _name in ("floor", "ceil", "trunc"):
    _piecewise(_name, getattr(np, _name), _from_whole)
_piecewise("frac", lambda x: x - np.trunc(x), _from_whole)
_piecewise("rint", np.rint, _from_half)
_piecewise("round", lambda x: np.trunc(x) + np.trunc(2 * np.modf(x)[0]), _from_half)
_piecewise("abs", np.abs, lambda x: 10 * x)
_piecewise("sign", lambda x: np.where(x < 0, -1, 1), lambda x: 10 * x)
_piecewise("step", lambda x: np.where(x < 0, 1, 0), lambda x: 10 * x)
_piecewise("nonzero", lambda x: np.where(x != 0, 1, 0), lambda x: 10 * x)
_piecewise("acos", lambda x: np.arccos(np.clip(x, -1, 1)), lambda x: (np.abs(x) - 1) / 10)
_piecewise("asin", lambda x: np.arcsin(np.clip(x, -1, 1)), lambda x: (np.abs(x) - 1) / 10)


@formula("tanh", "x", "same", steps="one")
def _tanh(precision: Precision, x: Data) -> Data:
    # The adjoint computes the slope as 1 - tanh(x)**2, which far from zero is all rounding error.
    return precision.slope_noise(np.tanh(x), x, 2.0)


@formula("atan2", "y x", "same", steps="one")
def atan2(precision: Precision, y: Data, x: Data) -> Data:
    if not precision.lanes.exact:
        precision.edge(np.hypot(np.maximum(x, 0), y))
        # Which sign a sum of zeros has depends on the order of its terms.
        precision.lanes.fault("an angle that depends on the sign of a zero", (y == 0) & (x <= 0))
    return np.asarray(np.arctan2(y, x))


@builtin("copysign")
def _copysign(call: Call, x: Numeric, y: Numeric) -> Numeric:
    call.lanes.edge(x.type, 10 * x.data)
    if y.literal is None:
        Precision(call.lanes, y.type).edge_or_tie(10 * y.data)
    return rounded(call.lanes, x.type, np.copysign(x.data, y.data), x)


@formula("smoothstep", "a b x", "same")
def _smoothstep(precision: Precision, a: Data, b: Data, x: Data) -> Data:
    precision.lanes.fault("a smoothstep of no width", (a == b) & (x == a))
    t = np.clip((x - a) / (b - a), 0.0, 1.0)
    return np.asarray(t * t * (3 - 2 * t))


def _erfcinv(x: float) -> float:
    if not 0 < x / 2 < 1:
        return {0.0: math.inf, 2.0: -math.inf}.get(x, math.nan)
    return -NormalDist().inv_cdf(x / 2) / math.sqrt(2)


def _erfinv(x: float) -> float:
    guess = math.copysign(_erfcinv(1 - abs(x)), x)
    # Near zero the subtraction has lost digits, which one step of Newton's method restores.
    return guess - (math.erf(guess) - x) * math.exp(guess**2) * math.sqrt(math.pi) / 2 if abs(x) < 0.5 else guess


for _name, _function in {"erf": math.erf, "erfc": math.erfc, "erfinv": _erfinv, "erfcinv": _erfcinv}.items():
    plain(_name, "x", "same", np.vectorize(_function, otypes=[np.float64]), "one")


@formula("bit_count", "x", "int", steps="one")
def _bit_count(precision: Precision, x: Data) -> Data:
    return np.asarray(np.unpackbits(np.ascontiguousarray(x[:, None]).view(np.uint8), axis=1).sum(axis=1))


@builtin("unot")
def _not(call: Call, a: Numeric) -> Numeric:
    return Numeric(BOOL, ~a.truth())


def _chosen(call: Call, data: Data, *args: Numeric) -> Numeric:
    """Finish a `min`, `max` or `clamp`. Each argument being the result is a coverage goal."""
    lanes = call.lanes
    note_guard(lanes, call.site, *args)
    if not lanes.exact:
        for position, arg in enumerate(args):
            goal = Reach(call.site, position, arg.type.is_float)
            lanes.reach(goal, in_any_part(data == arg.data))
            if position:
                near_tie(lanes, args[0], arg, (call.site, position))
    return rounded(lanes, args[0].type, data, *args)


def _best_component(precision: Precision, a: Data, greatest: bool) -> Data:
    if precision.type.is_float and not precision.lanes.exact:
        best = (a.max(axis=1) if greatest else a.min(axis=1))[:, None]
        precision.edge(a - best, np.abs(best) + 0.1)
    return np.asarray(a.argmax(axis=1) if greatest else a.argmin(axis=1))


@builtin("min", "max")
def _extreme(call: Call, a: Numeric, b: Numeric | None = None) -> Numeric:
    if b is not None:
        return _chosen(call, (np.minimum if call.name == "min" else np.maximum)(a.data, b.data), a, b)
    best = _best_component(Precision(call.lanes, a.type), a.data, call.name == "max")
    return rounded(call.lanes, a.type.scalar, a.data[np.arange(len(best)), best], a)


@builtin("clamp")
def _clamp(call: Call, x: Numeric, low: Numeric, high: Numeric) -> Numeric:
    return _chosen(call, np.minimum(np.maximum(x.data, low.data), high.data), x, low, high)


formula("argmin", "a", "index", steps="one")(lambda precision, a: _best_component(precision, a, False))
formula("argmax", "a", "index", steps="one")(lambda precision, a: _best_component(precision, a, True))
