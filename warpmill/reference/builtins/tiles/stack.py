"""A stack that a block's threads share, as it is in a block of one thread."""

from dataclasses import dataclass

import numpy as np

from warpmill.reference.builtins.registry import Call, builtin, tensor_type
from warpmill.reference.builtins.tiles.creation import filled
from warpmill.reference.builtins.tiles.value import Tile
from warpmill.reference.machine.numeric import Group, Numeric, numeric, zeros
from warpmill.reference.machine.types import FLOAT, INT, Data, UnsupportedError
from warpmill.reference.machine.values import Static, Value, blend


@dataclass(eq=False)
class Stack(Value):
    is_reference = True
    slots: Tile
    # For each lane.
    count: Data

    def slot(self, index: Data) -> Tile:
        return self.slots.narrowed((Numeric(INT, np.clip(index, 0, self.slots.size - 1)),), wraps=False)

    def copied(self) -> Value:
        raise UnsupportedError("a copy of a tile stack")

    def blended(self, mask: Data, other: "Stack") -> Value:
        slots = blend(mask, self.slots, other.slots)
        assert isinstance(slots, Tile)
        return Stack(slots, np.where(mask, self.count, other.count))


def _int(data: Data) -> Numeric:
    return Numeric(INT, data.astype(np.int32))


@builtin("tile_stack")
def _stack(call: Call, capacity: Numeric, dtype: Static) -> Stack:
    lanes = call.lanes
    lanes.single_thread_blocks = True
    return Stack(filled(lanes, capacity, numeric(zeros(tensor_type(dtype, FLOAT)))), np.zeros(len(lanes.active), int))


@builtin("tile_stack_push")
def _push(call: Call, s: Stack, value: Numeric, has_value: Numeric) -> Numeric:
    """A full stack drops the value."""
    lanes, slot, entered = call.lanes, s.count, call.lanes.active
    lanes.active = pushed = entered & has_value.truth() & (slot < s.slots.size)
    s.slot(slot).write(value.data)
    lanes.active, s.count = entered, slot + pushed
    return _int(np.where(pushed, slot, -1))


@builtin("tile_stack_pop")
def _pop(call: Call, s: Stack) -> Group:
    """An empty stack gives a zero."""
    slot, cell = s.count - 1, s.slots.cell
    s.count = np.where(call.lanes.active, np.maximum(slot, 0), s.count)
    return Group((blend(slot >= 0, Numeric(cell, s.slot(slot).read()), zeros(cell)), _int(slot)))


@builtin("tile_stack_clear")
def _clear(call: Call, s: Stack) -> None:
    s.count = np.where(call.lanes.active, 0, s.count)


@builtin("tile_stack_count")
def _count(call: Call, s: Stack) -> Numeric:
    return _int(s.count)
