"""Shorten the statements that clear the gradient of what was overwritten."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from warpmill.standalone.gradient.kinds import Kinds
from warpmill.standalone.passes.inlining import always_evaluated
from warpmill.standalone.passes.liveness import liveness_of
from warpmill.standalone.tree.building import is_zero
from warpmill.standalone.tree.nodes import (
    Block,
    Call,
    Cell,
    Expr,
    Field,
    Function,
    Item,
    Literal,
    Origin,
    Passing,
    Statement,
    Variable,
    root_variable,
    walk,
)
from warpmill.standalone.tree.rewriting import map_statements, replaced
from warpmill.standalone.tree.statements import Assign, For, Loop
from warpmill.standalone.tree.types import VOID
from warpmill.standalone.tree.widths import width_of

_TEMPLATE = "template <class T> @T take(T& cell) { T old = cell; cell = {}; return old; }"
_TAKE = Function(
    "take", (Variable(VOID, name="cell", passing=Passing.REFERENCE),), origin=Origin.LIBRARY, text=_TEMPLATE
)


def _blocks(body: Block) -> list[Block]:
    return [body, *(inner for statement in walk(body) for inner in statement.blocks)]


def _places(value: Expr, root: Variable) -> Iterator[Expr]:
    """Yield the whole of each mention of a variable, with the fields and items that it selects."""
    if root_variable(value) is root:
        yield value
    elif root in value.variables:
        yield from (place for arg in value.args for place in _places(arg, root))


def _path(place: Expr) -> list[str | Expr]:
    """List the field names and indices that lead from a variable to a part of it."""
    if isinstance(place, Variable):
        return []
    return [*_path(place.args[0]), place.name if isinstance(place, Field) else place.args[1]]


def _are_apart(a: Expr, b: Expr) -> bool:
    steps = zip(_path(a), _path(b), strict=False)
    return any(x != y and type(x) is type(y) and isinstance(x, str | Literal) for x, y in steps)


def _is_never_read(clearing: Assign, root: Variable, code: Block) -> bool:
    """Tell whether some code cannot read a part again after it has cleared it."""
    place, statements = clearing.target, list(walk(code))
    loops = [each for each in statements if isinstance(each, Loop) and clearing in each.statements]
    if not all(isinstance(loop, For) and loop.counter in _path(place) for loop in loops):
        return False

    def mentions(some: list[Statement]) -> Iterator[Expr]:
        return (found for each in some for part in each.expressions for found in _places(part, root))

    # Each iteration has a part of its own, which it is done with when it clears it.
    in_the_loops = mentions([inner for loop in loops for inner in loop.statements])
    later = mentions(statements[statements.index(clearing) + 1 :])
    return all(each == place for each in in_the_loops) and all(_are_apart(each, place) for each in later)


def without_dead_clearing(body: Block, params: tuple[Variable, ...]) -> Block:
    """Drop the clearing of a field or item that is not read again, which liveness of whole variables cannot see."""
    clearings = {
        each: root
        for each in walk(body)
        if isinstance(each, Assign) and isinstance(each.target, Field | Item) and not each.operator
        if is_zero(each.value) and (root := root_variable(each.target))
    }
    if not clearings:
        return body
    liveness = liveness_of(body, params)
    dead = {
        each
        for block in _blocks(body)
        for each in walk(block)
        if isinstance(each, Assign) and each in clearings
        if clearings[each] not in liveness.after[block[-1]] | liveness.at_exits
        if _is_never_read(each, clearings[each], block)
    }
    return map_statements(body, lambda each: [] if each in dead else [each])


def _taking(user: Statement, clearing: Statement, kinds: Kinds) -> Statement | None:
    """Join a statement that reads one cell of a gradient to the next, if that clears the cell."""
    if not (isinstance(user, Assign) and isinstance(clearing, Assign) and isinstance(cell := clearing.target, Cell)):
        return None
    if clearing.operator or not is_zero(clearing.value) or not kinds.in_arrays(cell) or user.value.has_effects:
        return None
    is_read = cell in always_evaluated(user.value) and cell.reads.isdisjoint(user.writes) and not user.writes_memory
    if not is_read or sum(isinstance(node, Cell) and kinds.in_arrays(node) for node in user.value.nodes) > 1:
        return None
    return replace(user, value=replaced(user.value, cell, Call(cell.type, (cell,), function=_TAKE)))


def with_takes(body: Block, kinds: Kinds) -> Block:
    """Read and clear the gradients of stored cells with a helper, if that is shorter than writing each cell twice."""
    changes, saved = dict[Statement, list[Statement]](), 0
    for user, clearing in (pair for block in _blocks(body) for pair in pairwise(block)):
        if joined := _taking(user, clearing, kinds):
            changes |= {user: [joined], clearing: []}
            saved += width_of(clearing.expressions[0]) + len(" = 0.0f;")
    return map_statements(body, lambda each: changes.get(each, [each])) if saved > len(_TEMPLATE) else body
