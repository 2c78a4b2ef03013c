"""Liveness: which variables hold a value that is still to be read. And the removal of code whose results are not."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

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
    exits_of,
    overwritten,
)


def seen_by_caller(params: tuple[Variable, ...]) -> Variables:
    return frozenset(param for param in params if param.passing is not Passing.VALUE)


@dataclass(frozen=True)
class _Exits:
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
        for statement in reversed(block):
            self.after[statement] = self.after.get(statement, NONE) | live
            if not self._is_dead(statement, live):
                new, live = self._statement(statement, live, exits)
                kept += [new] if new else []
            self.before[statement] = self.before.get(statement, NONE) | live
        return tuple(reversed(kept)), live

    def _is_dead(self, statement: Statement, live: Variables) -> bool:
        if isinstance(statement, Comment) or not live.isdisjoint(statement.writes) or statement.writes_memory:
            return False
        return all(map(self.may_remove, statement.writes)) and not exits_of(statement)

    def _statement(self, statement: Statement, live: Variables, exits: _Exits) -> tuple[Statement | None, Variables]:
        match statement:
            case Assign(Variable() as target, Call() as call, "") if target not in live and self.may_remove(target):
                # Only its effects are needed, as when a random number is drawn to advance the state.
                return Evaluate(call), live | call.reads
            case Assign() | Evaluate():
                return statement, (live - overwritten(statement)) | statement.reads
            case Return():
                self.at_exits |= exits.at_return
                return statement, exits.at_return | statement.reads
            case Break():
                self.at_exits |= exits.at_break
                return statement, exits.at_break
            case Continue():
                self.at_exits |= exits.at_continue
                return statement, exits.at_continue
            case If(test=test):
                (body, if_true), (orelse, if_false) = (self._block(block, live, exits) for block in statement.blocks)
                if not (code_of(body) or code_of(orelse) or test.has_effects):
                    return None, live
                return If(test, body, orelse), if_true | if_false | test.reads
            case Loop():
                return self._loop(statement, live, exits)
        return statement, live

    def _loop(self, loop: Loop, after: Variables, exits: _Exits) -> tuple[Statement | None, Variables]:
        live = after | loop.test.reads | (loop.step.reads if isinstance(loop, For) else NONE)
        while True:
            body, at_start = self._block(loop.body, live, replace(exits, at_break=after, at_continue=live))
            if at_start <= live:
                break
            live |= at_start
        if not code_of(body):
            return None, after
        return replace(loop, body=body), (live - {loop.counter}) | loop.start.reads if isinstance(loop, For) else live


def without_dead_code(body: Block, params: tuple[Variable, ...], may_remove: Callable[[Variable], bool]) -> Block:
    return Liveness(may_remove).run(body, seen_by_caller(params))[0]


def liveness_of(body: Block, params: tuple[Variable, ...]) -> Liveness:
    liveness = Liveness()
    liveness.run(body, seen_by_caller(params))
    return liveness
