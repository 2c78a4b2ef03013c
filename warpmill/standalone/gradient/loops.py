"""Reverse a loop, in the plainest way that is right.

- If the iterations' gradients only add up, the loop runs again in its own order, even a `while`.
- Otherwise it runs backward. If an iteration then needs a value that earlier ones left, a short loop of fixed length
  first records that value for each iteration. Any other loop computes it again from the start. That takes quadratic
  time, but a stack would have a size past which the gradient is wrong.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Protocol

from warpmill.standalone.gradient.additions import addition
from warpmill.standalone.gradient.exits import with_exits_last
from warpmill.standalone.gradient.replay import Replayer, Versions, new_version, written_in_order
from warpmill.standalone.gradient.sweep import Sweep
from warpmill.standalone.passes.liveness import Liveness
from warpmill.standalone.reading.library import library_call
from warpmill.standalone.tree.building import (
    bare,
    binary,
    cell,
    constant_value,
    counting,
    integer,
    negative,
    product_of_integers,
    sum_of_integers,
)
from warpmill.standalone.tree.nodes import (
    Block,
    Expr,
    Operation,
    Statement,
    Variable,
    Variables,
    walk,
    writes_of,
)
from warpmill.standalone.tree.rewriting import map_blocks, map_exits, renamed, substituted
from warpmill.standalone.tree.statements import Assign, Break, Comment, Continue, For, If, Loop
from warpmill.standalone.tree.storage import accesses_in
from warpmill.standalone.tree.types import BOOL, INT, Buffer, Struct, Tensor

_MOST_RECORDED = 64


class Reverser(Protocol):
    sweep: Sweep
    replayer: Replayer
    stopped: Variable | None

    def round_trip(self, block: Block, versions: Versions) -> Versions: ...


def with_records(statement: Statement) -> tuple[Statement, Versions]:
    """Let a short loop of fixed length record, as it is replayed, the values that each iteration starts from.

    Also return each variable's record. Those that the gradient does not read are dead code.
    """
    if not (isinstance(statement, For) and isinstance(statement.test, Operation) and statement.test.operator == "<"):
        return statement, {}
    start, stop = (constant_value(bound) for bound in (statement.start, statement.test.args[1]))
    if start is None or stop is None or not 0 < stop - start <= _MOST_RECORDED:
        return statement, {}
    if statement.step != integer(1) or _breaks(statement):
        return statement, {}
    records = _records([each for each in written_in_order(statement) if each in statement.reads], int(stop - start))
    noted = (Assign(cell(record, _slot(statement.counter, statement.start)), each) for each, record in records.items())
    return replace(statement, body=(*noted, *statement.body)), records


def _breaks(loop: Loop) -> bool:
    return any(isinstance(found, Break) for each in loop.body for found in each.exits)


def _records(variables: Iterable[Variable], length: int) -> dict[Variable, Variable]:
    return {
        each: Variable(Buffer(each.type, length), name=f"{each.name}_at")
        for each in variables
        if isinstance(each.type, Tensor | Struct)
    }


def _slot(position: Expr, first: Expr) -> Expr:
    return position if first == integer(0) else sum_of_integers(position, negative(first))


def reverse_loop(reverser: Reverser, loop: Loop, before: Versions, recorded: Versions) -> None:
    """`recorded` are the records that the loop's replay has made."""
    sweep, outer_flag = reverser.sweep, reverser.stopped
    # The versions that hold each variable at the start of an iteration.
    state = {variable: new_version(variable) for variable in written_in_order(loop)}
    counters = {loop.counter: Variable(INT, name=loop.counter.name)} if isinstance(loop, For) else {}
    versions, body = {**before, **state, **counters}, with_exits_last(loop.body)
    stopped = reverser.stopped = Variable(BOOL, name="stopped")

    entered, carried = set(sweep.seeded), set(sweep.seeded)
    while True:
        sweep.seeded = set(carried)
        with sweep.nested() as code:
            after = reverser.round_trip(body, versions)
        if sweep.seeded <= carried:
            break
        carried |= sweep.seeded
    code += sweep.cleared(carried - sweep.seeded)
    sweep.seeded, reverser.stopped = carried, outer_flag
    sweep.emit(*sweep.cleared(carried - entered))

    gradients = frozenset(sweep.adjoints[variable] for variable in carried)
    pruned, live = Liveness(lambda _: True).run(tuple(code), gradients)
    changes_what_it_carries = any(sweep.adjoints[each] in writes_of(pruned) for each in carried & _carried_by(loop))
    if not changes_what_it_carries and _only_adds_to_memory(loop, pruned):
        advance = [Assign(state[variable], after[variable]) for variable in state]
        (again,) = renamed([replace(loop, body=())], versions)
        assert isinstance(again, Loop)
        sweep.emit_as_is([*_copies(state, before), replace(again, body=_with_breaks(code, advance, stopped))])
    else:
        needed = {variable: version for variable, version in state.items() if version in live}
        sweep.emit_as_is(_Backward(reverser.replayer, loop, before).code(tuple(code), needed, counters, recorded))


def _copies(state: Versions, before: Versions) -> list[Statement]:
    return [Assign(version, before[variable]) for variable, version in state.items() if variable in before]


def _only_adds_to_memory(loop: Loop, reverse: Block) -> bool:
    """Tell whether the order of the iterations makes no difference to the gradients in memory."""
    if not loop.writes_memory:
        return True
    writers = (each for each in walk(reverse) if each.writes_memory and not each.blocks)
    touched = accesses_in((loop,))
    only_adds = all(map(addition, writers))
    return only_adds and touched.read.isdisjoint(touched.written)


def _carried_by(loop: Loop) -> Variables:
    """Return what one iteration may leave to another. That is not a result which only the last one sets."""

    def set_on_the_way(block: Block) -> Variables:
        if block and isinstance(block[-1], Break) and not any(each.exits for each in block[:-1]):
            return frozenset()
        inner = (set_on_the_way(side) for each in block if isinstance(each, If) for side in each.blocks)
        return writes_of(each for each in block if not isinstance(each, If)).union(*inner)

    return set_on_the_way(loop.body) | (loop.writes & loop.reads)


def _with_breaks(code: list[Statement], advance: list[Assign], stopped: Variable) -> Block:
    """Break at the end of the block that sets the flag, if nothing follows that, and else at the iteration's end."""

    def at_the_end(block: Block) -> Block:
        others = [each for each in block if not (isinstance(each, Assign) and each.target is stopped)]
        match block:
            case _ if len(others) < len(block):
                return (*others, Break())
            case (*rest, If() as branch):
                return (*rest, map_blocks(branch, at_the_end))
        return block

    body = at_the_end(tuple(code))
    if stopped in writes_of(body):
        body = (Assign(stopped, bare(False)), *body, If(stopped, (Break(),)))
    return (*body, *advance)


class _Backward:
    """Builds the loop that goes through another's iterations last first. Those are numbered by a *position*."""

    def __init__(self, replayer: Replayer, loop: Loop, before: Versions) -> None:
        self._replayer, self._loop, self._before = replayer, loop, before
        self._breaks = _breaks(loop)
        self._range = self._bounds()
        # If the loop counts up by one, its own counter is the position.
        self._is_plain = self._range is not None and self._range[2] == integer(1) and not self._breaks

    def _bounds(self) -> tuple[Expr, Expr, Expr] | None:
        loop = self._loop
        if not (isinstance(loop, For) and isinstance(loop.test, Operation) and loop.test.operator in ("<", ">", ">=")):
            return None
        stop = sum_of_integers(loop.test.args[1], integer(-1 if loop.test.operator == ">=" else 0))
        start, stop, step = (substituted(bound, self._before) for bound in (loop.start, stop, loop.step))
        return start, stop, step

    def _most_iterations(self) -> int | None:
        numbers = [int(number) for bound in self._range or () if (number := constant_value(bound)) is not None]
        return len(range(*numbers)) if len(numbers) == 3 else None

    def _count(self) -> Expr | None:
        """Return the number of iterations, if it is known without running them."""
        if self._range is None or self._breaks:
            return None
        (start, stop, step), known = self._range, self._most_iterations()
        if known is not None:
            return integer(known)
        return binary("-", start, stop) if step == integer(-1) else library_call("range_length", start, stop, step)

    def _counter_at(self, position: Expr) -> Expr:
        assert isinstance(self._loop, For)
        start, step = (substituted(bound, self._before) for bound in (self._loop.start, self._loop.step))
        if self._is_plain:
            return position
        return (
            binary("-", start, position)
            if step == integer(-1)
            else sum_of_integers(start, product_of_integers(position, step))
        )

    def code(self, reverse: Block, needed: Versions, counters: Versions, recorded: Versions) -> list[Statement]:
        """`needed` are the versions that `reverse` starts from, and `counters` has that of the loop's counter."""
        position = next(iter(counters.values())) if self._is_plain else Variable(INT, name="step")
        most = self._most_iterations()
        can_record = all(isinstance(variable.type, Tensor | Struct) for variable in needed)
        records = _records(needed, most) if most and most <= _MOST_RECORDED and can_record else {}
        count, first_run = Variable(INT, name="steps"), list[Statement]()
        if self._is_plain and self._range:
            first, end = self._range[:2]
        else:
            first, end = integer(0), self._count() or count
        if records and records.keys() <= recorded.keys():
            records = {each: recorded[each] for each in records}
        elif records or end is count:
            first_run = self._run_once(records, first, count)
        if records:
            slot = _slot(position, first)
            restore: list[Statement] = [Assign(needed[each], cell(record, slot)) for each, record in records.items()]
        else:
            restore = self._recompute(needed, first, position)
        own = [Assign(counter, self._counter_at(position)) for counter in counters.values() if counter is not position]
        last, body = sum_of_integers(end, integer(-1)), (*own, *restore, *reverse)
        return [*first_run, For(binary(">=", position, first), body, counter=position, start=last, step=integer(-1))]

    def _fresh_state(self, own: Versions) -> dict[Variable, Variable]:
        return {variable: own.get(variable) or new_version(variable) for variable in written_in_order(self._loop)}

    def _run_once(self, records: Versions, first: Expr, count: Variable) -> list[Statement]:
        """Run the loop to count its iterations, and to record the values at the start of each."""
        loop, state = self._loop, self._fresh_state({})
        slot: Expr = count
        if self._is_plain and isinstance(loop, For):
            slot = _slot(loop.counter, first)
        noted = [Assign(cell(record, slot), variable) for variable, record in records.items()]
        body = (*noted, Assign(count, integer(1), "+"), *self._replayer.without_stores(loop.body))
        again = renamed([replace(loop, body=body)], {**self._before, **state})
        return [*_copies(state, self._before), Assign(count, integer(0)), *again]

    def _recompute(self, needed: Versions, first: Expr, position: Variable) -> list[Statement]:
        """Run the iterations before this one again."""
        if not needed:
            return []
        loop, state = self._loop, self._fresh_state(needed)
        earlier = Variable(INT, name=f"earlier_{position.name}")
        versions: dict[Variable, Expr] = {**self._before, **state}
        if isinstance(loop, For):
            versions[loop.counter] = self._counter_at(earlier)
        # None of those iterations took the `break`.
        body = renamed(self._replayer.without_stores(map_exits(loop.body, lambda _: [Continue()])), versions)
        names = " and ".join(dict.fromkeys(variable.name for variable in needed))
        note = Comment(f"Recompute {names} for the start of this iteration.")
        return [note, *_copies(state, self._before), counting(earlier, first, position, body)]
