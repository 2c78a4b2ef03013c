"""Liveness: which variables hold a value that is still to be read. And the removal of code whose results are not."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from warpmill.standalone.tree.nodes import NONE, Block, Call, Passing, Statement, Variable, Variables
from warpmill.standalone.tree.statements import (
    Assign,
    Break,
    Comment,
    Continue,
    Evaluate,
    For,
    If,
    Loop,
    Return,
    code_of,
)


def seen_by_caller(params: tuple[Variable, ...]) -> Variables:
    return frozenset(param for param in params if param.passing is not Passing.VALUE)


class _Exits(NamedTuple):
    """The variables that are live where each kind of exit leads."""

    at_return: Variables
    at_break: Variables = NONE
    at_continue: Variables = NONE


@dataclass
class Liveness:
    """Goes through a function's body backward. It drops the statements that only set variables which may be removed."""

    may_remove: Callable[[Variable], bool] = lambda _: False
    # The live variables around each statement that was given. A statement must occur only once in the body.
    before: dict[Statement, Variables] = field(default_factory=dict)
    after: dict[Statement, Variables] = field(default_factory=dict)
    # Those that are live where any exit leads.
    at_exits: Variables = NONE

    def run(self, body: Block, at_end: Variables) -> tuple[Block, Variables]:
        """Return what is left of the body, and the variables that are live at its start."""
        return self._block(body, at_end, _Exits(at_end))

    def _block(self, block: Block, live: Variables, exits: _Exits) -> tuple[Block, Variables]:
        kept: list[Statement] = []
        before, after = self.before, self.after
        for statement in reversed(block):
            after[statement] = after[statement] | live if statement in after else live
            if statement.writes_memory or not live.isdisjoint(statement.writes) or not self._may_go(statement):
                new, live = self._statement(statement, live, exits)
                if new:
                    kept.append(new)
            before[statement] = before[statement] | live if statement in before else live
        return tuple(reversed(kept)), live

    def _may_go(self, statement: Statement) -> bool:
        """Tell whether a statement can be dropped, given that nothing reads what it writes."""
        return not (statement.exits or isinstance(statement, Comment)) and all(map(self.may_remove, statement.writes))

    def _statement(self, statement: Statement, live: Variables, exits: _Exits) -> tuple[Statement | None, Variables]:
        match statement:
            case Assign() if isinstance(statement.value, Call) and self._is_needless(statement.defined, live):
                # Only its effects are needed, as when a random number is drawn to advance the state.
                return Evaluate(statement.value), live | statement.reads
            case Assign() | Evaluate():
                return statement, (live - statement.overwrites) | statement.reads
            case If():
                return self._branch(statement, live, exits)
            case Loop():
                return self._loop(statement, live, exits)
            case Return():
                self.at_exits |= exits.at_return
                return statement, exits.at_return | statement.reads
            case Break():
                self.at_exits |= exits.at_break
                return statement, exits.at_break
            case Continue():
                self.at_exits |= exits.at_continue
                return statement, exits.at_continue
        return statement, live

    def _is_needless(self, variable: Variable | None, live: Variables) -> bool:
        return variable is not None and variable not in live and self.may_remove(variable)

    def _branch(self, branch: If, after: Variables, exits: _Exits) -> tuple[Statement | None, Variables]:
        body, if_true = self._block(branch.body, after, exits)
        orelse, if_false = self._block(branch.orelse, after, exits)
        if not (code_of(body) or code_of(orelse) or branch.test.has_effects):
            return None, after
        new = branch if (body, orelse) == branch.blocks else branch.with_blocks(body, orelse)
        return new, if_true | if_false | branch.test.reads

    def _loop(self, loop: Loop, after: Variables, exits: _Exits) -> tuple[Statement | None, Variables]:
        live = after | loop.test.reads | (loop.step.reads if isinstance(loop, For) else NONE)
        while True:
            body, at_start = self._block(loop.body, live, _Exits(exits.at_return, at_break=after, at_continue=live))
            if at_start <= live:
                break
            live |= at_start
        if not code_of(body):
            return None, after
        new = loop if body == loop.body else loop.with_blocks(body)
        return new, (live - {loop.counter}) | loop.start.reads if isinstance(loop, For) else live


def without_dead_code(body: Block, params: tuple[Variable, ...], may_remove: Callable[[Variable], bool]) -> Block:
    return Liveness(may_remove).run(body, seen_by_caller(params))[0]


def liveness_of(body: Block, params: tuple[Variable, ...]) -> Liveness:
    liveness = Liveness()
    liveness.run(body, seen_by_caller(params))
    return liveness
