"""Where values go: which ones a change reaches, and which ones must not change."""

import ast
from collections.abc import Iterable
from functools import lru_cache

from warpmill.derive.analysis.function import Function, analysed, bound_arguments
from warpmill.derive.analysis.types import Form, Numeric, is_float
from warpmill.derive.syntax.code import arguments, dotted, head

# Builtins that are defined for only some numbers.
_PARTIAL = frozenset(("sqrt", "log", "log2", "log10", "asin", "acos", "pow", "inverse", "cw_div", "div", "mod"))


def reached_by(function: Function, changed: ast.stmt) -> list[ast.stmt]:
    """A statement and those whose values may change with its own."""
    code, found = function.code, {changed: None}
    loops = [outer for outer in code.ancestors(changed) if isinstance(outer, ast.For | ast.While)]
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
    """The expressions on which a function's soundness rests.

    An index, a loop's bound or a test of integers rests on all that it is computed from. A divisor or the argument of
    a root rests on the scalars that it is computed from, which is where an author keeps it in range.
    """

    def __init__(self, function: Function) -> None:
        self._function, code = function, function.code
        self.expressions: set[ast.expr] = set()
        self.steering: set[str] = set()
        self.ranged: set[str] = set()
        for node in code.find(ast.AST, *function.node.body):
            self._seed(node)
        size = -1
        while size != len(self.steering) + len(self.ranged):
            size = len(self.steering) + len(self.ranged)
            for statement in reversed(code.statements):
                writes = function.effects(statement).writes
                if not self.steering.isdisjoint(writes):
                    self._steer(head(statement))
                elif not self.ranged.isdisjoint(writes):
                    self._range(head(statement))
            for comparison in code.find(ast.Compare, function.node):
                # What such a value is compared with is its limit.
                if not self.steering.isdisjoint(function.variables_in(comparison)):
                    self._steer([comparison])
        for node in code.find(ast.AST, *function.node.body):
            if isinstance(node, ast.If | ast.IfExp | ast.Assert | ast.Compare):
                self.expressions.update(code.find(ast.expr, getattr(node, "test", node)))

    def _seed(self, node: ast.AST) -> None:
        types = self._function.types
        match node:
            case ast.Subscript(slice=index) | ast.For(iter=index) | ast.While(test=index):
                self._steer([index])
            case ast.Compare(left=left) if not is_float(types.of(left)):
                self._steer([node])
            case ast.BinOp(op=ast.Div() | ast.FloorDiv() | ast.Mod() | ast.LShift() | ast.RShift(), right=right):
                self._range([right])
            case ast.AugAssign(op=ast.Div() | ast.FloorDiv() | ast.Mod(), value=operand):
                self._range([operand])
            case ast.BinOp(op=ast.Pow(), left=base):
                self._range([base])
            case ast.Call():
                self._seed_call(node)

    def _seed_call(self, call: ast.Call) -> None:
        scope, types = self._function.scope, self._function.types
        name = scope.builtin(call.func)
        for code in scope.callees(dotted(call.func), self._function.code):
            inner = fragility(analysed(code, scope))
            for parameter, argument in bound_arguments(code.function, call).items():
                self._steer([argument] * (parameter in inner.steering))
                self._range([argument] * (parameter in inner.ranged))
        if name in _PARTIAL:
            self._range(call.args)
        elif name.startswith("atomic_"):
            self._steer(call.args[1:-1])
        elif name == "static" or (name and types.of(call) is None):
            self._steer(each for each in arguments(call) if isinstance(types.of(each), Numeric))

    def _steer(self, roots: Iterable[ast.expr]) -> None:
        for root in roots:
            self.expressions.update(self._function.code.find(ast.expr, root))
            self.steering |= self._function.effects(root).reads

    def _range(self, roots: Iterable[ast.expr]) -> None:
        for node in roots:
            type_ = self._function.types.of(node)
            if isinstance(type_, Numeric) and type_.form is Form.VECTOR:
                continue
            self.expressions.add(node)
            if isinstance(node, ast.Name):
                self.ranged.add(node.id)
            self._range(child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))


@lru_cache(maxsize=128)
def fragility(function: Function) -> Fragility:
    return Fragility(function)
