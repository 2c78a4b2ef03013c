"""`wp.grad`, computed by central differences of the function that it is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.numeric import Group, Numeric, items_of, numeric, rounded, zeros
from warpmill.reference.machine.types import Data, UnsupportedError
from warpmill.reference.machine.values import Static, Value

# The step of a finite difference. It is about the cube root of float64's epsilon, to balance truncation and rounding.
STEP = 2.0**-19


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


def _partials(call: Call, function: Static, args: Sequence[Numeric], position: int) -> Data:
    arg, slopes = args[position], []
    step = STEP * np.maximum(1.0, np.abs(arg.data))
    for index in np.ndindex(arg.type.shape):
        shift = np.zeros_like(step)
        shift[:, *index] = step[:, *index]
        moved = ([*args[:position], Numeric(arg.type, arg.data + s), *args[position + 1 :]] for s in (shift, -shift))
        above, below = (_total(call, function, values) for values in moved)
        slopes.append((above - below) / (2 * step[:, *index]))
    return np.stack(slopes, axis=1).reshape(-1, *arg.type.shape)


@builtin("derivative")
def _derivative(call: Call, function: Static, *args: Numeric) -> Value:
    lanes = call.lanes
    if any(arg.type.is_float and arg.type.dtype.itemsize == 8 for arg in args):
        raise UnsupportedError("wp.grad in float64, which differences cannot match")
    lanes.without_gradient = "Warp does not differentiate through wp.grad"
    # Run it once normally, to record its faults and coverage.
    size = np.abs(_total(call, function, args))
    with lanes.exactly():
        slopes = [_partials(call, function, args, n) if arg.type.is_float else None for n, arg in enumerate(args)]
    results: list[Value] = []
    for arg, slope in zip(args, slopes, strict=True):
        if slope is None:
            results.append(zeros(arg.type))
            continue
        # The adjoint rounds terms that are about as large as the function's value.
        scale = np.broadcast_to(size.reshape(-1, *[1] * len(arg.type.shape)), slope.shape)
        results.append(rounded(lanes, arg.type, slope + (lanes.jittered(arg.type, scale) - scale)))
    return results[0] if len(results) == 1 else Group(tuple(results))
