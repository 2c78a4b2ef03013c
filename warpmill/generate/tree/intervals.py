"""Value ranges, which rule out NaN and overflow while a kernel is built.

Only arithmetic that IEEE 754 fixes to the last bit is used, so no choice depends on a math library.
"""

import math
from collections.abc import Callable
from typing import NamedTuple


class Interval(NamedTuple):
    """Holds every component of a value."""

    low: float
    high: float

    @property
    def bound(self) -> float:
        return max(-self.low, self.high)

    def holds(self, other: "Interval") -> bool:
        return self.low <= other.low and other.high <= self.high


Rule = Callable[..., Interval]

# What a kernel may assume of its arguments.
REAL_INPUT = Interval(-2.0, 2.0)
INT_INPUT = Interval(-16, 16)
MAX_EXTENT = 16
INDEX = Interval(0, MAX_EXTENT)
ZERO = Interval(0.0, 0.0)
UNIT = Interval(-1.0, 1.0)
FRACTION = Interval(0.0, 1.0)


def around(bound: float) -> Interval:
    return Interval(-bound, bound)


def union(*intervals: Interval) -> Interval:
    return Interval(min(interval.low for interval in intervals), max(interval.high for interval in intervals))


def first(a: Interval, *_: Interval) -> Interval:
    return a


def add(a: Interval, b: Interval) -> Interval:
    return Interval(a.low + b.low, a.high + b.high)


def negate(a: Interval) -> Interval:
    return Interval(-a.high, -a.low)


def subtract(a: Interval, b: Interval) -> Interval:
    return add(a, negate(b))


def multiply(a: Interval, b: Interval) -> Interval:
    corners = (a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high)
    return Interval(min(corners), max(corners))


def divide(a: Interval, positive: Interval) -> Interval:
    return multiply(a, Interval(1.0 / positive.high, 1.0 / positive.low))


def absolute(a: Interval) -> Interval:
    return Interval(max(0.0, a.low, -a.high), a.bound)


def root(a: Interval) -> Interval:
    return Interval(math.sqrt(a.low) * 0.99, math.sqrt(a.high) * 1.01)


def minimum(a: Interval, b: Interval) -> Interval:
    return Interval(min(a.low, b.low), min(a.high, b.high))


def maximum(a: Interval, b: Interval) -> Interval:
    return Interval(max(a.low, b.low), max(a.high, b.high))


def clamp(a: Interval, low: Interval, high: Interval) -> Interval:
    return minimum(maximum(a, low), high)


def rounded(a: Interval) -> Interval:
    return Interval(math.floor(a.low), math.ceil(a.high))


def bits(a: Interval, b: Interval) -> Interval:
    """Of `&`, `|` and `^` on signed integers."""
    bound = 2 * max(a.bound, b.bound) + 1
    return Interval(0 if min(a.low, b.low) >= 0 else -bound, bound)


def within(low: float, high: float) -> Rule:
    return lambda *_: Interval(low, high)


def product(factor: float) -> Rule:
    return lambda *intervals: around(math.prod((interval.bound for interval in intervals), start=factor))


def total(factor: float) -> Rule:
    return lambda *intervals: around(factor * math.fsum(interval.bound for interval in intervals))


def power(factor: float, degree: int, signed: bool = False) -> Rule:
    def rule(a: Interval, *_: Interval) -> Interval:
        bound = math.prod([a.bound] * degree, start=factor)
        return Interval(-bound if signed else 0.0, bound)

    return rule
