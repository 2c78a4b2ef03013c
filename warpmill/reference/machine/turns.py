"""Atomic counters that act as if the threads ran one after another, though their lanes run side by side."""

from dataclasses import dataclass, field

import numpy as np

from warpmill.reference.machine.types import Data


@dataclass(eq=False)
class Additions:
    """The atomic additions to one array. Each has the key `row * threads + the turn of the thread that added`."""

    keys: Data = field(default_factory=lambda: np.zeros(0, np.int64))
    amounts: list[Data] = field(default_factory=list)

    def add(self, keys: Data, amounts: Data) -> None:
        self.keys = np.concatenate((self.keys, keys))
        self.amounts.append(amounts)

    def between(self, low: Data, high: Data) -> Data:
        """For each pair of bounds, sum the additions with `low <= key < high`."""
        if not self.amounts:
            return np.zeros(1, np.int64)
        order, amounts = np.argsort(self.keys), np.concatenate(self.amounts).astype(np.int64)
        keys, sums = self.keys[order], np.concatenate((np.zeros_like(amounts[:1]), np.cumsum(amounts[order], axis=0)))
        return np.asarray(sums[np.searchsorted(keys, high)] - sums[np.searchsorted(keys, low)])

    def equals(self, other: "Additions") -> bool:
        keys = np.concatenate((self.keys, other.keys))
        return bool((self.between(keys, keys + 1) == other.between(keys, keys + 1)).all())


@dataclass(kw_only=True)
class Turns:
    """Simulates atomic counters as if each thread ran to its end before the next one started.

    Lanes run side by side, so what the earlier threads add in total must come from a previous run.
    """

    of_lane: Data
    threads: int
    earlier: dict[str, Additions] = field(default_factory=dict)
    now: dict[str, Additions] = field(default_factory=dict)

    def note(self, path: str, rows: Data, amounts: Data, active: Data) -> None:
        amounts = np.broadcast_to(amounts, (len(active), *amounts.shape[1:]))
        self.now.setdefault(path, Additions()).add((rows * self.threads + self.of_lane)[active], amounts[active])

    def found(self, path: str, rows: Data, present: Data) -> Data:
        """Return what each thread finds in its cell. `present` is what the cells hold after all additions so far."""
        now, earlier = self.now.get(path, Additions()), self.earlier.get(path, Additions())
        first = rows * self.threads
        own = first + self.of_lane
        start = present.astype(np.int64) - now.between(first, first + self.threads)
        return np.asarray(start + earlier.between(first, own) + now.between(own, own + 1)).astype(present.dtype)

    def repeat(self) -> bool:
        """Prepare another run. Return whether one is needed, because this one added other amounts than it assumed."""
        assumed, self.earlier, self.now = self.earlier, self.now, {}
        pairs = ((added.get(path, Additions()) for added in (assumed, self.earlier)) for path in assumed | self.earlier)
        return not all(Additions.equals(*pair) for pair in pairs)
