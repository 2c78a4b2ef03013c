"""How far each lane is from giving a comparison its other outcome. A search can follow that distance to zero."""

from dataclasses import dataclass

import numpy as np

from warpmill.reference.machine.types import Data

# A constant up to this size is taken for a guard against zero.
LARGEST_GUARD = 1e-3


@dataclass
class Gap:
    """One comparison in the source, with an entry for each lane."""

    # Whether it is no condition, but a small constant that keeps a value from zero, as in `max(n, 1e-6)` or `n + 1e-8`.
    is_guard: bool
    # The left side less the right, where they came closest. It is infinite in a lane that never came here.
    distance: Data
    # The size of the smaller side there, which is usually the threshold.
    threshold: Data
    was_true: Data
    was_false: Data

    @classmethod
    def unmet(cls, lanes: int, is_guard: bool) -> "Gap":
        return cls(is_guard, np.full(lanes, np.inf), np.zeros(lanes), np.zeros(lanes, bool), np.zeros(lanes, bool))

    def note(self, active: Data, left: Data, right: Data, outcome: Data) -> None:
        left, right = left.astype(float), right.astype(float)
        closer = active & (np.abs(left - right) < np.abs(self.distance))
        self.distance = np.where(closer, left - right, self.distance)
        self.threshold = np.where(closer, np.minimum(np.abs(left), np.abs(right)), self.threshold)
        self.was_true |= active & outcome
        self.was_false |= active & ~outcome

    def had(self, outcome: bool) -> Data:
        return self.was_true if outcome else self.was_false
