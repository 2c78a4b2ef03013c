"""The state of a run.

Many trials, each a whole launch on inputs of its own, run side by side. A lane is one thread of one trial, and
branches switch lanes off. So trying dozens of inputs, or hundreds of finite differences, costs little more than one.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.types import Data, Tensor

# Closer than this to a branch's edge, another compiler's rounding might take the other side.
EDGE = {2: 4e-3, 4: 1e-4, 8: 1e-9}


@dataclass(frozen=True, kw_only=True)
class Mode:
    """How a run is made."""

    # An exact run computes in float64 throughout and keeps no records. It serves finite differences.
    exact: bool = False
    # With noise, an exact run errs about as rounding would, but alike in all trials and so smoothly.
    noise: np.random.RandomState | None = None
    # Where Warp leaves an order open, as among threads or a query's results, each schedule takes another.
    schedule: int = 0


class Lanes:
    def __init__(self, trials: int, dim: tuple[int, ...], tiled: bool, mode: Mode) -> None:
        self.trials, self.dim, self.threads = trials, dim, math.prod(dim)
        self.exact, self.noise, self.schedule = mode.exact, mode.noise, mode.schedule
        # Whether a lane stands for a whole block of threads, which work on tiles together.
        self.tiled = tiled
        # Set by a builtin whose result may differ under another schedule.
        self.took_an_order = False
        # Set by one that gave what it gives in a block of one thread, as on the CPU, and would not in a larger block.
        self.single_thread_blocks = False
        # Set by one through which no gradient can be checked, to the reason.
        self.without_gradient: str | None = None
        self.trial, self.thread = np.divmod(np.arange(trials * self.threads), self.threads)
        self.everyone = np.ones(trials * self.threads, bool)
        self.active = self.everyone
        # For each cause, the trials that it makes unfit.
        self.faults: dict[str, Data] = {}
        # For each statement, side of a branch or the like, the lanes that reached it.
        self.reached: dict[Hashable, Data] = {}
        self.narrowest_float = 8

    def by_trial(self, lanes: Data) -> Data:
        return np.asarray(lanes.reshape(self.trials, self.threads).any(axis=1))

    def fault(self, cause: str, where: Data) -> None:
        if self.exact or not where.any():
            return
        hit = where.reshape(len(where), -1).any(axis=1) & self.active
        if hit.any():
            self.faults[cause] = self.by_trial(hit) | self.faults.get(cause, False)

    def reach(self, goal: Hashable, where: Data | None = None) -> None:
        if not self.exact:
            lanes = self.active if where is None else self.active & where
            known = self.reached.get(goal)
            self.reached[goal] = lanes if known is None else known | lanes

    def edge(self, type_: Tensor, gap: Data, scale: Data | float = 1.0) -> None:
        """An exact tie is no edge: it comes from equal values, as after a clamp, and every compiler sees it."""
        if type_.is_float and not self.exact:
            gap = np.abs(gap)
            self.fault("a value at a branch's edge", (gap > 0) & (gap < EDGE[type_.dtype.itemsize] * scale))

    def result(self, type_: Tensor, data: Data, *operands: Numeric) -> Numeric:
        """Round what an operation gave to its type."""
        if not type_.is_float:
            return Numeric(type_, data.astype(type_.dtype, copy=False))
        if self.exact:
            return Numeric(type_, self._misrounded(type_, data.astype(np.float64, copy=False)))
        self.narrowest_float = min(self.narrowest_float, type_.dtype.itemsize)
        data = data.astype(type_.dtype).astype(np.float64)
        finite = np.isfinite(data)
        if not finite.all():
            # An infinity that the source spells out, to start a search for a minimum, may be passed on.
            given = np.zeros(1, bool)
            for operand in operands:
                given = given | np.isinf(operand.data).reshape(len(operand.data), -1).any(axis=1)
            unfit = np.isnan(data).reshape(len(data), -1).any(axis=1)
            self.fault("a result that is not finite", unfit | (~finite.reshape(len(data), -1).all(axis=1) & ~given))
        return Numeric(type_, data)

    def ordered(self, count: int) -> Data:
        """This schedule's order for so many things."""
        self.took_an_order = True
        orders = (np.arange(count), np.arange(count)[::-1])
        return orders[self.schedule] if self.schedule < 2 else np.random.RandomState(self.schedule).permutation(count)

    def jittered(self, type_: Tensor, data: Data) -> Data:
        """For a builtin of many steps, whose operands and partial results may each be off by a rounding error."""
        if self.noise is None or not type_.is_float:
            return data
        errors = self.noise.uniform(-1, 1, data[: self.threads].shape) * np.finfo(type_.dtype).eps
        return np.asarray(data * np.resize(1 + errors, data.shape))

    def _misrounded(self, type_: Tensor, data: Data) -> Data:
        """What the type holds exactly stays as it is, so that ties, as after a `min`, stay ties."""
        if self.noise is None:
            return data
        first = data[: self.threads]
        inexact = (first.astype(type_.dtype) != first) & np.isfinite(first)
        rounded = self.jittered(type_, first).astype(type_.dtype).astype(np.float64)
        inexact, first, rounded = (np.resize(part, data.shape) for part in (inexact, first, rounded))
        return np.where(inexact, rounded + (data - first) * self.jittered(type_, np.ones(data.shape)), data)
