"""Build expressions, and work out their types by Warp's rules."""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.tree.nodes import (
    Block,
    Call,
    Cast,
    Cell,
    Constant,
    Construct,
    Expr,
    Field,
    Function,
    Item,
    Literal,
    Operation,
    Variable,
)
from warpmill.standalone.tree.statements import For
from warpmill.standalone.tree.types import (
    BOOL,
    FLOAT,
    INT,
    Buffer,
    Pointer,
    Struct,
    Tensor,
    Type,
    is_integer,
    is_scalar,
    item_type,
    matrix,
    members,
    quaternion,
    tensor,
    vector,
)

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_IDENTITY = "IDENTITY"
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_ON_CONSTANTS: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "neg": operator.neg, "!": operator.not_,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
    "&&": operator.and_, "||": operator.or_, "//": operator.floordiv,
}  # fmt: skip


def bare(value: float) -> Literal:
    """Make the literal that a Python number is in a kernel: a bool, an int32 or a float32."""
    type_ = BOOL if isinstance(value, bool) else INT if isinstance(value, int) else FLOAT
    return Literal(type_, value=value, is_bare=True)


def literal(value: float, type_: Tensor) -> Literal:
    """Convert a number to a literal of this type. Integers wrap around, as in C."""
    if type_ == BOOL:
        return Literal(BOOL, value=bool(value))
    if type_.is_float:
        return Literal(type_, value=float(value))
    wrapped = np.array(int(value) % 2**64 if math.isfinite(value) else 0, np.uint64).astype(type_.dtype)
    return Literal(type_, value=int(wrapped))


@lru_cache(maxsize=256, typed=True)
def integer(value: int) -> Literal:
    return Literal(INT, value=value)


def zero(type_: Type) -> Expr:
    return literal(0, type_) if is_scalar(type_) else Construct(type_)


def is_zero(value: Expr) -> bool:
    if isinstance(value, Construct):
        return all(map(is_zero, value.args))
    return isinstance(value, Literal) and value.value == 0


def identity(type_: Tensor) -> Expr:
    """Return the identity matrix of a type, as a named constant."""
    size, row = type_.shape[0], item_type(type_)
    rows = (Construct(row, tuple(literal(i == j, type_.scalar) for j in range(size))) for i in range(size))
    suffix = "" if type_.scalar == FLOAT else f"_{type_.dtype.name.upper()}"
    return Constant(type_, name=f"{_IDENTITY}{size}{suffix}", value=Construct(type_, tuple(rows)))


def is_identity(value: Expr) -> bool:
    return isinstance(value, Constant) and not value.is_authors and value.name.startswith(_IDENTITY)


def constant_value(value: Expr) -> float | None:
    """Return the number that an expression always has, if that is easy to see."""
    match value:
        case Variable():
            return None
        case Literal():
            return value.value
        case Constant(value=Expr() as definition):
            return constant_value(definition)
        case Cast(args=(inner,)) if value.type in (BOOL, INT) and (known := constant_value(inner)) is not None:
            return literal(known, tensor(value.type)).value
        case Operation(operator=name) if name in _ON_CONSTANTS and value.type in (BOOL, INT):
            operands = [constant_value(arg) for arg in value.args]
            if None not in operands and (name != "//" or operands[1]):
                result: float = _ON_CONSTANTS[name](*operands)
                return result
    return None


def bare_value(value: Expr) -> float | None:
    """Return the Python number that a bare literal, or a constant that names one, stands for."""
    inner = value.value if isinstance(value, Constant) else value
    return inner.value if isinstance(inner, Literal) and inner.is_bare else None


def converted(value: Expr, type_: Tensor) -> Expr:
    """Convert a number straight to a type, as the constructor of a vector does."""
    if value.type == type_:
        return value
    if isinstance(value, Literal) and (value.is_bare or not tensor(value.type).is_float):
        return replace(literal(value.value, type_), is_hexadecimal=value.is_hexadecimal)
    number = bare_value(value)
    if isinstance(value, Constant) and number is not None and type_.dtype.itemsize == 8 and not _fits_32_bits(number):
        return replace(value, type=type_, value=literal(number, type_))
    return Cast(type_, (value,))


def _fits_32_bits(number: float) -> bool:
    return (
        -(2**31) <= number < 2**31
        if isinstance(number, int)
        else abs(number) < 1e38 and number == float(np.float32(number))
    )


def truth(value: Expr) -> Expr:
    return Cast(BOOL, (value,)) if isinstance(value.type, Pointer) else converted(value, BOOL)


def _adapted(value: Expr, partner: Expr) -> Expr:
    """Give a bare number the type of the numbers in the other operand."""
    if bare_value(value) is None or not isinstance(partner.type, Tensor):
        return value
    wanted = partner.type.scalar
    return value if tensor(value.type).is_float and not wanted.is_float else converted(value, wanted)


def _result_type(name: str, a: Type, b: Type) -> Type:
    if name in (*COMPARISONS, "&&", "||"):
        return BOOL
    left, right = tensor(a), tensor(b)
    match name, left.kind, right.kind:
        case "*", "mat", "mat":
            return matrix(left.shape[0], right.shape[1], left)
        case "*", "mat", "vec":
            return vector(left.shape[0], left)
        case "*", "vec", "mat":
            return vector(right.shape[1], left)
    return left if left.shape or not right.shape else right


def binary(name: str, a: Expr, b: Expr) -> Expr:
    b = _adapted(b, a)
    a = _adapted(a, b)
    return Operation(_result_type(name, a.type, b.type), (a, b), operator=name)


def negative(value: Expr) -> Expr:
    if isinstance(value, Literal) and (value.is_bare or tensor(value.type).dtype.kind != "u"):
        return replace(value, value=-value.value)
    return Operation(value.type, (value,), operator="neg")


def logical_not(test: Expr) -> Expr:
    """Negate a condition. An order of floats is not turned around, since a NaN fails both."""
    match test:
        case Operation(operator="!", args=(inner,)):
            return inner
        case Operation(operator=name, args=(a, _)) if name in _OPPOSITES and is_scalar(a.type):
            if name in ("==", "!=") or is_integer(a.type):
                return replace(test, operator=_OPPOSITES[name])
    return Operation(BOOL, (test,), operator="!")


def choice(test: Expr, chosen: Expr, other: Expr) -> Expr:
    other = _adapted(other, chosen)
    chosen = _adapted(chosen, other)
    return Operation(chosen.type, (test, chosen, other), operator="?")


def nonzero_side(value: Expr) -> tuple[Expr, Expr] | None:
    """Read `test ? a : 0` or `test ? 0 : a`. Return the condition under which it is `a`, and `a`."""
    if not (isinstance(value, Operation) and value.operator == "?"):
        return None
    test, chosen, other = value.args
    return (test, chosen) if is_zero(other) else (logical_not(test), other) if is_zero(chosen) else None


def sum_of_integers(a: Expr, b: Expr) -> Expr:
    """Add two offsets or bounds, and fold what is constant."""
    match a, b:
        case Literal(value=x), Literal(value=y):
            return integer(int(x + y))
        case Literal(value=0), _:
            return b
        case _, Literal(value=0):
            return a
        case Operation(operator="+" | "-" as name, args=(rest, Literal(value=x))), Literal(value=y) if a.type == INT:
            return sum_of_integers(rest, integer(int(y + (x if name == "+" else -x))))
        case _, Literal(value=y) if y < 0:
            return binary("-", a, bare(-y))
        case _, Operation(operator="+" | "-" as name, args=(first, second)) if b.type == a.type == INT:
            return binary(name, sum_of_integers(a, first), second)
    return binary("+", a, b)


def product_of_integers(a: Expr, b: Expr) -> Expr:
    if isinstance(a, Literal) and isinstance(b, Literal):
        return integer(int(a.value * b.value))
    if is_zero(a) or is_zero(b):
        return integer(0)
    return b if a == integer(1) else a if b == integer(1) else binary("*", a, b)


def product_of(factors: Iterable[Expr]) -> Expr:
    product: Expr = integer(1)
    for factor in factors:
        product = product_of_integers(product, factor)
    return product


def field(owner: Expr, name: str) -> Expr:
    type_ = owner.type
    if isinstance(type_, Struct) and name in (types := dict(members(type_))):
        return Field(types[name], (owner,), name=name)
    if isinstance(type_, Tensor) and type_.kind == "transform" and name in ("p", "q"):
        return Field(vector(3, type_) if name == "p" else quaternion(type_), (owner,), name=name)
    if isinstance(type_, Tensor) and type_.kind in ("vec", "quat") and name in ("x", "y", "z", "w"):
        return item(owner, integer("xyzw".index(name)))
    raise UntranslatableError(f"the attribute `{name}`")


def item(owner: Expr, index: Expr) -> Expr:
    type_ = tensor(owner.type)
    if type_.kind == "transform" and isinstance(index, Literal):
        position = int(index.value)
        return item(field(owner, "p"), index) if position < 3 else item(field(owner, "q"), integer(position - 3))
    return Item(item_type(type_), (owner, index))


def parts_of(whole: Expr) -> list[Expr]:
    """Select each of the parts that a value's constructor takes."""
    if isinstance(whole.type, Struct):
        return [field(whole, name) for name, _ in members(whole.type)]
    type_ = tensor(whole.type)
    if type_.kind == "transform":
        return [field(whole, name) for name in "pq"]
    return [item(whole, integer(n)) for n in range(type_.shape[0])]


def cell(pointer: Expr, offset: Expr) -> Expr:
    assert isinstance(pointer.type, Pointer | Buffer)
    if isinstance(pointer, Operation) and pointer.operator == "+":
        return cell(pointer.args[0], sum_of_integers(pointer.args[1], offset))
    return Cell(pointer.type.cell, (pointer, offset))


def advanced(pointer: Expr, offset: Expr) -> Expr:
    """Add an offset to a pointer."""
    assert isinstance(pointer.type, Pointer | Buffer)
    if isinstance(pointer, Operation) and pointer.operator == "+":
        return advanced(pointer.args[0], sum_of_integers(pointer.args[1], offset))
    return pointer if is_zero(offset) else Operation(Pointer(pointer.type.cell), (pointer, offset), operator="+")


def call(function: Function, *args: Expr) -> Call:
    return Call(function.result, args, function=function)


def counting(counter: Variable, start: Expr, stop: Expr, body: Block) -> For:
    """Build the loop `for (int counter = start; counter < stop; ++counter)`."""
    return For(binary("<", counter, stop), body, counter=counter, start=start, step=integer(1))
