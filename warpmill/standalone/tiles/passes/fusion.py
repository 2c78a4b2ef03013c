"""Fuse loops over the same cells, so that a chain of elementwise operations becomes one loop."""

from dataclasses import dataclass, replace
from itertools import zip_longest

from warpmill.standalone.tiles.loops import ZERO, is_spread, is_tile_storage
from warpmill.standalone.tiles.passes.accesses import accesses, clashes
from warpmill.standalone.tree.building import binary, cell, constant_value
from warpmill.standalone.tree.nodes import (
    Block,
    Call,
    Cell,
    Expr,
    Literal,
    Statement,
    Variable,
    nodes_of,
    writes_of,
)
from warpmill.standalone.tree.rewriting import map_blocks, renamed
from warpmill.standalone.tree.statements import Comment, Evaluate, For, Loop
from warpmill.standalone.tree.storage import Storage, accesses_in
from warpmill.standalone.tree.types import has_pointers
from warpmill.standalone.writing.launch import THREAD


@dataclass(frozen=True)
class _Commented:
    """A statement with the comments that move with it."""

    before: Block
    statement: Statement
    after: Block = ()


def _with_comments(block: Block) -> tuple[list[_Commented], Block]:
    """Also return the comments that follow the last statement."""
    found, waiting = list[_Commented](), list[Statement]()
    for statement in block:
        if not isinstance(statement, Comment):
            found.append(_Commented(tuple(waiting), statement))
            waiting = []
        elif statement.is_trailing and found and not waiting:
            found[-1] = replace(found[-1], after=(*found[-1].after, statement))
        else:
            waiting.append(statement)
    return found, tuple(waiting)


def _count(statement: Statement) -> Expr | None:
    """Return the number of cells, if this is a loop over all the cells of a tile."""
    if not is_spread(statement) or statement.start != THREAD or statement.counter.name != "idx":
        return None
    return statement.test.args[1] if constant_value(statement.test.args[1]) else None


def _same_count(a: Expr | None, b: Expr | None) -> bool:
    """Two constants that happen to be equal do not count, since a reader may change one."""
    if a is None or b is None or constant_value(a) != constant_value(b):
        return False
    leaves = [{node for node in each.nodes if not node.args} for each in (a, b)]
    return leaves[0] == leaves[1] or isinstance(a, Literal) or isinstance(b, Literal)


def _shared_variables(a: Statement, b: Statement) -> set[Variable]:
    return {*(a.writes & b.variables), *(b.writes & a.variables)}


def _are_independent(a: Statement, b: Statement, function: Block) -> bool:
    in_any_order = [frozenset(each._replace(by=None) for each in accesses(own, function)) for own in (a, b)]
    return not (b.exits or _shared_variables(a, b) or clashes(*in_any_order))


def _can_fuse(first: For, second: For, function: Block) -> bool:
    if not all(is_tile_storage(each.type) for each in _shared_variables(first, second)):
        return False
    both = (*first.body, *renamed(second.body, {second.counter: first.counter}))
    clashing = clashes(accesses(first, function), accesses(second, function))
    return all(_keeps_to_one_cell(both, storage, function) for storage in clashing)


def _keeps_to_one_cell(iteration: Block, array: Storage, function: Block) -> bool:
    """Tell whether an array or a tile is read and written at just one place, which then belongs to that iteration."""

    def reaches_it(pointer: Expr) -> bool:
        return array in accesses_in((Evaluate(cell(pointer, ZERO)),), function).read

    nodes = list(nodes_of(iteration))
    if any(has_pointers(arg.type) for node in nodes if isinstance(node, Call) for arg in node.args):
        return False
    cells = {node for node in nodes if isinstance(node, Cell) and reaches_it(node.args[0])}
    return len(cells) == 1 and (cells.pop().variables - {array.variable}).isdisjoint(writes_of(iteration))


def _has_text(block: Block) -> bool:
    return any(isinstance(each, Comment) and each.text for each in block)


def _fused(first: _Commented, second: _Commented, carried: Block) -> _Commented:
    a, b = first.statement, second.statement
    assert isinstance(a, For) and isinstance(b, For)
    heading, inner = first.before, (*carried, *second.before)
    if _has_text(inner) and not _has_text(a.body):
        # The first loop's comment is about its own part only.
        blank = tuple(each for each in heading[:1] if isinstance(each, Comment) and not each.text)
        heading, a = blank, replace(a, body=(*heading, *a.body))
    body = (*a.body, *first.after, *inner, *renamed(b.body, {b.counter: a.counter}), *second.after)
    test = binary("<", a.counter, b.test.args[1]) if isinstance(a.test.args[1], Literal) else a.test
    return _Commented(heading, replace(a, test=test, body=body))


def _fuse_last(done: list[_Commented], function: Block) -> None:
    """Fuse the last loop with an earlier one, if whatever lies between them can go before both."""
    *earlier, last = done
    if (count := _count(last.statement)) is None:
        return
    position = next(
        (n for n in reversed(range(len(earlier))) if _same_count(_count(earlier[n].statement), count)), None
    )
    if position is None:
        return
    first, between = earlier[position], earlier[position + 1 :]
    a, b = first.statement, last.statement
    assert isinstance(a, For) and isinstance(b, For)
    is_worth_it = not a.writes.isdisjoint(b.variables) or not any(each.statement.blocks for each in between)
    if not (is_worth_it and _can_fuse(a, b, function)):
        return
    # A comment above the start of an accumulator is about the loop that follows it.
    is_start = bool(between) and not between[-1].statement.blocks and between[-1].statement.writes <= b.variables
    carried = between[-1].before if is_start and not last.before else ()
    between = [*between[:-1], replace(between[-1], before=())] if carried else between
    # What has a comment goes before the whole paragraph that the first loop is part of.
    start = position
    while start and not earlier[start].before and any(_has_text(each.before) for each in between):
        start -= 1
    passed = earlier[start : position + 1]
    if all(_are_independent(own.statement, each.statement, function) for own in passed for each in between):
        both = _fused(first, last, carried)
        if between and not between[0].before and start == position and not _has_text(both.before):
            between, both = [replace(between[0], before=both.before), *between[1:]], replace(both, before=())
        done[start:] = [*between, *passed[:-1], both]


def _prepares(statement: Statement, following: Statement) -> bool:
    """Tell whether a loop only clears the tile that the loop after it accumulates into."""
    is_accumulating = isinstance(following, Loop) and not is_spread(following)
    return (
        is_accumulating
        and statement.reads == statement.writes
        and len(statement.writes) == 1
        and statement.writes <= following.writes
    )


def fused(body: Block) -> Block:
    def in_block(block: Block) -> Block:
        statements, end = _with_comments(
            tuple(each if is_spread(each) else map_blocks(each, in_block) for each in block)
        )
        done: list[_Commented] = []
        for own, following in zip_longest(statements, statements[1:]):
            done.append(own)
            if not (following and own.before and _prepares(own.statement, following.statement)):
                _fuse_last(done, body)
        return (*(part for each in done for part in (*each.before, each.statement, *each.after)), *end)

    return in_block(body)
