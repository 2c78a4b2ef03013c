"""Warp's jet spaces, for forward-mode derivatives.

Making one adds its arithmetic to Warp's builtins. So a lifted source makes the space again, and copies none of it.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import warp as wp

from warpmill.compiler.child.warp_private.annotations import is_struct, jet_spaces
from warpmill.ingest.child.lifting.spelling import Namer

# All other members are shared by the spaces of one order, width and scalar type.
_DEPEND_ON_SLOTS = ("seed", "directional")
_SUFFIXES = {wp.float32: "", wp.float64: "d", wp.float16: "h"}


class Space(NamedTuple):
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
    """The space that the value is, or the one that it is a helper or struct of, with its name there."""
    declared = isinstance(value, wp.Function) or is_struct(value)
    for key, live in jet_spaces().items():
        space = Space(*key)
        if value is live:
            return space, ""
        member = next((name for name, held in vars(live).items() if held is value), "") if declared else ""
        if member in _DEPEND_ON_SLOTS:
            return space, member
        if member:
            # Not the first that the process happens to have made.
            plainest = space._replace(slots=("scalar",) * space.width)
            return next((each for each in known if each[:3] == space[:3]), plainest), member
    return None
