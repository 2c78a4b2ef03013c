"""Apply operators and functions to every cell of a tile at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from warpmill.reference.builtins.constructors import cast
from warpmill.reference.builtins.registry import Call, Operation, builtin, plain_builtin, tensor_type
from warpmill.reference.builtins.tiles.value import Tile, new_tile
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.types import Data, Tensor, UnsupportedError
from warpmill.reference.machine.values import Static

_ACCUMULATING = ("add", "sub", "bit_and", "bit_or", "bit_xor")


@contextmanager
def lane_for_each_cell(lanes: Lanes, cells: int) -> Iterator[None]:
    """Split every lane into one for each cell, so that code written for one value a lane serves a whole tile."""
    lanes.spend(cells)
    masks, threads = (lanes.active, lanes.everyone, lanes.nobody, lanes.trial, lanes.thread), lanes.threads
    records, changed_branch = (lanes.reached, lanes.faults, lanes.wrapped), lanes.changed_branch
    lanes.active, lanes.everyone, lanes.nobody, lanes.trial, lanes.thread = (np.repeat(mask, cells) for mask in masks)
    lanes.threads, lanes.reached, lanes.faults, lanes.wrapped = threads * cells, {}, {}, lanes.nobody
    lanes.changed_branch = lanes.nobody
    try:
        yield
    finally:
        reached, faults = lanes.reached, lanes.faults
        lanes.changed_branch = changed_branch | lanes.changed_branch.reshape(-1, cells).any(axis=1)
        lanes.active, lanes.everyone, lanes.nobody, lanes.trial, lanes.thread = masks
        lanes.threads, (lanes.reached, lanes.faults, lanes.wrapped) = threads, records
        for goal, where in reached.items():
            lanes.reach(goal, np.asarray(where.reshape(-1, cells).any(axis=1)))
        for cause, where in faults.items():
            lanes.fault(cause, where.reshape(-1, cells))


def split(data: Data, lanes: int, cells: int) -> Data:
    """Flatten an axis of lanes and one of cells into split lanes. Either may have a single shared entry."""
    if data.shape[:2] == (1, 1):
        return np.asarray(data[0])
    return np.broadcast_to(data, (lanes, cells, *data.shape[2:])).reshape(-1, *data.shape[2:])


def joined(data: Data, cells: int) -> Data:
    """Undo `split`."""
    return (np.repeat(data, cells, axis=0) if len(data) == 1 else data).reshape(-1, cells, *data.shape[1:])


def each_cell(lanes: Lanes, operation: Operation, *operands: tuple[Tensor, Data]) -> tuple[Tensor, Data]:
    """Apply an operation to every cell. The operands and the result have an axis of lanes and one of cells."""
    count, cells = len(lanes.active), max(data.shape[1] for _, data in operands)
    with lane_for_each_cell(lanes, cells):
        result = operation([Numeric(type_, split(data, count, cells)) for type_, data in operands])
    if not isinstance(result, Numeric):
        raise UnsupportedError("a tile of structs")
    return result.type, joined(result.data, cells)


def mapped(call: Call, operation: Operation, *operands: Tile | Numeric) -> Tile:
    """Map an operation over tiles of one shape. An operand that is not a tile is used for every cell."""
    shape, *others = (operand.shape for operand in operands if isinstance(operand, Tile))
    if any(other != shape for other in others):
        raise UnsupportedError("an operation on tiles of different shapes")
    columns = [(x.cell, x.flat()) if isinstance(x, Tile) else (x.type, x.data[:, None]) for x in operands]
    cell, data = each_cell(call.lanes, operation, *columns)
    return new_tile(call.lanes, cell, data.reshape(len(data), *shape, *cell.shape))


@builtin("tile_map")
def _map(call: Call, op: Static, a: Tile, b: Tile | Numeric | None = None, *args: Tile | Numeric) -> Tile:
    return mapped(call, partial(call.apply, op), a, *([b] if b else []), *args)


def _operate(call: Call, a: Tile | Numeric, b: Tile | Numeric) -> Tile:
    if call.name in ("mul", "div") and all((x.cell if isinstance(x, Tile) else x.type).shape for x in (a, b)):
        raise UnsupportedError(f"wp.{call.name} of two tiles of vectors or matrices")
    return mapped(call, plain_builtin(call, call.name), a, b)


@builtin(*_ACCUMULATING, "mul", "div")
def _tile_first(call: Call, a: Tile, b: Tile | Numeric) -> Tile:
    return _operate(call, a, b)


@builtin("mul", "div")
def _tile_second(call: Call, a: Numeric, b: Tile) -> Tile:
    return _operate(call, a, b)


@builtin("neg")
def _negate(call: Call, x: Tile) -> Tile:
    return new_tile(call.lanes, x.cell, -x.read())


@builtin(*(f"{name}_inplace" for name in _ACCUMULATING))
def _accumulate(call: Call, a: Tile, b: Tile) -> None:
    a.write(mapped(call, plain_builtin(call, call.name.removesuffix("_inplace")), a, b).flat())


@builtin("tile_axpy")
def _axpy(call: Call, alpha: Numeric, src: Tile, dest: Tile) -> None:
    if src is not dest and src.overlaps(dest):
        raise UnsupportedError("wp.tile_axpy of tiles that overlap")
    scaled = mapped(call, plain_builtin(call, "mul"), src, alpha)
    dest.write(mapped(call, plain_builtin(call, "add"), dest, scaled).flat())


@builtin("tile_astype")
def _astype(call: Call, t: Tile, dtype: Static) -> Tile:
    cell = tensor_type(dtype, t.cell)
    return new_tile(call.lanes, cell, cast(call.lanes, cell.dtype, Numeric(t.cell, t.read())).data)
