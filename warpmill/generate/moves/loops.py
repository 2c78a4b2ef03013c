"""Moves that make loops.

Warp does not replay a loop that it has not unrolled, so in the adjoint the loop's results keep their starting
values. A kernel with a backward pass therefore only sums in such a loop, and uses the sum linearly: it stores it, or
returns it from a helper, whose forward call is replayed in full.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from warpmill.generate.builders.function import FunctionBuilder
from warpmill.generate.moves.branches import leave_if, term
from warpmill.generate.moves.outputs import write
from warpmill.generate.operands import inputs
from warpmill.generate.operands.conditions import condition
from warpmill.generate.operands.expressions import expression, leaf, operation
from warpmill.generate.operands.folding import fold
from warpmill.generate.operands.operators import add, apply, integer, mul, real, zero
from warpmill.generate.policies.catalogue import BY_SIGNATURE
from warpmill.generate.policies.policy import MAX_NESTING, MAX_UNROLLED_ITERATIONS
from warpmill.generate.policies.vocabulary import ACCUMULATORS, CONSTANTS, LOOP_VARIABLES
from warpmill.generate.tree import intervals
from warpmill.generate.tree.intervals import INDEX, MAX_EXTENT, Interval
from warpmill.generate.tree.nodes import NONE, Assign, Branch, Expr, For, Jump, While, compare
from warpmill.generate.tree.types import INT, LINEAR, REAL, Type


class Header(NamedTuple):
    bounds: tuple[Expr, ...]
    trip_count: int
    dynamic: bool


def fixed_header(builder: FunctionBuilder, most: int = 4) -> Header:
    most = min(most, MAX_UNROLLED_ITERATIONS // builder.scope.trip_count, 3 if builder.program.size.most <= 8 else 4)
    trip_count = builder.rng.between(2, max(2, most))
    if builder.chance("bound_is_a_constant"):
        return Header(
            (inputs.constant(builder, integer(trip_count), builder.program.words(CONSTANTS[INT])),), trip_count, False
        )
    if trip_count < 4 and builder.chance("loop_starts_at_one"):
        return Header((integer(1), integer(trip_count + 1)), trip_count, False)
    return Header((integer(trip_count),), trip_count, False)


def _dynamic_header(builder: FunctionBuilder) -> Header:
    rng = builder.rng
    kind = rng.pick(("argument", "count", "range", "range") if builder.scope.sites else ("argument",))
    if kind == "range" and len(builder.scope.sites[-1]) == 1:
        (row,) = builder.scope.sites[-1]
        if row in builder.thread:
            offsets = inputs.new_array(builder, INT, 1, builder.program.words("offsets row_starts"))
            start = builder.bind(inputs.cell(offsets, (row,), INDEX), ["start", "begin"])
            end = builder.bind(inputs.cell(offsets, (add(row, integer(1)),), INDEX), ["end", "stop"])
            return Header((start, end), MAX_EXTENT, True)
    if kind == "argument":
        nouns = builder.program.words("n num_terms num_samples width")
        return Header((inputs.parameter(builder, INT, nouns, INDEX),), MAX_EXTENT, True)
    site = builder.scope.sites[-1]
    counts = inputs.new_array(builder, INT, len(site), builder.program.words("counts lengths num_neighbors"))
    return Header((inputs.cell(counts, site, INDEX),), MAX_EXTENT, True)


def loop_index(builder: FunctionBuilder) -> Expr:
    while len(builder.loop_variables) <= builder.scope.depth:
        builder.loop_variables.append(builder.names.fresh(LOOP_VARIABLES.split()))
    return Expr("name", builder.loop_variables[builder.scope.depth], (), INT, INDEX)


def _use_indices(builder: FunctionBuilder, indices: list[Expr], type_: Type) -> tuple[Expr, str]:
    """A value that differs between the iterations of every loop, and a noun for it."""
    last = indices[-1]
    if len(indices) == 1 and builder.chance("index_is_a_factor") and not builder.scope.in_dynamic_loop:
        return mul(leaf(builder, type_), apply(REAL, add(last._replace(interval=Interval(0, 4)), integer(1)))), "term"
    site = tuple(indices[-2:])
    if (
        len(indices) == 1
        and builder.thread
        and builder.chance("cell_of_own_row_if_dynamic" if builder.scope.in_dynamic_loop else "cell_of_own_row")
    ):
        site = (builder.thread[0], last)
    if builder.scope.in_dynamic_loop and builder.program.size.most > 8 and builder.chance("loop_gathers"):
        builder.scope.sites.append(site)
        site = (inputs.read_index(builder, site),)
    builder.scope.sites.append(site)
    return inputs.load(builder, type_, site)


def _summand(builder: FunctionBuilder, indices: list[Expr], type_: Type, budget: int) -> Expr:
    varying, noun = _use_indices(builder, indices, type_)
    if budget > 0:
        builder.define(varying, [noun, f"{noun}_{indices[-1].text}"])
        return term(builder, type_, budget - 1)
    operator = builder.rng.pick(("*", "*", "-"))
    op = BY_SIGNATURE[operator, (type_, REAL if operator == "*" else type_)]
    return fold(builder, type_, operation(builder, op, 2, varying))


def _accumulate(builder: FunctionBuilder, total: Expr, value: Expr) -> Expr:
    """Returns the value, with the range of what one iteration adds."""
    rng = builder.rng
    linear_only = builder.scope.in_dynamic_loop and builder.program.style.backward
    if total.type is REAL and not linear_only and builder.chance("accumulate_extreme"):
        builder.emit(Assign(total, "=", apply(rng.pick(("wp.max", "wp.min")), total, value)))
    elif not linear_only and builder.chance("accumulate_decaying"):
        builder.emit(Assign(total, "=", add(mul(total, real(rng.pick((0.5, 0.75, 0.9)))), value)))
    elif builder.chance("accumulate_in_place"):
        builder.emit(Assign(total, rng.pick(("+=", "+=", "+=", "-=")), value))
    else:
        builder.emit(Assign(total, "=", add(total, value)))
    return value


Body = Callable[[list[Expr], Expr, int], Expr]


def _nest(
    builder: FunctionBuilder,
    headers: Sequence[Callable[[FunctionBuilder], Header]],
    budget: int,
    body: Body | None = None,
) -> Expr:
    """Loops inside each other, around one accumulator. Returns it."""
    weights = {type_: weight for type_, weight in builder.types.items() if type_ in LINEAR}
    type_ = REAL if body else builder.rng.weighted(weights)
    total = builder.bind(zero(type_), builder.program.words(ACCUMULATORS))

    def level(indices: list[Expr]) -> Expr:
        if len(indices) == len(headers):
            spare = builder.rng.between(
                0, max(0, min(budget - len(headers) - 2, 9 if builder.scope.trip_count < 5 else 3))
            )
            if body is not None:
                return body(indices, total, spare)
            if builder.scope.in_dynamic_loop and spare >= 2 and builder.chance("loop_skips"):
                _skip(builder, indices)
                spare -= 2
            return _accumulate(builder, total, _summand(builder, indices, type_, spare))
        header, index = headers[len(indices)](builder), loop_index(builder)
        with builder.block(header.trip_count, header.dynamic) as statements:
            added = level([*indices, index])
        builder.emit(For(index.text, header.bounds, tuple(statements)))
        return added._replace(interval=intervals.around(added.interval.bound * header.trip_count))

    added = level([])
    return total._replace(interval=added.interval, dependencies=added.dependencies, sign_inputs=NONE)


def _skip(builder: FunctionBuilder, indices: list[Expr]) -> None:
    """The adjoint walks the iterations backwards, so it honours a `continue` but not a `break`."""
    builder.scope.sites.append((indices[-1],))
    test = condition(builder, fresh=True)
    leave_if(
        builder,
        test,
        Jump("continue" if builder.program.style.backward or builder.chance("continue_not_break") else "break"),
    )


def _keep(builder: FunctionBuilder, total: Expr) -> bool:
    builder.scope.mutable.append(total.text)
    builder.expose(total.text, total)
    return True


def _fits(builder: FunctionBuilder, budget: int, depth: int) -> bool:
    return (
        budget >= depth + 2
        and builder.scope.depth + depth <= MAX_NESTING
        and builder.scope.trip_count * 2**depth <= MAX_UNROLLED_ITERATIONS
    )


def loop(builder: FunctionBuilder, budget: int) -> bool:
    if not _fits(builder, budget, 1):
        return False
    if builder.caller is not None or builder.scope.in_loop or not builder.chance("loop_writes"):
        return _keep(builder, _nest(builder, [fixed_header], budget))
    header, index = fixed_header(builder), loop_index(builder)
    with builder.block(header.trip_count) as body:
        value = _summand(builder, [index], REAL, builder.rng.between(0, min(budget - 2, 5)))
        write(builder, value, (*builder.thread, index))
    builder.emit(For(index.text, header.bounds, tuple(body)))
    return True


def nested_loop(builder: FunctionBuilder, budget: int) -> bool:
    if not _fits(builder, budget, 2):
        return False
    if _may_be_dynamic(builder) and builder.chance("nest_is_dynamic"):
        headers = builder.rng.shuffled([_dynamic_header, builder.rng.pick((fixed_header, _dynamic_header))])
        return _settle(builder, _nest(builder, headers, budget))
    return _keep(builder, _nest(builder, [lambda outer: fixed_header(outer, 3), fixed_header], budget))


def _may_be_dynamic(builder: FunctionBuilder) -> bool:
    return not builder.program.style.backward or (builder.caller is None and not builder.scope.in_loop)


def _settle(builder: FunctionBuilder, total: Expr) -> bool:
    if not builder.program.style.backward:
        return _keep(builder, total)
    if builder.chance("sum_gets_a_term"):
        total = add(total, expression(builder, total.type, 1))
    write(builder, total)
    return True


def dynamic_sum(builder: FunctionBuilder, budget: int) -> Expr:
    return _nest(builder, [_dynamic_header], budget)


def dynamic_loop(builder: FunctionBuilder, budget: int) -> bool:
    return _fits(builder, budget, 1) and _may_be_dynamic(builder) and _settle(builder, dynamic_sum(builder, budget))


def combined(builder: FunctionBuilder, budget: int) -> bool:
    """A loop, a branch and a math function in one."""

    def body(indices: list[Expr], total: Expr, spare: int) -> Expr:
        varying, noun = _use_indices(builder, indices, REAL)
        sample = builder.define(varying, [noun, "sample"])
        test = condition(builder)
        builder.consume(sample)
        with builder.block() as arm:
            op = BY_SIGNATURE[builder.rng.pick(("wp.sin", "wp.cos", "wp.tanh", "wp.sqrt", "wp.exp")), (REAL,)]
            builder.spent.add(sample.text)
            curved = operation(builder, op, 1, sample)
            value = _accumulate(
                builder, total, fold(builder, REAL, mul(curved, term(builder, REAL, max(0, spare - 2))))
            )
        builder.emit(Branch(((test, tuple(arm)),)))
        return value

    return _fits(builder, budget, 1) and _keep(builder, _nest(builder, [fixed_header], budget, body))


def while_loop(builder: FunctionBuilder, budget: int) -> bool:
    """Counted, so that it ends whatever the data. Warp has no right adjoint for it."""
    if builder.program.style.backward or not _fits(builder, budget - 2, 1):
        return False
    rng = builder.rng
    total = builder.bind(zero(REAL), builder.program.words(ACCUMULATORS))
    index = builder.bind(zero(INT), builder.program.words("it step_count cursor"))._replace(interval=INDEX)
    limit = (
        _dynamic_header(builder).bounds[-1]
        if builder.chance("while_has_run_time_limit")
        else integer(rng.between(3, 4))
    )
    going = compare(index, "<", limit)
    if builder.chance("while_tests_its_sum"):
        going = compare(going, "and", compare(apply("wp.abs", total), "<", real(rng.pick((2.0, 3.0, 5.0)))))
    with builder.block(MAX_EXTENT, dynamic=True) as body:
        added = _accumulate(builder, total, _summand(builder, [index], REAL, rng.between(0, min(budget - 5, 6))))
        builder.emit(Assign(index, "+=", integer(1)))
    builder.emit(While(going, tuple(body)))
    return _keep(
        builder,
        total._replace(interval=intervals.around(added.interval.bound * MAX_EXTENT), dependencies=added.dependencies),
    )
