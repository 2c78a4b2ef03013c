"""Atomic updates of an array's cell."""

from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.arrays import View
from warpmill.reference.machine.indexed import IndexedView
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.memory import ATOMICS
from warpmill.reference.machine.numeric import Numeric, numeric
from warpmill.reference.machine.values import Value, blend


def _once_a_thread(lanes: Lanes) -> None:
    """Every thread of a tile's block repeats an atomic."""
    lanes.single_thread_blocks |= lanes.tiled


@builtin(*(f"atomic_{name}" for name in ATOMICS))
def _combine(call: Call, arr: View | IndexedView, *rest: Numeric) -> Value | None:
    _once_a_thread(call.lanes)
    cell = arr.cell(call.lanes, rest[:-1])
    if call.result_is_used and call.name in ("atomic_add", "atomic_sub") and not rest[-1].type.is_float:
        call.lanes.without_gradient = "the adjoint does not take its slots from an atomic counter again"
        amount = rest[-1].data if call.name == "atomic_add" else -rest[-1].data
        return Numeric(rest[-1].type, call.memory.fetch_and_add(cell.path, cell.rows, amount))
    # Using the old value is a read: with another thread at that cell, the result depends on their order.
    old = cell.loaded() if call.result_is_used else None
    call.memory.atomic(call.name.removeprefix("atomic_"), cell.path, cell.rows, rest[-1].data)
    return old


@builtin("atomic_exch")
def _exchange(call: Call, arr: View | IndexedView, *rest: Numeric) -> Value:
    _once_a_thread(call.lanes)
    cell = arr.cell(call.lanes, rest[:-1])
    old = cell.loaded() if call.result_is_used else cell.peek()
    cell.store(rest[-1])
    return old


@builtin("atomic_cas")
def _compare_and_swap(call: Call, arr: View | IndexedView, *rest: Numeric) -> Value:
    _once_a_thread(call.lanes)
    cell = arr.cell(call.lanes, rest[:-2])
    old = numeric(cell.loaded())
    cell.store(blend(old.data == rest[-2].data, rest[-1], old))
    return old
