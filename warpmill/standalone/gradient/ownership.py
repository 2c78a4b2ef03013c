"""Ownership: the arrays in which no two threads touch the same cell. Their gradients need no atomics.

That is proved where every access to an array has each of the thread's indices on the same axis, as `x[i]` and
`x[world, i, k]` have. Different arrays are taken not to overlap, and indices to be in range.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from warpmill.standalone.tree.building import constant_value, integer
from warpmill.standalone.tree.nodes import Call, Cell, Expr, Field, Function, Operation, Variable, nodes_of, walk
from warpmill.standalone.tree.rewriting import substituted
from warpmill.standalone.tree.statements import Assign, For
from warpmill.standalone.tree.storage import cell_of
from warpmill.standalone.tree.types import INT, Pointer, Type, has_pointers, length_name, points_to_floats

_MOST_AXES = 4
# A longer value is not followed, since each step may double it.
_MOST_NODES = 64
# An axis is known by the lengths that its index is multiplied by.
_Axis = frozenset[Expr]


class _Slot(NamedTuple):
    """Says that an array's index on one axis is `width * position + k`, with `0 <= k < width`."""

    position: Expr
    axis: _Axis
    width: int


def _is_length_of(array: Expr, value: Expr) -> bool:
    if not (isinstance(array, Variable | Field) and isinstance(value, Variable | Field) and array.args == value.args):
        return False
    is_authors = isinstance(value, Variable) and not value.is_temporary
    return not is_authors and value.name in (length_name(array.name, axis) for axis in range(_MOST_AXES))


def _terms(array: Expr, offset: Expr, axis: _Axis = frozenset()) -> Iterator[tuple[_Axis, Expr]]:
    """Split an offset into the terms of its indices."""
    match offset:
        case Operation(operator="+", args=parts):
            yield from (term for part in parts for term in _terms(array, part, axis))
        case Operation(operator="*", args=(rest, length)) if _is_length_of(array, length) and length not in axis:
            yield from _terms(array, rest, axis | {length})
        case _ if _is_length_of(array, offset):
            # It may be `x[1, j]` or `x[i, -1]`, so neither axis has a plain index.
            yield from ((axis, offset), (axis | {offset}, integer(1)))
        case _ if constant_value(offset) != 0:
            yield axis, offset


def _lasting_values(function: Function, given: dict[Variable, Expr]) -> dict[Variable, Expr]:
    """Return the values, in the kernel's terms, of the integers and pointers that are set only once."""
    simple = [each for each in walk(function.body) if not each.blocks]
    writes = Counter(variable for each in simple for variable in each.writes)
    values = {param: value for param, value in given.items() if not writes[param]}
    for each in simple:
        if isinstance(each, Assign) and (variable := each.defined) and writes[variable] == 1:
            is_followed = variable not in function.params and (variable.type == INT or has_pointers(variable.type))
            if is_followed and len((value := substituted(each.value, values)).nodes) <= _MOST_NODES:
                values[variable] = value
    return values


class Ownership:
    def __init__(self, kernel: Function, thread: tuple[Variable, ...]) -> None:
        changed = {variable for each in kernel.body for variable in each.writes}
        self._thread, self._fixed = thread, {*kernel.params, *thread} - changed
        # The counters of loops over a constant range, with the number that they stay below.
        self._limits: dict[Expr, float] = {}
        # By array, the slots that all its accesses are in.
        self._slots: dict[Expr, set[_Slot]] = {}
        # The types of the arrays that are used in a way that cannot be followed.
        self._lost: set[Type] = set()
        # By function and pointer, the arrays that it points into in any call.
        self._arrays: dict[tuple[Function, Expr], set[Expr]] = defaultdict(set)
        self._visit(kernel, {})

    def is_own(self, function: Function, place: Expr) -> bool:
        """Tell whether only one thread ever touches this place in an array."""
        found = cell_of(place)
        if found is None or found.args[0].type in self._lost:
            return False
        arrays = self._arrays[function, found.args[0]]
        return bool(arrays) and all({slot.position for slot in self._slots[each]} == {*self._thread} for each in arrays)

    def _visit(self, function: Function, given: dict[Variable, Expr]) -> None:
        values = _lasting_values(function, given)
        for loop in (each for each in walk(function.body) if isinstance(each, For)):
            if isinstance(loop.test, Operation) and loop.test.operator == "<":
                start, stop = constant_value(loop.start), constant_value(loop.test.args[1])
                if start is not None and stop is not None and start >= 0:
                    self._limits[loop.counter] = stop
        for node in dict.fromkeys(nodes_of(function.body)):
            if (
                isinstance(node, Cell)
                and isinstance(node.args[0].type, Pointer)
                and points_to_floats(node.args[0].type)
            ):
                self._note(function, node.args[0], *(substituted(arg, values) for arg in node.args))
            elif isinstance(node, Call) and any(points_to_floats(arg.type) for arg in node.args):
                args = (substituted(arg, values) for arg in node.args)
                self._visit(node.function, dict(zip(node.function.params, args, strict=True)))
                if node.function.read_gradient:
                    # An author's own gradient may add to any cell of any array that it can reach.
                    self._fixed = set()
                    self._slots = {array: set() for array in self._slots}

    def _note(self, function: Function, pointer: Expr, array: Expr, offset: Expr) -> None:
        offsets = [offset]
        while isinstance(array, Operation) and array.operator == "+":
            array, offset = array.args
            offsets.append(offset)
        if not (array.variables <= self._fixed and all(isinstance(node, Variable | Field) for node in array.nodes)):
            self._lost.add(array.type)
            return
        indices: dict[_Axis, list[Expr]] = defaultdict(list)
        for axis, term in (found for each in offsets for found in _terms(array, each)):
            indices[axis].append(term)
        slots = {slot for axis, terms in indices.items() for slot in self._slots_of(axis, terms)}
        self._slots[array] = self._slots.get(array, slots) & slots
        self._arrays[function, pointer].add(array)

    def _slots_of(self, axis: _Axis, terms: list[Expr]) -> Iterator[_Slot]:
        for n, term in enumerate(terms):
            is_product = isinstance(term, Operation) and term.operator == "*"
            for index, factor in (term.args, term.args[::-1]) if is_product else [(term, integer(1))]:
                width, rest = constant_value(factor), terms[:n] + terms[n + 1 :]
                if width and index in self._thread and index in self._fixed and self._stay_below(rest, width):
                    yield _Slot(index, axis, int(width))

    def _stay_below(self, terms: list[Expr], width: float) -> bool:
        """Tell whether the sum of some terms is at least zero and less than a width."""
        most = [self._limits[term] - 1 if term in self._limits else constant_value(term) for term in terms]
        return all(each is not None and each >= 0 for each in most) and sum(filter(None, most)) < width
