"""The launches whose arrays are laid out otherwise: strided, longer than the launch and not square, or absent."""

import ast
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from warpmill.checking.marshal import cell_size
from warpmill.reference.case import Arrays, Case
from warpmill.reference.inputs.candidates import Candidate, candidate_of
from warpmill.reference.inputs.case_builder import best_case, idle_case
from warpmill.reference.inputs.sampling import Random
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import Array, Data, Indexed, Struct, Type, UnsupportedError

Shape = tuple[int, ...]
_MOST_CELLS = 8192
_MOST_LAUNCHES_WITHOUT_ARRAYS, _MOST_LENGTHS = 4, 6


def _arrays(path: str, type_: Type) -> Iterator[tuple[str, Array]]:
    """Yield the arrays of an argument, but not those of an indexed array, whose layout Warp fixes."""
    if isinstance(type_, Array):
        yield path, type_
    elif isinstance(type_, Struct) and not isinstance(type_, Indexed):
        for name, field in type_.fields:
            yield from _arrays(f"{path}.{name}", field)


def _free_arrays(module: Module, case: Case) -> dict[str, Array]:
    """Return the arrays whose layout may change, which excludes those that share memory."""
    found = (pair for name, type_ in module.params.items() for pair in _arrays(name, type_))
    return {path: type_ for path, type_ in found if path not in case.aliases}


def _longer(shape: Shape) -> Shape:
    """Lengthen every axis, so that no two are equal."""
    lengths: list[int] = []
    for length in shape:
        lengths.append(next(n for n in range(length + 1, length + 9) if n not in lengths))
    return tuple(lengths) if math.prod(shape) > 0 and math.prod(lengths) <= _MOST_CELLS else shape


def _strides(type_: Array, shape: Shape, position: int) -> Shape:
    """Lay an array out by columns, with a gap after each cell. Neighbouring arguments get different gaps."""
    step = cell_size(type_) * (2 + position % 2)
    return tuple(step * math.prod(shape[:axis]) for axis in range(len(shape)))


def _promises_contiguity(module: Module) -> bool:
    """Tell whether a tile is loaded or stored with `aligned`, by which the author rules out strided arrays."""
    nodes = ast.walk(module.tree) if module.uses_tiles else ()
    return any(isinstance(node, ast.keyword) and node.arg == "aligned" for node in nodes)


def in_other_layouts(module: Module, ordinary: Case, base: Candidate, random: Random) -> Iterator[Case]:
    """Yield cases whose arrays are strided views and, if the kernel allows it, longer than before."""
    arrays = _free_arrays(module, ordinary)
    if _promises_contiguity(module) or not arrays:
        raise UnsupportedError("its arrays can have no other layout")

    def strided(case: Case, shapes: Mapping[str, Shape], where: str) -> Case:
        strides = {path: _strides(type_, shapes[path], n) for n, (path, type_) in enumerate(arrays.items())}
        return replace(case, strides=strides, where=where)

    longer, lengthened, is_the_same = {path: _longer(base.memory.shapes[path]) for path in arrays}, None, False
    with suppress(UnsupportedError):
        lengthened, is_the_same = _lengthened(module, ordinary, base, longer, random)
    # The search chose inputs on which faults show. On longer arrays a kernel may do something else, and much less.
    if not is_the_same:
        yield strided(ordinary, base.memory.shapes, "arrays are strided views")
    if lengthened:
        yield strided(lengthened, longer, "arrays are strided views, longer than the launch and not square")


def with_unequal_lengths(module: Module, ordinary: Case, base: Candidate, random: Random) -> Iterator[Case]:
    """Yield a case for each length that the kernel may ask for, in which no other axis has that length.

    The axis is halved if the kernel allows that, so that more indices pass its end. Otherwise all others are longer.
    """
    shapes = {path: base.memory.shapes[path] for path in _free_arrays(module, ordinary)}
    asked = [(path, axis) for path in shapes if path in base.memory.measured for axis in range(len(shapes[path]))]
    for kept in asked[: 0 if module.uses_tiles else _MOST_LENGTHS]:
        longer = {path: tuple(n + (n > 0 and (path, k) != kept) for k, n in enumerate(shapes[path])) for path in shapes}
        with suppress(UnsupportedError):
            case = _halved(module, ordinary, *kept, random) or _lengthened(module, ordinary, base, longer, random)[0]
            yield replace(case, where="arrays differ in length")


def _halved(module: Module, ordinary: Case, array: str, axis: int, random: Random) -> Case | None:
    cut = {
        leaf.path: np.array_split(ordinary.args[leaf.path], 2, axis)[0] for leaf in module.leaves if leaf.array == array
    }
    with suppress(UnsupportedError):
        return best_case(module, [candidate_of(module, ordinary.with_args(ordinary.args | cut))], random)
    return None


def _lengthened(
    module: Module, ordinary: Case, base: Candidate, shapes: Mapping[str, Shape], random: Random
) -> tuple[Case, bool]:
    """Build the case for longer arrays, and tell whether the kernel does the same on them as in the ordinary case."""
    wanted = {leaf.path: shapes[leaf.array] + leaf.type.shape for leaf in module.leaves if leaf.array in shapes}

    def padded(arrays: Arrays, fill: Mapping[str, Data | float]) -> Arrays:
        grown = {path: np.full(wanted[path], fill[path], data.dtype) for path, data in arrays.items() if path in wanted}
        for path, data in grown.items():
            data[*map(slice, arrays[path].shape)] = arrays[path]
        return arrays | grown

    # The new cells repeat old ones, so that they too hold valid indices and matrices.
    args = padded(ordinary.args, {path: np.resize(ordinary.args[path], shape) for path, shape in wanted.items()})
    # A kernel that never learns an array's length cannot do anything else, and need not be run.
    candidate = base
    if base.memory.measured or base.memory.counted_from_an_end or module.uses_tiles or ordinary.aliases:
        candidate = candidate_of(module, ordinary.with_args(args))
        if not _does_the_same(base, candidate):
            return best_case(module, [candidate], random), False
    zeros = dict.fromkeys(wanted, 0.0)
    case = replace(
        ordinary,
        args=args,
        # The kernel may expect its arrays to have certain lengths.
        tests_itself=ordinary.tests_itself and not candidate.memory.lanes.disappointed.any(),
        expected=padded(ordinary.expected, args),
        output_grads=padded(ordinary.output_grads, zeros),
        expected_grads=padded(ordinary.expected_grads, zeros),
        atols={section: padded(atols, zeros) for section, atols in ordinary.atols.items()},
    )
    return case, True


def _does_the_same(base: Candidate, longer: Candidate) -> bool:
    """Tell whether the kernel reads and writes the same cells of the longer arrays, and gives them the same values."""
    for path, old in base.memory.buffers.items():
        new = longer.memory.buffers[path]
        corner = tuple(map(slice, old.shape))
        for was, now in ((old.read_before_writing, new.read_before_writing), (old.written, new.written)):
            if was.sum() != now.sum() or not np.array_equal(was.reshape(old.shape), now.reshape(new.shape)[corner]):
                return False
        if not np.array_equal(old.data[0], new.data[0][corner]):
            return False
    return True


def without_optional_arrays(module: Module, ordinary: Case, base: Candidate, random: Random) -> Iterator[Case]:
    """Yield cases in which arrays are None, where that takes the kernel along another path.

    An array may be optional if the kernel asks for its length or for whether it is there. All are left out at once if
    the kernel allows it, and then each alone.
    """
    optional = [path for path in _free_arrays(module, ordinary) if path in base.memory.measured]
    taken, count = _paths_taken(base), 0
    for absent in dict.fromkeys((tuple(optional), *((path,) for path in optional))):
        if not absent or count == _MOST_LAUNCHES_WITHOUT_ARRAYS:
            return
        empty = (leaf for leaf in module.leaves if leaf.array in absent)
        args = {leaf.path: np.zeros((0,) * leaf.rank + leaf.type.shape, leaf.type.dtype) for leaf in empty}
        with suppress(UnsupportedError):
            candidate = candidate_of(module, ordinary.with_args(ordinary.args | args))
            if not _paths_taken(candidate) <= taken:
                names = " and ".join(f"`{path}`" for path in absent)
                # Without an optional output there may be nothing to write, and then the point is not to crash.
                is_idle = not any(buffer.is_written for buffer in candidate.memory.buffers.values())
                case = idle_case(module, candidate, random) if is_idle else best_case(module, [candidate], random)
                taken, count = taken | _paths_taken(candidate), count + 1
                yield replace(case, where=f"{names} {'is' if len(absent) == 1 else 'are'} None")


def _paths_taken(candidate: Candidate) -> set[object]:
    return set(filter(candidate.reaches, candidate.memory.lanes.reached))
