"""The kinds of statement."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from warpmill.standalone.tree.nodes import (
    Block,
    Call,
    Expr,
    Statement,
    Variable,
    Variables,
    root_variable,
    writes_of,
)

OnExpression = Callable[[Expr], Expr]
OnBlock = Callable[[Block], Block]


@dataclass(frozen=True, eq=False)
class Assign(Statement):
    target: Expr
    value: Expr
    # The "+" of `+=`.
    operator: str = ""

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return self.target, self.value

    def mapped(self, on_expression: OnExpression, on_block: OnBlock) -> Statement:
        return replace(self, target=on_expression(self.target), value=on_expression(self.value))

    @property
    def defined(self) -> Variable | None:
        """The variable that is overwritten as a whole, if there is one."""
        return self.target if isinstance(self.target, Variable) and not self.operator else None

    @cached_property
    def reads(self) -> Variables:
        return self.value.reads if self.defined else self.value.reads | self.target.reads

    @cached_property
    def writes(self) -> Variables:
        root, by_calls = root_variable(self.target), self.value.writes | self.target.writes
        return by_calls | {root} if root else by_calls

    @cached_property
    def writes_memory(self) -> bool:
        return root_variable(self.target) is None or self.value.writes_memory or self.target.writes_memory


@dataclass(frozen=True, eq=False)
class Evaluate(Statement):
    value: Expr

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.value,)

    def mapped(self, on_expression: OnExpression, on_block: OnBlock) -> Statement:
        return Evaluate(on_expression(self.value))


@dataclass(frozen=True, eq=False)
class If(Statement):
    test: Expr
    body: Block
    orelse: Block = ()

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.test,)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.body, self.orelse

    def mapped(self, on_expression: OnExpression, on_block: OnBlock) -> Statement:
        return If(on_expression(self.test), on_block(self.body), on_block(self.orelse))


@dataclass(frozen=True, eq=False)
class Loop(Statement):
    test: Expr
    body: Block

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


class While(Loop):
    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.test,)

    def mapped(self, on_expression: OnExpression, on_block: OnBlock) -> Statement:
        return While(on_expression(self.test), on_block(self.body))


@dataclass(frozen=True, eq=False, kw_only=True)
class For(Loop):
    """`for (int counter = start; test; counter += step)`. Nothing else changes the counter, or sees it afterwards."""

    counter: Variable
    start: Expr
    step: Expr
    # A block's algorithms also multiply and divide by the step.
    operator: str = "+"

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return self.start, self.test, self.step

    def mapped(self, on_expression: OnExpression, on_block: OnBlock) -> Statement:
        counter, start, test, step = map(on_expression, (self.counter, *self.expressions))
        assert isinstance(counter, Variable)
        return For(test, on_block(self.body), counter=counter, start=start, step=step, operator=self.operator)

    @cached_property
    def reads(self) -> Variables:
        return frozenset().union(*(part.reads for part in self._parts)) - {self.counter}

    @cached_property
    def writes(self) -> Variables:
        return writes_of(self.body)


class Exit(Statement):
    """A statement that leaves its block."""


class Break(Exit):
    pass


class Continue(Exit):
    pass


@dataclass(frozen=True, eq=False)
class Return(Exit):
    value: Expr | None = None

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return () if self.value is None else (self.value,)

    def mapped(self, on_expression: OnExpression, on_block: OnBlock) -> Statement:
        return self if self.value is None else Return(on_expression(self.value), lines=self.lines)


@dataclass(frozen=True, eq=False)
class Comment(Statement):
    """A line of comment, or a blank line if it has no text."""

    text: str = ""
    # Whether it stands at the end of the line before.
    is_trailing: bool = False


def overwritten(statement: Statement) -> Variables:
    """Return the variables that a simple statement overwrites as a whole."""
    if not isinstance(statement, Assign | Evaluate):
        return frozenset()
    results = statement.value.results if isinstance(statement.value, Call) else frozenset()
    return results | {statement.defined} if isinstance(statement, Assign) and statement.defined else results


def code_of(block: Block) -> Block:
    return tuple(statement for statement in block if not isinstance(statement, Comment))


def always_exits(block: Block) -> bool:
    """Tell whether control never reaches the end of a block."""
    return any(
        isinstance(statement, Exit) or (isinstance(statement, If) and all(map(always_exits, statement.blocks)))
        for statement in block
    )


def exits_of(statement: Statement) -> list[Exit]:
    """List the exits that leave a statement, which those of its own loops do not."""
    if isinstance(statement, Exit):
        return [statement]
    inner = [found for block in statement.blocks for part in block for found in exits_of(part)]
    return [found for found in inner if isinstance(found, Return)] if isinstance(statement, Loop) else inner
