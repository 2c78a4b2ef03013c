"""The values of expressions, and the places that can be assigned to: variables, cells and their parts.

A value holds one entry for each lane, or a single entry that all lanes share.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Self

from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.types import Data, Struct, Type, UnsupportedError


class Value:
    """The base of all values. A subclass overrides what it supports, and the rest raises UnsupportedError."""

    type: Type | None = None
    # Whether it points at its contents, as an array does. A store into a part then leaves the value itself as it is.
    is_reference = False

    @property
    def kind(self) -> str:
        return f"a {self.__class__.__name__.lower()}"

    def select(self, lanes: Lanes, key: Key) -> Value:
        """Return an attribute or an item. A reference returns a Place, which is not read until it is loaded."""
        raise UnsupportedError(f"{f'the attribute {key}' if isinstance(key, str) else 'an item'} of {self.kind}")

    def replaced(self, lanes: Lanes, key: Key, new: Value) -> Value:
        """Return a copy in which one attribute or item is replaced."""
        raise UnsupportedError(f"a store into {self.kind}")

    def loaded(self) -> Value:
        return self

    def copied(self) -> Value:
        """Return the value that `b` has after `b = a`."""
        return self

    def returned(self) -> Value:
        """Return the value that a caller gets from `return a`."""
        return self

    def blended(self, mask: Data, other: Self) -> Value:
        """Merge this value in the lanes of `mask` with `other`, of the same class and type, in the rest."""
        raise UnsupportedError(f"{self.kind} that depends on a branch")

    def truth(self) -> Data:
        raise UnsupportedError(f"{self.kind} as a condition")

    def advanced(self, lanes: Lanes) -> tuple[Data, Value, Value]:
        """Take one step of a `for` loop. Return the lanes that have another item, that item, and the remainder."""
        raise UnsupportedError(f"a loop over {self.kind}")


# An attribute's name, or indices.
Key = str | tuple[Value, ...]


class Nothing(Value):
    """The result of a call that returns nothing."""


NOTHING = Nothing()


@dataclass(eq=False)
class Static(Value):
    """A value that is known before the launch and is not a number: a type, a function or a string."""

    meaning: object

    def blended(self, mask: Data, other: Self) -> Value:
        return self if self.meaning == other.meaning else super().blended(mask, other)


@dataclass(eq=False)
class Slice(Value):
    start: Value | None
    stop: Value | None
    step: Value | None


@dataclass(eq=False)
class Record(Value):
    """The value of a struct."""

    type: Struct = field()
    # An array that was never set is missing.
    fields: dict[str, Value]

    def select(self, lanes: Lanes, key: Key) -> Value:
        return self.fields[key] if isinstance(key, str) and key in self.fields else super().select(lanes, key)

    def replaced(self, lanes: Lanes, key: Key, new: Value) -> Value:
        return Record(self.type, {**self.fields, str(key): new})

    def blended(self, mask: Data, other: Self) -> Value:
        own = {name: blend(mask, value, other.fields.get(name)) for name, value in self.fields.items()}
        return Record(self.type, other.fields | own)


def blend(mask: Data, chosen: Value, other: Value | None) -> Value:
    """Merge two values: `chosen` in the lanes of `mask`, and `other` in the rest."""
    if chosen is other or other is None:
        return chosen
    if type(chosen) is not type(other) or chosen.type != other.type:
        raise UnsupportedError("a variable whose type depends on a branch")
    return chosen.blended(mask, other)


class Place(Value):
    """Something that can be assigned to."""

    def peek(self) -> Value:
        """Return the value without recording a read, as a store into one of its parts needs."""
        return self.loaded()

    def store(self, value: Value) -> None:
        """Store a value in the active lanes."""
        raise NotImplementedError

    def select(self, lanes: Lanes, key: Key) -> Value:
        held = self.peek()
        return held.select(lanes, key) if held.is_reference else Part(lanes, self, key)


@dataclass(eq=False)
class Part(Place):
    """A field or a component of another place."""

    lanes: Lanes
    whole: Place
    key: Key

    def loaded(self) -> Value:
        return self.whole.loaded().select(self.lanes, self.key)

    def peek(self) -> Value:
        return self.whole.peek().select(self.lanes, self.key)

    def store(self, value: Value) -> None:
        self.whole.store(self.whole.peek().replaced(self.lanes, self.key, value))
