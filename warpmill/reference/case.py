"""A test case: a launch with its expected results, and its form as JSON."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import Array, Data, Leaf, Struct, Type

# Arrays by the dotted path of their leaf.
Arrays = dict[str, Data]


@dataclass(frozen=True)
class Case:
    dim: tuple[int, ...]
    args: Arrays
    expected: Arrays
    rtol: float
    atol: float
    output_grads: Arrays = field(default_factory=dict)
    expected_grads: Arrays = field(default_factory=dict)
    # Arrays that are read and then overwritten. They get their starting values back before the adjoint runs.
    reset: tuple[str, ...] = ()
    # Set for a launch by `wp.launch_tiled`, where `dim` counts blocks.
    block_dim: int | None = None
    # Why there are no expected gradients, if there are none though the kernel has a backward pass.
    note: str | None = None
    # The share of the statements that the launch reaches.
    coverage: float | None = None
    # The meshes, BVHs and hash grids that handles among the arguments stand for, by handle.
    geometry: Mapping[str, Any] = field(default_factory=dict)
    # Whether the results hold only for blocks of one thread, which are what the CPU runs.
    single_thread_blocks: bool = False


def _numbers(data: Data) -> Any:
    """The shortest decimals that read back as the same values of the array's type."""
    if data.dtype.kind == "f" and data.dtype.itemsize < 8:
        data = data.astype(str).astype(np.float64)
    return data.tolist()


def _nest(path: str, type_: Type, arrays: Mapping[str, Data]) -> Any:
    if isinstance(type_, Struct):
        fields = {name: _nest(f"{path}.{name}", field, arrays) for name, field in type_.fields}
        return {name: value for name, value in fields.items() if value is not None} or None
    if isinstance(type_, Array) and isinstance(type_.cell, Struct):
        own = {key: data for key, data in arrays.items() if key.startswith(path + ".")}
        if not own:
            return None
        inner = Array(type_.cell, type_.rank - 1) if type_.rank > 1 else type_.cell
        rows = range(len(next(iter(own.values()))))
        return [_nest(path, inner, {key: np.asarray(data[row]) for key, data in own.items()}) for row in rows]
    return _numbers(np.asarray(arrays[path])) if path in arrays else None


def _field(value: Any, name: str) -> Any:
    if isinstance(value, list):
        found = [_field(item, name) for item in value]
        return None if found[0] is None else found
    return None if value is None else value.get(name)


def _flatten(document: Mapping[str, Any], leaves: list[Leaf]) -> Arrays:
    arrays = {}
    for leaf in leaves:
        value: Any = document
        for name in leaf.path.split("."):
            value = _field(value, name)
        if value is not None:
            arrays[leaf.path] = np.array(value, leaf.type.dtype)
    return arrays


_SECTIONS = ("args", "expected", "output_grads", "expected_grads")


def to_json(module: Module, case: Case) -> str:
    document: dict[str, Any] = {"dim": case.dim}
    for section in _SECTIONS:
        nested = {name: _nest(name, type_, getattr(case, section)) for name, type_ in module.params.items()}
        document[section] = {name: value for name, value in nested.items() if value is not None}
    extras = {
        "reset": case.reset,
        "block_dim": case.block_dim,
        "note": case.note,
        "coverage": case.coverage,
        "geometry": case.geometry,
        "single_thread_blocks": case.single_thread_blocks,
    }
    document |= {"rtol": case.rtol, "atol": case.atol, **{key: value for key, value in extras.items() if value}}
    return json.dumps(document, separators=(",", ":"), allow_nan=False)


def from_json(module: Module, text: str) -> Case:
    document = json.loads(text)
    args, expected, output_grads, expected_grads = (_flatten(document[name], module.leaves) for name in _SECTIONS)
    return Case(
        tuple(document["dim"]),
        args,
        expected,
        document["rtol"],
        document["atol"],
        output_grads,
        expected_grads,
        tuple(document.get("reset", ())),
        document.get("block_dim"),
        document.get("note"),
        document.get("coverage"),
        document.get("geometry", {}),
        document.get("single_thread_blocks", False),
    )
