"""Make changed copies of expressions and blocks."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from warpmill.standalone.tree.nodes import Block, Expr, Statement, Variable
from warpmill.standalone.tree.statements import Assign, Exit, If, Return


def rewritten(expression: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Apply a rule to every node other than a variable, innermost first."""
    if expression.args:
        return rule(expression.with_args([rewritten(arg, rule) for arg in expression.args]))
    return expression if isinstance(expression, Variable) else rule(expression)


def map_expressions(block: Iterable[Statement], change: Callable[[Expr], Expr]) -> Block:
    """Put every whole expression of a block through a function."""
    in_block = partial(map_expressions, change=change)
    return tuple([statement.mapped(change, in_block) for statement in block])


def map_nodes(block: Iterable[Statement], rule: Callable[[Expr], Expr]) -> Block:
    """Rewrite every expression of a block by a rule."""
    return map_expressions(block, lambda expression: rewritten(expression, rule))


def map_blocks(statement: Statement, change: Callable[[Block], Block]) -> Statement:
    """Put a statement's own blocks through a function. If none changes, return the statement itself."""
    if not statement.blocks:
        return statement
    blocks = tuple(map(change, statement.blocks))
    return statement if blocks == statement.blocks else statement.with_blocks(*blocks)


def map_statements(block: Iterable[Statement], change: Callable[[Statement], Iterable[Statement]]) -> Block:
    """Replace every statement by any number of others, innermost first."""
    done: list[Statement] = []
    for statement in block:
        done += change(map_blocks(statement, partial(map_statements, change=change)) if statement.blocks else statement)
    return tuple(done)


def map_exits(block: Iterable[Statement], change: Callable[[Exit], Iterable[Statement]]) -> Block:
    """Replace the exits that leave a block, which a `break` or `continue` of a loop inside it does not."""

    def in_loop(found: Exit) -> Iterable[Statement]:
        return change(found) if isinstance(found, Return) else [found]

    changed: list[Statement] = []
    for statement in block:
        if not statement.exits:
            changed.append(statement)
        elif isinstance(statement, Exit):
            changed += change(statement)
        elif isinstance(statement, If):
            changed.append(map_blocks(statement, lambda inner: map_exits(inner, change)))
        else:
            changed.append(map_blocks(statement, lambda inner: map_exits(inner, in_loop)))
    return tuple(changed)


def substituted(expression: Expr, values: Mapping[Variable, Expr]) -> Expr:
    if isinstance(expression, Variable):
        return values.get(expression, expression)
    if values.keys().isdisjoint(expression.variables):
        return expression
    return expression.with_args([substituted(arg, values) for arg in expression.args])


def renamed(block: Iterable[Statement], values: Mapping[Variable, Expr]) -> Block:
    """Replace variables throughout a block."""
    old, done = values.keys(), list(block)
    for position, statement in enumerate(done):
        if not old.isdisjoint(statement.variables):
            done[position] = statement.mapped(
                lambda part: substituted(part, values), lambda inner: renamed(inner, values)
            )
    return tuple(done)


def replaced(expression: Expr, old: Expr, new: Expr) -> Expr:
    if not old.variables <= expression.variables:
        return expression
    return new if expression == old else expression.with_args([replaced(arg, old, new) for arg in expression.args])


def without_idle_copies(block: Block) -> Block:
    """Drop every `x = x`."""
    return map_statements(block, lambda each: [] if isinstance(each, Assign) and each.defined is each.value else [each])
