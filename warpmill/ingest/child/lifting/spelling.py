"""Writing Warp's types, constant values and jet spaces as Python expressions."""

import ctypes
import math
import typing
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from warpmill.compiler.child.warp_private.annotations import array_kind, is_struct, jet_spaces
from warpmill.errors import WarpmillError

# Returns the name that a struct, a type or a function has in the source that is being written.
Namer = Callable[[Any], str]
# Jet spaces of one order, width and scalar type share all their members but these.
_DEPEND_ON_SLOTS = ("seed", "directional")
_TYPE_FACTORIES = ("vector", "matrix", "quaternion", "transformation")
_SUFFIXES = {wp.float32: "", wp.float64: "d", wp.float16: "h"}


class UnliftableError(WarpmillError):
    """The kernel needs something that cannot be written as source."""


@cache
def _public_names() -> dict[int, str]:
    """Map the id of each of Warp's public objects to its shortest name: `wp.vec3`, and not `wp.vec3f`."""
    names = {id(kind): kind.__name__ for kind in (float, int, bool)}
    for name, value in sorted(vars(wp).items(), key=lambda item: (len(item[0]), item[0])):
        if not name.startswith("_") and isinstance(value, type | wp.Function | typing.TypeVar):
            names.setdefault(id(value), f"wp.{name}")
    return names | {id(getattr(wp.types, name)): f"wp.types.{name}" for name in _TYPE_FACTORIES}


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


class Space(NamedTuple):
    """One of Warp's jet spaces, which compute forward-mode derivatives.

    Making a space adds its arithmetic to Warp's builtins, so a lifted source makes it again and copies none of it.
    """

    second_order: bool
    width: int
    dtype: Any
    # Such as "scalar" and "vec3".
    slots: tuple[str, ...]

    def spelled(self, name: Namer) -> str:
        maker = "wp.JetSpace2" if self.second_order else "wp.JetSpace"
        live = jet_spaces().get(self)
        width = f", width={self.width}" if live and live.slot_components != self.width else ""
        if live is None or set(self.slots) == {"scalar"}:
            dtype = "" if self.dtype is wp.float32 else f", dtype={name(self.dtype)}"
            return f"{maker}({len(self.slots)}{dtype}{width})"
        suffix = _SUFFIXES.get(self.dtype, "?")
        slots = [name(getattr(wp, kind + suffix, type_)) for kind, type_ in zip(self.slots, live.slots, strict=True)]
        return f"{maker}({slots[0] if len(slots) == 1 else '(' + ', '.join(slots) + ')'}{width})"


def is_space(value: object) -> bool:
    return any(value is live for live in jet_spaces().values())


def space_of(value: object, known: Iterable[Space]) -> tuple[Space, str] | None:
    """If the value is a jet space, or a helper or struct of one, return that space and the member's name."""
    declared = isinstance(value, wp.Function) or is_struct(value)
    for key, live in jet_spaces().items():
        space = Space(*key)
        if value is live:
            return space, ""
        member = next((name for name, held in vars(live).items() if held is value), "") if declared else ""
        if member in _DEPEND_ON_SLOTS:
            return space, member
        if member:
            # Several spaces share this member. The choice must not depend on which one the process made first.
            plainest = space._replace(slots=("scalar",) * space.width)
            return next((each for each in known if each[:3] == space[:3]), plainest), member
    return None
