"""Warp's types and constant values, written back as Python."""

import ctypes
import math
import typing
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import warp as wp

from warpmill.compiler.child.warp_private.annotations import array_kind
from warpmill.errors import WarpmillError

# Gives the name under which a struct, a type or a function is known in the source that is being written.
Namer = Callable[[Any], str]


class UnliftableError(WarpmillError):
    """The kernel needs something that cannot be written as source."""


@cache
def _public_names() -> dict[int, str]:
    """By identity, the shortest first: `wp.vec3` and not `wp.vec3f`."""
    names = {id(kind): kind.__name__ for kind in (float, int, bool)}
    for name, value in sorted(vars(wp).items(), key=lambda item: (len(item[0]), item[0])):
        if not name.startswith("_") and isinstance(value, type | wp.Function | typing.TypeVar):
            names.setdefault(id(value), f"wp.{name}")
    return names


def public_name(value: object) -> str | None:
    if isinstance(value, wp.Function) and value.func is None:
        return f"wp.{value.key}"
    return _public_names().get(id(value))


def is_type(value: object) -> bool:
    if isinstance(value, type):
        return hasattr(value, "_wp_scalar_type_")
    return array_kind(value) is not None and getattr(value, "ptr", None) is None


def spell_type(type_: Any, name: Namer) -> str:
    if (kind := array_kind(type_)) is not None:
        cell = name(type_.dtype)
        if kind == "array" and type_.ndim in (1, 2, 3, 4):
            return f"wp.array{'' if type_.ndim == 1 else f'{type_.ndim}d'}[{cell}]"
        return f"wp.{kind}(dtype={cell}, ndim={name(type_.ndim) if type_.ndim is Any else type_.ndim})"
    generic, dtype = type_._wp_generic_type_str_, name(type_._wp_scalar_type_)
    lengths = [name(Any) if length in (0, Any) else str(length) for length in getattr(type_, "_shape_", ())]
    if generic == "vec_t":
        return f"wp.types.vector(length={lengths[0]}, dtype={dtype})"
    if generic == "mat_t":
        return f"wp.types.matrix(shape=({', '.join(lengths)}), dtype={dtype})"
    return f"wp.types.{'quaternion' if generic == 'quat_t' else 'transformation'}(dtype={dtype})"


def _number(value: Any) -> str:
    value = getattr(value, "value", value)
    if isinstance(value, bool | np.bool_):
        return repr(bool(value))
    if isinstance(value, int | np.integer):
        return repr(int(value))
    return repr(float(value)) if math.isfinite(value) else f'float("{float(value)}")'


def spell_value(value: Any, name: Namer) -> str:
    if value is None or isinstance(value, str):
        return repr(value)
    if isinstance(value, ctypes.Array) and is_type(type(value)):
        rows = [value[n] for n in range(value._shape_[0])]  # type: ignore[attr-defined]
        cells = [cell for row in rows for cell in row] if isinstance(rows[0], ctypes.Array) else rows
        return f"{name(type(value))}({', '.join(map(_number, cells))})"
    if isinstance(value, bool | int | float | np.number | np.bool_):
        return _number(value)
    if public_name(type(value)) and hasattr(value, "value"):
        # Warp prints a NumPy float with only the digits that its own width needs.
        number = float(str(value.value)) if isinstance(value.value, np.floating) else value
        return f"{public_name(type(value))}({_number(number)})"
    if isinstance(value, list | tuple):
        items = "".join(f"{name(item)}, " for item in value)
        return f"[{items[:-2]}]" if isinstance(value, list) else f"({items[: -1 if len(value) == 1 else -2]})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name(key)}: {name(item)}" for key, item in value.items()) + "}"
    raise UnliftableError(f"it uses a Python {type(value).__name__}, which cannot be written as source")
