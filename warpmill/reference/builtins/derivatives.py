"""`wp.grad`, computed by central differences of the function that it is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.numeric import Group, Numeric, items_of, numeric, rounded, zeros
from warpmill.reference.machine.per_lane import finite_or_zero, spread
from warpmill.reference.machine.types import Data, UnsupportedError
from warpmill.reference.machine.values import Static, Value

# The step of a finite difference. It is about the cube root of float64's epsilon, to balance truncation and rounding.
STEP = 2.0**-19
# The share of a slope by which its differences may be off. It is a twentieth of what a float32 may be.
_MOST_ERROR = 1e-5
_NOT_SMOOTH = "a kink or a sharp bend in a function that wp.grad is given"


@dataclass(frozen=True)
class Derivative:
    """The result of `wp.grad(function)`. Calling it calls the builtin `derivative`, with the function first."""

    function: Static


@builtin("grad")
def _grad(call: Call, func: Static) -> Value:
    return Static(Derivative(func))


def _total(call: Call, function: Static, args: Sequence[Value]) -> Data:
    """Call the function and sum its results, since Warp gives each of them a gradient of 1."""
    result = call.apply(function, args)
    parts = [numeric(part) for part in items_of(result)]
    return np.asarray(sum(part.in_every_lane(call.lanes).reshape(len(call.lanes.active), -1).sum(1) for part in parts))


class _Slopes(NamedTuple):
    """A function's slopes by the numbers of one argument, and about how far the differences may be off."""

    values: Data
    errors: Data


def _slopes(call: Call, function: Static, args: Sequence[Numeric], position: int, centre: Data) -> _Slopes:
    arg, values, errors = args[position], [], []
    steps = STEP * np.maximum(1.0, np.abs(arg.data))

    def one_sided(shift: Data) -> Data:
        moved = [*args[:position], Numeric(arg.type, arg.data + shift), *args[position + 1 :]]
        return np.asarray((_total(call, function, moved) - centre) / shift.reshape(len(shift), -1).sum(axis=1))

    for index in np.ndindex(arg.type.shape):
        step = np.zeros_like(steps)
        step[:, *index] = steps[:, *index]
        above, below, near_above, near_below = (one_sided(share * step) for share in (1, -1, 0.5, -0.5))
        values.append((above + below) / 2)
        # If the function is smooth, half the step gives the same slope, and half the gap between the two sides.
        kink = 2 * (near_above - near_below) - (above - below)
        errors.append(np.abs((near_above + near_below) / 2 - values[-1]) + np.abs(kink))
    return _Slopes(*(np.stack(each, axis=1).reshape(-1, *arg.type.shape) for each in (values, errors)))


@builtin("derivative")
def _derivative(call: Call, function: Static, *args: Numeric) -> Value:
    lanes = call.lanes
    if any(arg.type.is_float and arg.type.dtype.itemsize == 8 for arg in args):
        raise UnsupportedError("wp.grad in float64, which differences cannot match")
    lanes.without_gradient = "Warp does not differentiate through wp.grad"
    # Run it once normally, to record its faults and coverage.
    total = _total(call, function, args)
    at = [Numeric(arg.type, lanes.jittered(arg.type, arg.data)) for arg in args]
    with lanes.exactly():
        exact = _total(call, function, at)
        found = {n: _slopes(call, function, at, n, exact) for n, arg in enumerate(args) if arg.type.is_float}
    # The adjoint uses the function's own steps, and so loses the digits that they lose.
    lost = 0 * total if lanes.noise is None else np.clip(finite_or_zero(total / exact - 1), -1, 1)
    results = [zeros(arg.type) for arg in args]
    for position, (slopes, errors) in found.items():
        type_ = args[position].type
        # It also rounds terms that are about as large as the function's value.
        size = np.broadcast_to(spread(np.abs(total), slopes), slopes.shape)
        lanes.fault(_NOT_SMOOTH, ~(errors <= _MOST_ERROR * np.abs(slopes) + type_.epsilon * size))
        noise = slopes * spread(lost, slopes) + (lanes.jittered(type_, size) - size)
        results[position] = rounded(lanes, type_, slopes + noise)
    return results[0] if len(results) == 1 else Group(tuple(results))
