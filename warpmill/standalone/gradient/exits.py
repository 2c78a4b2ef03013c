"""Restructure `return`, `break` and `continue`, so that a block can be gone through backward."""

from dataclasses import replace

from warpmill.standalone.tree.building import bare, zero
from warpmill.standalone.tree.nodes import Block, Statement, Variable, walk
from warpmill.standalone.tree.rewriting import map_exits, map_statements
from warpmill.standalone.tree.statements import Assign, Break, Continue, Exit, If, Loop, Return, always_exits
from warpmill.standalone.tree.types import BOOL

_FLAG_NAMES = {Return: "returned", Break: "stopped", Continue: "skipped"}
# Code of up to this many statements is written in two branches rather than put behind a flag.
_WORTH_REPEATING = 2


class _Flags:
    """Variables that record which exit was taken, so that it can be taken later."""

    def __init__(self) -> None:
        self._flags: dict[type[Exit], Variable] = {}
        self._result: Variable | None = None

    def record(self, found: Exit) -> list[Statement]:
        flag = self._flags.setdefault(type(found), Variable(BOOL, name=_FLAG_NAMES[type(found)]))
        if not (isinstance(found, Return) and found.value):
            return [Assign(flag, bare(True))]
        self._result = self._result or Variable(found.value.type, name="result")
        return [Assign(self._result, found.value), Assign(flag, bare(True))]

    def around(self, *statements: Statement) -> Block:
        """Clear the flags before the statements, and take the recorded exit after them."""
        cleared = (
            Assign(variable, zero(variable.type)) for variable in (*self._flags.values(), self._result) if variable
        )
        exits = (If(flag, (Return(self._result) if kind is Return else kind(),)) for kind, flag in self._flags.items())
        return (*cleared, *statements, *exits)


def without_returns_in_loops(body: Block) -> Block:
    """Turn each `return` in a loop into a `break`, and a `return` after the loop."""

    def changed(statement: Statement) -> Block:
        if not (isinstance(statement, Loop) and statement.exits):
            return (statement,)
        flags = _Flags()
        inner = map_exits(
            statement.body, lambda found: [*flags.record(found), Break()] if isinstance(found, Return) else [found]
        )
        return flags.around(replace(statement, body=inner))

    return map_statements(body, changed)


def _ways_through(block: Block) -> int:
    """Count the places that the code after a block would have to be copied to."""
    if always_exits(block):
        return 0
    leaving = (statement for statement in block if statement.exits)
    return max((sum(map(_ways_through, statement.blocks)) for statement in leaving), default=1)


def with_exits_last(block: Block) -> Block:
    """Move the code that follows a branch with an exit into its other side, so that no exit skips anything."""
    for position, statement in enumerate(block):
        if not statement.exits:
            continue
        before, rest = block[:position], block[position + 1 :]
        if not isinstance(statement, If):
            return (*before, statement)
        if _ways_through((statement,)) > 1 and len(list(walk(rest))) > _WORTH_REPEATING:
            flags = _Flags()
            recording = map_exits(with_exits_last((statement,)), flags.record)
            return (*before, *with_exits_last((*flags.around(*recording), *rest)))
        return (*before, If(statement.test, *(with_exits_last((*side, *rest)) for side in statement.blocks)))
    return block
