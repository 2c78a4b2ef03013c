"""Follow the data flow: which statements are needed, which a change reaches, and which values must not change."""

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from warpmill.derive.analysis.function import Function, analysed, bound_arguments
from warpmill.derive.analysis.types import Form, Numeric, is_float
from warpmill.derive.syntax.code import arguments, blocks, dotted, head, is_docstring

Live = frozenset[str]
# These marks are kept among the live variables. They say that a needed statement comes later in the function, or later
# in this iteration of the loop. A `return` or a `continue` is needed only if it skips such a statement.
_AHEAD, _IN_ITERATION = "<ahead>", "<in iteration>"
_MARKS = frozenset((_AHEAD, _IN_ITERATION))
# Builtins that are defined for only some numbers.
_PARTIAL = frozenset(("sqrt", "log", "log2", "log10", "asin", "acos", "pow", "inverse", "cw_div", "div", "mod"))


def _declared(name: str) -> str:
    """Make the mark for a variable that every branch ahead sets. It keeps the line that gives a first value."""
    return f"<declared {name}>"


@dataclass(frozen=True, kw_only=True)
class _Loop:
    after: Live
    next_iteration: Live
    is_needed: bool


class Liveness:
    """Finds the statements that the results need, and the variables that are live after each statement."""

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
        """Return the variables that are live before a statement, or None if the statement is not needed."""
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
    """Compute liveness, taking as a result everything that a caller can see."""

    def is_result(statement: ast.stmt) -> bool:
        effects = function.effects(statement)
        return effects.reports or effects.opaque or not effects.writes.isdisjoint(function.outputs)

    return Liveness(function, is_result)


def unneeded(function: Function, found: Liveness) -> list[ast.stmt]:
    return [each for each in function.code.statements if each not in found.needed and not is_docstring(each)]


def reached_by(function: Function, changed: ast.stmt) -> list[ast.stmt]:
    """List a statement and all those whose values may change if its value does."""
    code, found = function.code, {changed: None}
    loops = code.loops_around(changed)
    first = (loops[-1] if loops else changed).lineno
    names, size = set(function.effects(changed).writes), 0
    while size != len(found):
        size = len(found)
        for statement in code.statements:
            effects = function.effects(statement)
            if statement.lineno >= first and not names.isdisjoint(effects.reads):
                found[statement] = None
                names |= effects.writes
    return list(found)


class Fragility:
    """Finds the expressions that an edit must not change, or the kernel might go out of bounds, hang or give NaN.

    `controls` holds all that an index, a loop bound or a test of integers is computed from. `range_limited` holds the
    scalars that a divisor or a root's argument is computed from, since there the author keeps it in range.
    """

    def __init__(self, function: Function) -> None:
        self._function, code = function, function.code
        self.expressions: set[ast.expr] = set()
        self.controls: set[str] = set()
        self.range_limited: set[str] = set()
        for node in code.find(ast.AST, *function.node.body):
            self._seed(node)
        size = -1
        while size != len(self.controls) + len(self.range_limited):
            size = len(self.controls) + len(self.range_limited)
            for statement in reversed(code.statements):
                writes = function.effects(statement).writes
                if not self.controls.isdisjoint(writes):
                    self._mark_control(head(statement))
                elif not self.range_limited.isdisjoint(writes):
                    self._mark_range(head(statement))
            for comparison in code.find(ast.Compare, function.node):
                # Whatever a controlling value is compared with is its limit, so that controls too.
                if not self.controls.isdisjoint(function.variables_in(comparison)):
                    self._mark_control([comparison])
        for node in code.find(ast.AST, *function.node.body):
            if isinstance(node, ast.If | ast.IfExp | ast.Assert | ast.Compare):
                self.expressions.update(code.find(ast.expr, getattr(node, "test", node)))

    def _seed(self, node: ast.AST) -> None:
        """Mark the parts of one node that are fragile in themselves, such as its index or its divisor."""
        types = self._function.types
        match node:
            case ast.Subscript(slice=index) | ast.For(iter=index) | ast.While(test=index):
                self._mark_control([index])
            case ast.Compare(left=left) if not is_float(types.of(left)):
                self._mark_control([node])
            case ast.BinOp(op=ast.Div() | ast.FloorDiv() | ast.Mod() | ast.LShift() | ast.RShift(), right=right):
                self._mark_range([right])
            case ast.AugAssign(op=ast.Div() | ast.FloorDiv() | ast.Mod(), value=operand):
                self._mark_range([operand])
            case ast.BinOp(op=ast.Pow(), left=base):
                self._mark_range([base])
            case ast.Call():
                self._seed_call(node)

    def _seed_call(self, call: ast.Call) -> None:
        scope, types = self._function.scope, self._function.types
        name = scope.builtin(call.func)
        for code in scope.callees(dotted(call.func), self._function.code):
            inner = fragility(analysed(code, scope))
            for parameter, argument in bound_arguments(code.function, call).items():
                self._mark_control([argument] * (parameter in inner.controls))
                self._mark_range([argument] * (parameter in inner.range_limited))
        if name in _PARTIAL:
            self._mark_range(call.args)
        elif name.startswith("atomic_"):
            self._mark_control(call.args[1:-1])
        elif name == "static" or (name and types.of(call) is None):
            self._mark_control(each for each in arguments(call) if isinstance(types.of(each), Numeric))

    def _mark_control(self, roots: Iterable[ast.expr]) -> None:
        for root in roots:
            self.expressions.update(self._function.code.find(ast.expr, root))
            self.controls |= self._function.effects(root).reads

    def _mark_range(self, roots: Iterable[ast.expr]) -> None:
        for node in roots:
            type_ = self._function.types.of(node)
            if isinstance(type_, Numeric) and type_.form is Form.VECTOR:
                continue
            self.expressions.add(node)
            if isinstance(node, ast.Name):
                self.range_limited.add(node.id)
            self._mark_range(child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))


@lru_cache(maxsize=128)
def fragility(function: Function) -> Fragility:
    return Fragility(function)
