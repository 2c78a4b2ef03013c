"""The types of generated values. REAL stands for the program's precision, which the printer fills in."""

import math
import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

Kind = Literal["scalar", "vec", "mat", "quat", "transform", "other"]
Precision = Literal["float16", "float32", "float64"]

_SUFFIXES = {"real": "", "float16": "h", "float32": "f", "float64": "d", "int8": "b", "uint8": "ub", "int16": "s"}
_SUFFIXES |= {"uint16": "us", "int32": "i", "uint32": "ui", "int64": "l", "uint64": "ul"}
_SCALARS = {suffix: scalar for scalar, suffix in _SUFFIXES.items()}
_PYTHON_NAMES = {"float32": "float", "int32": "int", "bool": "bool"}
_SPATIAL = {"vec6": "spatial_vector", "mat66": "spatial_matrix"}


@dataclass(frozen=True, eq=False)
class Type:
    """A Warp type. A struct has only a name."""

    name: str
    kind: Kind = "other"
    # One of Warp's scalar types, or `real` for the program's precision.
    scalar: str = ""
    shape: tuple[int, ...] = ()

    @cached_property
    def components(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def is_float(self) -> bool:
        return self.scalar.startswith(("real", "float"))

    @cached_property
    def is_builtin(self) -> bool:
        """Whether Warp has a name for it. Any other vector or matrix needs a line that defines it."""
        if self.kind not in ("vec", "mat") or (self.is_float and self.name in _SPATIAL):
            return True
        return self.name in ("vec2", "vec3", "vec4") or (self.is_float and self.name in ("mat22", "mat33", "mat44"))

    def dtype(self, precision: Precision) -> str:
        return precision if self.scalar == "real" else self.scalar

    def spelled(self, precision: Precision, explicit: bool = False) -> str:
        """Write the type's name. With `explicit`, write `wp.float32` and `wp.vec3f` for `float` and `wp.vec3`."""
        dtype = self.dtype(precision)
        if self.kind == "other":
            return self.name
        if self.kind == "scalar":
            return _PYTHON_NAMES[dtype] if dtype in _PYTHON_NAMES and not explicit else f"wp.{dtype}"
        suffix = "" if dtype == "float32" and not explicit else _SUFFIXES[dtype]
        return f"wp.{_SPATIAL.get(self.name, self.name)}{suffix}" if self.is_builtin else self.name + suffix

    def of(self, scalar: str) -> "Type":
        """Return the type with the same shape and another scalar."""
        return tensor(self.kind, scalar, self.shape)


@cache
def tensor(kind: Kind, scalar: str, shape: tuple[int, ...]) -> Type:
    """Return the type of a number, vector or matrix. There is one object for each, so `is` compares them."""
    return Type(kind + "".join(map(str, shape)) * (kind in ("vec", "mat")), kind, scalar, shape)


@cache
def type_named(name: str) -> Type | None:
    """Look up a name such as `vec3`, `vec5` or `mat32d`. A name without a precision has the scalar `real`."""
    scalar = {"float": "real", "int": "int32"}.get(name, name)
    if name != "real" and (scalar in _SUFFIXES or scalar == "bool"):
        return tensor("scalar", scalar, ())
    for short, spatial in _SPATIAL.items():
        name = name.replace(spatial, short)
    match = re.fullmatch(r"(vec(?=\d)|mat(?=\d\d)|quat|transform)(\d*)(u?[bsil]|[hfd]?)", name)
    if match is None:
        return None
    shapes: dict[str, tuple[Kind, tuple[int, ...]]] = {
        "vec": ("vec", (int(match[2] or 0),)),
        "mat": ("mat", tuple(map(int, match[2]))),
        "quat": ("quat", (4,)),
        "transform": ("transform", (7,)),
    }
    kind, shape = shapes[match[1]]
    return tensor(kind, _SCALARS[match[3]], shape)


def named(name: str) -> Type:
    """Look up a name that is known to be a type's."""
    type_ = type_named(name)
    assert type_ is not None, name
    return type_


REAL, INT, BOOL = map(named, ("float", "int", "bool"))
# The type of whatever the generator need not track: an array's name, a tuple, an intermediate value of a recipe.
OPAQUE = Type("")
