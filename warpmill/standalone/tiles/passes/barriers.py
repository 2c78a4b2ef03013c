"""Place `__syncthreads()` wherever one thread may touch a cell that another has touched since the last barrier.

Outside the loops that are spread over the threads, all threads compute the same values and take the same branches.
Barriers go only there, so none is under divergent control flow.
"""

from dataclasses import dataclass, replace

from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.tiles.builtins.threads import DEPENDS_ON_THE_BLOCK
from warpmill.standalone.tiles.loops import IS_FIRST_THREAD, is_for_first_thread, is_spread, is_tile_storage
from warpmill.standalone.tiles.passes.accesses import Accesses, accesses, clashes
from warpmill.standalone.tree.building import call, constant_value
from warpmill.standalone.tree.nodes import Atomic, Block, Call, Expr, Function, Origin, Statement, nodes_of
from warpmill.standalone.tree.rewriting import map_blocks, substituted
from warpmill.standalone.tree.statements import Comment, Evaluate, For, If, Loop
from warpmill.standalone.tree.storage import accesses_in
from warpmill.standalone.tree.types import Buffer

_NAME = "__syncthreads"
_SYNC = Function(_NAME, (), origin=Origin.LIBRARY, built_in={"cuda": _NAME}, has_hidden_effects=True)
_NOTHING: Accesses = frozenset()


def _barrier() -> Statement:
    return Evaluate(call(_SYNC))


def _is_atomic(node: Expr) -> bool:
    return isinstance(node, Atomic) or (isinstance(node, Call) and any(map(_is_atomic, nodes_of(node.function.body))))


def stored_once(body: Block, function: Block, may_have_lanes: bool) -> Block:
    """Leave to the first thread each store that Warp has every thread repeat.

    With `may_have_lanes`, the last of the kernel's indices may be meant as the thread within the block.
    """
    done: list[Statement] = []
    for statement in body:
        if is_spread(statement) or is_for_first_thread(statement):
            done.append(statement)
        elif statement.blocks:
            done.append(map_blocks(statement, lambda inner: stored_once(inner, function, may_have_lanes)))
        elif any(each.is_write for each in accesses(statement, function)):
            # What belongs to a thread, it must set itself.
            written = (each.variable for each in accesses_in((statement,), function).written)
            own = statement.writes | {each for each in written if isinstance(each.type, Buffer)}
            sets_variables = not all(is_tile_storage(each.type) for each in own)
            if may_have_lanes or sets_variables or any(map(_is_atomic, nodes_of([statement]))):
                raise UntranslatableError(DEPENDS_ON_THE_BLOCK)
            earlier = done.pop().blocks[0] if done and is_for_first_thread(done[-1]) else ()
            done.append(If(IS_FIRST_THREAD, (*earlier, statement)))
        else:
            done.append(statement)
    return tuple(done)


@dataclass(frozen=True)
class _Placed:
    """Code with its barriers."""

    block: Block
    # What it may touch before its first barrier, and after its last.
    head: Accesses = _NOTHING
    tail: Accesses = _NOTHING
    # Whether every way through it has a barrier.
    always_waits: bool = False


def _runs_at_least_once(loop: Loop) -> bool:
    return isinstance(loop, For) and bool(constant_value(substituted(loop.test, {loop.counter: loop.start})))


class _Placer:
    def __init__(self, function: Block) -> None:
        self._function = function

    def block(self, block: Block) -> _Placed:
        done: list[Statement] = []
        head, pending, has_waited = _NOTHING, _NOTHING, False
        for statement in block:
            placed = self._statement(statement)
            if clashes(pending, placed.head):
                _append_barrier(done)
                pending, has_waited = _NOTHING, True
            done += placed.block
            head |= _NOTHING if has_waited else placed.head
            pending = placed.tail if placed.always_waits else pending | placed.tail
            has_waited |= placed.always_waits
        return _Placed(tuple(done), head, pending, has_waited)

    def _statement(self, statement: Statement) -> _Placed:
        if not statement.blocks or is_spread(statement) or is_for_first_thread(statement):
            touched = accesses(statement, self._function)
            return _Placed((statement,), touched, touched)
        tested = _NOTHING.union(*(accesses(Evaluate(each), self._function) for each in statement.expressions))
        if isinstance(statement, Loop):
            return self._loop(statement, tested)
        assert isinstance(statement, If)
        body, orelse = (self._after(tested, self.block(inner)) for inner in statement.blocks)
        branch = If(statement.test, body.block, orelse.block)
        return _Placed(
            (branch,), body.head | orelse.head, body.tail | orelse.tail, body.always_waits and orelse.always_waits
        )

    def _after(self, earlier: Accesses, placed: _Placed) -> _Placed:
        """Account for accesses that come right before a block, such as those of its condition."""
        if clashes(earlier, placed.head):
            return _Placed((_barrier(), *placed.block), earlier, placed.tail, always_waits=True)
        tail = placed.tail if placed.always_waits else placed.tail | earlier
        return replace(placed, head=earlier | placed.head, tail=tail)

    def _loop(self, loop: Loop, tested: Accesses) -> _Placed:
        body = self._after(tested, self.block(loop.body))
        if any(each.exits for each in loop.body):
            # An iteration may end anywhere, so the next one waits at its start.
            touched = tested.union(*(accesses(each, self._function) for each in loop.body))
            if clashes(touched, tested):
                raise UntranslatableError("a loop whose condition reads a tile, and which has a `break` or `continue`")
            start = (_barrier(),) if clashes(touched, body.head) else ()
            return _Placed((replace(loop, body=(*start, *body.block)),), tested if start else body.head, touched)
        if clashes(body.tail, body.head):
            _append_barrier(statements := list(body.block))
            body = _Placed(tuple(statements), body.head, always_waits=True)
        waits = body.always_waits and _runs_at_least_once(loop)
        return _Placed((replace(loop, body=body.block),), body.head, body.tail | tested, waits)


def _append_barrier(statements: list[Statement]) -> None:
    """Put a barrier right after the last code, and so before the comments on what comes next."""
    end = len(statements)
    while end and isinstance(last := statements[end - 1], Comment) and not last.is_trailing:
        end -= 1
    statements[end:end] = [_barrier(), Comment()]


def with_barriers(body: Block) -> Block:
    return _Placer(body).block(body).block
