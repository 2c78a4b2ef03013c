"""The builtins that are no function of the library, since they need a type, a place or the launch."""

import math
from collections.abc import Callable

from warpmill.reference.machine.types import Array, Kind
from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.reading import arrays
from warpmill.standalone.reading.constructors import LONGEST_WRITTEN_OUT, construct, filled, from_numbers
from warpmill.standalone.reading.operators import condition
from warpmill.standalone.reading.scope import NOTHING, Group, Scope, Static, Value, View, expression
from warpmill.standalone.tree.building import bare, choice, field, identity, integer, literal, logical_not, zero
from warpmill.standalone.tree.nodes import Atomic, Construct, Expr
from warpmill.standalone.tree.statements import Assign
from warpmill.standalone.tree.types import FLOAT, Buffer, Struct, Tensor, matrix, tensor, vector

SPECIAL: dict[str, Callable[..., Value]] = {}
_ATOMICS = ("add", "sub", "min", "max", "and", "or", "xor", "exch", "cas")


def special(*names: str) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """Register a function that takes the scope and then the builtin's arguments, under Warp's names for them."""

    def register(function: Callable[..., Value]) -> Callable[..., Value]:
        SPECIAL.update(dict.fromkeys(names, function))
        return function

    return register


def type_given(dtype: Value | None, default: Tensor = FLOAT) -> Tensor | Struct:
    meaning = default if dtype is None else dtype.meaning if isinstance(dtype, Static) else None
    if not isinstance(meaning, Tensor | Struct):
        raise UntranslatableError("a dtype that is no type")
    return meaning


def shape_given(scope: Scope, shape: Value) -> tuple[int, ...]:
    return tuple(map(scope.whole_number, shape.items if isinstance(shape, Group) else [shape]))


@special("tid")
def _thread(scope: Scope) -> Value:
    return Group(scope.thread) if len(scope.thread) > 1 else scope.thread[0]


@special("print", "printf", "expect_eq", "expect_neq", "expect_near")
def _dropped(scope: Scope, *args: Value, **keywords: Value) -> Value:
    """What a kernel prints is not part of its results."""
    return NOTHING


@special("where")
def _where(scope: Scope, cond: Value, value_if_true: Value, value_if_false: Value) -> Value:
    return either(scope, condition(cond), value_if_true, value_if_false)


def either(scope: Scope, test: Expr, chosen: Value, other: Value) -> Value:
    """Choose between two values that have no effects."""
    if isinstance(chosen, View) and isinstance(other, View) and not (chosen.strides or other.strides):
        test = scope.reusable(test)
        pairs = zip((chosen.pointer, *chosen.lengths), (other.pointer, *other.lengths), strict=True)
        pointer, *lengths = (choice(test, a, b) for a, b in pairs)
        return View(pointer, tuple(lengths))
    return choice(test, expression(chosen), expression(other))


@special("unot")
def _not(scope: Scope, a: Value) -> Value:
    return logical_not(condition(a))


@special("len")
def _length(scope: Scope, a: Value) -> Value:
    if isinstance(view := arrays.outline(a), View):
        return view.lengths[0]
    return bare(len(a.items) if isinstance(a, Group) else tensor(expression(a).type).shape[0])


@special("type")
def _type(scope: Scope, value: Value) -> Value:
    return Static(Array(value.cell, len(value.lengths)) if isinstance(value, View) else expression(value).type)


@special("zeros", "empty")
def _local_array(scope: Scope, shape: Value, dtype: Value) -> Value:
    lengths = shape_given(scope, shape)
    return View(zero(Buffer(type_given(dtype), math.prod(lengths))), tuple(map(integer, lengths)))


@special("identity")
def _identity(scope: Scope, n: Value, dtype: Value | None = None) -> Value:
    size, scalar = scope.whole_number(n), tensor(type_given(dtype))
    if size >= LONGEST_WRITTEN_OUT:
        return scope.builtin("diag", from_numbers(vector(size, scalar), [literal(1, scalar)] * size))
    return identity(matrix(size, size, scalar))


@special("quat_identity")
def _no_rotation(scope: Scope, dtype: Value | None = None) -> Value:
    return construct(scope, Tensor("quat", tensor(type_given(dtype)).dtype, (4,)), list(map(bare, (0, 0, 0, 1))), {})


@special("transform_identity")
def _no_motion(scope: Scope, dtype: Value | None = None) -> Value:
    scalar = tensor(type_given(dtype))
    return construct(scope, Tensor("transform", scalar.dtype, (7,)), [zero(vector(3, scalar))], {})


def _generic(
    scope: Scope, kind: Kind, shape: tuple[int, ...], args: tuple[Value, ...], dtype: Value | None, **parts: Value
) -> Value:
    """Call a constructor whose numbers have the type of its arguments, unless `dtype` gives another."""
    given = [tensor(expression(value).type).scalar for value in (*args, *parts.values())]
    return construct(scope, Tensor(kind, tensor(type_given(dtype, *given[:1])).dtype, shape), args, parts)


@special("vector")
def _vector(scope: Scope, *args: Value, length: Value | None = None, dtype: Value | None = None) -> Value:
    given = sum(math.prod(tensor(expression(arg).type).shape) for arg in args)
    return _generic(scope, "vec", shape_given(scope, length) if length else (given,), args, dtype)


@special("matrix")
def _matrix(scope: Scope, *args: Value, shape: Value | None = None, dtype: Value | None = None) -> Value:
    return _generic(
        scope, "mat", shape_given(scope, shape) if shape else tensor(expression(args[0]).type).shape, args, dtype
    )


@special("quaternion")
def _quaternion(scope: Scope, *args: Value, dtype: Value | None = None, **parts: Value) -> Value:
    return _generic(scope, "quat", (4,), args, dtype, **parts)


@special("transformation")
def _transformation(scope: Scope, *args: Value, dtype: Value | None = None, **parts: Value) -> Value:
    return _generic(scope, "transform", (7,), args, dtype, **parts)


@special("matrix_from_rows")
def _from_rows(scope: Scope, *vectors: Value) -> Value:
    rows = tuple(map(expression, vectors))
    return Construct(matrix(len(rows), tensor(rows[0].type).shape[0], tensor(rows[0].type)), rows)


@special("matrix_from_cols")
def _from_columns(scope: Scope, *vectors: Value) -> Value:
    return scope.builtin("transpose", _from_rows(scope, *vectors))


@special("transform_set_translation")
def _set_translation(scope: Scope, xform: Value, p: Value) -> Value:
    scope.emit(Assign(field(expression(xform), "p"), expression(p)))
    return NOTHING


@special("transform_set_rotation")
def _set_rotation(scope: Scope, xform: Value, q: Value) -> Value:
    scope.emit(Assign(field(expression(xform), "q"), expression(q)))
    return NOTHING


@special("cast")
def _reinterpret(scope: Scope, a: Value, dtype: Value) -> Value:
    number, wanted = expression(a), tensor(type_given(dtype))
    if tensor(number.type).is_float == wanted.is_float:
        return construct(scope, wanted, [number], {})
    if wanted.dtype.itemsize != 4:
        raise UntranslatableError("the bits of a float that is not a float32")
    bits = (
        scope.builtin("as_float", construct(scope, tensor(integer(0).type), [number], {}))
        if wanted.is_float
        else scope.builtin("as_int", number)
    )
    return construct(scope, wanted, [bits], {})


def _atomic(kind: str) -> Callable[..., Value]:
    def read(scope: Scope, arr: Value, *rest: Value, value: Value | None = None) -> Value:
        given = [expression(each) for each in (*rest, *([value] if value else []))]
        if not isinstance(view := arrays.outline(arr), View):
            raise UntranslatableError("an atomic on what is no array")
        rank = len(view.lengths)
        place = expression(arrays.select_from(scope, arr, given[:rank]))
        operands = [
            each if each.type == place.type else filled(scope, tensor(place.type), each) for each in given[rank:]
        ]
        return scope.named(Atomic(place.type, (place, *operands), kind=kind))

    return read


SPECIAL.update({f"atomic_{kind}": _atomic(kind) for kind in _ATOMICS})
