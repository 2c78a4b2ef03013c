"""The operations that a formula may apply: the overloads in signatures.txt, and Python's own syntax."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

from warpmill.generate.types import BOOL, INT, REAL, Precision, Type, named, tensor

_LETTERS = {"float32": "f", "float64": "d", "float16": "h"}
_CAST_TO = "real float16 float32 float64 int32 uint32 int64 uint64 int16 uint16 uint8 bool"


@dataclass(frozen=True, eq=False, kw_only=True)
class Signature:
    name: str
    params: tuple[tuple[str, Type], ...]
    result: Type
    # How many real kernels call the builtin.
    uses: int = 0
    # The letters of the precisions for which Warp has it.
    precisions: str = "fdh"


@cache
def _table() -> list[Signature]:
    def read(name: str, uses: str, precisions: str, *rest: str) -> Signature:
        params = tuple((param, named(type_)) for param, type_ in (each.split(":") for each in rest[:-1]))
        return Signature(name=name, params=params, result=named(rest[-1]), uses=int(uses), precisions=precisions)

    text = files("warpmill.generate.data").joinpath("signatures.txt").read_text(encoding="utf-8")
    return [read(*line.split()) for line in text.splitlines()]


def _syntax(type_: Type) -> Iterator[Signature]:
    """List the casts, comparisons, subscripts and constructors for a type, which Warp's table does not spell out."""

    def form(name: str, result: Type, **params: Type) -> Signature:
        return Signature(name=name, params=tuple(params.items()), result=result)

    scalar = tensor("scalar", type_.scalar, ())
    for other in _CAST_TO.split() if type_.kind in ("scalar", "vec", "mat") else ():
        if type_ is scalar or (
            other != type_.scalar and other != "bool" and (type_.kind == "vec" or type_.of(other).is_float)
        ):
            yield form("cast", type_.of(other), x=type_)
    if type_ is BOOL:
        yield form("unot", BOOL, a=BOOL)
        yield from (form(name, BOOL, a=BOOL, b=BOOL) for name in ("both", "either", "equal", "unequal"))
        return
    yield form("where", type_, cond=BOOL, a=type_, b=type_)
    if type_ is scalar:
        names = ("less", "at_most", "greater", "at_least", *(() if type_.is_float else ("equal", "unequal")))
        yield from (form(name, BOOL, a=type_, b=type_) for name in names)
        for length in (2, 3, 4):
            vector = tensor("vec", type_.scalar, (length,))
            yield form("fill", vector, x=type_)
            yield form("assemble", vector, **dict.fromkeys("xyzw"[:length], type_))
    elif type_.kind == "mat":
        yield form("row", tensor("vec", type_.scalar, type_.shape[1:]), a=type_, index=INT)
        yield form("element", scalar, a=type_, index=INT, column=INT)
    else:
        yield form("component", scalar, a=type_, index=INT)


@cache
def signatures_on(type_: Type, precision: Precision) -> Sequence[Signature]:
    """List the signatures that take an operand of this type. In the table, `real` stands for any one precision."""
    listed, letter = (type_.of("real"), _LETTERS[type_.dtype(precision)]) if type_.is_float else (type_, "f")

    def own(other: Type) -> Type:
        return other.of(type_.scalar) if other.scalar == REAL.scalar else other

    found = (s for s in _table() if letter in s.precisions and any(t is listed for _, t in s.params))
    typed = (replace(s, params=tuple((name, own(t)) for name, t in s.params), result=own(s.result)) for s in found)
    return [*typed, *(each for each in _syntax(type_) if not _is_between_bool_and_half(each, precision))]


def _is_between_bool_and_half(signature: Signature, precision: Precision) -> bool:
    """Whether this casts between bool and float16. Warp's C++ for that does not compile."""
    dtypes = {type_.dtype(precision) for type_ in (signature.params[0][1], signature.result)}
    return signature.name == "cast" and dtypes == {"bool", "float16"}
