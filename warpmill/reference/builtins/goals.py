"""Coverage goals for builtins that leave some operands alone: on some inputs they must act, and on others not."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from warpmill.reference.builtins.registry import Call
from warpmill.reference.machine.lanes import Threshold
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.per_lane import all_of, any_of, in_any_part, spread
from warpmill.reference.machine.types import Data
from warpmill.reference.machine.values import Value

_DIVISIONS = ("mod", "floordiv")
_ROUNDINGS = ("frac", "floor", "ceil", "trunc", "round", "rint")
_SIGNS = ("abs", "sign", "step")
WITH_GOALS = frozenset((*_DIVISIONS, *_ROUNDINGS, *_SIGNS, "bit_and", "smoothstep"))


class Reach(NamedTuple):
    """A goal that inputs of another magnitude may meet, such as that `%` wraps or that a clamp takes a limit."""

    site: Hashable
    side: Hashable
    is_float: bool
    # Whether it is a wrap. Those are seldom out of reach, as the limit of a clamp often is.
    is_wrap: bool = False


class ThreadWrap(NamedTuple):
    """The goal that a `%` or `//` acts on a thread's index."""

    site: Hashable


def cover_action(call: Call, args: Sequence[Value]) -> None:
    """Make it a goal that this call changes its operand, and another that it does not."""
    operands = [arg for arg in args if isinstance(arg, Numeric)]
    if not operands or len(operands) < len(args) or all(len(arg.data) == 1 for arg in operands):
        return
    acts = _acts(call.name, operands)
    if acts is None:
        return
    lanes = call.lanes
    if call.name in _DIVISIONS and _depends_only_on_thread(call, operands):
        _cover_wrap_of_thread(call, operands[1], acts)
        return
    for side in (True, False):
        if call.name in _SIGNS:
            lanes.reach((call.site, "negative", side), in_any_part(acts if side else ~acts))
        else:
            is_wrap = call.name in (*_DIVISIONS, *_ROUNDINGS) and side
            lanes.reach(
                Reach(call.site, side, operands[0].type.is_float, is_wrap), in_any_part(acts if side else ~acts)
            )


def _cover_wrap_of_thread(call: Call, divisor: Numeric, acts: Data) -> None:
    """No input can make a thread's index wrap, but a launch that is wider than a constant divisor can."""
    if divisor.literal is None:
        return
    lanes, goal = call.lanes, ThreadWrap(call.site)
    limit = Threshold(value=abs(divisor.literal), on_thread=True, equality=False, sides_seen={False})
    known = lanes.thresholds.setdefault(goal, limit)
    if any_of(acts & lanes.active):
        known.sides_seen.add(True)
        lanes.reach(goal, acts)


def _acts(name: str, operands: Sequence[Numeric]) -> Data | None:
    """Mark the numbers on which a builtin does more than it does near zero. Return None if that has no meaning."""
    x = operands[0].data
    if name in _ROUNDINGS:
        return np.asarray(np.abs(x) >= 1)
    if name in _SIGNS:
        return None if x.dtype.kind == "u" else np.asarray(x < 0)
    if name == "smoothstep" and len(operands) == 3:
        fraction = (operands[2].data - x) / (operands[1].data - x)
        return np.asarray((fraction < 0) | (fraction > 1))
    if name == "bit_and":
        # Only a constant mask of the low bits, as in `k & 7`, is a wrap.
        mask = operands[1].literal
        return np.asarray(x & operands[1].data != x) if isinstance(mask, int) and not mask & (mask + 1) else None
    if name in _DIVISIONS and len(operands) == 2:
        y = operands[1].data
        return np.asarray(np.abs(spread(x, y).astype(float)) >= np.abs(spread(y, x).astype(float)))
    return None


def _depends_only_on_thread(call: Call, operands: Sequence[Numeric]) -> bool:
    x, y = operands
    if x.type.is_float or x.type.shape or y.type.shape or len(y.data) > 1 or call.lanes.trials == 1:
        return False
    by_trial = x.data.reshape(call.lanes.trials, -1)
    return all_of(by_trial == by_trial[0])
