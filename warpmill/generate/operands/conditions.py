"""Conditions that ordinary inputs send both ways, given the conditions around them."""

from warpmill.generate.builders.function import FunctionBuilder
from warpmill.generate.operands import inputs
from warpmill.generate.operands.expressions import part
from warpmill.generate.operands.operators import apply, integer, real
from warpmill.generate.tree.intervals import REAL_INPUT
from warpmill.generate.tree.nodes import Expr, compare, node
from warpmill.generate.tree.types import BOOL, INT, REAL, VEC2, VEC3, VEC4, Type

_VECTORS = (VEC2, VEC3, VEC4)


def can_test(builder: FunctionBuilder) -> bool:
    """A function mapped over tiles has no source of fresh values."""
    return not builder.program.tile_shape or any(_untested(builder, value) for value in builder.scope.values.values())


def _untested(builder: FunctionBuilder, value: Expr) -> bool:
    return bool(value.sign_inputs - builder.scope.tested)


def subject(builder: FunctionBuilder, type_: Type, noun: str = "", named: bool = False) -> Expr:
    """A fresh input, which nothing has been assumed about."""
    if not builder.scope.sites and builder.caller is not None:
        value = inputs.receive(builder, subject(builder.caller, type_, noun))
    elif named or (type_ is REAL and builder.program.size.most > 8 and builder.chance("subject_is_named")):
        value = inputs.read(builder, type_, noun, builder.scope.sites[-1], fresh=True)
    else:
        value = inputs.load(builder, type_, builder.scope.sites[-1], [noun] if noun else (), fresh=True)[0]
    builder.scope.tested |= value.dependencies
    return value


def condition(builder: FunctionBuilder, fresh: bool = False) -> Expr:
    """Marks what it tests in the scope's `tested`, for the caller to undo where the code joins again."""
    test = _test(builder, fresh)
    if builder.program.size.most > 8 and builder.chance("compound_condition") and can_test(builder):
        test = compare(test, builder.rng.pick(("and", "or")), _test(builder, False))
    # Its variables count as used now, since the blocks that it governs are built before it is emitted.
    builder.consume(test)
    return test


def _test(builder: FunctionBuilder, fresh: bool) -> Expr:
    rng = builder.rng
    known = [
        value
        for value in builder.scope.values.values()
        if value.type in (REAL, *_VECTORS) and _untested(builder, value) and len(value.dependencies) <= 4
    ]
    if (
        known
        and not fresh
        and (inputs.crowded(builder) or builder.chance("test_a_variable") or builder.program.tile_shape)
    ):
        value = rng.pick(known[-4:])
        builder.scope.tested |= value.dependencies
        builder.spent.add(value.text)
        return _real_test(builder, value)
    weights = builder.program.policy.choices["tested"]
    kind = rng.weighted({**weights, INT: weights[INT] + builder.types.get(INT, 0.0)})
    if kind is REAL:
        return _real_test(builder, subject(builder, REAL))
    if kind is BOOL:
        flag = subject(builder, BOOL)
        return node("prefix", "not ", (flag,), BOOL) if builder.chance("negated_flag") else flag
    if builder.chance("test_a_bit"):
        bit = apply("&", subject(builder, INT, "flag"), integer(rng.pick((1, 2, 4))))
        return compare(bit, rng.pick(("==", "!=")), integer(0))
    tag = subject(builder, INT)
    if builder.chance("test_a_remainder"):
        return compare(apply("%", tag, integer(rng.between(2, 3))), "==", integer(0))
    return compare(tag, rng.pick(("==", "!=", "<", ">", ">=", "<=")), integer(rng.between(1, 2)))


def _real_test(builder: FunctionBuilder, value: Expr) -> Expr:
    rng = builder.rng
    operator = rng.pick(("<", ">", "<", ">", "<=", ">="))
    plain = value.interval == REAL_INPUT and len(value.dependencies) == 1
    if value.type in _VECTORS:
        if plain and builder.chance("test_a_length"):
            return compare(apply("wp.length", value), operator, real(rng.pick((1.25, 1.5, 1.75))))
        if builder.chance("test_a_projection") and not inputs.crowded(builder):
            return compare(apply("wp.dot", value, inputs.uniform(builder, value.type)), operator, real(0))
        value = part(builder, value)
    if not plain:
        return compare(value, operator, real(0))
    if builder.chance("test_a_magnitude"):
        return compare(apply("wp.abs", value), operator, real(rng.pick((0.5, 0.75, 1.0))))
    if builder.chance("threshold_is_an_argument") and not builder.program.tile_shape:
        return compare(value, operator, inputs.uniform(builder, REAL, builder.program.words("threshold cutoff limit")))
    return compare(value, operator, real(rng.pick((-0.5, 0.0, 0.0, 0.1, 0.25, 0.5, 1.0))))


def ladder(builder: FunctionBuilder, rungs: int) -> list[Expr]:
    """The conditions of an if/elif chain over one value."""
    rng = builder.rng
    if builder.chance("ladder_on_a_tag"):
        kind = subject(builder, INT, rng.pick(("mode", "kind", "shape_type", "state")), named=True)
        tests = [compare(kind, "==", integer(case)) for case in range(rungs)]
    else:
        value = subject(builder, REAL, named=True)
        steps = sorted(rng.shuffled((-1.0, -0.5, 0.0, 0.5, 1.0))[:rungs])
        operator, steps = ("<", steps) if builder.chance("ladder_rises") else (">", steps[::-1])
        tests = [compare(value, operator, real(step)) for step in steps]
    builder.consume(tests[0])
    return tests
