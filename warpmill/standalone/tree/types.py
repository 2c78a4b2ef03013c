"""The types of the tree: Warp's numbers, vectors and structs, and C's pointers and fixed arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeGuard

from warpmill.reference.machine.types import BOOL, FLOAT, INT, NAMED_TYPES, UINT, Array, Struct, Tensor
from warpmill.standalone.errors import UntranslatableError

if TYPE_CHECKING:
    from warpmill.standalone.tree.nodes import Expr

__all__ = ["BOOL", "FLOAT", "INT", "UINT", "Struct", "Tensor"]


@dataclass(frozen=True)
class Pointer:
    cell: Tensor | Struct


@dataclass(frozen=True)
class Buffer:
    """An array of a fixed size that belongs to one thread, or to one block if it is shared."""

    cell: Tensor | Struct
    size: int
    is_shared: bool = False
    # For a tile's cells: the size as it is written, with the author's constants.
    length: "Expr | None" = None


@dataclass(frozen=True)
class Void:
    pass


Type = Tensor | Struct | Pointer | Buffer | Void
VOID = Void()
DOUBLE = NAMED_TYPES["float64"]


def vector(length: int, like: Tensor) -> Tensor:
    return Tensor("vec", like.dtype, (length,))


def matrix(rows: int, columns: int, like: Tensor) -> Tensor:
    return Tensor("mat", like.dtype, (rows, columns))


def quaternion(like: Tensor) -> Tensor:
    return Tensor("quat", like.dtype, (4,))


def transform(like: Tensor) -> Tensor:
    return Tensor("transform", like.dtype, (7,))


def tensor(type_: Type) -> Tensor:
    if not isinstance(type_, Tensor):
        raise UntranslatableError(f"a {type(type_).__name__.lower()} where a number or a vector is needed")
    return type_


def item_type(type_: Tensor) -> Tensor:
    """Return the type of `value[i]`: a row of a matrix, or else a number."""
    return vector(type_.shape[1], type_) if type_.kind == "mat" else type_.scalar


def is_scalar(type_: Type) -> TypeGuard[Tensor]:
    return isinstance(type_, Tensor) and type_.kind == "scalar"


def is_integer(type_: Type) -> TypeGuard[Tensor]:
    return is_scalar(type_) and type_.dtype.kind in "iu"


def is_narrow_integer(type_: Type) -> bool:
    """Tell whether C widens this type to `int` before any arithmetic."""
    return is_integer(type_) and type_.dtype.itemsize < 4


def is_narrow_float(type_: Type) -> bool:
    """Tell whether this is float16 or bfloat16, which C does not have."""
    return is_scalar(type_) and type_.is_float and type_.dtype.itemsize == 2


def length_name(array: str, axis: int) -> str:
    return f"{array}_shape{axis}"


def members(struct: Struct) -> Iterator[tuple[str, Type]]:
    """Yield a struct's members in C, where an array is a pointer that is followed by its lengths."""
    for name, field in struct.fields:
        if isinstance(field, Array):
            yield name, Pointer(field.cell)
            yield from ((length_name(name, axis), INT) for axis in range(field.rank))
        else:
            yield name, field


def has_floats(type_: Type) -> bool:
    """Tell whether a value of this type holds floats itself, and so can have a gradient."""
    if isinstance(type_, Tensor):
        return type_.is_float
    if isinstance(type_, Struct):
        return any(has_floats(member) for _, member in members(type_))
    return isinstance(type_, Buffer) and has_floats(type_.cell)


def has_pointers(type_: Type) -> bool:
    if isinstance(type_, Struct):
        return any(has_pointers(member) for _, member in members(type_))
    return isinstance(type_, Pointer)


def points_to_floats(type_: Type) -> bool:
    """Tell whether this is an array that has a gradient array, or a struct with one."""
    if isinstance(type_, Struct):
        return any(points_to_floats(member) for _, member in members(type_))
    return isinstance(type_, Pointer) and has_floats(type_.cell)
