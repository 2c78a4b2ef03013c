"""What an expression can give. A value holds one entry for every lane, or a single entry that all lanes share."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Self

from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.types import Data, Struct, Type, UnsupportedError


class Value:
    """A new kind of value overrides what it supports. All else makes the kernel one that cannot be judged."""

    type: Type | None = None
    # Whether it only points at what it holds, as an array does, so that a store into a part leaves it as it is.
    is_reference = False

    @property
    def kind(self) -> str:
        return f"a {self.__class__.__name__.lower()}"

    def select(self, lanes: Lanes, key: Key) -> Value:
        """An attribute or an item. Of a reference that is a Place, which is not read until it is loaded."""
        raise UnsupportedError(f"{f'the attribute {key}' if isinstance(key, str) else 'an item'} of {self.kind}")

    def replaced(self, lanes: Lanes, key: Key, new: Value) -> Value:
        """A copy with another value for one attribute or item."""
        raise UnsupportedError(f"a store into {self.kind}")

    def loaded(self) -> Value:
        return self

    def copied(self) -> Value:
        """What `b = a` gives `b`."""
        return self

    def returned(self) -> Value:
        """What `return a` gives the caller."""
        return self

    def blended(self, mask: Data, other: Self) -> Value:
        """This in the lanes of `mask`, and `other`, which has the same class and type, in the rest."""
        raise UnsupportedError(f"{self.kind} that depends on a branch")

    def truth(self) -> Data:
        raise UnsupportedError(f"{self.kind} as a condition")

    def advanced(self, lanes: Lanes) -> tuple[Data, Value, Value]:
        """For a `for` loop: the lanes that have another item, that item, and what is left to go through."""
        raise UnsupportedError(f"a loop over {self.kind}")


# An attribute's name, or indices.
Key = str | tuple[Value, ...]


class Nothing(Value):
    """The result of a call that has none."""


NOTHING = Nothing()


@dataclass(eq=False)
class Static(Value):
    """Known before the launch, and no number: a type, a function, a string."""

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
    """`chosen` in the lanes of `mask`, and `other` in the rest."""
    if chosen is other or other is None:
        return chosen
    if type(chosen) is not type(other) or chosen.type != other.type:
        raise UnsupportedError("a variable whose type depends on a branch")
    return chosen.blended(mask, other)


class Place(Value):
    def peek(self) -> Value:
        """Its value, for a store into a part of it. That is no read of the kernel's."""
        return self.loaded()

    def store(self, value: Value) -> None:
        """In the active lanes."""
        raise NotImplementedError

    def select(self, lanes: Lanes, key: Key) -> Value:
        held = self.peek()
        return held.select(lanes, key) if held.is_reference else Part(lanes, self, key)


@dataclass(eq=False)
class Part(Place):
    lanes: Lanes
    whole: Place
    key: Key

    def loaded(self) -> Value:
        return self.whole.loaded().select(self.lanes, self.key)

    def peek(self) -> Value:
        return self.whole.peek().select(self.lanes, self.key)

    def store(self, value: Value) -> None:
        self.whole.store(self.whole.peek().replaced(self.lanes, self.key, value))
