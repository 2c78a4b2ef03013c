"""Value ranges, which rule out NaN and overflow while a kernel is built.

Only arithmetic that IEEE 754 fixes to the last bit is used, so no choice depends on a math library.
"""

import math
from collections.abc import Callable
from typing import NamedTuple


class Span(NamedTuple):
    """Holds every component of a value."""

    low: float
    high: float

    @property
    def bound(self) -> float:
        return max(-self.low, self.high)

    def holds(self, other: "Span") -> bool:
        return self.low <= other.low and other.high <= self.high


Rule = Callable[..., Span]

# What a kernel may assume of its arguments.
REAL_INPUT = Span(-2.0, 2.0)
INT_INPUT = Span(-16, 16)
MAX_EXTENT = 16
INDEX = Span(0, MAX_EXTENT)
ZERO = Span(0.0, 0.0)
UNIT = Span(-1.0, 1.0)
FRACTION = Span(0.0, 1.0)


def around(bound: float) -> Span:
    return Span(-bound, bound)


def union(*spans: Span) -> Span:
    return Span(min(span.low for span in spans), max(span.high for span in spans))


def first(a: Span, *_: Span) -> Span:
    return a


def add(a: Span, b: Span) -> Span:
    return Span(a.low + b.low, a.high + b.high)


def negate(a: Span) -> Span:
    return Span(-a.high, -a.low)


def subtract(a: Span, b: Span) -> Span:
    return add(a, negate(b))


def multiply(a: Span, b: Span) -> Span:
    corners = (a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high)
    return Span(min(corners), max(corners))


def divide(a: Span, positive: Span) -> Span:
    return multiply(a, Span(1.0 / positive.high, 1.0 / positive.low))


def absolute(a: Span) -> Span:
    return Span(max(0.0, a.low, -a.high), a.bound)


def root(a: Span) -> Span:
    return Span(math.sqrt(a.low) * 0.99, math.sqrt(a.high) * 1.01)


def minimum(a: Span, b: Span) -> Span:
    return Span(min(a.low, b.low), min(a.high, b.high))


def maximum(a: Span, b: Span) -> Span:
    return Span(max(a.low, b.low), max(a.high, b.high))


def clamp(a: Span, low: Span, high: Span) -> Span:
    return minimum(maximum(a, low), high)


def rounded(a: Span) -> Span:
    return Span(math.floor(a.low), math.ceil(a.high))


def bits(a: Span, b: Span) -> Span:
    """Of `&`, `|` and `^` on signed integers."""
    bound = 2 * max(a.bound, b.bound) + 1
    return Span(0 if min(a.low, b.low) >= 0 else -bound, bound)


def within(low: float, high: float) -> Rule:
    return lambda *_: Span(low, high)


def product(factor: float) -> Rule:
    return lambda *spans: around(math.prod((span.bound for span in spans), start=factor))


def total(factor: float) -> Rule:
    return lambda *spans: around(factor * math.fsum(span.bound for span in spans))


def power(factor: float, degree: int, signed: bool = False) -> Rule:
    def rule(a: Span, *_: Span) -> Span:
        bound = math.prod([a.bound] * degree, start=factor)
        return Span(-bound if signed else 0.0, bound)

    return rule
