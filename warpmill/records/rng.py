"""Random choices that come out the same on every machine and Python version."""

import hashlib
import random
from bisect import bisect
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import TypeVar

T = TypeVar("T")


class Rng:
    """A seeded generator. It uses only `Random.random`, the one method whose stream Python promises to keep."""

    def __init__(self, key: str) -> None:
        self._next = random.Random(int.from_bytes(hashlib.sha256(key.encode()).digest())).random

    def chance(self, probability: float) -> bool:
        return self._next() < probability

    def between(self, low: int, high: int) -> int:
        """Draw a whole number from `low` to `high`, both included."""
        return low + int(self._next() * (high - low + 1))

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self._next() * len(options))]

    def weighted(self, weights: Mapping[T, float]) -> T:
        # Not sum(): its rounding changed in Python 3.12.
        totals = list(accumulate(weights.values()))
        return list(weights)[bisect(totals, self._next() * totals[-1])]

    def shuffled(self, options: Sequence[T]) -> list[T]:
        return sorted(options, key=lambda _: self._next())
