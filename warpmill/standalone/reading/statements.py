"""Read a function's statements."""

import ast
from collections.abc import Sequence

from warpmill.reference.language.meanings import last_name
from warpmill.standalone.errors import NoFunctionError, UntranslatableError
from warpmill.standalone.passes.inlining import spoils
from warpmill.standalone.reading.assignments import assign, assigned_names, bind, update
from warpmill.standalone.reading.operators import condition
from warpmill.standalone.reading.scope import NOTHING, Group, Scope, Value, expression, parts_of
from warpmill.standalone.tree.building import (
    bare,
    binary,
    choice,
    constant_value,
    converted,
    integer,
    logical_not,
    negative,
    product_of_integers,
    sum_of_integers,
)
from warpmill.standalone.tree.nodes import Block, Expr, Passing, Variable
from warpmill.standalone.tree.sources import note_source
from warpmill.standalone.tree.statements import (
    Assign,
    Break,
    Continue,
    Evaluate,
    For,
    If,
    Return,
    While,
    always_exits,
)
from warpmill.standalone.tree.types import INT, VOID, Type, tensor

_MOST_UNROLLED = 64


class Body:
    """Reads the body of one function, and finds out what it returns."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.result: Type = VOID
        # The parameters that take its results, if it returns a tuple.
        self.results: tuple[Variable, ...] = ()
        # One such tuple, which shows how they are nested.
        self.nesting = Group(())

    def block(self, nodes: Sequence[ast.stmt]) -> Block:
        with self._scope.nested() as statements:
            for node in nodes:
                before, after = self._scope.source.comments_around(node)
                self._scope.emit(*before)
                start = len(statements)
                self._statement(node)
                note_source(statements[start:], None if self._scope.source.is_library else node.lineno)
                if len(statements) > start:
                    self._scope.emit(*after)
                if always_exits(tuple(statements[start:])):
                    break
        return tuple(statements)

    def _statement(self, node: ast.stmt) -> None:
        scope = self._scope
        match node:
            case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
                assign(scope, target, scope.value(value))
            case ast.AugAssign():
                update(scope, node)
            case ast.If():
                self._branch(node)
            case ast.For(target=ast.Name(id=name), orelse=[]):
                self._for(node, name)
            case ast.While(orelse=[]):
                self._while(node)
            case ast.Expr(value=ast.Constant()) | ast.Pass():
                pass
            case ast.Expr(value=value) | ast.Assert(test=value):
                self._for_its_effects(value, is_optional=isinstance(node, ast.Assert))
            case ast.Return(value=result):
                self._return(None if result is None else scope.value(result))
            case ast.Break():
                scope.emit(Break())
            case ast.Continue():
                scope.emit(Continue())
            case _:
                raise UntranslatableError(f"this form of Python's {type(node).__name__}")

    def _for_its_effects(self, node: ast.expr, is_optional: bool) -> None:
        """An assert is compiled out in Warp too, so it does not matter if it cannot be read."""
        try:
            with self._scope.nested() as steps:
                value = self._scope.value(node)
        except UntranslatableError:
            if not is_optional:
                raise
            return
        if steps and isinstance(last := steps[-1], Assign) and last.defined is value:
            steps[-1] = Evaluate(last.value)
        self._scope.emit(*steps)

    def _return(self, value: Value | None) -> None:
        if isinstance(value, Group) and _has_only_values(value):
            parts, self.nesting = parts_of(value), value
            self.results = self.results or tuple(map(_result_parameter, range(len(parts)), parts))
            self._scope.emit(*map(Assign, self.results, parts), Return())
        elif isinstance(value, Expr):
            self.result = value.type if self.result == VOID else self.result
            self._scope.emit(Return(value if value.type == self.result else converted(value, tensor(self.result))))
        elif value in (None, NOTHING):
            self._scope.emit(Return())
        else:
            raise NoFunctionError("a helper that returns an array or a function")

    def _branch(self, node: ast.If) -> None:
        scope = self._scope
        test = condition(scope.value(node.test))
        if (known := constant_value(test)) is not None:
            # Warp does not even look at the other branch, which may therefore make no sense.
            scope.emit(*self.block(node.body if known else node.orelse))
            return
        earlier = dict(scope.bindings)
        body, if_true = self.block(node.body), scope.bindings
        scope.bindings = if_true | earlier
        orelse = self.block(node.orelse)
        scope.bindings |= if_true if always_exits(orelse) else {}
        scope.emit(If(test, body, orelse))

    def _while(self, node: ast.While) -> None:
        self._forget_literals(node)
        with self._scope.nested() as steps:
            test = condition(self._scope.value(node.test))
        body = self.block(node.body)
        self._scope.emit(
            While(bare(True), (*steps, If(logical_not(test), (Break(),)), *body)) if steps else While(test, body)
        )

    def _forget_literals(self, loop: ast.stmt) -> None:
        stored = set(assigned_names(loop))
        self._scope.literals = {own: value for own, value in self._scope.literals.items() if own.name not in stored}

    def _range(self, node: ast.expr) -> tuple[Expr, Expr, Expr]:
        """Return the start, the stop and the step of what a loop goes through."""
        scope = self._scope
        if not isinstance(node, ast.Call) or last_name(node) not in ("range", "reversed"):
            # If it is a query of geometry, this gives the better reason.
            scope.value(node)
            raise UntranslatableError("a loop over what is no range")
        if last_name(node) == "range":
            given = [converted(expression(value), INT) for value in scope.values(node.args)]
            start, stop, step = given if len(given) == 3 else [integer(0), *given, integer(1)][-3:]
            return start, stop, step
        start, stop, step = self._range(node.args[0])
        if constant_value(step) in (1, -1):
            return sum_of_integers(stop, negative(step)), sum_of_integers(start, negative(step)), negative(step)
        count = expression(scope.builtin("range_length", start, stop, step))
        last = sum_of_integers(start, product_of_integers(sum_of_integers(count, integer(-1)), step))
        return last, binary("-", start, step), negative(step)

    def _for(self, node: ast.For, name: str) -> None:
        """Keep a loop rolled, unless its body needs the counter to be a constant."""
        scope, bounds = self._scope, self._range(node.iter)
        self._forget_literals(node)
        earlier, counter = dict(scope.bindings), Variable(INT, name=name)
        try:
            with scope.nested() as start:
                bind(scope, name, counter)
            body = (*start, *self.block(node.body))
        except UntranslatableError:
            numbers = [constant_value(bound) for bound in bounds]
            if not all(isinstance(number, int) for number in numbers):
                raise
            scope.bindings = earlier
            self._unrolled(node, name, range(*map(scope.whole_number, bounds)))
            return
        scope.emit(self._rolled(counter, *bounds, body))

    def _rolled(self, counter: Variable, start: Expr, stop: Expr, step: Expr, body: Block) -> For:
        def fixed(bound: Expr, name: str) -> Expr:
            """Python evaluates a range once, where C would do so in every iteration."""
            return self._scope.named(bound, name) if any(spoils(each, bound) for each in body) else bound

        stop, step = fixed(stop, f"{counter.name}_end"), fixed(step, f"{counter.name}_step")
        below, above, direction = binary("<", counter, stop), binary(">", counter, stop), constant_value(step)
        if direction is None:
            test = choice(binary(">", step, integer(0)), below, binary("&&", binary("<", step, integer(0)), above))
        elif direction < 0 and len((last := sum_of_integers(stop, integer(1))).nodes) <= len(stop.nodes):
            test = binary(">=", counter, last)
        else:
            test = above if direction < 0 else below
        return For(test, body, counter=counter, start=start, step=step)

    def _unrolled(self, node: ast.For, name: str, indices: range) -> None:
        if len(indices) > _MOST_UNROLLED:
            raise UntranslatableError(f"a loop that must be unrolled more than {_MOST_UNROLLED} times")
        for index in indices:
            self._scope.bindings[name] = bare(index)
            body = self.block(node.body)
            if any(not isinstance(found, Return) for statement in body for found in statement.exits):
                raise UntranslatableError("a `break` or `continue` in a loop that must be unrolled")
            self._scope.emit(*body)


def _has_only_values(value: Value) -> bool:
    return all(map(_has_only_values, value.items)) if isinstance(value, Group) else isinstance(value, Expr)


def _result_parameter(position: int, value: Expr) -> Variable:
    return Variable(value.type, name=f"result{position}", passing=Passing.RESULT)
