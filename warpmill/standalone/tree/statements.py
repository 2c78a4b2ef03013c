"""The kinds of statement."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import is_

from warpmill.standalone.tree.nodes import (
    NONE,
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


def _joined(few: Variables, more: Variables) -> Variables:
    """Join two sets. The first is mostly empty, and then no new one is made."""
    return few | more if few else more


def _results(value: Expr) -> Variables:
    return value.results if isinstance(value, Call) else NONE


@dataclass(eq=False)
class Assign(Statement):
    target: Expr
    value: Expr
    # The "+" of `+=`.
    operator: str = ""

    def __post_init__(self) -> None:
        self._consist_of((self.target, self.value))
        # The variable that is overwritten as a whole, if there is one.
        self.defined = self.target if isinstance(self.target, Variable) and not self.operator else None
        self.overwrites = _results(self.value)
        if self.defined:
            self.reads, self.overwrites = self.value.reads, _joined(self.overwrites, self.defined.variables)
        if root := root_variable(self.target):
            self.writes = _joined(self.writes, root.variables)
        else:
            self.writes_memory = True

    def mapped(self, on_expression: OnExpression, on_block: OnBlock) -> Statement:
        target, value = on_expression(self.target), on_expression(self.value)
        is_same = target is self.target and value is self.value
        return self if is_same else Assign(target, value, self.operator).in_place_of(self)


@dataclass(eq=False)
class Evaluate(Statement):
    value: Expr

    def __post_init__(self) -> None:
        self._consist_of((self.value,))
        self.overwrites = _results(self.value)

    def mapped(self, on_expression: OnExpression, on_block: OnBlock) -> Statement:
        value = on_expression(self.value)
        return self if value is self.value else Evaluate(value)


@dataclass(eq=False)
class If(Statement):
    test: Expr
    body: Block
    orelse: Block = ()

    def __post_init__(self) -> None:
        self._consist_of((self.test,), self.body, self.orelse)

    def with_blocks(self, *blocks: Block) -> Statement:
        return If(self.test, *blocks)

    def mapped(self, on_expression: OnExpression, on_block: OnBlock) -> Statement:
        test, blocks = on_expression(self.test), (on_block(self.body), on_block(self.orelse))
        return self if test is self.test and blocks == self.blocks else If(test, *blocks)


@dataclass(eq=False)
class Loop(Statement):
    test: Expr
    body: Block

    def _consist_of(self, expressions: tuple[Expr, ...], *blocks: Block) -> None:
        super()._consist_of(expressions, *blocks)
        # A `break` or `continue` goes no further than its loop.
        self.exits = tuple([each for each in self.exits if isinstance(each, Return)])


class While(Loop):
    def __post_init__(self) -> None:
        self._consist_of((self.test,), self.body)

    def with_blocks(self, *blocks: Block) -> Statement:
        return While(self.test, *blocks)

    def mapped(self, on_expression: OnExpression, on_block: OnBlock) -> Statement:
        test, body = on_expression(self.test), on_block(self.body)
        return self if test is self.test and body == self.body else While(test, body)


@dataclass(eq=False, kw_only=True)
class For(Loop):
    """`for (int counter = start; test; counter += step)`. Nothing else changes the counter, or sees it afterwards."""

    counter: Variable
    start: Expr
    step: Expr
    # A block's algorithms also multiply and divide by the step.
    operator: str = "+"

    def __post_init__(self) -> None:
        self._consist_of((self.start, self.test, self.step), self.body)
        self.reads -= {self.counter}
        self.writes = writes_of(self.body)

    def with_blocks(self, *blocks: Block) -> Statement:
        return For(self.test, *blocks, counter=self.counter, start=self.start, step=self.step, operator=self.operator)

    def mapped(self, on_expression: OnExpression, on_block: OnBlock) -> Statement:
        counter, start, test, step = map(on_expression, (self.counter, *self.expressions))
        assert isinstance(counter, Variable)
        body = on_block(self.body)
        if counter is self.counter and all(map(is_, (start, test, step), self.expressions)) and body == self.body:
            return self
        return For(test, body, counter=counter, start=start, step=step, operator=self.operator)


class Exit(Statement):
    """A statement that leaves its block."""

    def _consist_of(self, expressions: tuple[Expr, ...], *blocks: Block) -> None:
        super()._consist_of(expressions, *blocks)
        self.exits = (self,)


class Break(Exit):
    pass


class Continue(Exit):
    pass


@dataclass(eq=False)
class Return(Exit):
    value: Expr | None = None

    def __post_init__(self) -> None:
        self._consist_of(() if self.value is None else (self.value,))

    def mapped(self, on_expression: OnExpression, on_block: OnBlock) -> Statement:
        value = self.value and on_expression(self.value)
        return self if value is self.value else Return(value).in_place_of(self)


@dataclass(eq=False)
class Comment(Statement):
    """A line of comment, or a blank line if it has no text."""

    text: str = ""
    # Whether it stands at the end of the line before.
    is_trailing: bool = False


def code_of(block: Block) -> Block:
    return tuple([statement for statement in block if not isinstance(statement, Comment)])


def always_exits(block: Block) -> bool:
    """Tell whether control never reaches the end of a block."""
    for statement in block:
        is_leaving_branch = isinstance(statement, If) and bool(statement.exits)
        if isinstance(statement, Exit) or (is_leaving_branch and all(map(always_exits, statement.blocks))):
            return True
    return False
