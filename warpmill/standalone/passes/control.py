"""Tidy the branches and updates of generated code into the forms that a person would write."""

from dataclasses import replace

from warpmill.standalone.tree.building import binary, is_zero, logical_not
from warpmill.standalone.tree.nodes import Block, Operation, Statement, writes_of
from warpmill.standalone.tree.rewriting import map_blocks, map_statements
from warpmill.standalone.tree.statements import Assign, Continue, Exit, If, Loop, always_exits, code_of
from warpmill.standalone.tree.types import is_scalar

# A branch of fewer statements is clearer as it is than after a guard.
_WORTH_A_GUARD = 3
# One of this many gets its guard even if that needs a `!`.
_WORTH_A_NEGATION = 10


def _joined(block: Block) -> list[Statement]:
    """Join neighbouring branches on one condition, or on its opposite."""
    joined: list[Statement] = []
    for statement in block:
        earlier = joined[-1] if joined else None
        if not (isinstance(statement, If) and isinstance(earlier, If) and _keeps_its_test(earlier)):
            joined.append(statement)
        elif earlier.test == statement.test:
            joined[-1] = If(statement.test, earlier.body + statement.body, earlier.orelse + statement.orelse)
        elif earlier.test == logical_not(statement.test):
            joined[-1] = If(earlier.test, earlier.body + statement.orelse, earlier.orelse + statement.body)
        else:
            joined.append(statement)
    return joined


def _keeps_its_test(branch: If) -> bool:
    is_fixed = branch.test.reads.isdisjoint(branch.writes) and not branch.test.has_effects
    return is_fixed and not any(map(always_exits, branch.blocks))


def _is_idle(last: Statement, leave: type[Exit] | None) -> bool:
    """Tell whether a block's last statement is an exit that leads to the same place as no exit."""
    return type(last) is leave and not last.expressions


def tidy_branches(block: Block, leave: type[Exit] | None) -> Block:
    """Remove empty branches, and restore guards. `leave` is the exit that does the same as reaching the block's end."""
    tidied: list[Statement] = []
    statements = _joined(block)
    for statement in statements:
        way_out = leave if statement is statements[-1] else None
        if isinstance(statement, Loop):
            tidied.append(map_blocks(statement, lambda body: tidy_branches(body, Continue)))
        elif isinstance(statement, If):
            tidied += _tidy_branch(statement, way_out)
        elif not _is_idle(statement, way_out):
            tidied.append(statement)
    return tuple(tidied)


def _as_a_chain(orelse: Block) -> Block:
    """Move the zeros that an `else` starts with into its only branch, so that it can be an `else if`."""
    match orelse:
        case (*zeros, If() as inner) if zeros and all(
            isinstance(each, Assign) and is_zero(each.value) for each in zeros
        ):
            if inner.test.reads.isdisjoint(writes_of(zeros)) and not inner.test.reads_memory:
                return (If(inner.test, (*zeros, *inner.body), (*map(replace, zeros), *inner.orelse)),)
    return orelse


def _are_alike(a: Statement, b: Statement) -> bool:
    return (
        isinstance(a, Assign) and isinstance(b, Assign) and (a.expressions, a.operator) == (b.expressions, b.operator)
    )


def _tidy_branch(branch: If, leave: type[Exit] | None) -> Block:
    test, body = branch.test, tidy_branches(branch.body, leave)
    # Only before the last cleaning, which drops the zeros that are then overwritten.
    orelse = tidy_branches(branch.orelse if leave or not body else _as_a_chain(branch.orelse), leave)
    if len(body) == len(orelse) and all(map(_are_alike, body, orelse)):
        return body
    is_long = sum(len(each.statements) for each in body) >= _WORTH_A_NEGATION
    if leave and not orelse and (is_long or len(logical_not(test).nodes) <= len(test.nodes)):
        test, body, orelse = logical_not(test), (), body
    if not body and leave and sum(len(each.statements) for each in orelse) >= _WORTH_A_GUARD:
        return (If(test, (leave(),)), *orelse)
    if always_exits(body):
        return (If(test, body), *orelse)
    if not body:
        test, body, orelse = logical_not(test), orelse, ()
    match body, orelse:
        case (), ():
            return ()
        case (If(orelse=()) as inner,), ():
            return (If(binary("&&", test, inner.test), inner.body),)
    return (If(test, body, orelse),)


def use_updates(block: Block) -> Block:
    """Write `x = x + y` as `x += y`."""

    def as_update(statement: Statement) -> list[Statement]:
        if isinstance(statement, Assign) and isinstance(value := statement.value, Operation) and not statement.operator:
            if value.operator in ("+", "-", "*", "/") and value.args[0] == statement.target:
                return [Assign(statement.target, value.args[1], value.operator)]
            if value.operator == "*" and value.args[1] == statement.target and is_scalar(statement.target.type):
                return [Assign(statement.target, value.args[0], "*")]
        return [statement]

    return map_statements(block, as_update)


def without_idle_exits(block: Block, leave: type[Exit]) -> Block:
    """Drop the idle exits at a block's very end, and leave the author's branches and guards as they are."""
    match block:
        case (*rest, last) if _is_idle(last, leave):
            return tuple(rest)
        case (*rest, If() as last) if all(len(code_of(side)) != 1 or not always_exits(side) for side in last.blocks):
            return (*rest, map_blocks(last, lambda side: without_idle_exits(side, leave)))
    return block
