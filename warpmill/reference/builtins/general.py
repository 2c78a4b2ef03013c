"""Builtins that are not formulas: thread indices, ranges, local arrays, searches and atomics."""

import ast
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from warpmill.reference.builtins.operators import compare, note_condition
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.arrays import Cell, IndexedView, View
from warpmill.reference.machine.choices import merge
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.memory import ATOMICS
from warpmill.reference.machine.numeric import Group, Numeric, constant, fixed_shape, integers, numeric, whole_number
from warpmill.reference.machine.types import INT, Array, Data, Struct, Tensor, UnsupportedError
from warpmill.reference.machine.values import Static, Value, blend

_MAX_LOCAL_CELLS = 1024
_MAX_UNROLL = 16
_SMALL = 2**20


@builtin("tid")
def _tid(call: Call) -> Value:
    lanes = call.lanes
    numbers = lanes.thread if lanes.only is None else lanes.only[lanes.thread]
    if len(lanes.dim) == 1:
        return integers(numbers)
    return Group(tuple(integers(index) for index in np.unravel_index(numbers, lanes.dim)))


@builtin("where")
def _where(call: Call, cond: Value, value_if_true: Value, value_if_false: Value) -> Value:
    chosen = cond.truth()
    call.cover_both("condition", chosen)
    note_condition(call.lanes, call.site, cond)
    return merge(call.lanes, chosen, value_if_true, value_if_false)


@builtin("len")
def _len(call: Call, a: Numeric | View | Group | IndexedView) -> Value:
    if isinstance(a, View | IndexedView):
        return integers(a.shape[0])
    return constant(len(a.items) if isinstance(a, Group) else a.type.shape[0])


@builtin("type")
def _type(call: Call, value: Value) -> Value:
    if value.type is None:
        raise UnsupportedError(f"the type of {value.kind}")
    return Static(value.type)


@builtin("zeros", "empty")
def _local_array(call: Call, shape: Numeric | Group, dtype: Static) -> Value:
    lengths, cell = fixed_shape(shape), dtype.meaning
    if not isinstance(cell, Tensor | Struct) or math.prod(lengths) > _MAX_LOCAL_CELLS:
        raise UnsupportedError(f"a local array of more than {_MAX_LOCAL_CELLS} cells, or of such a type")
    # An empty array is filled so that a result which reads it is not finite, or differs between two schedules.
    fill = 0.0 if call.name == "zeros" else (math.nan, -1.0, 1.0)[call.lanes.schedule % 3]
    call.lanes.depends_on_order |= call.name == "empty"
    path = call.memory.allocate(call.site, cell, lengths, fill)
    return View(Array(cell, len(lengths)), call.memory, path, (call.lanes.thread, *[None] * len(lengths)))


@builtin("lower_bound")
def _lower_bound(call: Call, arr: View, *rest: Numeric) -> Value:
    """Bisect as Warp does, whether or not the array is sorted. The result is never the end of the range."""
    lanes, entered = call.lanes, call.lanes.active
    *ends, value = rest
    first, end = (limit.data for limit in ends) if ends else (np.zeros(1, int), arr.shape[0])
    low, high = (np.broadcast_to(limit, entered.shape) for limit in (first, end - 1))
    while (searching := entered & (low < high)).any():
        lanes.active, middle = searching, low + (high - low) // 2
        found = numeric(arr.cell(lanes, (Numeric(INT, middle),)).loaded())
        below = compare(lanes, ast.Lt(), found, value, call.site).data
        low, high = np.where(searching & below, middle + 1, low), np.where(searching & ~below, middle, high)
    lanes.active = entered
    return integers(low)


@builtin("print", "printf")
def _print(call: Call, *values: Value) -> None:
    """What a kernel prints is not checked."""


@dataclass(eq=False)
class Range(Value):
    start: Numeric
    stop: Numeric
    step: Numeric
    iteration: int = 0

    @property
    def is_unrolled(self) -> bool:
        bounds = (self.start, self.stop, self.step)
        constant = all(bound.literal is not None for bound in bounds)
        return constant and len(range(*map(whole_number, bounds))) <= _MAX_UNROLL

    def advanced(self, lanes: Lanes) -> tuple[Data, Value, Value]:
        rest = Range(self.start, self.stop, self.step, self.iteration + 1)
        start, stride = self.start.literal, self.step.literal
        # Most loops count up from a small literal, and so all lanes share an index that cannot overflow.
        if type(start) is int and type(stride) is int and abs(start) < _SMALL and 0 < stride < _SMALL:
            item = constant(start + self.iteration * stride)
            return item.data < self.stop.data, item, rest
        step = self.step.data
        index = self.start.data + self.iteration * step.astype(np.int64)
        within = np.where(step > 0, index < self.stop.data, (index > self.stop.data) & (step != 0))
        if self.iteration and not lanes.exact:
            # Warp's counter would wrap around, where this one ends the loop.
            lanes.fault("a signed integer overflow", index != index.astype(np.int32))
        # All lanes then hold the same index, which `wp.static` may ask for.
        literal = None if None in (self.start.literal, self.step.literal) else int(index[0])
        return within, Numeric(INT, index.astype(np.int32), literal), rest

    def blended(self, mask: Data, other: Self) -> Value:
        pairs = (self.start, other.start), (self.stop, other.stop), (self.step, other.step)
        start, stop, step = (numeric(blend(mask, own, others)) for own, others in pairs)
        return Range(start, stop, step)


@builtin("range")
def _range(call: Call, start: Numeric, end: Numeric | None = None, step: Numeric | None = None) -> Value:
    return Range(constant(0), start, constant(1)) if end is None else Range(start, end, step or constant(1))


@builtin("reversed")
def _reversed(call: Call, range: Range) -> Value:
    """Return the same items, last first. Warp never unrolls a loop over them."""
    start, stop, step = (bound.data.astype(np.int64) for bound in (range.start, range.stop, range.step))
    count = np.where(step == 0, 0, np.maximum(0, -((start - stop) // np.where(step == 0, 1, step))))
    return Range(integers(start + (count - 1) * step), integers(start - step), integers(-step))


def _atomic_cell(call: Call, arr: View | IndexedView, indices: tuple[Value, ...]) -> Cell:
    # In a tile kernel, every thread of a block would repeat the atomic.
    call.lanes.single_thread_blocks |= call.lanes.tiled
    return arr.cell(call.lanes, indices)


@builtin(*(f"atomic_{name}" for name in ATOMICS))
def _combine(call: Call, arr: View | IndexedView, *rest: Numeric) -> Value | None:
    cell = _atomic_cell(call, arr, rest[:-1])
    if call.result_is_used and call.name in ("atomic_add", "atomic_sub") and not rest[-1].type.is_float:
        amount = rest[-1].data if call.name == "atomic_add" else -rest[-1].data
        return Numeric(rest[-1].type, call.memory.fetch_and_add(cell.path, cell.rows, amount))
    # Using the old value is a read: with another thread at that cell, the result depends on their order.
    old = cell.loaded() if call.result_is_used else None
    call.memory.atomic(call.name.removeprefix("atomic_"), cell.path, cell.rows, rest[-1].data)
    return old


@builtin("atomic_exch")
def _exchange(call: Call, arr: View | IndexedView, *rest: Numeric) -> Value:
    cell = _atomic_cell(call, arr, rest[:-1])
    old = cell.loaded() if call.result_is_used else cell.peek()
    cell.store(rest[-1])
    return old


@builtin("atomic_cas")
def _compare_and_swap(call: Call, arr: View | IndexedView, *rest: Numeric) -> Value:
    cell = _atomic_cell(call, arr, rest[:-2])
    old = numeric(cell.loaded())
    cell.store(blend(old.data == rest[-2].data, rest[-1], old))
    return old
