"""Give a name to a costly value that a gradient computes more than once, or reuse the name that it has."""

from collections import Counter
from collections.abc import Callable, Sequence

from warpmill.standalone.passes.inlining import always_evaluated, is_trivial
from warpmill.standalone.tree.nodes import Block, Call, Cell, Construct, Expr, Operation, Statement, Variable, nodes_of
from warpmill.standalone.tree.rewriting import map_blocks, map_expressions, replaced
from warpmill.standalone.tree.statements import Assign, Loop
from warpmill.standalone.tree.temporaries import name_for
from warpmill.standalone.tree.types import BOOL, Pointer, has_floats
from warpmill.standalone.tree.widths import width_of

_CALL_COST = 3
# A value is named if that saves this many operations.
_WORTH_A_NAME = 3


def _cost(value: Expr) -> int:
    if isinstance(value, Cell):
        return 1
    own = _CALL_COST if isinstance(value, Call) else int(isinstance(value, Operation) and value.operator != "neg")
    return own + sum(map(_cost, value.args))


def _may_be_named(value: Expr) -> bool:
    if isinstance(value, Cell):
        return isinstance(value.args[0].type, Pointer) and not value.has_effects
    is_computed = isinstance(value, (Call, Operation, Construct)) and not (is_trivial(value) or value.has_effects)
    return is_computed and bool(value.variables) and (has_floats(value.type) or value.type == BOOL)


def _is_shorter_with_a_name(value: Expr, uses: int) -> bool:
    return (uses - 1) * width_of(value) > (uses + 1) * len(name_for(value)) + len("float  = ;")


def _extent(statements: Sequence[Statement], needs: frozenset[Variable]) -> int:
    """Count the statements, from the first, in which these variables still have their values."""
    for position, statement in enumerate(statements):
        if not needs.isdisjoint(statement.writes):
            return position + (isinstance(statement, Assign) and not statement.value.has_effects)
    return len(statements)


def _count(value: Expr, block: Sequence[Statement]) -> int:
    nodes = nodes_of([statement for statement in block if value.variables <= statement.variables])
    return [node for node in nodes if node.variables == value.variables].count(value)


def _with(block: Sequence[Statement], old: Expr, new: Expr) -> list[Statement]:
    def changed(statement: Statement) -> Statement:
        if not old.variables <= statement.variables:
            return statement
        return map_expressions([statement], lambda expression: replaced(expression, old, new))[0]

    return list(map(changed, block))


def name_repeats(body: Block, is_stable: Callable[[Expr], bool]) -> Block:
    """`is_stable` tells whether the memory that a value reads stays the same."""
    counts = Counter([node for node in nodes_of(body) if node.args])
    repeated = {value for value, count in counts.items() if count > 1 and _may_be_named(value) and is_stable(value)}

    def first_worth_naming(rest: list[Statement]) -> tuple[Expr, int] | None:
        first = rest[0]
        operands = [first.value] if isinstance(first, Assign) else () if isinstance(first, Loop) else first.expressions
        for value in (part for operand in operands for part in always_evaluated(operand) if part in repeated):
            extent = _extent(rest, value.reads)
            uses = _count(value, rest[:extent])
            is_costly = not isinstance(value, Cell) and (uses - 1) * _cost(value) >= _WORTH_A_NAME
            if is_costly or _is_shorter_with_a_name(value, uses):
                return value, extent
        return None

    def named(block: Block) -> Block:
        done, rest = list[Statement](), list(block)
        while rest:
            first = rest[0]
            holder = first.defined if isinstance(first, Assign) and first.value in repeated else None
            if holder and holder not in first.reads:
                held = first.expressions[1]
                extent = 1 + _extent(rest[1:], held.reads | {holder})
                rest[1:extent] = _with(rest[1:extent], held, holder)
            found = first_worth_naming(rest)
            if found is None or (holder and found[0] == first.expressions[1]):
                done.append(map_blocks(rest.pop(0), named))
                continue
            value, extent = found
            variable = Variable(value.type, name=name_for(value))
            repeated.update([replaced(each, value, variable) for each in repeated if value in each.inner_nodes])
            rest[:extent] = [Assign(variable, value), *_with(rest[:extent], value, variable)]
        return tuple(done)

    return named(body) if repeated else body
