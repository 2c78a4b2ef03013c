"""Turn what C++ has no operator for into calls: arithmetic on vectors and 16-bit floats, and atomics."""

from collections.abc import Container, Hashable
from functools import cache, partial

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
from warpmill.standalone.tree.rewriting import map_nodes, map_statements
from warpmill.standalone.tree.statements import Assign, Evaluate, Return
from warpmill.standalone.tree.types import INT, VOID, Tensor, Type, is_narrow_float, is_scalar, tensor
from warpmill.standalone.writing.atomics import on_cuda

_FUNCTIONS = {symbol: name for name, symbol in SYMBOLS.items()} | {"neg": "neg", "~": "invert", "==": "equal"}
UPDATE_OPERATORS = ("operator+=", "operator-=")
_UPDATES = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^"}


def _needs_overload(operator: str, *operands: Expr) -> bool:
    if operator not in _FUNCTIONS:
        return False
    for operand in operands:
        if isinstance(operand.type, Tensor) and operand.type.shape:
            return True
    # A 16-bit float is compared as the float that it converts to.
    return operator != "==" and is_narrow_float(operands[0].type)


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
        return _product_reversed(a, b)
    if symbol in ("+=", "-=") and tensor(b.type).shape and library_function(_FUNCTIONS[symbol[0]], a, b) not in defined:
        return _update_by_part(a, symbol[0], b)
    return function.body


@cache
def _product_reversed(a: Variable, b: Variable) -> Block:
    return (Return(binary("*", b, a)),)


@cache
def _update_by_part(a: Variable, operator: str, b: Variable) -> Block:
    if len(parts := parts_of(a)) <= 4 and tensor(a.type).kind != "mat":
        return tuple(Assign(own, other, operator) for own, other in zip(parts, parts_of(b), strict=True))
    i = Variable(INT, name="i")
    return (counting(i, integer(0), integer(len(parts)), (Assign(item(a, i), item(b, i), operator),)),)


def _is_product(function: Function) -> bool:
    return function.name in ("operator*", "operator/") and tensor(function.result).is_float


def _lowered_operation(node: Operation) -> Expr:
    operator, args = node.operator, node.args
    if operator == "neg" and isinstance(product := args[0], Call) and _is_product(product.function):
        # This is written `-a * b`, for which C++ needs the negation of `a`.
        return call(product.function, _negated(product.args[0]), product.args[1])
    if operator == "!=" and _needs_overload("==", *args):
        return Operation(node.type, (call(library_function("equal", *args), *args),), operator="!")
    return call(library_function(_FUNCTIONS[operator], *args), *args) if _needs_overload(operator, *args) else node


def _negated(value: Expr) -> Expr:
    negation = negative(value)
    return _lowered_operation(negation) if isinstance(negation, Operation) else negation


def _is_atomic(atomic: Atomic, has_threads: bool) -> bool:
    """A GPU has no atomics for narrow integers, and there Warp's are plain too."""
    type_ = tensor(atomic.type)
    return has_threads and (type_.is_float or type_.dtype.itemsize >= 4)


def _lowered_statement(has_threads: bool, statement: Statement) -> list[Statement]:
    if isinstance(statement, Assign) and _needs_overload(statement.operator, *statement.expressions):
        place, value = statement.expressions
        return [Evaluate(call(_update(statement.operator, place.type, value.type), place, value))]
    match statement:
        case Evaluate(Atomic(kind=kind, args=(place, value)) as atomic) if not _is_atomic(atomic, has_threads):
            if kind == "add" and isinstance(value, Operation) and value.operator == "neg":
                return _lowered_statement(has_threads, Assign(place, value.args[0], "-"))
            if kind in _UPDATES:
                return _lowered_statement(has_threads, Assign(place, value, _UPDATES[kind]))
            if kind == "exch" or tensor(place.type).kind in ("scalar", "vec"):
                return [Assign(place, value if kind == "exch" else library_call(kind, place, value))]
    return [statement]


def _lowered_node(has_threads: bool, node: Expr) -> Expr:
    match node:
        case Operation():
            return _lowered_operation(node)
        case Cell() if isinstance(node.args[0], Operation):
            return cell(*node.args)
        case Atomic() if _is_atomic(node, has_threads):
            return on_cuda(node, _negated)
        case Atomic(kind=kind, args=args):
            return call(library_function(f"fetch_{kind}", *args), *args)
        case Constant(type=Tensor() as type_, value=Expr() as value) if is_narrow_float(type_.scalar):
            # Its constructor cannot run while the code is compiled.
            return value
    return node


def lowered(body: Block, has_threads: bool) -> Block:
    """Lower a function's body. Its atomics stay atomic only if threads run at once, as on a GPU."""
    body = map_statements(body, partial(_lowered_statement, has_threads))
    return map_nodes(body, partial(_lowered_node, has_threads))
