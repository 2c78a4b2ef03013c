"""Builtins that work on any kind of value, or on none."""

from dataclasses import dataclass

import numpy as np

from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.arrays import View
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Group, Numeric, constant
from warpmill.reference.machine.types import INT, Data
from warpmill.reference.machine.values import Value, blend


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
def _len(call: Call, a: Numeric | View | Group) -> Value:
    if isinstance(a, View):
        return Numeric(INT, a.shape[0].astype(np.int32))
    return constant(len(a.items) if isinstance(a, Group) else a.type.shape[0])


@builtin("print", "printf")
def _print(call: Call, *values: Value) -> None:
    """What a kernel prints is not checked."""


@dataclass(eq=False)
class Range(Value):
    start: Numeric
    stop: Numeric
    step: Numeric
    iteration: int = 0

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
