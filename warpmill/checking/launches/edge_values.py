"""The edges that an argument can be put at: zeros, identities, ties, and large, tiny and negative numbers."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, zip_longest
from typing import NamedTuple

import numpy as np

from warpmill.reference.case import Arrays
from warpmill.reference.inputs.sampling import Random
from warpmill.reference.machine.types import Data, Leaf, Tensor, float_limits, is_float

# A large and a huge float are about this many times the size at which `exp` overflows.
_LARGE, _HUGE = 1.15, 150.0
# Inputs are scaled by the first of these that the kernel allows.
_TINY = (1e-5, 2e-3)
_SEVERAL_TIMES = 6.0
_MOST_CONSTANTS, _MOST_SPARED = 4, 6


class Edge(NamedTuple):
    """New values for whole arguments, and the words for them, such as "`w` is the zero vector"."""

    words: str
    values: Arrays
    # Whether it is worth a launch only if it makes the two sides of a comparison equal, or a value overflow.
    only_if_special: bool = False


def _overflowing(type_: Tensor) -> float:
    """Return the size at which `exp` overflows."""
    return math.log(float_limits(type_.dtype).max)


def _at_rest(type_: Tensor) -> tuple[str, Data]:
    """Return the value that a simulation starts from: the identity if the type has one, and else zero."""
    if type_.kind in ("quat", "transform"):
        return "the identity", np.eye(type_.shape[0])[-1]
    if type_.kind == "mat" and type_.shape[0] == type_.shape[1]:
        return "the identity", np.eye(type_.shape[0])
    return {"vec": "the zero vector", "mat": "the zero matrix"}.get(type_.kind, "0"), np.zeros(type_.shape)


def _float_values(type_: Tensor, usual: Data, random: Random) -> Iterator[tuple[str, Data]]:
    """Yield a float argument's edges, the likeliest to show a fault first."""
    yield _at_rest(type_)
    if type_.kind in ("quat", "transform"):
        yield "a half turn", np.eye(type_.shape[0])[-2 - random.randint(3)]
        return
    large = _LARGE * _overflowing(type_) * (1 + np.abs(usual) / (4 + np.abs(usual)))
    yield "large and negative", -large
    yield "large", large
    if type_.kind == "mat":
        yield "the zero matrix", np.zeros(type_.shape)
    elif type_.kind == "vec":
        yield "along an axis", np.eye(type_.shape[0])[random.randint(type_.shape[0])]
    else:
        yield "1", np.ones(())
    yield "several times larger", usual * _SEVERAL_TIMES
    yield from (("tiny", usual * factor) for factor in _TINY[type_.dtype.itemsize == 2 :])
    yield "of the other sign", -usual
    if type_.kind == "vec":
        yield "equal in all its components", usual[..., :1]


def _integer_values(type_: Tensor, usual: Data) -> Iterator[tuple[str, Data]]:
    """Yield an integer argument's edges. The large ones are beyond what a narrower integer or a float32 can hold."""
    limits, small = np.iinfo(type_.dtype), (usual % 16).astype(type_.dtype)
    if limits.min < 0:
        yield "negative", -small - 1
    if limits.bits == 64:
        yield "above 32 bits", small + (3 << 39) + 1
        if limits.min < 0:
            yield "negative and beyond 32 bits", -small - (3 << 39) - 1
    yield "0", np.zeros((), int)
    yield "near its type's limit", limits.max - 2 * small
    if limits.bits == 32:
        yield "large", 2 * small + (1 << 24) + 1


def _alone(leaf: Leaf, usual: Data, random: Random) -> list[Edge]:
    # Arithmetic on an infinite argument would give values that are not numbers.
    values = (
        _float_values(leaf.type, np.where(np.isfinite(usual), usual, 1).astype(float), random)
        if leaf.type.is_float
        else _integer_values(leaf.type, usual)
    )
    return [Edge(f"`{leaf.path}` is {words}", {leaf.path: _like(usual, data)}) for words, data in values]


def with_few_digits(values: Data | float) -> Data:
    """Round floats to four digits, so that they are short as text."""
    unit = 10.0 ** (np.floor(np.log10(np.abs(values) + (values == 0))) - 3)
    return np.asarray(np.rint(values / unit) * unit)


def _like(usual: Data, values: Data | float) -> Data:
    """Give values an argument's shape and type."""
    return np.full(usual.shape, with_few_digits(values) if is_float(usual.dtype) else values, usual.dtype)


def all_at_rest(leaves: Sequence[Leaf], args: Arrays) -> Arrays:
    """Give every float argument its zero, or its identity."""
    return {leaf.path: _like(args[leaf.path], _at_rest(leaf.type)[1]) for leaf in leaves if leaf.type.is_float}


def _together(leaves: Sequence[Leaf], args: Arrays) -> Iterator[Edge]:
    """Yield edges at which several arguments are at rest: all of them, and then all but one."""
    floats, at_rest = [leaf for leaf in leaves if leaf.type.is_float], all_at_rest(leaves, args)
    for spared in (None, *floats[:_MOST_SPARED]):
        if len(resting := [leaf for leaf in floats if leaf is not spared]) > 1:
            values = {leaf.path: at_rest[leaf.path] for leaf in resting}
            yield Edge(f"{_named(resting)} are at rest: zero, or the identity", values, only_if_special=bool(spared))


def _huge(leaves: Sequence[Leaf], args: Arrays) -> Iterator[Edge]:
    """Yield edges for a kernel that scales an argument down before it could overflow."""
    for leaf in (leaf for leaf in leaves if leaf.type.is_float and leaf.type.kind in ("scalar", "vec")):
        size = min(_HUGE * _overflowing(leaf.type), float(float_limits(leaf.type.dtype).max) / 4)
        for words, sign in (("huge and negative", -1), ("huge", 1)):
            values = {leaf.path: _like(args[leaf.path], sign * size)}
            yield Edge(f"`{leaf.path}` is {words}", values, only_if_special=True)


def _named(leaves: Sequence[Leaf]) -> str:
    names = [f"`{leaf.path}`" for leaf in leaves]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) <= 4 else f"{names[0]} and {len(names) - 1} others"


def _ties(leaves: Sequence[Leaf], args: Arrays, constants: Sequence[float]) -> Iterator[Edge]:
    """Yield edges at which two cells are equal, or two arguments, or an argument and a constant of the source."""
    floats = [leaf for leaf in leaves if leaf.type.is_float]
    cells = {leaf.path: args[leaf.path].reshape(-1, *leaf.type.shape) for leaf in floats}
    # The largest cell, since a tie of two zeros is another edge.
    common = {path: data[np.abs(data).reshape(len(data), -1).sum(axis=1).argmax()] for path, data in cells.items()}
    for leaf in (leaf for leaf in floats if leaf.rank):
        same = np.full(args[leaf.path].shape, common[leaf.path])
        yield Edge(f"the cells of `{leaf.path}` are equal", {leaf.path: same}, only_if_special=True)
    for a, b in combinations(floats, 2):
        if a.type == b.type:
            values = {leaf.path: np.full(args[leaf.path].shape, common[a.path]) for leaf in (a, b)}
            yield Edge(f"`{a.path}` equals `{b.path}`", values, only_if_special=not a.type.shape)
    for number in constants[:_MOST_CONSTANTS]:
        for leaf in (leaf for leaf in floats if not leaf.type.shape):
            values = {leaf.path: np.full_like(args[leaf.path], number)}
            yield Edge(f"`{leaf.path}` is {number:g}", values, only_if_special=True)


def edges_of(leaves: Sequence[Leaf], args: Arrays, constants: Sequence[float], random: Random) -> list[Edge]:
    """List the edges of these arguments, with every argument's likeliest edge before any argument's second."""
    shuffled = [leaves[n] for n in random.permutation(len(leaves))]
    columns = [_alone(leaf, args[leaf.path], random) for leaf in shuffled]
    ties = list(_ties(shuffled, args, constants))
    columns += [list(_together(shuffled, args)), list(_huge(shuffled, args)), ties[0::3], ties[1::3], ties[2::3]]
    return [edge for row in zip_longest(*columns) for edge in row if edge]
