"""Arrays that depend on a branch: some lanes hold one array in a variable, and the rest another."""

from collections.abc import Callable
from dataclasses import dataclass

from warpmill.reference.machine.arrays import View
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.per_lane import any_of
from warpmill.reference.machine.types import Data, UnsupportedError
from warpmill.reference.machine.values import NOTHING, Key, Place, Value, blend

_MOST_ARRAYS = 16


@dataclass(eq=False)
class _Either:
    """`chosen` in the lanes of `mask`, and `other` in the rest."""

    lanes: Lanes
    mask: Data
    chosen: Value
    other: Value

    def _each(self, action: Callable[[Value], Value]) -> Value:
        """Apply an action to each side, with only that side's lanes active, and merge the results."""
        lanes, entered, results = self.lanes, self.lanes.active, []
        for side, where in ((self.chosen, self.mask), (self.other, ~self.mask)):
            lanes.active = entered & where
            results.append(action(side))
        lanes.active = entered
        if all(isinstance(result, Place) for result in results):
            return EitherPlace(lanes, self.mask, *results)
        return merge(lanes, self.mask, *results)

    def select(self, lanes: Lanes, key: Key) -> Value:
        return self._each(lambda side: side.select(lanes, key))


class EitherArray(_Either, Value):
    kind = "an array that depends on a branch"
    is_reference = True
    # How many arrays it chooses among, with repeats. Every access is made to each of them.
    count = 2

    def truth(self) -> Data:
        return (self.mask & self.chosen.truth()) | (~self.mask & self.other.truth())


class EitherPlace(_Either, Place):
    """A cell of an EitherArray, or a part of such a cell."""

    def loaded(self) -> Value:
        return self._each(lambda side: side.loaded())

    def peek(self) -> Value:
        return self._each(lambda side: side.peek() if isinstance(side, Place) else side)

    def store(self, value: Value) -> None:
        def store(side: Value) -> Value:
            if isinstance(side, Place) and any_of(self.lanes.active):
                side.store(value)
            return NOTHING

        self._each(store)


def are_alike(a: Value, b: Value) -> bool:
    """Tell whether one variable can hold `a` in some lanes and `b` in others."""
    both_arrays = isinstance(a, View | EitherArray) and isinstance(b, View | EitherArray)
    return a.type == b.type and (both_arrays or type(a) is type(b))


def merge(lanes: Lanes, mask: Data, chosen: Value, other: Value | None) -> Value:
    """Call `blend`, or make an EitherArray if the two values are different arrays."""
    if other is None or chosen is other or not isinstance(chosen, View | EitherArray) or not are_alike(chosen, other):
        return blend(mask, chosen, other)
    if isinstance(chosen, View) and isinstance(other, View) and chosen.path == other.path:
        return blend(mask, chosen, other)
    either = EitherArray(lanes, mask, chosen, other)
    either.type = chosen.type
    either.count = sum(side.count if isinstance(side, EitherArray) else 1 for side in (chosen, other))
    if either.count > _MOST_ARRAYS:
        raise UnsupportedError("an array that depends on many branches")
    return either
