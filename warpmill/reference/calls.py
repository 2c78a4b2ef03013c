"""Calls to builtins that need more than their arguments' numbers: the thread, arrays, types or other functions."""

import ast
from collections.abc import Hashable
from typing import Any

import numpy as np

from warpmill.reference import operators, randomness
from warpmill.reference.builtins import call_builtin
from warpmill.reference.constructors import construct
from warpmill.reference.memory import ATOMICS, Memory
from warpmill.reference.tiles import Apply, Tiles
from warpmill.reference.types import FLOAT, INT, Kind, Tensor, UnsupportedError
from warpmill.reference.values import Value, View, blend, constant, tensor, whole_number, working_dtype

_OPERATORS: dict[str, operators.Operator] = {
    "add": ast.Add,
    "sub": ast.Sub,
    "mul": ast.Mult,
    "div": ast.Div,
    "mod": ast.Mod,
    "pow": ast.Pow,
    "floordiv": ast.FloorDiv,
}
_GENERIC_CONSTRUCTORS: dict[str, Kind] = {"vector": "vec", "matrix": "mat"}


class Calls:
    def __init__(self, memory: Memory, apply: Apply, tiled: bool) -> None:
        self._memory, self._lanes, self._tiled = memory, memory.lanes, tiled
        self._tiles = Tiles(memory, apply)

    def call(self, name: str, args: list[Any], keywords: dict[str, Any], place: Hashable, used: bool = True) -> Any:
        lanes = self._lanes
        if name.startswith("tile_") and hasattr(self._tiles, name):
            return getattr(self._tiles, name)(*args, **keywords)
        if name.startswith("atomic_"):
            return self._atomic(name.removeprefix("atomic_"), args, used)
        if name in ("identity", "quat_identity", "transform_identity"):
            return _identity(name, *args, **keywords)
        if name in _GENERIC_CONSTRUCTORS:
            return construct(lanes, _generic_type(name, args, **keywords), args, {})
        if keywords:
            raise UnsupportedError(f"wp.{name} with keyword arguments")
        if name == "tid":
            indices = tuple(Value(INT, index.astype(np.int32)) for index in np.unravel_index(lanes.thread, lanes.dim))
            return indices if len(indices) > 1 else indices[0]
        if name == "where":
            chosen = operators.truth(tensor(args[0]))
            lanes.reach((place, True), chosen)
            lanes.reach((place, False), ~chosen)
            return blend(chosen, args[1], args[2])
        if name == "len":
            return constant(self.shape(args[0])[0])
        if name == "rand_init":
            return randomness.first_state(*args)
        if name in _OPERATORS:
            return operators.binary(lanes, _OPERATORS[name], tensor(args[0]), tensor(args[1]))
        if not all(isinstance(arg, Value) for arg in args):
            raise UnsupportedError(f"wp.{name}")
        return call_builtin(lanes, name, args, place)

    def shape(self, value: Any) -> tuple[int, ...]:
        if isinstance(value, View):
            return self._memory.shapes[value.path][len(value.indices) :]
        return tensor(value).type.shape

    def _atomic(self, name: str, args: list[Any], used: bool) -> Any:
        if self._tiled:
            raise UnsupportedError("an atomic that each thread of a tile's block repeats")
        array, *rest = args
        count = 2 if name == "cas" else 1
        view = View(array.type, array.path, array.indices + tuple(tensor(index).data for index in rest[:-count]))
        # Using the old value is a read: with another thread at that cell, the result depends on their order.
        old = self._memory.load(view) if used or name not in ATOMICS else None
        if name in ATOMICS:
            self._memory.atomic(name, view, tensor(rest[-1]))
        elif name == "exch":
            self._memory.store(view, rest[-1])
        elif name == "cas":
            self._memory.store(view, blend(tensor(old).data == rest[-2].data, rest[-1], old))
        else:
            raise UnsupportedError(f"wp.atomic_{name}")
        return old


def _identity(name: str, n: Any = None, dtype: Tensor = FLOAT) -> Value:
    if name == "identity":
        size = whole_number(n)
        return Value(Tensor("mat", dtype.dtype, (size, size)), np.eye(size, dtype=working_dtype(dtype))[None])
    type_ = Tensor("quat", dtype.dtype, (4,)) if name == "quat_identity" else Tensor("transform", dtype.dtype, (7,))
    return Value(type_, np.eye(type_.shape[0])[-1:])


def _generic_type(name: str, args: list[Any], length: Any = None, shape: Any = None, dtype: Any = None) -> Tensor:
    if shape is not None:
        lengths = tuple(whole_number(part) for part in shape)
    else:
        lengths = (len(args) if length is None else whole_number(length),)
    return Tensor(_GENERIC_CONSTRUCTORS[name], (dtype or tensor(args[0]).type).dtype, lengths)
