"""Sums, extremes, scans and sorting of tiles."""

from functools import partial

import numpy as np

from warpmill.reference.builtins.registry import Call, Operation, builtin
from warpmill.reference.builtins.tiles.elementwise import each_cell
from warpmill.reference.builtins.tiles.value import Tile, new_tile
from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.numeric import Numeric, rounded, whole_number
from warpmill.reference.machine.per_lane import join
from warpmill.reference.machine.types import INT, Data, Tensor, UnsupportedError
from warpmill.reference.machine.values import Static


def _running_sums(lanes: Lanes, cell: Tensor, terms: Data) -> Data:
    """Return the cumulative sums along axis 1, not yet rounded."""
    if cell.dtype.kind == "b":
        raise UnsupportedError("a sum of a tile of booleans")
    if cell.dtype.kind == "i" and cell.dtype.itemsize >= 4:
        # Threads add in any order.
        largest = np.abs(terms.astype(np.float64)).sum(axis=1)
        lanes.fault("a signed integer overflow", largest >= 2.0 ** (8 * cell.dtype.itemsize - 1))
    sums = lanes.jittered(cell, terms).cumsum(axis=1)
    if lanes.noise is not None and cell.is_float:
        # The error of each partial sum stays in all later ones.
        sums = sums + (lanes.jittered(cell, sums) - sums).cumsum(axis=1)
    return sums


def _along(a: Tile, axis: Numeric | None) -> tuple[Data, tuple[int, ...]]:
    """Return the cells, with the axis to reduce before an axis of results, and the shape of the results."""
    if axis is None:
        return a.flat()[:, :, None], (1,)
    along = whole_number(axis)
    if along < 0:
        raise UnsupportedError("a negative axis of a tile")
    data = np.moveaxis(a.read(), along + 1, 1)
    return data.reshape(*data.shape[:2], -1, *a.cell.shape), a.shape[:along] + a.shape[along + 1 :] or (1,)


def _rounded(a: Tile, cell: Tensor, data: Data, shape: tuple[int, ...]) -> Tile:
    data = rounded(a.lanes, cell, data, Numeric(a.cell, a.flat())).data
    return new_tile(a.lanes, cell, data.reshape(len(data), *shape, *cell.shape))


@builtin("tile_sum")
def _sum(call: Call, a: Tile, axis: Numeric | None = None) -> Tile:
    terms, shape = _along(a, axis)
    return _rounded(a, a.cell, _running_sums(call.lanes, a.cell, terms)[:, -1], shape)


@builtin("tile_dot")
def _dot(call: Call, a: Tile, b: Tile) -> Tile:
    x, y, scalar = a.flat(), b.flat(), a.cell.scalar
    if scalar.dtype.kind == "i":
        call.lanes.fault("a signed integer overflow", np.abs(x.astype(np.float64) * y) > np.iinfo(scalar.dtype).max)
    products = x * y
    return _rounded(a, scalar, _running_sums(call.lanes, scalar, products.reshape(len(products), -1))[:, -1], (1,))


@builtin("tile_scan_inclusive", "tile_scan_exclusive")
def _scan(call: Call, a: Tile) -> Tile:
    sums = _running_sums(call.lanes, a.cell, a.flat())
    if call.name == "tile_scan_exclusive":
        # It may be computed by taking each cell from its inclusive sum, with the error of both.
        errors = call.lanes.jittered(a.cell, sums) - sums
        sums = join([np.zeros_like(sums[:, :1]), sums[:, :-1]]) + errors
    return _rounded(a, a.cell, sums, a.shape)


@builtin("tile_min", "tile_max", "tile_scan_min_inclusive", "tile_scan_max_inclusive")
def _extreme(call: Call, a: Tile) -> Tile:
    function = np.minimum if "min" in call.name else np.maximum
    if "scan" in call.name:
        return _rounded(a, a.cell, function.accumulate(a.flat(), axis=1), a.shape)
    return _rounded(a, a.cell, function.reduce(a.flat(), axis=1), (1,))


def _ties(lanes: Lanes, cell: Tensor, ordered: Data) -> Data:
    """Mark equal neighbours in sorted data. Nearly equal ones are faults, since rounding might swap them."""
    low, high = ordered[:, :-1], ordered[:, 1:]
    if cell.is_float:
        lanes.edge(cell, high - low, np.nan_to_num(np.maximum(np.abs(low), np.abs(high)), posinf=0.0) + 0.1)
    return np.asarray(low == high)


@builtin("tile_argmin", "tile_argmax")
def _position_of_extreme(call: Call, a: Tile) -> Tile:
    data, step = a.flat(), 1 if call.name == "tile_argmin" else -1
    best = np.argsort(data, axis=1)[:, ::step][:, :2]
    call.lanes.fault("a tie for a tile's extreme", _ties(call.lanes, a.cell, np.take_along_axis(data, best, 1)))
    return new_tile(call.lanes, INT, best[:, :1])


@builtin("tile_sort")
def _sort(call: Call, keys: Tile, values: Tile) -> None:
    if keys.cell.shape or keys.overlaps(values):
        raise UnsupportedError("a sort by keys that are no numbers, or are its values")
    order = np.argsort(keys.flat(), axis=1)
    ordered, payload = (data[np.arange(len(data))[:, None], order] for data in (keys.flat(), values.flat()))
    differ = (payload[:, 1:] != payload[:, :-1]).any(axis=tuple(range(2, payload.ndim)))
    call.lanes.fault("equal keys in a sort, which is not stable", _ties(call.lanes, keys.cell, ordered) & differ)
    keys.write(ordered)
    values.write(payload)


def _combined(lanes: Lanes, operation: Operation, cell: Tensor, a: Data, b: Data) -> Data:
    type_, data = each_cell(lanes, operation, *((cell, side.reshape(len(side), -1, *cell.shape)) for side in (a, b)))
    if type_ != cell:
        raise UnsupportedError("a reduction whose operator gives another type than it takes")
    return data.reshape(len(data), *a.shape[1:])


def _by_halves(lanes: Lanes, operation: Operation, cell: Tensor, data: Data) -> Data:
    while (half := data.shape[1] // 2) > 0:
        data = join([_combined(lanes, operation, cell, data[:, :half], data[:, half : 2 * half]), data[:, 2 * half :]])
    return data


@builtin("tile_reduce")
def _reduce(call: Call, op: Static, a: Tile, axis: Numeric | None = None) -> Tile:
    lanes, cell, operation = call.lanes, a.cell, partial(call.apply, op)
    data, shape = _along(a, axis)
    result = _by_halves(lanes, operation, cell, data)
    if data.shape[1] > 1 and not lanes.exact:
        # Warp leaves the order undefined, so another order and grouping must give the same result.
        again = _combined(lanes, operation, cell, _by_halves(lanes, operation, cell, data[:, :0:-1]), data[:, :1])
        differ = result != again
        if cell.is_float:
            scale = np.abs(result) + np.nan_to_num(np.abs(data), posinf=0.0).max(axis=1, keepdims=True)
            differ &= ~(np.abs(result - again) <= cell.rounding_gap * scale)
        # Reject the kernel, not only the inputs: agreement of two orders on other inputs says nothing of a third.
        invalid = lanes.by_trial(lanes.faulty())
        if (differ.reshape(len(differ), -1).any(axis=1) & lanes.active & ~invalid[lanes.trial]).any():
            raise UnsupportedError("a reduction whose result depends on its order")
    return new_tile(lanes, cell, result.reshape(len(result), *shape, *cell.shape))
