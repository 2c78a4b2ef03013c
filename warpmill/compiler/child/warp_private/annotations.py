"""Inspects Warp's types and values."""

from typing import Any

import warp as wp
from warp._src import codegen, jet, types


def array_header(data: bytes) -> Any:
    return types.array_t.from_buffer_copy(data)


def is_struct(value: object) -> bool:
    return isinstance(value, codegen.Struct)


def is_generic(type_: object) -> bool:
    return bool(types.type_is_generic(type_))


def jet_spaces() -> dict[tuple[bool, int, Any, tuple[str, ...]], Any]:
    """Return the jet spaces made so far. A key is (is second order, width, scalar type, kinds of slots)."""
    return dict(jet._CACHE_LAYOUT)


def array_kind(value: object) -> str | None:
    """Return the kind of array that an annotation stands for, such as "indexedarray", or None if it is no array."""
    kinds = ("array", "indexedarray", "fabricarray", "indexedfabricarray")
    return next((kind for kind in kinds if types.matches_array_class(value, getattr(wp, kind))), None)
