"""The state of a function while it is being built."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from warpmill.generate.builders.names import Names
from warpmill.generate.builders.program import ProgramBuilder
from warpmill.generate.builders.scope import Scope, Site
from warpmill.generate.policies.policy import HUGE_VALUE
from warpmill.generate.tree.nodes import (
    NONE,
    Assign,
    Branch,
    Comment,
    Do,
    Expr,
    For,
    Jump,
    Param,
    Statement,
    While,
)
from warpmill.generate.tree.types import REAL, UINT, Type

# Adds statements to a function within about so many lines. False if it does not apply there.
Move = Callable[["FunctionBuilder", int], bool]


class DeadEndError(Exception):
    """This attempt cannot give a sound kernel of the wanted size. The generator starts another."""


def _weight(type_: Type) -> float:
    """The IR spells out the type of every intermediate value, and a vector's is long."""
    return 1.0 if type_.components == 1 else 1.5


def _operations(expr: Expr | None) -> float:
    if expr is None or expr.form in ("name", "type"):
        return 0.0
    return _weight(expr.type) * (1 + (expr.form == "index")) + math.fsum(map(_operations, expr.args))


class FunctionBuilder:
    """One function. A helper's builder has a caller, from which it takes an argument whenever it needs an input."""

    def __init__(self, program: ProgramBuilder, caller: "FunctionBuilder | None" = None) -> None:
        self.program = program
        self.rng = program.rng
        self.caller = caller
        self.names = Names(program.names)
        self.scope: Scope = Scope(tested=caller.scope.tested if caller else NONE)
        # The weights of the types of its variables. The helpers of a tile kernel work on single cells.
        self.types = {REAL: 1.0} if caller and program.tile_shape else program.policy.values
        self.inputs: list[Param] = []
        self.outputs: list[Param] = []
        # What the caller passes for each input.
        self.arguments: list[Expr] = []
        # Leaves of the statement in hand, which it does not use twice.
        self.spent: set[str] = set()
        self.uniforms: list[Expr] = []
        # Arrays that may be read at any site, with the noun for one cell.
        self.arrays: dict[Param, str] = {}
        self.thread: Site = ()
        self.settings: Expr | None = None
        # One for each depth of nesting.
        self.loop_variables: list[str] = []

    def chance(self, name: str) -> bool:
        return self.rng.chance(self.program.policy.chances[name])

    def emit(self, statement: Statement) -> None:
        """Append a statement. Those in its blocks were emitted when they were built."""
        exprs: Sequence[Expr | None]
        match statement:
            case Assign(target, operator, value):
                exprs = (*target.args[1:], value) if target.form == "index" else (value,)
                self.program.operations += (
                    self.scope.trip_count * _weight(value.type) * (target.form != "name" or operator != "=")
                )
            case Do(only) | While(only, _):
                exprs = (only,)
            case Jump(_, result):
                exprs = (result,)
            case Comment():
                self.scope.body.append(statement)
                return
            case For(_, bounds, _):
                exprs = bounds
            case Branch(arms):
                exprs = [condition for condition, _ in arms]
                self.program.lines += len(arms) - 1
        for expr in exprs:
            self.consume(expr)
            self.program.operations += self.scope.trip_count * _operations(expr)
        self.program.lines += 1
        self.scope.body.append(statement)
        self.spent = set()

    def consume(self, expr: Expr | None) -> None:
        if expr is not None:
            if expr.interval.bound > HUGE_VALUE and expr.type is not UINT:
                raise DeadEndError
            for name in expr.reads:
                self.scope.unused.pop(name, None)

    def variable(self, name: str, like: Expr) -> Expr:
        return Expr("name", name, (), like.type, like.interval, frozenset((name,)), like.dependencies, like.sign_inputs)

    def expose(self, key: str, value: Expr) -> Expr:
        """Make a value readable, and owed to an output."""
        self.scope.values[key] = self.scope.unused[key] = value
        return value

    def bind(self, value: Expr, nouns: Sequence[str]) -> Expr:
        """Assign to a new variable that only the caller knows of."""
        variable = self.variable(self.names.fresh(nouns), value)
        self.emit(Assign(variable, "=", value))
        return variable

    def define(self, value: Expr, nouns: Sequence[str] = ()) -> Expr:
        """Assign to a new variable that any later statement may use, and some statement must."""
        variable = self.bind(value, [*nouns, *self.program.nouns(value.type, derived=True)])
        self.scope.mutable.append(variable.text)
        return self.expose(variable.text, variable)

    @contextmanager
    def block(self, trip_count: int | None = None, dynamic: bool = False) -> Iterator[list[Statement]]:
        """A nested block, or with `trip_count` a loop's body. It must use all its own variables."""
        outer = self.scope
        self.scope = outer.nested(trip_count, dynamic)
        yield self.scope.body
        if self.scope.unused:
            raise DeadEndError
        self.scope = outer
