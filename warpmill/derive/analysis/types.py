"""Warp's types, and their names. Wherever a type is expected, None says that it is unknown."""

from dataclasses import dataclass, replace
from enum import Enum, auto


class Form(Enum):
    SCALAR = auto()
    VECTOR = auto()
    MATRIX = auto()
    QUATERNION = auto()
    TRANSFORM = auto()


@dataclass(frozen=True)
class Numeric:
    scalar: str
    form: Form = Form.SCALAR
    shape: tuple[int, ...] = ()

    @property
    def is_float(self) -> bool:
        return self.scalar.startswith("float")

    @property
    def component(self) -> "Numeric":
        return Numeric(self.scalar)

    def of(self, scalar: str) -> "Numeric":
        return replace(self, scalar=scalar)


@dataclass(frozen=True)
class Array:
    cell: "Type | None"
    rank: int


@dataclass(frozen=True)
class Struct:
    name: str


@dataclass(frozen=True)
class Tuple:
    items: "tuple[Type | None, ...]"


Type = Numeric | Array | Struct | Tuple
BOOL, INT, FLOAT = Numeric("bool"), Numeric("int32"), Numeric("float32")


def vector(scalar: str, length: int) -> Numeric:
    return Numeric(scalar, Form.VECTOR, (length,))


def matrix(scalar: str, rows: int, columns: int) -> Numeric:
    return Numeric(scalar, Form.MATRIX, (rows, columns))


def quaternion(scalar: str) -> Numeric:
    return Numeric(scalar, Form.QUATERNION, (4,))


def transform(scalar: str) -> Numeric:
    return Numeric(scalar, Form.TRANSFORM, (7,))


def is_float(type_: Type | None) -> bool:
    return isinstance(type_, Numeric) and type_.is_float


def _named() -> dict[str, Numeric]:
    floats = {"": "float32", "f": "float32", "d": "float64", "h": "float16"}
    signed = {"b": "int8", "s": "int16", "i": "int32", "l": "int64"}
    suffixes = floats | signed | {f"u{suffix}": f"u{scalar}" for suffix, scalar in signed.items()}
    names = {"float": FLOAT, "int": INT, "bool": BOOL, "wp.bool": BOOL}
    for suffix, scalar in suffixes.items():
        names[f"wp.{scalar}"] = Numeric(scalar)
        names |= {f"wp.vec{n}{suffix}": vector(scalar, n) for n in (2, 3, 4)}
    for suffix, scalar in floats.items():
        names |= {f"wp.mat{n}{n}{suffix}": matrix(scalar, n, n) for n in (2, 3, 4)}
        names[f"wp.quat{suffix}"], names[f"wp.transform{suffix}"] = quaternion(scalar), transform(scalar)
        names[f"wp.spatial_vector{suffix}"] = vector(scalar, 6)
        names[f"wp.spatial_matrix{suffix}"] = matrix(scalar, 6, 6)
    return names


NAMED = _named()
# The plainest name of each.
NAMES: dict[Type, str] = {type_: name for name, type_ in reversed(NAMED.items())}
