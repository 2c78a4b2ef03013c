"""Fuse loops over the same cells, so that a chain of elementwise operations becomes one loop."""

from dataclasses import dataclass, replace

from warpmill.standalone.tiles.loops import is_spread, is_tile_storage
from warpmill.standalone.tiles.passes.accesses import accesses, clashes
from warpmill.standalone.tree.building import binary, constant_value
from warpmill.standalone.tree.nodes import (
    Block,
    Cell,
    Expr,
    Literal,
    Statement,
    Variable,
    nodes_of,
)
from warpmill.standalone.tree.rewriting import map_blocks, renamed
from warpmill.standalone.tree.statements import Comment, For, exits_of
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
    return not (exits_of(b) or _shared_variables(a, b) or clashes(*in_any_order))


def _can_fuse(first: For, second: For, function: Block) -> bool:
    if not all(is_tile_storage(each.type) for each in _shared_variables(first, second)):
        return False
    both = (*first.body, *renamed(second.body, {second.counter: first.counter}))
    for storage in clashes(accesses(first, function), accesses(second, function)):
        # An array may be loaded and stored in one loop, if each iteration keeps to one cell of its own.
        offsets = {
            node.args[1] for node in nodes_of(both) if isinstance(node, Cell) and node.args[0] is storage.variable
        }
        varying = {variable for offset in offsets for variable in offset.variables} & (first.writes | second.writes)
        if is_tile_storage(storage.variable.type) or len(offsets) != 1 or varying:
            return False
    return True


def _fused(first: _Commented, second: _Commented, carried: Block) -> _Commented:
    a, b = first.statement, second.statement
    assert isinstance(a, For) and isinstance(b, For)
    heading, inner = first.before, (*carried, *second.before)
    is_first_comment = not any(isinstance(each, Comment) and each.text for each in a.body)
    if is_first_comment and any(isinstance(each, Comment) and each.text for each in inner):
        # The first loop's comment is about its own part only.
        blank = tuple(each for each in heading[:1] if isinstance(each, Comment) and not each.text)
        heading, a = blank, replace(a, body=(*heading, *a.body))
    body = (*a.body, *first.after, *inner, *renamed(b.body, {b.counter: a.counter}), *second.after)
    test = binary("<", a.counter, b.test.args[1]) if isinstance(a.test.args[1], Literal) else a.test
    return _Commented(heading, replace(a, test=test, body=body))


def _fuse_last(done: list[_Commented], function: Block) -> None:
    """Fuse the last loop with an earlier one, if whatever lies between them can go before both."""
    *earlier, last = done
    count = _count(last.statement)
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
    if all(_are_independent(a, each.statement, function) for each in between):
        # A comment above the start of an accumulator is about the loop that follows it.
        is_start = bool(between) and not between[-1].statement.blocks and between[-1].statement.writes <= b.variables
        carried = between[-1].before if is_start and not last.before else ()
        between = [*between[:-1], replace(between[-1], before=())] if carried else between
        done[position:] = [*between, _fused(first, last, carried)]


def fused(body: Block) -> Block:
    def in_block(block: Block) -> Block:
        statements, end = _with_comments(
            tuple(each if is_spread(each) else map_blocks(each, in_block) for each in block)
        )
        done: list[_Commented] = []
        for statement in statements:
            done.append(statement)
            _fuse_last(done, body)
        return (*(part for each in done for part in (*each.before, each.statement, *each.after)), *end)

    return in_block(body)
