"""The variables of one call of one function."""

from dataclasses import dataclass

from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.places import Place
from warpmill.reference.machine.types import Data, any_of
from warpmill.reference.machine.values import Value, blend


class Variables:
    def __init__(self, lanes: Lanes, values: dict[str, Value]) -> None:
        """A parameter that is a `wp.ref` has a Place for its value."""
        self._lanes, self.values, self._entered = lanes, values, lanes.active
        # For a variable first assigned inside a branch, the lanes in which it has a value.
        self._defined: dict[str, Data] = {}
        # A loop's index, while it is one constant in all active lanes. `wp.static` may ask for it.
        self.pinned: dict[str, Value] = {}

    def get(self, name: str) -> Value:
        if name in self.pinned:
            return self.pinned[name]
        if name in self._defined:
            self._lanes.fault("a variable read before it is assigned", ~self._defined[name])
        return self.values[name].loaded()

    def set(self, name: str, value: Value) -> None:
        self.pinned.pop(name, None)
        active, old = self._lanes.active, self.values.get(name)
        if isinstance(old, Place):
            old.store(value)
            return
        if active is self._entered:
            self._defined.pop(name, None)
        elif old is None or type(old) is not type(value) or old.type != value.type:
            self._defined[name] = active
        elif name in self._defined and not any_of(self._defined[name] & ~active):
            # No other lane has a value to keep, so a constant stays one and an array may be another.
            self._defined[name] = active
        else:
            if name in self._defined:
                self._defined[name] = self._defined[name] | active
            value = blend(active, value, old)
        self.values[name] = value


@dataclass(eq=False)
class Variable(Place):
    owner: Variables
    name: str

    def loaded(self) -> Value:
        return self.owner.get(self.name)

    def store(self, value: Value) -> None:
        self.owner.set(self.name, value)
