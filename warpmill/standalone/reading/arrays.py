"""Index and slice arrays, which become pointers and offsets."""

from collections.abc import Sequence
from typing import NamedTuple

from warpmill.reference.machine.types import Array, Indexed
from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.reading.scope import Scope, Value, View, expression
from warpmill.standalone.tree.building import (
    advanced,
    cell,
    constant_value,
    converted,
    field,
    integer,
    product_of,
    product_of_integers,
    sum_of_integers,
)
from warpmill.standalone.tree.nodes import Expr, Operation
from warpmill.standalone.tree.types import INT, is_integer, length_name


class Slice(NamedTuple):
    start: Expr | None
    stop: Expr | None
    step: Expr | None


def member_view(owner: Expr, name: str, rank: int) -> View:
    """Return the array that is a field of a struct."""
    return View(field(owner, name), tuple(field(owner, length_name(name, axis)) for axis in range(rank)))


def _indexed_parts(value: Value) -> tuple[View, View] | None:
    """Return the data and the indices of a `wp.indexedarray`, which is a struct of those two arrays."""
    if not (isinstance(value, Expr) and isinstance(value.type, Indexed)):
        return None
    data, indices = (
        member_view(value, name, array.rank) for name, array in value.type.fields if isinstance(array, Array)
    )
    return data, indices


def outline(value: Value) -> Value:
    """Return an indexed array as a view that has its lengths, but not its cells. Any other value stays as it is."""
    if parts := _indexed_parts(value):
        data, indices = parts
        return View(data.pointer, (indices.lengths[0], *data.lengths[1:]))
    return value


def select_from(scope: Scope, array: Value, keys: Sequence[Expr | Slice]) -> Value:
    """Index an array, which may be an indexed one."""
    if parts := _indexed_parts(array):
        data, indices = parts
        return select(scope, data, [expression(select(scope, indices, keys[:1])), *keys[1:]])
    assert isinstance(array, View)
    return select(scope, array, keys)


def from_the_start(index: Expr, length: Expr) -> Expr:
    """Convert an index that may count from the end, as a negative one does in Python."""
    if not is_integer(index.type):
        raise UntranslatableError("an index that is no integer")
    known = constant_value(index)
    if known is not None:
        return sum_of_integers(length, converted(index, INT)) if known < 0 else converted(index, INT)
    if index.type.dtype.kind == "u":
        return index
    return Operation(INT, (converted(index, INT), length), operator="wrap")


def _strides(view: View) -> tuple[Expr, ...]:
    inner = (view.lengths[axis + 1 :] for axis in range(len(view.lengths)))
    return view.strides or tuple(map(product_of, inner))


def _window(scope: Scope, ends: Slice, length: Expr) -> tuple[Expr, Expr, Expr]:
    """Return a slice's first index, its step and its length."""
    step = ends.step or integer(1)
    direction = constant_value(step)
    if not direction:
        raise UntranslatableError("a slice whose step is not constant")

    def library(name: str, *args: Expr) -> Expr:
        return scope.reusable(expression(scope.builtin(name, *args)))

    def end(given: Expr | None, default: Expr) -> Expr:
        if given is None or (direction > 0 and constant_value(given) == 0):
            return default if given is None else integer(0)
        return library("slice_bound" if direction > 0 else "reverse_slice_bound", given, length)

    first, last = (integer(0), length) if direction > 0 else (sum_of_integers(length, integer(-1)), integer(-1))
    start, stop = end(ends.start, first), end(ends.stop, last)
    return start, step, length if ends == (None, None, None) else library("range_length", start, stop, step)


def select(scope: Scope, view: View, keys: Sequence[Expr | Slice]) -> Value:
    """Return the cell that the indices select, or else the smaller array."""
    if len(keys) > len(view.lengths):
        raise UntranslatableError("more indices than an array has axes")
    if view.strides is None and not any(isinstance(key, Slice) for key in keys):
        offset: Expr = integer(0)
        for axis, length in enumerate(view.lengths):
            key = keys[axis] if axis < len(keys) else integer(0)
            assert isinstance(key, Expr)
            index = from_the_start(key, length)
            offset = sum_of_integers(
                product_of_integers(offset, length), converted(index, INT) if len(view.lengths) > 1 else index
            )
        rest = view.lengths[len(keys) :]
        return View(advanced(view.pointer, offset), rest) if rest else cell(view.pointer, offset)
    return _select_with_strides(scope, view, keys)


def _select_with_strides(scope: Scope, view: View, keys: Sequence[Expr | Slice]) -> Value:
    offset: Expr = integer(0)
    lengths, strides = list[Expr](), list[Expr]()
    padded = [*keys, *[Slice(None, None, None)] * (len(view.lengths) - len(keys))]
    for key, length, stride in zip(padded, view.lengths, _strides(view), strict=True):
        if isinstance(key, Slice):
            start, step, count = _window(scope, key, length)
            lengths.append(count)
            strides.append(product_of_integers(step, stride))
        else:
            start = converted(from_the_start(key, length), INT)
        offset = sum_of_integers(offset, product_of_integers(start, stride))
    if not lengths:
        return cell(view.pointer, offset)
    contiguous = View(advanced(view.pointer, offset), tuple(lengths))
    return (
        contiguous
        if _strides(contiguous) == tuple(strides)
        else View(contiguous.pointer, contiguous.lengths, tuple(strides))
    )
