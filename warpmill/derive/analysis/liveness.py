"""Which statements some results need, and which variables are still to be read after each."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from warpmill.derive.analysis.function import Function
from warpmill.derive.syntax.code import blocks, is_docstring

Live = frozenset[str]
# Marks among the live variables: a needed statement is still to come; and one is, in this iteration of the loop.
# A jump is needed only if it skips one.
_AHEAD, _IN_ITERATION = "<ahead>", "<in iteration>"
_MARKS = frozenset((_AHEAD, _IN_ITERATION))


def _declared(name: str) -> str:
    """The mark of a variable that every branch ahead sets. Authors give it a neutral value first, and that stays."""
    return f"<declared {name}>"


@dataclass(frozen=True, kw_only=True)
class _Loop:
    after: Live
    next_iteration: Live
    is_needed: bool


class Liveness:
    def __init__(self, function: Function, is_result: Callable[[ast.stmt], bool]) -> None:
        self._function, self._is_result = function, is_result
        self.needed: set[ast.stmt] = set()
        self.after: dict[ast.stmt, Live] = {}
        self._block(function.node.body, frozenset(), None)

    def _block(self, block: Sequence[ast.stmt], live: Live, loop: _Loop | None) -> Live:
        for statement in reversed(block):
            self.after[statement] = live
            before = self._statement(statement, live, loop)
            if before is not None:
                self.needed.add(statement)
                live = before | _MARKS
        return live

    def _holds_needed(self, statement: ast.stmt) -> bool:
        return any(inner in self.needed for block in blocks(statement) for inner in block)

    def _statement(self, statement: ast.stmt, live: Live, loop: _Loop | None) -> Live | None:
        """What is live before it, or None if it is not needed."""
        effects = self._function.effects(statement)
        is_needed = self._is_result(statement) or not live.isdisjoint(effects.writes)
        match statement:
            case ast.Return(value=value):
                return effects.reads if value or _AHEAD in live else None
            case ast.Break():
                return loop.after if loop and loop.is_needed else None
            case ast.Continue():
                return loop.next_iteration if loop and _IN_ITERATION in live else None
            case ast.If(body=body, orelse=orelse):
                before = self._block(body, live, loop) | self._block(orelse, live, loop) | effects.reads
                declared = {_declared(name) for name in live - before}
                return before | declared if is_needed or self._holds_needed(statement) else None
            case ast.For() | ast.While():
                return self._loop(statement, live)
        is_declaration = not effects.reads and any(_declared(name) in live for name in effects.binds)
        if not (is_needed or is_declaration):
            return None
        return live.difference(effects.binds, map(_declared, effects.binds)) | effects.reads

    def _loop(self, statement: ast.For | ast.While, after: Live) -> Live | None:
        effects, top = self._function.effects(statement), after - {_IN_ITERATION}
        is_needed = self._is_result(statement) or not after.isdisjoint(effects.writes)
        while True:
            inner = self._block(statement.body, top, _Loop(after=after, next_iteration=top, is_needed=is_needed))
            if not (is_needed or self._holds_needed(statement)):
                return None
            wider = (top | (inner - effects.binds) | effects.reads | {_AHEAD}) - {_IN_ITERATION}
            if is_needed and wider == top:
                return top
            top, is_needed = wider, True


def liveness(function: Function) -> Liveness:
    """With everything that a caller can see as a result."""

    def is_result(statement: ast.stmt) -> bool:
        effects = function.effects(statement)
        return effects.reports or effects.opaque or not effects.writes.isdisjoint(function.outputs)

    return Liveness(function, is_result)


def unneeded(function: Function, found: Liveness) -> list[ast.stmt]:
    return [each for each in function.code.statements if each not in found.needed and not is_docstring(each)]
