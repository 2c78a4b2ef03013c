"""A test case, which is a launch with its expected results, and how it is written as JSON and read back."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from warpmill.reference.language.module import Module
from warpmill.reference.machine.per_lane import all_of
from warpmill.reference.machine.types import Alias, Array, Data, Struct, Type, is_float, leaves

# Arrays by the dotted path of their leaf.
Arrays = dict[str, Data]
# The tolerance of a gradient that is not checked, as at a kink, where the function has no derivative.
UNCHECKED = 1e30


@dataclass(frozen=True, kw_only=True)
class Launch:
    """A launch's shape and arguments. Arrays are named by their dotted paths."""

    dim: tuple[int, ...]
    args: Arrays
    # The strides, in bytes, of the arrays that are not contiguous. They change no result.
    strides: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    # The arrays that share memory. In `args`, the storage has all their cells and the others are empty.
    aliases: Mapping[str, Alias] = field(default_factory=dict)
    # The arrays for which the program wants no gradient.
    without_grad: tuple[str, ...] = ()
    # Whether the threads run one after another, as on the CPU. That decides which slot of a counter each one gets.
    in_order: bool = False

    def with_args(self, args: Arrays) -> "Launch":
        """Return a plain launch like this one, on other values."""
        return Launch(args=args, **{name: getattr(self, name) for name in _BESIDE_ARGS})


_BESIDE_ARGS = [item.name for item in fields(Launch) if item.name != "args"]


@dataclass(frozen=True, kw_only=True)
class Case(Launch):
    expected: Arrays
    rtol: float
    # For `expected` and `expected_grads`, the absolute tolerance of each float.
    atols: Mapping[str, Arrays] = field(default_factory=dict)
    output_grads: Arrays = field(default_factory=dict)
    expected_grads: Arrays = field(default_factory=dict)
    # Groups of arrays that are compared up to a common order of their rows.
    unordered: tuple[tuple[str, ...], ...] = ()
    # Arrays that are read and then overwritten, which is the usual cause of a wrong gradient.
    overwritten: tuple[str, ...] = ()
    # Only in cases stored by checker version 1: arrays that are restored before the adjoint runs.
    reset: tuple[str, ...] = ()
    # Set for a launch by `wp.launch_tiled`, where `dim` counts blocks.
    block_dim: int | None = None
    # Why the backward check cannot pass: there are no expected gradients, or their tolerances are too loose.
    note: str | None = None
    # The share of the statements that the launch reaches, and the line numbers of those that it does not.
    coverage: float | None = None
    unreached: tuple[int, ...] = ()
    # The line, the column and the value of each side of a condition that it does not take, of `Module.sides`.
    untaken: tuple[tuple[int, int, bool], ...] = ()
    # The meshes, BVHs, hash grids, volumes and textures that handles among the arguments stand for, by handle.
    geometry: Mapping[str, Any] = field(default_factory=dict)
    # Whether the results hold only for blocks of one thread, which are what the CPU runs.
    single_thread_blocks: bool = False
    # Whether the results hold only `in_order`, even with `unordered`. The gradients always do.
    only_in_order: bool = False
    # Whether the kernel has `wp.expect_eq` or its kin, and all of them must hold.
    tests_itself: bool = False
    # Whether the arguments were captured from a real program's launch.
    captured: bool = False
    # For a launch other than the ordinary one: its kind, and what is special about it, such as "`scale` is None".
    kind: str | None = None
    where: str | None = None
    # For a launch in which threads meet different edges: what is special about each thread's inputs.
    edges: tuple[tuple[str, ...], ...] = ()

    @property
    def needs_exact_filtering(self) -> bool:
        """Whether a texture is sampled with weights that a GPU would round to 8 bits."""
        return any(body.get("finely_sampled") for body in self.geometry.values())


def _numbers(data: Data) -> Any:
    """Convert an array to lists of the shortest decimals that read back as the same values."""
    if not is_float(data.dtype) or data.dtype.itemsize == 8:
        return data.tolist()
    if data.dtype == np.float32:
        # Most inputs have three decimals. No two decimals of six digits are the same float32, so none is shorter.
        short = np.rint(1000 * data.astype(np.float64)) / 1000
        if all_of((short.astype(np.float32) == data) & (np.abs(short) < 1000)):
            return short.tolist()
    # NumPy's kind of a bfloat16 is V.
    return (data.astype(np.float32) if data.dtype.kind == "V" else data).astype(str).astype(np.float64).tolist()


def _nest(path: str, type_: Type, arrays: Mapping[str, Data]) -> Any:
    """Turn one argument's flat arrays into nested lists and dictionaries. Return None if it has no arrays here."""
    if isinstance(type_, Struct):
        parts = {name: _nest(f"{path}.{name}", part, arrays) for name, part in type_.fields}
        return {name: value for name, value in parts.items() if value is not None} or None
    if isinstance(type_, Array) and isinstance(type_.cell, Struct):
        own = {leaf.path: arrays[leaf.path] for leaf in leaves(path, type_) if leaf.path in arrays}
        if not own:
            return None
        inner = Array(type_.cell, type_.rank - 1) if type_.rank > 1 else type_.cell
        rows = range(len(next(iter(own.values()))))
        return [_nest(path, inner, {key: np.asarray(data[row]) for key, data in own.items()}) for row in rows]
    return _numbers(np.asarray(arrays[path])) if path in arrays else None


def _field(value: Any, name: str) -> Any:
    if isinstance(value, list):
        found = [_field(item, name) for item in value]
        return None if found and found[0] is None else found
    return None if value is None else value.get(name)


def _flatten(document: Mapping[str, Any], module: Module, dtype: type | None = None) -> Arrays:
    """Undo `_nest`: read one array for each leaf that the document holds."""
    arrays = {}
    for leaf in module.leaves:
        value: Any = document
        names = leaf.path.split(".")
        if leaf.array in module.inner_arrays:
            names[: leaf.array.count(".") + 1] = [leaf.array]
        for name in names:
            value = _field(value, name)
        if value is not None:
            data = np.array(value, dtype or leaf.type.dtype)
            # An empty list does not record the lengths of its inner axes.
            empty = (*data.shape, *(0,) * (leaf.rank - data.ndim), *leaf.type.shape)
            arrays[leaf.path] = data if data.size else data.reshape(empty)
    return arrays


_SECTIONS = ("args", "expected", "output_grads", "expected_grads")
# The fields that the JSON has only when they are set, in the order of the class.
_OPTIONAL_IN_LAUNCH = ("strides", "aliases", "without_grad")
_OPTIONAL = [item.name for item in fields(Case) if item.name not in (*_SECTIONS, "dim", "rtol", "atols")]


def _nested(module: Module, arrays: Arrays) -> dict[str, Any]:
    """Return the arguments by name. An array that the cells of another share stands beside them, under its path."""
    values = {name: _nest(name, type_, arrays) for name, type_ in (module.params | module.inner_arrays).items()}
    return {name: value for name, value in values.items() if value is not None}


def case_text(document: Mapping[str, Any]) -> str:
    text = json.dumps(document, separators=(",", ":"))
    # JSON has no infinity, but every parser reads 1e999 as one.
    return re.sub(r"(?<=[\[,:-])Infinity(?=[\],}])", "1e999", text) if "Infinity" in text else text


def _set(launch: Launch, keys: Collection[str]) -> dict[str, Any]:
    """Return those of these fields that are set, as JSON has them."""
    found = {key: value for key in keys if (value := getattr(launch, key))}
    if launch.aliases:
        found["aliases"] = {path: alias._asdict() for path, alias in launch.aliases.items()}
    return found


def _read(document: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """Undo `_set`."""
    found = {key: _tuples(document[key]) for key in keys if key in document}
    found["strides"] = {path: tuple(strides) for path, strides in document.get("strides", {}).items()}
    found["aliases"] = {
        path: Alias(**{key: _tuples(value) for key, value in alias.items()})
        for path, alias in document.get("aliases", {}).items()
    }
    return found


def launch_to_json(module: Module, launch: Launch) -> str:
    return case_text({"dim": launch.dim, "args": _nested(module, launch.args), **_set(launch, _OPTIONAL_IN_LAUNCH)})


def launch_from_json(module: Module, text: str) -> Launch:
    document = json.loads(text)
    return Launch(args=_flatten(document["args"], module), **_read(document, ("dim", *_OPTIONAL_IN_LAUNCH)))


def to_json(module: Module, case: Case) -> str:
    widest = max((float(data.max()) for arrays in case.atols.values() for data in arrays.values()), default=0.0)
    document = {
        "dim": case.dim,
        **{section: _nested(module, getattr(case, section)) for section in _SECTIONS},
        "rtol": case.rtol,
        "atol": widest,
        "atols": {section: _nested(module, arrays) for section, arrays in case.atols.items() if arrays},
        **_set(case, _OPTIONAL),
    }
    return case_text(document)


def move_to_partial(document: dict[str, Any], names: Collection[str]) -> None:
    """Move these gradients of a case's JSON to `partial_grads`, where a kink has null for its tolerance."""
    for part in (document, document["atols"]):
        part["partial_grads"] = {name: part["expected_grads"].pop(name) for name in names}
    document["atols"]["partial_grads"] = _replaced(document["atols"]["partial_grads"], UNCHECKED, None)


def _replaced(value: Any, old: float | None, new: float | None) -> Any:
    if isinstance(value, dict):
        return {name: _replaced(part, old, new) for name, part in value.items()}
    return [_replaced(part, old, new) for part in value] if isinstance(value, list) else new if value == old else value


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def from_json(module: Module, text: str) -> Case:
    document = json.loads(text)
    if "partial_grads" in document:
        document["expected_grads"] |= document["partial_grads"]
        document["atols"]["expected_grads"] |= _replaced(document["atols"]["partial_grads"], None, UNCHECKED)
    values: dict[str, Any] = {section: _flatten(document[section], module) for section in _SECTIONS}
    atols = {}
    for section in ("expected", "expected_grads"):
        # Cases stored by checker version 1 have only the single `atol`.
        floats = {path: data for path, data in values[section].items() if is_float(data.dtype)}
        atols[section] = {path: np.full(data.shape, document["atol"]) for path, data in floats.items()}
        atols[section] |= _flatten(document.get("atols", {}).get(section, {}), module, float)
    return Case(atols=atols, **values, **_read(document, ("dim", "rtol", *_OPTIONAL)))
