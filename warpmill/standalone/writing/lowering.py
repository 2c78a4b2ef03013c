"""Turn what C++ has no operator for into calls: arithmetic on vectors and 16-bit floats, and atomics."""

from collections.abc import Container, Hashable
from functools import cache

from warpmill.records.targets import Target
from warpmill.standalone.reading.library import library_call, library_function
from warpmill.standalone.reading.operators import SYMBOLS
from warpmill.standalone.tree.building import binary, call, cell, counting, integer, item, negative, parts_of
from warpmill.standalone.tree.nodes import (
    Atomic,
    Block,
    Call,
    Cell,
    Constant,
    Expr,
    Function,
    Operation,
    Origin,
    Passing,
    Statement,
    Variable,
)
from warpmill.standalone.tree.rewriting import map_expressions, map_statements, rewritten
from warpmill.standalone.tree.statements import Assign, Evaluate, Return
from warpmill.standalone.tree.types import INT, VOID, Tensor, Type, is_narrow_float, is_scalar, tensor
from warpmill.standalone.writing.atomics import on_cuda

_FUNCTIONS = {symbol: name for name, symbol in SYMBOLS.items()} | {"neg": "neg", "~": "invert", "==": "equal"}
UPDATE_OPERATORS = ("operator+=", "operator-=")
_UPDATES = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^"}


def _needs_overload(operator: str, *types: Type) -> bool:
    has_parts = any(isinstance(type_, Tensor) and type_.shape for type_ in types)
    # A 16-bit float is compared as the float that it converts to.
    return operator in _FUNCTIONS and (has_parts or (operator != "==" and is_narrow_float(types[0])))


@cache
def _update(operator: str, target: Type, value: Type) -> Function:
    a, b = Variable(target, name="a", passing=Passing.REFERENCE), Variable(value, name="b")
    return Function(f"operator{operator}=", (a, b), VOID, (Assign(a, binary(operator, a, b)),), origin=Origin.LIBRARY)


def is_update(value: Expr) -> bool:
    return isinstance(value, Call) and value.function.name in UPDATE_OPERATORS


def shortest_body(function: Function, defined: Container[Hashable]) -> Block:
    """Write an operator with another that is defined anyway, or else without bringing that one in."""
    if function.origin is not Origin.LIBRARY or len(function.params) != 2:
        return function.body
    (a, b), symbol = function.params, function.name.removeprefix("operator")
    if symbol == "*" and is_scalar(a.type) != is_scalar(b.type) and library_function("mul", b, a) in defined:
        return (Return(binary("*", b, a)),)
    if symbol in ("+=", "-=") and tensor(b.type).shape and library_function(_FUNCTIONS[symbol[0]], a, b) not in defined:
        if len(parts := parts_of(a)) <= 4 and tensor(a.type).kind != "mat":
            return tuple(Assign(own, other, symbol[0]) for own, other in zip(parts, parts_of(b), strict=True))
        i = Variable(INT, name="i")
        return (counting(i, integer(0), integer(len(parts)), (Assign(item(a, i), item(b, i), symbol[0]),)),)
    return function.body


def _is_atomic(atomic: Atomic, target: Target) -> bool:
    """Only a GPU runs threads at once. It has no atomics for narrow integers, and there Warp's are plain too."""
    type_ = tensor(atomic.type)
    return target.for_gpu and (type_.is_float or type_.dtype.itemsize >= 4)


def _is_product(function: Function) -> bool:
    return function.name in ("operator*", "operator/") and tensor(function.result).is_float


def lowered(body: Block, target: Target) -> Block:
    def statement_lowered(statement: Statement) -> list[Statement]:
        match statement:
            case Evaluate(Atomic(kind=kind, args=(place, value)) as atomic) if not _is_atomic(atomic, target):
                if kind == "add" and isinstance(value, Operation) and value.operator == "neg":
                    return statement_lowered(Assign(place, value.args[0], "-"))
                if kind in _UPDATES:
                    return statement_lowered(Assign(place, value, _UPDATES[kind]))
                if kind == "exch" or tensor(place.type).kind in ("scalar", "vec"):
                    return [Assign(place, value if kind == "exch" else library_call(kind, place, value))]
            case Assign(place, value, operator) if _needs_overload(operator, place.type, value.type):
                return [Evaluate(call(_update(operator, place.type, value.type), place, value))]
        return [statement]

    def negated(value: Expr) -> Expr:
        return node_lowered(negative(value))

    def node_lowered(node: Expr) -> Expr:
        match node:
            case Cell(args=(Operation(operator="+") as pointer, offset)):
                return cell(pointer, offset)
            case Atomic() if _is_atomic(node, target):
                return on_cuda(node, negated)
            case Atomic(kind=kind, args=args):
                return call(library_function(f"fetch_{kind}", *args), *args)
            case Operation(operator="neg", args=(Call(function=function, args=(a, b)),)) if _is_product(function):
                # This is written `-a * b`, for which C++ needs the negation of `a`.
                return call(function, negated(a), b)
            case Operation(operator="!=", args=args) if _needs_overload("==", *(arg.type for arg in args)):
                return Operation(node.type, (node_lowered(binary("==", *args)),), operator="!")
            case Operation(operator=operator, args=args) if _needs_overload(operator, *(arg.type for arg in args)):
                return call(library_function(_FUNCTIONS[operator], *args), *args)
            case Constant(type=Tensor() as type_, value=Expr() as value) if is_narrow_float(type_.scalar):
                # Its constructor cannot run while the code is compiled.
                return value
        return node

    return map_expressions(map_statements(body, statement_lowered), lambda value: rewritten(value, node_lowered))
