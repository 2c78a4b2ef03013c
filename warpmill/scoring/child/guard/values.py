"""The allow-list: the values that an answer may have, and those of them that it may call.

Whatever is added here must be harmless when it is called with any of the others.
"""

import collections.abc
import enum
import math
import types
import typing
from collections.abc import Iterable
from typing import Any

import numpy as np
import warp as wp

from warpmill.compiler.child.codegen import MODULE_PREFIX
from warpmill.compiler.child.warp_private.annotations import is_struct, jet_spaces, public_values
from warpmill.compiler.child.warp_private.reading import GRADIENT_FUNCTION, STATIC_LEN, is_annotation, struct_fields
from warpmill.scoring.child.guard.declarations import STAND_INS, Declaration
from warpmill.scoring.child.guard.refusal import GUARD, Withheld
from warpmill.scoring.child.guard.strings import disarmed

MODULES: dict[str, types.ModuleType] = {
    "warp": wp,
    "warp.types": wp.types,
    "warp.config": wp.config,
    **{module.__name__: module for module in (math, enum, typing, collections, collections.abc, np)},
}


def _named(module: object, names: str) -> list[Any]:
    return [getattr(module, name) for name in names.split()]


def _public(module: object) -> list[Any]:
    return [value for name, value in vars(module).items() if not name.startswith("_")]


def _by_id(values: Iterable[Any]) -> dict[int, Any]:
    return {id(value): value for value in values}


_WARP_SCALARS = tuple(
    _named(wp, "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 handle float16 bfloat16 float32 float64")
)
_CALLABLE = _by_id(
    (
        *(abs, all, any, bool, dict, divmod, enumerate, float, int, isinstance, len, list, max, min, pow, range),
        *(reversed, round, sorted, staticmethod, sum, tuple, zip, enum.auto, enum.unique, typing.TypeVar, STATIC_LEN),
        *filter(callable, (*_public(math), *_public(wp.types))),
        *_WARP_SCALARS,
        *public_values("init constant grad static overload JetSpace JetSpace2 tile tile_stack fixedarray"),
        *_named(wp, "array array1d array2d array3d array4d fabricarray indexedfabricarray fabricarrayarray"),
        *_named(wp, "indexedarray indexedarray1d indexedarray2d indexedarray3d indexedarray4d indexedfabricarrayarray"),
        *_named(wp, "matrix_from_cols matrix_from_rows quat_between_vectors transform_expand"),
        *_named(np, "array eye identity zeros ones finfo iinfo bool_ float16 float32 float64"),
        *_named(np, "int8 uint8 int16 uint16 int32 uint32 int64 uint64"),
        *(value for value in _public(np) if isinstance(value, np.ufunc)),
    )
)
_NOT_CALLABLE = _by_id(
    (
        *(None, ..., object, str, *MODULES.values()),
        *_named(enum, "Enum IntEnum Flag IntFlag"),
        *_named(typing, "Any Callable Final Literal Tuple"),
        collections.abc.Callable,
        *_named(wp, "ref Function Mesh Volume Texture1D Texture2D Texture3D TextureFilterMode TextureAddressMode"),
        *_named(wp, "BvhQuery BvhQueryTiled HashGridQuery MeshQuery MeshQueryAABB MeshQueryAABBTiled"),
        *_named(wp, "MeshQueryPoint MeshQueryRay"),
    )
)
_METHODS = {"int.bit_length", "str.replace", "dict.get", "dict.items", "dict.keys", "dict.values", "ndarray.tolist"}
# Warp's other built-in functions take addresses or indices, which nothing checks when Python calls them.
_BUILTIN_GROUPS = {"Scalar Math", "Vector Math", "Quaternion Math", "Transformations", "Spatial Math", "Operators"}
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_REVERSED = (reversed, type(reversed([0])), type(reversed(range(0))))
_ITERATORS: tuple[type, ...] = (range, enumerate, zip, types.GeneratorType, *_REVERSED)
_VIEWS = (collections.abc.KeysView, collections.abc.ValuesView, collections.abc.ItemsView)
_DECLARED = (wp.Function, wp.Kernel, GRADIENT_FUNCTION)
_HARMLESS = (*_NUMBERS, *_ITERATORS, *_VIEWS, *_DECLARED, np.finfo, np.iinfo, enum.auto, typing.TypeVar)


def may_call(value: Any) -> bool:
    if isinstance(value, wp.Function):
        return value.func is not None or value.group in _BUILTIN_GROUPS
    if isinstance(value, types.FunctionType) and GUARD in value.__globals__:
        return True
    if isinstance(value, types.BuiltinMethodType) and value.__qualname__ in _METHODS:
        return True
    is_type = is_struct(value) or (isinstance(value, type) and wp.types.type_is_composite(value))
    return is_type or id(value) in _CALLABLE or isinstance(value, Declaration)


def may_inherit(value: Any) -> bool:
    if not isinstance(value, type):
        return False
    is_listed = value in (object, enum.Enum, enum.IntEnum, enum.Flag, enum.IntFlag)
    return is_listed or _is_own_class(value) or bool(wp.types.type_is_composite(value))


def _is_own_class(value: Any) -> bool:
    return isinstance(value, type) and value.__module__.startswith(MODULE_PREFIX)


def _may_have(value: Any) -> bool:
    if isinstance(value, (*_HARMLESS, Withheld)) or id(value) in _NOT_CALLABLE or may_call(value):
        return True
    if type(value) is str:
        return value == disarmed(value)
    if type(value) in (tuple, list, set, dict):
        return all(map(_may_have, value.items() if type(value) is dict else value))
    if isinstance(value, _WARP_SCALARS):
        # Warp would paste any other value into the C++.
        return isinstance(value.value, _NUMBERS)
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf"
    return (
        _is_own_class(type(value) if isinstance(value, enum.Enum) else value)
        or wp.types.is_composite(value)
        or struct_fields(value) is not None
        or is_annotation(value)
        or typing.get_origin(value) is not None
        or any(value is space for space in jet_spaces().values())
    )


def offered(value: Any, name: str) -> Any:
    """Return what an answer gets when it reads this value under this name."""
    if type(value) is str:
        return disarmed(value)
    if id(value) in STAND_INS:
        return STAND_INS[id(value)]
    return value if _may_have(value) else Withheld(name)


def offered_to_warp(value: Any) -> Any:
    """Return what Warp gets when it reads this value from an answer's kernel or helper."""
    # Warp never runs a function or a class that it finds there. It only looks up a built-in function by the name.
    if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
        return value
    return offered(value, type(value).__name__)
