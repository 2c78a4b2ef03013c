"""Inspects Warp's types and values."""

from typing import Any

import warp as wp
from warp._src import codegen, types

from warpmill.compiler.child.warp_private.differences import RELEASE

# The public names that warpmill looks up in `warp`, and that older releases lack, with the first that has each.
_FIRST_RELEASE = {"JetSpace": (1, 20), "JetSpace2": (1, 20)}


def public_values(names: str) -> list[Any]:
    """Look up names in `warp`, leaving out those that only later releases have."""
    return [getattr(wp, name) for name in names.split() if _FIRST_RELEASE.get(name, RELEASE) <= RELEASE]


def array_header(data: bytes) -> Any:
    return types.array_t.from_buffer_copy(data)


def is_struct(value: object) -> bool:
    return isinstance(value, codegen.Struct)


def inline_option(function: Any) -> bool | None:
    """Return the `inline` that a function was declared with, or None. Warp has that option from 1.18 on."""
    hint = function.inline_hint if RELEASE >= (1, 18) else None
    return None if hint is None else bool(hint == "forceinline")


def is_generic(type_: object) -> bool:
    return bool(types.type_is_generic(type_))


def jet_spaces() -> dict[tuple[bool, int, Any, tuple[str, ...]], Any]:
    """Return the jet spaces made so far. A key is (is second order, width, scalar type, kinds of slots)."""
    if RELEASE < (1, 20):
        return {}
    from warp._src import jet

    return dict(jet._CACHE_LAYOUT)


def array_kind(value: object) -> str | None:
    """Return the kind of array that an annotation stands for, such as "indexedarray", or None if it is no array."""
    kinds = ("array", "indexedarray", "fabricarray", "indexedfabricarray")
    return next((kind for kind in kinds if types.matches_array_class(value, getattr(wp, kind))), None)
