"""Builtins that work on any kind of value, or on none."""

import ast
import math
from dataclasses import dataclass

import numpy as np

from warpmill.reference.builtins.operators import compare
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.arrays import View
from warpmill.reference.machine.indexed import IndexedView
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Group, Numeric, constant, fixed_shape, numeric, whole_number
from warpmill.reference.machine.types import INT, Array, Data, Struct, Tensor, UnsupportedError
from warpmill.reference.machine.values import Static, Value, blend

_MAX_LOCAL_CELLS = 1024
_MAX_UNROLL = 16


@builtin("tid")
def _tid(call: Call) -> Value:
    lanes = call.lanes
    indices = tuple(Numeric(INT, index.astype(np.int32)) for index in np.unravel_index(lanes.thread, lanes.dim))
    return Group(indices) if len(indices) > 1 else indices[0]


@builtin("where")
def _where(call: Call, cond: Value, value_if_true: Value, value_if_false: Value) -> Value:
    chosen = cond.truth()
    call.lanes.reach((call.site, True), chosen)
    call.lanes.reach((call.site, False), ~chosen)
    return blend(chosen, value_if_true, value_if_false)


@builtin("len")
def _len(call: Call, a: Numeric | View | Group | IndexedView) -> Value:
    if isinstance(a, View | IndexedView):
        return Numeric(INT, a.shape[0].astype(np.int32))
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
    # A result that depends on what an empty array held is then not finite, or differs between two schedules.
    fill = 0.0 if call.name == "zeros" else (math.nan, -1.0, 1.0)[call.lanes.schedule % 3]
    call.lanes.took_an_order |= call.name == "empty"
    path = call.memory.allocate(call.site, cell, lengths, fill)
    return View(Array(cell, len(lengths)), call.memory, path, (call.lanes.thread, *[None] * len(lengths)))


@builtin("lower_bound")
def _lower_bound(call: Call, arr: View, *rest: Numeric) -> Value:
    """A bisection, whether or not the array is sorted. It never gives the range's end."""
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
    return Numeric(INT, low.astype(np.int32))


@builtin("print", "printf", "expect_eq", "expect_neq", "expect_near")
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
        step = self.step.data
        index = self.start.data + self.iteration * step.astype(np.int64)
        within = np.where(step > 0, index < self.stop.data, (index > self.stop.data) & (step != 0))
        # All lanes then hold the same index, which `wp.static` may ask for.
        literal = None if None in (self.start.literal, self.step.literal) else int(index[0])
        rest = Range(self.start, self.stop, self.step, self.iteration + 1)
        return within, Numeric(INT, index.astype(np.int32), literal), rest


@builtin("range")
def _range(call: Call, start: Numeric, end: Numeric | None = None, step: Numeric | None = None) -> Value:
    return Range(constant(0), start, constant(1)) if end is None else Range(start, end, step or constant(1))
