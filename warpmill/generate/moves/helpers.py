"""The move that writes a `@wp.func` helper and calls it."""

from collections.abc import Sequence

from warpmill.generate.builders.function import FunctionBuilder
from warpmill.generate.moves.branches import early_result
from warpmill.generate.moves.loops import dynamic_sum
from warpmill.generate.operands import inputs
from warpmill.generate.operands.conditions import can_test
from warpmill.generate.operands.expressions import expression, leaf, value_type
from warpmill.generate.operands.folding import fold, sink_type
from warpmill.generate.policies.vocabulary import HELPER_VERBS
from warpmill.generate.tree import intervals
from warpmill.generate.tree.nodes import NONE, Assign, Expr, Function, Jump, call, group
from warpmill.generate.tree.types import LINEAR, Type


def finish(inner: FunctionBuilder, results: list[Expr]) -> Function:
    """Return the results from a helper, and add it to the program."""
    program = inner.program
    inner.emit(Jump("return", group(*results)))
    nouns = program.nouns(results[0].type, derived=True)
    name = program.names.fresh([f"{verb}_{noun}" for noun in nouns[:3] for verb in program.words(HELPER_VERBS)[:1]])
    function = Function(
        name=name,
        params=tuple(inner.inputs),
        body=tuple(inner.scope.body),
        returns=tuple(result.type for result in results),
    )
    program.helpers.append((function, inner.arguments, results))
    return function


def body_result(inner: FunctionBuilder, type_: Type | None, budget: int) -> Expr:
    """Fill a helper, perhaps with an early return, and give the value for its last one."""
    early = None
    if budget >= 3 and inner.chance("helper_returns_early") and can_test(inner):
        type_ = type_ or sink_type(inner)
        early = early_result(inner, type_)
        budget -= 2
    inner.program.grow(inner, budget - 1)
    type_ = type_ or sink_type(inner)
    result = fold(inner, type_, None if inner.scope.body else expression(inner, type_, 2))
    return (
        result
        if early is None
        else result._replace(interval=intervals.union(result.interval, early.interval), sign_inputs=NONE)
    )


def _write_helper(builder: FunctionBuilder, budget: int) -> tuple[Function, list[Expr], list[Expr]]:
    rng, inner = builder.rng, FunctionBuilder(builder.program, builder)
    inner.scope.trip_count = builder.scope.trip_count
    for _ in range(rng.between(1, 2)):
        received = inputs.receive(inner, leaf(builder, value_type(builder)))
        inner.expose(received.text, received)
    budget = rng.between(1, min(budget - 1, 11))
    if budget >= 4 and builder.chance("helper_sums"):
        owed = inner.scope.unused
        inner.scope.unused = {}
        total = dynamic_sum(inner, budget)
        inner.scope.unused = owed
        # Returned as it is: the sum is not replayed inside the helper's own adjoint.
        results = [total] if not owed else [total, fold(inner, sink_type(inner))]
    elif budget >= 3 and builder.chance("helper_has_two_results"):
        builder.program.grow(inner, budget - 2)
        first = fold(inner, sink_type(inner), leave=len(inner.scope.unused) // 2)
        first = first if first.form == "name" else inner.bind(first, builder.program.nouns(first.type, derived=True))
        inner.consume(first)
        type_ = sink_type(inner)
        results = [first, fold(inner, type_, expression(inner, type_, 1))]
    else:
        results = [body_result(inner, None, budget)]
    finish(inner, results)
    return builder.program.helpers[-1]


def _arguments_again(builder: FunctionBuilder, function: Function, earlier: Sequence[Expr]) -> list[Expr] | None:
    """Other arguments for a helper, within the ranges that it was written for."""
    if any(
        p.rank or p.type not in LINEAR or not a.interval.holds(intervals.REAL_INPUT)
        for p, a in zip(function.params, earlier, strict=True)
    ):
        return None
    if not builder.scope.sites or len(earlier) > 3:
        return None
    arguments = []
    for old in earlier:
        known = [
            v
            for k, v in builder.scope.values.items()
            if v.type is old.type and old.interval.holds(v.interval) and k not in builder.spent and v != old
        ]
        arguments.append(builder.rng.pick(known) if known else inputs.load(builder, old.type)[0])
        builder.spent.add(arguments[-1].text)
    return arguments


def call_helper(builder: FunctionBuilder, budget: int) -> bool:
    depth = 0 if builder.caller is None else 1 if builder.caller.caller is None else 2
    if budget < 2 or depth == 2:
        return False
    arguments = None
    if builder.program.helpers and builder.chance("helper_is_called_again"):
        function, earlier, results = builder.rng.pick(builder.program.helpers)
        arguments = _arguments_again(builder, function, earlier)
    if arguments is None:
        function, arguments, results = _write_helper(builder, budget)
    value = call(function.name, *arguments)
    nouns = [function.name.partition("_")[2]]
    variables = []
    for result in results:
        name = builder.names.fresh([*nouns, *builder.program.nouns(result.type, derived=True)])
        variables.append(builder.variable(name, result._replace(dependencies=value.dependencies, sign_inputs=NONE)))
    builder.emit(Assign(group(*variables), "=", value))
    for variable in variables:
        builder.expose(variable.text, variable)
    return True
