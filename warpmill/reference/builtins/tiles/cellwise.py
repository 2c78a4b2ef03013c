"""Working on all of a tile's cells at once, and what that may cost."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from warpmill.reference.builtins.registry import Call, find_overload
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.types import Data, Tensor, UnsupportedError
from warpmill.reference.machine.values import Value

# Numbers in one tile, over all lanes: 64 MB.
_MAX_NUMBERS = 2**23
# Numbers that one run may go through: a few seconds.
_MAX_TRAFFIC = 2**28
_traffic: WeakKeyDictionary[Lanes, int] = WeakKeyDictionary()

Operation = Callable[[Sequence[Value]], Value | None]


def spend(lanes: Lanes, numbers: int) -> None:
    """For going through so many numbers in each lane."""
    total = numbers * len(lanes.active)
    _traffic[lanes] = _traffic.get(lanes, 0) + total
    if total > _MAX_NUMBERS or _traffic[lanes] > _MAX_TRAFFIC:
        raise UnsupportedError("tiles that take too long to interpret")


@contextmanager
def lane_for_each_cell(lanes: Lanes, cells: int) -> Iterator[None]:
    """Splits every lane into so many, of the same thread. Code for one value a lane then serves a whole tile."""
    spend(lanes, cells)
    masks, threads = (lanes.active, lanes.everyone, lanes.trial, lanes.thread), lanes.threads
    records, strayed = (lanes.reached, lanes.faults, lanes.wrapped), lanes.strayed
    lanes.active, lanes.everyone, lanes.trial, lanes.thread = (np.repeat(mask, cells) for mask in masks)
    lanes.threads, lanes.reached, lanes.faults, lanes.wrapped = threads * cells, {}, {}, ~lanes.everyone
    lanes.strayed = ~lanes.everyone
    try:
        yield
    finally:
        reached, faults = lanes.reached, lanes.faults
        lanes.strayed = strayed | lanes.strayed.reshape(-1, cells).any(axis=1)
        lanes.active, lanes.everyone, lanes.trial, lanes.thread = masks
        lanes.threads, (lanes.reached, lanes.faults, lanes.wrapped) = threads, records
        for goal, where in reached.items():
            lanes.reach(goal, np.asarray(where.reshape(-1, cells).any(axis=1)))
        for cause, where in faults.items():
            lanes.fault(cause, where.reshape(-1, cells))


def split(data: Data, lanes: int, cells: int) -> Data:
    """From an axis of lanes and one of cells, either of which may have one entry for all, to split lanes."""
    if data.shape[:2] == (1, 1):
        return np.asarray(data[0])
    return np.broadcast_to(data, (lanes, cells, *data.shape[2:])).reshape(-1, *data.shape[2:])


def joined(data: Data, cells: int) -> Data:
    """Back to an axis of lanes and one of cells."""
    return (np.repeat(data, cells, axis=0) if len(data) == 1 else data).reshape(-1, cells, *data.shape[1:])


def each_cell(lanes: Lanes, operation: Operation, *operands: tuple[Tensor, Data]) -> tuple[Tensor, Data]:
    """The operands and the result each have an axis of lanes and one of cells."""
    count, cells = len(lanes.active), max(data.shape[1] for _, data in operands)
    with lane_for_each_cell(lanes, cells):
        result = operation([Numeric(type_, split(data, count, cells)) for type_, data in operands])
    if not isinstance(result, Numeric):
        raise UnsupportedError("a tile of structs")
    return result.type, joined(result.data, cells)


def plain_builtin(call: Call, name: str) -> Operation:
    """The builtin of that name, which no helper of the same name replaces."""

    def operation(values: Sequence[Value]) -> Value | None:
        overload = find_overload(name, values, {})
        if overload is None:
            raise UnsupportedError(f"wp.{name} of what wp.{call.name} was given")
        return overload.function(replace(call, name=name), *values)

    return operation
