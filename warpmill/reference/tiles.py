"""Tile builtins. A lane stands for a whole block, so only those that ignore the block's size are here."""

from collections.abc import Callable
from typing import Any

import numpy as np

from warpmill.reference.constructors import cast
from warpmill.reference.memory import Memory
from warpmill.reference.types import FLOAT, Data, Tensor, UnsupportedError
from warpmill.reference.values import Value, View, stack, tensor, whole_number

# Calls a builtin or a helper on values.
Apply = Callable[[Any, list[Any]], Any]


def _shape(shape: Any) -> tuple[int, ...]:
    return tuple(whole_number(length) for length in (shape if type(shape) is tuple else (shape,)))


def _tile(dtype: np.dtype[Any], data: Data) -> Value:
    return Value(Tensor("tile", dtype, data.shape[1:]), data)


def _scalar_cells(type_: Any) -> Tensor:
    if not isinstance(type_, Tensor) or type_.shape:
        raise UnsupportedError("a tile of vectors or structs")
    return type_


def _cells(tile: Value) -> list[Value]:
    flat = tile.data.reshape(len(tile.data), -1)
    return [Value(tile.type.scalar, flat[:, position]) for position in range(flat.shape[1])]


def _from_cells(cells: list[Value], shape: tuple[int, ...]) -> Value:
    data = stack(*(cell.data for cell in cells))
    return _tile(_scalar_cells(cells[0].type).dtype, data.reshape(len(data), *shape))


class Tiles:
    """Methods are named and take their arguments as Warp's `tile_*` functions do."""

    MAX_CELLS = 256

    def __init__(self, memory: Memory, apply: Apply) -> None:
        self._memory, self._lanes, self._apply = memory, memory.lanes, apply

    def _views(self, a: View, shape: tuple[int, ...], offset: Any) -> list[View]:
        if np.prod(shape) > self.MAX_CELLS:
            raise UnsupportedError(f"a tile of more than {self.MAX_CELLS} cells")
        parts = offset if type(offset) is tuple else (offset,) * len(shape)
        starts = [np.zeros(1, int) if part is None else tensor(part).data for part in parts]
        places = (tuple(start + step for start, step in zip(starts, steps, strict=True)) for steps in np.ndindex(shape))
        return [View(a.type, a.path, a.indices + place) for place in places]

    def tile_load(self, a: View, shape: Any, offset: Any = None, **_hints: Any) -> Value:
        _scalar_cells(a.type.cell)
        return _from_cells([self._memory.load(view) for view in self._views(a, _shape(shape), offset)], _shape(shape))

    def tile_store(self, a: View, t: Value, offset: Any = None, **_hints: Any) -> None:
        for view, cell in zip(self._views(a, t.type.shape, offset), _cells(t), strict=True):
            self._memory.store(view, cell)

    def tile_atomic_add(self, a: View, t: Value, offset: Any = None, **_hints: Any) -> None:
        for view, cell in zip(self._views(a, t.type.shape, offset), _cells(t), strict=True):
            self._memory.atomic("add", view, cell)

    def tile_full(self, shape: Any, value: Value, dtype: Tensor, **_hints: Any) -> Value:
        level = cast(self._lanes, _scalar_cells(dtype).dtype, value)
        return _from_cells([level] * int(np.prod(_shape(shape))), _shape(shape))

    def tile_zeros(self, shape: Any, dtype: Tensor = FLOAT, **_hints: Any) -> Value:
        return self.tile_full(shape, Value(FLOAT, np.zeros(1)), dtype)

    def tile_ones(self, shape: Any, dtype: Tensor = FLOAT, **_hints: Any) -> Value:
        return self.tile_full(shape, Value(FLOAT, np.ones(1)), dtype)

    def tile_arange(self, *bounds: Value, dtype: Tensor = FLOAT, **_hints: Any) -> Value:
        numbers = [bound.literal for bound in bounds if bound.literal is not None]
        if len(numbers) != len(bounds):
            raise UnsupportedError("a tile range that is not constant")
        return cast(self._lanes, dtype.dtype, _tile(FLOAT.dtype, np.arange(*numbers, dtype=float)[None]))

    def tile_map(self, op: Any, *tiles: Value) -> Value:
        columns = zip(*(_cells(tensor(tile)) for tile in tiles), strict=True)
        return _from_cells([self._apply(op, list(cells)) for cells in columns], tiles[0].type.shape)

    def tile_reduce(self, op: Any, a: Value) -> Value:
        total, *rest = _cells(a)
        for cell in rest:
            total = self._apply(op, [total, cell])
        return _from_cells([total], (1,))

    def _across(self, a: Value, function: Callable[..., Data]) -> Value:
        data = function(a.data.reshape(len(a.data), -1), axis=1, keepdims=True)
        return self._lanes.result(a.type._replace(shape=(1,)), data, a)

    def tile_sum(self, a: Value) -> Value:
        return self._across(a, np.sum)

    def tile_max(self, a: Value) -> Value:
        return self._across(a, np.max)

    def tile_min(self, a: Value) -> Value:
        return self._across(a, np.min)

    def tile_transpose(self, a: Value) -> Value:
        return _tile(a.type.dtype, a.data.swapaxes(1, 2))

    def tile_scan_inclusive(self, a: Value) -> Value:
        return self._lanes.result(a.type, a.data.reshape(len(a.data), -1).cumsum(axis=1).reshape(a.data.shape), a)

    def tile_scan_exclusive(self, a: Value) -> Value:
        return self._lanes.result(a.type, self.tile_scan_inclusive(a).data - a.data, a)
