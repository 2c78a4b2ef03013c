"""Work out the meaning of an expression before any launch: a constant, a type or a function. No source is executed."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from warpmill.reference.machine.types import (
    NAMED_TYPES,
    VOLUME_FILTERS,
    Array,
    Indexed,
    Kind,
    Struct,
    Tensor,
    UnsupportedError,
)


@dataclass(frozen=True)
class Builtin:
    name: str


@dataclass(frozen=True)
class Helper:
    overloads: tuple[ast.FunctionDef, ...]


@dataclass(frozen=True)
class Pattern:
    """A generic type, or `wp.ref[T]`. Its element and its sizes may each be `Any`."""

    kind: str
    element: object
    sizes: tuple[object, ...] = ()


_NUMBERS = {"pi": math.pi, "half_pi": math.pi / 2, "tau": math.tau, "e": math.e, "inf": math.inf, "nan": math.nan}
_NUMBERS |= {"phi": (1 + math.sqrt(5)) / 2, "ln2": math.log(2), "ln10": math.log(10)}
_NUMBERS |= {"log2e": math.log2(math.e), "log10e": math.log10(math.e)}
Function = Callable[..., object]
_OPERATORS: dict[type[ast.AST], Function] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow, ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_, ast.BitXor: operator.xor, ast.LShift: operator.lshift, ast.RShift: operator.rshift,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert, ast.Not: operator.not_,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.Is: operator.eq, ast.IsNot: operator.ne,
    ast.In: lambda item, items: item in items, ast.NotIn: lambda item, items: item not in items,
}  # fmt: skip
_FUNCTIONS: dict[str, Function] = {f.__name__: f for f in (abs, all, any, bool, float, int, len, max, min, round, sum)}
_GENERIC_TYPES: dict[str, tuple[Kind, tuple[int, ...] | None]] = {
    "vector": ("vec", None),
    "matrix": ("mat", None),
    "quaternion": ("quat", (4,)),
    "transformation": ("transform", (7,)),
}
_ARRAY_RANKS = {"array": 1, "array1d": 1, "array2d": 2, "array3d": 3, "array4d": 4}
_INDEXED_RANKS = {f"indexed{name}": rank for name, rank in _ARRAY_RANKS.items()}
_Plain = int | float | str | tuple | dict | Tensor | Struct | Array | None  # type: ignore[type-arg]


def last_name(node: ast.expr) -> str:
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def meaning_of(node: ast.expr, lookup: Callable[[str], object]) -> object:
    """Return an expression's meaning. What needs the interpreter, such as a vector, is returned as its node."""

    def of(part: ast.expr) -> object:
        return meaning_of(part, lookup)

    def computed(function: Function, *operands: object) -> object:
        if not all(isinstance(operand, _Plain) for operand in operands):
            raise UnsupportedError(f"the Python expression {ast.unparse(node)[:60]}")
        return function(*operands)

    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            return lookup(name)
        case ast.Attribute(value=ast.Name(id="wp" | "math") | ast.Attribute(attr="types"), attr=name):
            return _NUMBERS.get(name.lower()) or NAMED_TYPES.get(name) or Builtin(name)
        case ast.Attribute(value=owner, attr=name):
            return _attribute(of(owner), name, node)
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            return tuple(map(of, parts))
        case ast.Dict(keys=keys, values=values):
            return {key and of(key): of(value) for key, value in zip(keys, values, strict=True)}
        case ast.BinOp(left, op, right):
            return computed(_OPERATORS[type(op)], of(left), of(right))
        case ast.UnaryOp(sign, operand):
            return computed(_OPERATORS[type(sign)], of(operand))
        case ast.Compare(left, comparisons, rights):
            links = zip((left, *rights), comparisons, rights, strict=False)
            return all(computed(_OPERATORS[type(op)], of(a), of(b)) for a, op, b in links)
        case ast.BoolOp(connective, tests):
            stop_at = isinstance(connective, ast.Or)
            return of(next((test for test in tests if computed(bool, of(test)) == stop_at), tests[-1]))
        case ast.IfExp(test, body, orelse):
            return of(body if computed(bool, of(test)) else orelse)
        case ast.Subscript(value=owner, slice=part):
            name, inner = last_name(owner), of(part)
            if isinstance(of(owner), Builtin):
                return _subscripted(name, inner)
            return computed(operator.getitem, of(owner), inner)
        case ast.Call(func=ast.Name(id="len"), args=[arg]) if shape := _shape_built(of(arg), of):
            return shape[0]
        case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in _FUNCTIONS:
            return computed(_FUNCTIONS[name], *map(of, args))
        case ast.Call(func=ast.Attribute(value=ast.Name(id="math"), attr=name), args=args):
            return computed(getattr(math, name), *map(of, args))
        case ast.Call(args=args) if last_name(node) in ("constant", "static"):
            return of(args[0])
        case ast.Call(args=args) if last_name(node) in (*_ARRAY_RANKS, *_INDEXED_RANKS, *_GENERIC_TYPES):
            given = {str(keyword.arg): of(keyword.value) for keyword in node.keywords}
            return _type_called(last_name(node), list(map(of, args)), given) or node
        case ast.Call(func=ast.Attribute(attr=name), args=args) if name in NAMED_TYPES:
            return ast.copy_location(ast.Call(node.func, [_folded(arg, of) for arg in args], node.keywords), node)
    return node


def _shape_built(meaning: object, of: Callable[[ast.expr], object]) -> tuple[int, ...]:
    """Return the shape of a constant vector or matrix, whose meaning is its constructor's call. Others have none."""
    type_ = of(meaning.func) if isinstance(meaning, ast.Call) else None
    return type_.shape if isinstance(type_, Tensor) else ()


def _folded(node: ast.expr, of: Callable[[ast.expr], object]) -> ast.expr:
    """Fold constant arithmetic as Python does: the `1 << 40` of `wp.int64(1 << 40)` is not limited to 32 bits."""
    with suppress(UnsupportedError):
        if isinstance(node, ast.BinOp) and isinstance(value := of(node), int | float):
            return ast.copy_location(ast.Constant(value), node)
    return node


def _attribute(owner: object, name: str, node: ast.expr) -> object:
    match owner, name:
        case dict(), _ if name in owner:
            return owner[name]
        case Builtin(name="Volume"), _ if name in VOLUME_FILTERS:
            return VOLUME_FILTERS[name]
        case int(), "value":
            return owner
        case Tensor(), "dtype":
            return owner.scalar
        case Array(), "dtype":
            return owner.cell
    return node


def _subscripted(name: str, inner: object) -> object:
    if name not in _ARRAY_RANKS and name not in _INDEXED_RANKS:
        return Pattern(name, inner)
    usual = (_ARRAY_RANKS | _INDEXED_RANKS)[name]
    cell, rank = inner if isinstance(inner, tuple) and not isinstance(inner, Tensor) else (inner, usual)
    # The rank may be a number, or a `Literal` of one.
    return (_array if name in _ARRAY_RANKS else _indexed)(cell, rank.element if isinstance(rank, Pattern) else rank)


def _array(cell: object, rank: object) -> Array | Pattern:
    concrete = isinstance(cell, Tensor | Struct)
    return Array(cell, rank) if concrete and isinstance(rank, int) else Pattern("array", cell, (rank,))  # type: ignore[arg-type]


def _indexed(cell: object, rank: object) -> Indexed | Pattern:
    data = _array(cell, rank)
    return Indexed.of(data) if isinstance(data, Array) else Pattern("indexedarray", cell)


def _type_called(name: str, args: list[object], keywords: Mapping[str, object]) -> object:
    """Return the type that a call such as `wp.types.vector(3, float)` makes, or None if it makes a value."""
    if name in _ARRAY_RANKS:
        return _array(keywords["dtype"], keywords.get("ndim", _ARRAY_RANKS[name])) if "dtype" in keywords else None
    if name in _INDEXED_RANKS:
        return _indexed(keywords.get("dtype"), keywords.get("ndim", _INDEXED_RANKS[name]))
    kind, shape = _GENERIC_TYPES[name]
    given = [*args, *(keywords[key] for key in sorted(keywords, key=lambda key: key == "dtype"))]
    if len(given) != (1 if shape else 2) or not isinstance(given[-1], Tensor | Builtin):
        return None
    sizes = shape or (given[0] if isinstance(given[0], tuple) else (given[0],))
    lengths = tuple(size for size in sizes if isinstance(size, int))
    if isinstance(given[-1], Tensor) and len(lengths) == len(sizes):
        return Tensor(kind, given[-1].dtype, lengths)
    return Pattern(kind, given[-1], sizes)
