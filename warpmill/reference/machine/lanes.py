"""The state of a run.

Many trials, each a whole launch on inputs of its own, run side by side. A lane is one thread of one trial, and
branches switch lanes off. So trying dozens of inputs, or hundreds of finite differences, costs little more than one.
"""

import math
from collections.abc import Hashable

import numpy as np

from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.types import Data, Tensor

# Closer than this to a branch's edge, another compiler's rounding might take the other side.
EDGE = {2: 4e-3, 4: 1e-4, 8: 1e-9}


class Lanes:
    def __init__(
        self, trials: int, dim: tuple[int, ...], exact: bool, tiled: bool, noise: np.random.RandomState | None = None
    ) -> None:
        self.trials, self.dim, self.threads = trials, dim, math.prod(dim)
        # An exact run computes in float64 throughout and keeps no records. It serves finite differences.
        self.exact, self._noise = exact, noise
        # Whether a lane stands for a whole block of threads, which work on tiles together.
        self.tiled = tiled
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
            return Numeric(type_, self._perturbed(type_, data.astype(np.float64, copy=False)))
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

    def _perturbed(self, type_: Tensor, data: Data) -> Data:
        """With noise, an exact run errs about as much as rounding would, but alike in all trials and so smoothly."""
        if self._noise is None:
            return data
        first = data[: self.threads]
        error = np.nan_to_num(first.astype(type_.dtype) / first - 1, posinf=0)
        return np.asarray(data * np.resize(1 + error * self._noise.uniform(-2, 2, first.shape), data.shape))
