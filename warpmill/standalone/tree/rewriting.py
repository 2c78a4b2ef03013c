"""Make changed copies of expressions and blocks."""

from collections.abc import Callable, Iterable, Mapping

from warpmill.standalone.tree.nodes import Block, Expr, Statement, Variable
from warpmill.standalone.tree.statements import Assign, Exit, If, Loop, Return


def rewritten(expression: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Apply a rule to every node, innermost first."""
    return rule(expression.with_args(rewritten(arg, rule) for arg in expression.args))


def map_expressions(block: Iterable[Statement], change: Callable[[Expr], Expr]) -> Block:
    """Put every whole expression of a block through a function."""
    return tuple(statement.mapped(change, lambda inner: map_expressions(inner, change)) for statement in block)


def map_blocks(statement: Statement, change: Callable[[Block], Block]) -> Statement:
    return statement.mapped(lambda expression: expression, change) if statement.blocks else statement


def map_statements(block: Iterable[Statement], change: Callable[[Statement], Iterable[Statement]]) -> Block:
    """Replace every statement by any number of others, innermost first."""
    inside_done = (map_blocks(statement, lambda inner: map_statements(inner, change)) for statement in block)
    return tuple(new for statement in inside_done for new in change(statement))


def map_exits(block: Iterable[Statement], change: Callable[[Exit], Iterable[Statement]]) -> Block:
    """Replace the exits that leave a block, which a `break` or `continue` of a loop inside it does not."""

    def in_loop(found: Exit) -> Iterable[Statement]:
        return change(found) if isinstance(found, Return) else [found]

    changed: list[Statement] = []
    for statement in block:
        if isinstance(statement, If):
            changed.append(map_blocks(statement, lambda inner: map_exits(inner, change)))
        elif isinstance(statement, Loop):
            changed.append(map_blocks(statement, lambda inner: map_exits(inner, in_loop)))
        else:
            changed += change(statement) if isinstance(statement, Exit) else [statement]
    return tuple(changed)


def substituted(expression: Expr, values: Mapping[Variable, Expr]) -> Expr:
    if isinstance(expression, Variable):
        return values.get(expression, expression)
    if not any(variable in values for variable in expression.variables):
        return expression
    return expression.with_args(substituted(arg, values) for arg in expression.args)


def renamed(block: Iterable[Statement], values: Mapping[Variable, Expr]) -> Block:
    """Replace variables throughout a block."""
    return tuple(
        statement.mapped(lambda expression: substituted(expression, values), lambda inner: renamed(inner, values))
        if any(variable in values for variable in statement.variables)
        else statement
        for statement in block
    )


def replaced(expression: Expr, old: Expr, new: Expr) -> Expr:
    return new if expression == old else expression.with_args(replaced(arg, old, new) for arg in expression.args)


def without_idle_copies(block: Block) -> Block:
    """Drop every `x = x`."""
    return map_statements(block, lambda each: [] if isinstance(each, Assign) and each.defined is each.value else [each])
