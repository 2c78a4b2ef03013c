"""Moves that make if statements."""

from collections.abc import Sequence

from warpmill.generate.builders.function import FunctionBuilder
from warpmill.generate.moves.outputs import write, write_atomic
from warpmill.generate.moves.straight import change, changeable
from warpmill.generate.operands import inputs
from warpmill.generate.operands.conditions import can_test, condition, ladder
from warpmill.generate.operands.expressions import expression, operand
from warpmill.generate.operands.folding import fold, sink_type
from warpmill.generate.operands.operators import zero
from warpmill.generate.policies.policy import MAX_NESTING
from warpmill.generate.tree import intervals
from warpmill.generate.tree.nodes import NONE, Assign, Branch, Expr, Jump, Statement, compare
from warpmill.generate.tree.types import INT, LINEAR, Type


def term(builder: FunctionBuilder, type_: Type, budget: int) -> Expr:
    """Fill the open block with about `budget` lines, and return a value that depends on all of them."""
    if type_ in LINEAR:
        builder.program.grow(builder, budget)
    return fold(builder, type_) if builder.scope.unused else expression(builder, type_, 2)


def _arms(builder: FunctionBuilder, tests: Sequence[Expr | None], budget: int) -> None:
    """Give one variable a different value in each arm. It is new, or an old one that the arms change."""
    each = (budget - 2 * len(tests)) // len(tests)
    old = changeable(builder) if builder.chance("arms_change_a_variable") else None
    type_ = old.type if old else sink_type(builder)
    if old is None and tests[-1] is not None:
        start = zero(type_) if builder.chance("arms_start_at_zero") else expression(builder, type_, 1)
        old = builder.bind(start, builder.program.nouns(type_, derived=True))
    name = old.text if old else builder.names.fresh(builder.program.nouns(type_, derived=True))
    outcomes = [old] if old else []
    arms: list[tuple[Expr | None, tuple[Statement, ...]]] = []
    for test in tests:
        with builder.block() as body:
            builder.scope.values.pop(name, None)
            value = term(builder, type_, builder.rng.between(0, max(0, each)))
            if old is not None and (old.dependencies or old.interval != intervals.ZERO):
                outcomes.append(change(builder, old, value))
            else:
                outcomes.append(builder.variable(name, value))
                builder.emit(Assign(outcomes[-1], "=", value))
        arms.append((test, tuple(body)))
    builder.emit(Branch(tuple(arms)))
    interval = intervals.union(*[outcome.interval for outcome in outcomes])
    dependencies = NONE.union(
        *[outcome.dependencies for outcome in outcomes], *[test.dependencies for test in tests if test]
    )
    builder.expose(name, outcomes[-1]._replace(interval=interval, dependencies=dependencies, sign_inputs=NONE))
    builder.scope.mutable.append(name)


def _fits(builder: FunctionBuilder, budget: int, least: int) -> bool:
    return budget >= least and builder.scope.depth < MAX_NESTING and can_test(builder)


def if_else(builder: FunctionBuilder, budget: int) -> bool:
    if not _fits(builder, budget, 4):
        return False
    tested = builder.scope.tested
    _arms(builder, [condition(builder), None], min(budget, 16))
    builder.scope.tested = tested
    return True


def branch(builder: FunctionBuilder, budget: int) -> bool:
    if not _fits(builder, budget, 3):
        return False
    if budget >= 4 and builder.chance("branch_has_else"):
        return if_else(builder, budget)
    tested = builder.scope.tested
    test = condition(builder)
    if builder.caller is None and not builder.scope.in_loop and builder.chance("branch_writes"):
        type_ = sink_type(builder)
        with builder.block() as body:
            sink = write_atomic if builder.chance("branch_writes_atomically") else write
            sink(builder, term(builder, type_, builder.rng.between(0, min(budget - 2, 8))))
        builder.emit(Branch(((test, tuple(body)),)))
    else:
        _arms(builder, [test], min(budget, 12))
    builder.scope.tested = tested
    return True


def chain(builder: FunctionBuilder, budget: int) -> bool:
    if not _fits(builder, budget, 6) or not builder.scope.sites:
        return False
    tested = builder.scope.tested
    _arms(builder, [*ladder(builder, builder.rng.between(2, max(2, min(3, budget // 2 - 2)))), None], min(budget, 22))
    builder.scope.tested = tested
    return True


def leave_if(builder: FunctionBuilder, test: Expr, jump: Jump) -> None:
    with builder.block() as body:
        builder.emit(jump)
    builder.emit(Branch(((test, tuple(body)),)))


def guard(builder: FunctionBuilder, budget: int) -> bool:
    """An early return. Few, and early: each one leaves fewer threads to reach the rest."""
    if (
        builder.caller is not None
        or builder.scope.depth
        or budget < 3
        or len(builder.scope.body) > 12
        or len(builder.scope.tested) > 1
    ):
        return False
    if not builder.scope.body[1:] and builder.chance("guard_on_count"):
        nouns = [f"num_{builder.program.words(builder.program.theme.subjects)[0]}", "count"]
        test = compare(builder.thread[-1], ">=", inputs.parameter(builder, INT, nouns, intervals.INDEX))
        builder.scope.tested |= {"count"}
    else:
        test = condition(builder)
    leave_if(builder, test, Jump("return"))
    return True


def early_result(builder: FunctionBuilder, type_: Type) -> Expr:
    """An early return from a helper. Gives the value returned."""
    test = condition(builder)
    with builder.block() as body:
        value = zero(type_) if builder.chance("early_result_is_zero") else operand(builder, type_, 2)
        if builder.scope.unused:
            value = fold(builder, type_, value)
        builder.emit(Jump("return", value))
    builder.emit(Branch(((test, tuple(body)),)))
    return value
