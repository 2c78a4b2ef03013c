"""Read casts, and the constructors of vectors, matrices, quaternions, transforms and structs."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from warpmill.reference.machine.types import Array
from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.reading.scope import Scope, Value, expression, parts_of
from warpmill.standalone.tree.building import (
    bare_value,
    converted,
    counting,
    field,
    integer,
    is_zero,
    item,
    literal,
    zero,
)
from warpmill.standalone.tree.nodes import Construct, Expr, Literal, Variable
from warpmill.standalone.tree.statements import Assign
from warpmill.standalone.tree.types import (
    INT,
    Pointer,
    Struct,
    Tensor,
    is_scalar,
    item_type,
    quaternion,
    tensor,
    vector,
)

# A longer vector is built by a loop.
LONGEST_WRITTEN_OUT = 4
# The order of the keywords that constructors take.
_KEYWORDS = ("a", "quat", "ijk", "real", "p", "q", "x", "y", "z", "w", "v", "wx", "wy", "wz", "vx", "vy", "vz")


def by_component(scope: Scope, type_: Tensor, component: Callable[[Expr], Expr]) -> Expr:
    """Build a vector, or a matrix by its rows, from a function of the index."""
    if type_.shape[0] <= LONGEST_WRITTEN_OUT:
        return Construct(type_, tuple(component(integer(n)) for n in range(type_.shape[0])))
    result, counter = scope.named(zero(type_), "result"), Variable(INT, name="i")
    with scope.nested() as body:
        scope.emit(Assign(item(result, counter), component(counter)))
    scope.emit(counting(counter, integer(0), integer(type_.shape[0]), tuple(body)))
    return result


def filled(scope: Scope, type_: Tensor, number: Expr) -> Expr:
    if not type_.shape:
        return number
    if is_zero(number):
        return zero(type_)
    if type_.kind == "transform":
        return from_numbers(type_, [scope.reusable(number)] * 7)
    part = scope.reusable(filled(scope, item_type(type_), number))
    return by_component(scope, type_, lambda _: part)


def from_numbers(type_: Tensor, numbers: Sequence[Expr]) -> Expr:
    if len(numbers) != math.prod(type_.shape):
        raise UntranslatableError(f"a {type_.kind} that is built from {len(numbers)} numbers")
    if type_.kind == "transform":
        return Construct(
            type_, (from_numbers(vector(3, type_), numbers[:3]), from_numbers(quaternion(type_), numbers[3:]))
        )
    if type_.kind == "mat":
        width = type_.shape[1]
        rows = (numbers[start : start + width] for start in range(0, len(numbers), width))
        return Construct(type_, tuple(from_numbers(item_type(type_), row) for row in rows))
    return Construct(type_, tuple(numbers))


def _numbers_of(scope: Scope, value: Expr) -> list[Expr]:
    type_ = tensor(value.type)
    if not type_.shape:
        return [value]
    if isinstance(value, Construct) and value.args:
        return [number for part in value.args for number in _numbers_of(scope, part)]
    whole = scope.reusable(value)
    return [number for n in range(type_.shape[0]) for number in _numbers_of(scope, item(whole, integer(n)))]


def _cast(scope: Scope, type_: Tensor, value: Expr) -> Expr:
    """Cast a number. As in Warp, a literal is first a float32 or an int32, unless it is cast to 64 bits."""
    if type_.dtype.itemsize == 8:
        known = scope.literals.get(value) if isinstance(value, Variable) else None
        loses_digits = known is not None and known.is_bare and known.value != float(np.float32(known.value))
        return converted(known if known and loses_digits else value, type_)
    if isinstance(value, Literal) and isinstance(number := bare_value(value), int) and type_.is_float:
        return converted(literal(number, INT), type_)
    cast = converted(value, type_)
    # The result of a cast is no bare number, even if its type is the same.
    return Literal(type_, value=cast.value, is_hexadecimal=cast.is_hexadecimal) if isinstance(cast, Literal) else cast


def _with_numbers_of(scope: Scope, like: Tensor, value: Expr) -> Expr:
    """Convert every number of a value to the type of the numbers of `like`."""
    own = tensor(value.type)
    wanted = own._replace(dtype=like.dtype)
    if not own.shape or wanted == own:
        return converted(value, wanted)
    whole = scope.reusable(value)
    if own.kind == "transform":
        return Construct(wanted, tuple(_with_numbers_of(scope, like, field(whole, name)) for name in "pq"))
    return by_component(scope, wanted, lambda index: _with_numbers_of(scope, like, item(whole, index)))


def _struct(type_: Struct, args: Sequence[Value], keywords: Mapping[str, Value]) -> Expr:
    given = dict(zip((name for name, _ in type_.fields), args, strict=False)) | dict(keywords)
    parts: list[Expr] = []
    for name, member in type_.fields if given else ():
        if name in given:
            parts += parts_of(given[name])
        else:
            parts += (
                [zero(Pointer(member.cell)), *[integer(0)] * member.rank]
                if isinstance(member, Array)
                else [zero(member)]
            )
    return Construct(type_, tuple(parts))


def construct(scope: Scope, type_: Tensor | Struct, args: Sequence[Value], keywords: Mapping[str, Value]) -> Expr:
    if isinstance(type_, Struct):
        return _struct(type_, args, keywords)
    values = [expression(value) for value in (*args, *(keywords[name] for name in _KEYWORDS if name in keywords))]
    if not values:
        return zero(type_)
    if not type_.shape:
        return _cast(scope, type_, values[0])
    parts = [_with_numbers_of(scope, type_, value) for value in values]
    types = [part.type for part in parts]
    if types == [type_]:
        return parts[0]
    if len(parts) == 1 and is_scalar(types[0]):
        return filled(scope, type_, parts[0])
    if type_.kind == "transform" and types[0] == vector(3, type_):
        no_rotation = from_numbers(quaternion(type_), [literal(number, type_.scalar) for number in (0, 0, 0, 1)])
        return Construct(type_, (parts[0], parts[1] if parts[1:] else no_rotation))
    if type_.kind == "mat" and scope.source.is_library and types[0] == item_type(type_):
        return Construct(type_, tuple(parts))
    if type_ == vector(6, type_) and types == [vector(3, type_)] * 2:
        return expression(scope.builtin("make_spatial", *parts))
    return from_numbers(type_, [number for part in parts for number in _numbers_of(scope, part)])
