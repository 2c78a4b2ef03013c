"""Indexed arrays."""

from dataclasses import dataclass, field

from warpmill.reference.machine.arrays import Cell, View, shape_vector
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Numeric, numeric
from warpmill.reference.machine.types import Data, Indexed
from warpmill.reference.machine.values import Key, Value


@dataclass(eq=False)
class IndexedView(Value):
    is_reference = True
    type: Indexed = field()
    data: View
    indices: View

    @property
    def kind(self) -> str:
        return "an indexed array"

    @property
    def shape(self) -> tuple[Data, ...]:
        return self.indices.shape[0], *self.data.shape[1:]

    def _through(self, lanes: Lanes, key: tuple[Value, ...]) -> tuple[Value, ...]:
        row: Numeric = numeric(self.indices.cell(lanes, key[:1]).loaded())
        lanes.fault("a negative index in an indexed array", row.data < 0)
        return row, *key[1:]

    def select(self, lanes: Lanes, key: Key) -> Value:
        if key == "shape":
            return shape_vector(self.shape)
        return self.data.select(lanes, key if isinstance(key, str) else self._through(lanes, key))

    def cell(self, lanes: Lanes, indices: tuple[Value, ...]) -> Cell:
        return self.data.cell(lanes, self._through(lanes, indices))

    def truth(self) -> Data:
        return self.data.truth()
