"""Atomic updates of an array's cell."""

from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.arrays import View
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.memory import ATOMICS
from warpmill.reference.machine.numeric import Numeric, numeric
from warpmill.reference.machine.types import UnsupportedError
from warpmill.reference.machine.values import Value, blend


def _refuse_in_blocks(lanes: Lanes) -> None:
    if lanes.tiled:
        raise UnsupportedError("an atomic that each thread of a tile's block repeats")


@builtin(*(f"atomic_{name}" for name in ATOMICS))
def _combine(call: Call, arr: View, *rest: Numeric) -> Value | None:
    _refuse_in_blocks(call.lanes)
    cell = arr.cell(call.lanes, rest[:-1])
    # Using the old value is a read: with another thread at that cell, the result depends on their order.
    old = cell.loaded() if call.result_is_used else None
    call.memory.atomic(call.name.removeprefix("atomic_"), cell.path, cell.rows, rest[-1].data)
    return old


@builtin("atomic_exch")
def _exchange(call: Call, arr: View, *rest: Numeric) -> Value:
    _refuse_in_blocks(call.lanes)
    cell = arr.cell(call.lanes, rest[:-1])
    old = cell.loaded()
    cell.store(rest[-1])
    return old


@builtin("atomic_cas")
def _compare_and_swap(call: Call, arr: View, *rest: Numeric) -> Value:
    _refuse_in_blocks(call.lanes)
    cell = arr.cell(call.lanes, rest[:-2])
    old = numeric(cell.loaded())
    cell.store(blend(old.data == rest[-2].data, rest[-1], old))
    return old
