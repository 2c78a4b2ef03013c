"""Warp's types, as the reference represents them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Data = NDArray[Any]
DType = np.dtype[Any]
Kind = Literal["scalar", "vec", "mat", "quat", "transform", "texture1d", "texture2d", "texture3d"]
TEXTURE_RANKS: dict[str, int] = {"texture1d": 1, "texture2d": 2, "texture3d": 3}
# The constants of `wp.Volume`.
VOLUME_FILTERS = {"CLOSEST": 0, "LINEAR": 1}


class _Float(NamedTuple):
    """What the reference needs to know about a float type."""

    limits: "np.finfo[Any]"
    # How close two numbers must be, relatively, for another compiler's rounding to swap them.
    rounding_gap: float


_FLOATS: dict[DType, _Float] = {
    np.dtype(name): _Float(np.finfo(name), gap)
    for name, gap in (("float16", 4e-3), ("float32", 1e-4), ("float64", 1e-9))
}
# For each float type, the bits after the point in its significand.
DIGITS = {dtype: int(known.limits.nmant) for dtype, known in _FLOATS.items()}
MOST_DIGITS = max(DIGITS.values())


def is_float(dtype: DType) -> bool:
    """Tell whether a dtype is a float. NumPy's `kind` does not say so of bfloat16."""
    return dtype in _FLOATS


def float_limits(dtype: DType) -> "np.finfo[Any]":
    return _FLOATS[dtype].limits


class UnsupportedError(Exception):
    """The reference cannot judge this kernel. The message says why."""


class Tensor(NamedTuple):
    """The type of a scalar, vector, matrix, quaternion or transform; or of a texture, whose value is its handle."""

    kind: Kind
    dtype: DType
    shape: tuple[int, ...] = ()

    @property
    def is_float(self) -> bool:
        return self.dtype in _FLOATS

    @property
    def epsilon(self) -> float:
        """The distance from 1 to a float's next larger value."""
        return 2.0 ** -DIGITS[self.dtype]

    @property
    def rounding_gap(self) -> float:
        return _FLOATS[self.dtype].rounding_gap

    @property
    def scalar(self) -> "Tensor":
        return Tensor("scalar", self.dtype)


@dataclass(frozen=True)
class Struct:
    name: str
    fields: tuple[tuple[str, "Type"], ...]


@dataclass(frozen=True)
class Array:
    cell: Tensor | Struct
    rank: int


@dataclass(frozen=True)
class Indexed(Struct):
    """A `wp.indexedarray`, modelled as a struct of its `data` and the `indices` into that array's first axis."""

    @classmethod
    def of(cls, data: Array) -> "Indexed":
        return cls("indexedarray", (("data", data), ("indices", Array(INT, 1))))


Type = Tensor | Struct | Array

FLOAT = Tensor("scalar", np.dtype("float32"))
INT = Tensor("scalar", np.dtype("int32"))
UINT = Tensor("scalar", np.dtype("uint32"))
BOOL = Tensor("scalar", np.dtype("bool"))
FLOAT64 = np.dtype("float64")


def working_dtype(type_: Tensor) -> DType:
    """Return the dtype that holds a type's values. All floats are float64, so that a run can skip rounding."""
    return FLOAT64 if type_.is_float else type_.dtype


_FLOAT_SUFFIXES = {"": "float32", "f": "float32", "h": "float16", "d": "float64"}
_INT_SUFFIXES = {"b": "int8", "s": "int16", "i": "int32", "l": "int64"}


def _named_types() -> Iterator[tuple[str, Tensor]]:
    unsigned = {f"u{suffix}": f"u{name}" for suffix, name in _INT_SUFFIXES.items()}
    for suffix, name in {**_FLOAT_SUFFIXES, **_INT_SUFFIXES, **unsigned}.items():
        dtype = np.dtype(name)
        yield name, Tensor("scalar", dtype)
        for n in (2, 3, 4):
            yield f"vec{n}{suffix}", Tensor("vec", dtype, (n,))
        if dtype.kind == "f":
            for n in (2, 3, 4):
                yield f"mat{n}{n}{suffix}", Tensor("mat", dtype, (n, n))
            yield f"quat{suffix}", Tensor("quat", dtype, (4,))
            yield f"transform{suffix}", Tensor("transform", dtype, (7,))
            yield f"spatial_vector{suffix}", Tensor("vec", dtype, (6,))
            yield f"spatial_matrix{suffix}", Tensor("mat", dtype, (6, 6))


NAMED_TYPES = {**dict(_named_types()), "float": FLOAT, "int": INT, "bool": BOOL}
HANDLE = NAMED_TYPES["handle"] = NAMED_TYPES["uint64"]
NAMED_TYPES["Texture1D"] = HANDLE._replace(kind="texture1d")
NAMED_TYPES["Texture2D"] = HANDLE._replace(kind="texture2d")
NAMED_TYPES["Texture3D"] = HANDLE._replace(kind="texture3d")


def load_bfloat16() -> DType:
    """Add bfloat16 to the types, and return it. Importing its library takes a second, which most kernels are spared."""
    import ml_dtypes

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    _FLOATS[dtype] = _Float(ml_dtypes.finfo(dtype), 2e-2)  # type: ignore[no-untyped-call]
    DIGITS[dtype] = int(float_limits(dtype).nmant)
    NAMED_TYPES["bfloat16"] = Tensor("scalar", dtype)
    return dtype


class Leaf(NamedTuple):
    """One tensor-typed part of an argument. Arguments are passed as flat dictionaries of leaves, by dotted path."""

    path: str
    type: Tensor
    # The path of the array that holds it, or empty for a value passed directly.
    array: str
    rank: int
    # For a texture, its kind. The leaf's type is then that of any other handle.
    texture: str | None = None


class Alias(NamedTuple):
    """An array that lies in the cells of another argument, which may be itself. Offset and strides count cells."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def leaves(path: str, type_: Type, array: str = "", rank: int = 0) -> Iterator[Leaf]:
    """Yield the leaves of an argument, but not those of its `inner_arrays`."""
    if isinstance(type_, Tensor) and type_.kind in TEXTURE_RANKS:
        yield Leaf(path, HANDLE, array, rank, texture=type_.kind)
    elif isinstance(type_, Tensor):
        yield Leaf(path, type_, array, rank)
    elif isinstance(type_, Struct):
        for name, field in type_.fields:
            yield from leaves(f"{path}.{name}", field, array, rank)
    elif not array:
        yield from leaves(path, type_.cell, path, type_.rank)


def inner_arrays(path: str, type_: Type, in_a_cell: bool = False) -> Iterator[tuple[str, Array]]:
    """Yield the arrays that are fields of an array's cells. For each such field, all the cells share one array."""
    if isinstance(type_, Indexed) and in_a_cell:
        raise UnsupportedError("an indexed array inside an array's cells")
    if isinstance(type_, Struct):
        for name, field in type_.fields:
            yield from inner_arrays(f"{path}.{name}", field, in_a_cell)
    elif isinstance(type_, Array):
        # An array's shape is known only from its leaves.
        if not any(leaves(path, type_)):
            raise UnsupportedError("an array whose cells hold no numbers of their own")
        if in_a_cell:
            yield path, type_
        yield from inner_arrays(path, type_.cell, in_a_cell=True)
