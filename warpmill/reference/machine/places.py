"""What can be assigned to: variables, cells of arrays, and their parts."""

from dataclasses import dataclass

from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.values import Key, Value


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
