"""Counts the lengths of texts, in memory that does not grow with their number."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate

# A length is counted by this many of its first digits.
_DIGITS = 3


@dataclass
class Lengths:
    counts: Counter[int] = field(default_factory=Counter)
    longest: int = 0

    def add(self, length: int) -> None:
        step = 10 ** max(0, len(str(length)) - _DIGITS)
        self.counts[length - length % step] += 1
        self.longest = max(self.longest, length)

    def merge(self, other: "Lengths") -> None:
        self.counts.update(other.counts)
        self.longest = max(self.longest, other.longest)

    def percentile(self, percent: int) -> int:
        """Return the least length that this share of the texts do not exceed, rounded down to three digits."""
        lengths, total = sorted(self.counts), self.counts.total()
        reached = accumulate(self.counts[length] for length in lengths)
        return next(length for length, count in zip(lengths, reached, strict=True) if 100 * count >= percent * total)
