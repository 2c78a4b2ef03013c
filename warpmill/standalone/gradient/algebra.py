"""Build the arithmetic of a derivative, simplified as a person would write it."""

from collections.abc import Sequence
from functools import reduce

from warpmill.standalone.tree.building import binary, is_zero, literal, negative, zero
from warpmill.standalone.tree.nodes import Call, Construct, Expr, Field, Item, Literal, Operation, Origin
from warpmill.standalone.tree.types import Struct, has_floats, is_scalar, members, tensor


def _unsigned(value: Expr) -> tuple[bool, Expr]:
    """Split a value into whether it is negated, and the rest."""
    match value:
        case Operation(operator="neg", args=(inner,)):
            return True, inner
        case Literal(value=number) if number < 0:
            return True, negative(value)
    return False, value


def minus(value: Expr) -> Expr:
    is_negated, rest = _unsigned(value)
    return rest if is_negated or is_zero(value) else negative(value)


def plus(a: Expr, b: Expr) -> Expr:
    if is_zero(a) or is_zero(b):
        return b if is_zero(a) else a
    if a == b:
        return times(literal(2, tensor(a.type).scalar), a)
    if isinstance(a, Literal) and isinstance(b, Literal):
        return literal(a.value + b.value, tensor(a.type))
    if isinstance(a, Construct) and isinstance(b, Construct):
        return a.with_args(map(plus, a.args, b.args))
    (a_is_negated, a_rest), (b_is_negated, b_rest) = _unsigned(a), _unsigned(b)
    return binary("-", a, b_rest) if b_is_negated else binary("-", b, a_rest) if a_is_negated else binary("+", a, b)


def total(terms: Sequence[Expr]) -> Expr:
    return reduce(plus, terms)


def _factors(value: Expr) -> list[Expr]:
    """Split a product into the numbers that it multiplies, and at most one vector or matrix."""
    if isinstance(value, Operation) and value.operator == "*" and any(is_scalar(arg.type) for arg in value.args):
        return [factor for arg in value.args for factor in _factors(arg)]
    is_negated, rest = _unsigned(value)
    return [literal(-1, tensor(value.type).scalar), *_factors(rest)] if is_negated else [value]


def times(a: Expr, b: Expr) -> Expr:
    product = binary("*", a, b)
    if is_zero(a) or is_zero(b):
        return zero(product.type)
    if not (is_scalar(a.type) or is_scalar(b.type)):
        return product
    coefficient, others = 1.0, list[Expr]()
    for factor in (factor for arg in product.args for factor in _factors(arg)):
        if isinstance(factor, Literal):
            coefficient *= factor.value
        else:
            others.append(factor)
    # Rounded, so that 0.1 * 3 is not written with seventeen digits.
    size = literal(float(f"{abs(coefficient):.15g}"), tensor(product.type).scalar)
    factors = [
        *([size] if size.value != 1 or not others else []),
        *sorted(others, key=lambda each: not is_scalar(each.type)),
    ]
    result = reduce(lambda left, right: binary("*", left, right), factors)
    return negative(result) if coefficient < 0 else result


def over(a: Expr, b: Expr) -> Expr:
    is_negated, rest = _unsigned(a)
    quotient = binary("/", rest, b)
    return zero(quotient.type) if is_zero(a) else negative(quotient) if is_negated else quotient


def part_of(selection: Expr) -> Expr:
    """Simplify a field or an item of a value that is written out."""
    whole = selection.args[0]
    if is_zero(whole):
        return zero(selection.type)
    match selection, whole:
        case _, Operation(operator="neg", args=(inner,)) if not isinstance(inner.type, Struct):
            return minus(part_of(selection.with_args((inner, *selection.args[1:]))))
        case Item(args=(_, Literal(value=index))), Construct() if tensor(whole.type).kind != "transform":
            return whole.args[int(index)]
        case Field(name=name), Construct(type=Struct() as struct):
            return whole.args[[own for own, _ in members(struct)].index(name)]
        case Field(name=name), Construct():
            return whole.args["pq".index(name)]
    return selection


def _simplified(node: Expr) -> Expr:
    match node:
        case Field() | Item():
            return part_of(node)
        case _ if not has_floats(node.type):
            return node
        case Operation(operator="+", args=(a, b)):
            return plus(a, b)
        case Operation(operator="-", args=(a, b)):
            return plus(a, minus(b))
        case Operation(operator="*", args=(a, b)):
            return times(a, b)
        case Operation(operator="/", args=(a, b)):
            return over(a, b)
        case Operation(operator="neg", args=(a,)):
            return minus(a)
        case Call(function=function, args=(base, Literal(value=1))) if function.name == "pow":
            return base if function.origin is Origin.LIBRARY else node
    return node


def simplified(formula: Expr, keep: Sequence[Expr]) -> Expr:
    """Simplify a formula, but not the author's own expressions in it, which are to be recognized later."""
    if formula in keep:
        return formula
    return _simplified(formula.with_args(simplified(arg, keep) for arg in formula.args))
