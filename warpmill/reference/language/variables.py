"""The variables of a function. Inside a branch, an assignment changes only the active lanes."""

from dataclasses import dataclass

from warpmill.reference.machine.choices import are_alike, merge
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.per_lane import any_of
from warpmill.reference.machine.types import Data
from warpmill.reference.machine.values import Place, Value


class Variables:
    """The variables of one call of one function."""

    def __init__(self, lanes: Lanes, values: dict[str, Value]) -> None:
        """`values` holds the arguments. That of a `wp.ref` parameter is a Place."""
        self._lanes, self.values, self._entered = lanes, values, lanes.active
        # For a variable first assigned inside a branch, the lanes in which it has a value.
        self._defined: dict[str, Data] = {}
        # Loop indices, while they are the same constant in all active lanes. `wp.static` may need their values.
        self.pinned: dict[str, Value] = {}

    def get(self, name: str) -> Value:
        if name in self.pinned:
            return self.pinned[name]
        if name in self._defined and not (self._lanes.exact or self._defined[name] is self._lanes.active):
            self._lanes.fault("a variable read before it is assigned", ~self._defined[name])
        value = self.values[name]
        return value if type(value) is Numeric else value.loaded()

    def set(self, name: str, value: Value) -> None:
        self.pinned.pop(name, None)
        active, old = self._lanes.active, self.values.get(name)
        if isinstance(old, Place):
            old.store(value)
            return
        if active is self._entered:
            self._defined.pop(name, None)
        elif old is None or not are_alike(old, value):
            self._defined[name] = active
        elif name in self._defined and (self._defined[name] is active or not any_of(self._defined[name] & ~active)):
            # No other lane has a value to keep. Without a blend, a literal stays one and an array can be replaced.
            self._defined[name] = active
        else:
            if name in self._defined:
                self._defined[name] = self._defined[name] | active
            value = merge(self._lanes, active, value, old)
        self.values[name] = value


@dataclass(eq=False)
class Variable(Place):
    owner: Variables
    name: str

    def loaded(self) -> Value:
        return self.owner.get(self.name)

    def store(self, value: Value) -> None:
        self.owner.set(self.name, value)
