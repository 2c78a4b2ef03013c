"""Build the arithmetic of a derivative, simplified as a person would write it."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce

from warpmill.standalone.tree.building import binary, is_zero, literal, negative, zero
from warpmill.standalone.tree.nodes import Call, Construct, Expr, Field, Item, Literal, Operation, Origin
from warpmill.standalone.tree.types import Struct, Tensor, has_floats, is_scalar, members, tensor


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


def factors_of(value: Expr) -> tuple[float, list[Expr]]:
    """Split a product into its constant factor and the others: numbers, and at most one vector or matrix."""
    if isinstance(value, Literal):
        return value.value, []
    if isinstance(value, Operation) and value.operator == "*" and any(is_scalar(arg.type) for arg in value.args):
        (a, first), (b, second) = map(factors_of, value.args)
        return a * b, first + second
    is_negated, rest = _unsigned(value)
    coefficient, factors = factors_of(rest) if is_negated else (-1, [value])
    return -coefficient, factors


def product(coefficient: float, factors: Sequence[Expr], type_: Tensor) -> Expr:
    """Write a product with its constant first, and its vector or matrix last."""
    if coefficient == 0:
        return zero(type_)
    # Rounded, so that 0.1 * 3 is not written with seventeen digits.
    size = literal(float(f"{abs(coefficient):.15g}"), type_.scalar)
    ordered = sorted(factors, key=lambda each: not is_scalar(each.type))
    result = reduce(lambda a, b: binary("*", a, b), ordered if size.value == 1 and ordered else [size, *ordered])
    return negative(result) if coefficient < 0 else result


def times(a: Expr, b: Expr) -> Expr:
    written = binary("*", a, b)
    if is_zero(a) or is_zero(b):
        return zero(written.type)
    return product(*factors_of(written), tensor(written.type)) if is_scalar(a.type) or is_scalar(b.type) else written


def total(terms: Sequence[Expr]) -> Expr:
    """Add terms up. Those that differ only in a constant factor become one."""
    if len(terms) == 1:
        return terms[0]
    alike: dict[frozenset[tuple[Expr, int]], tuple[float, list[Expr]]] = {}
    for coefficient, factors in map(factors_of, terms):
        key = frozenset(Counter(factors).items())
        so_far, first_factors = alike.get(key, (0.0, factors))
        alike[key] = so_far + coefficient, first_factors
    return reduce(plus, (product(*term, tensor(terms[0].type)) for term in alike.values()))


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
