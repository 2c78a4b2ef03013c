"""Build the arithmetic of a derivative, simplified as a person would write it."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial, reduce

from warpmill.standalone.reading.library import library_call
from warpmill.standalone.tree.building import binary, is_identity, is_zero, literal, negative, zero
from warpmill.standalone.tree.nodes import (
    Call,
    Cast,
    Construct,
    Expr,
    Field,
    Function,
    Item,
    Literal,
    Operation,
    Origin,
    Variable,
)
from warpmill.standalone.tree.types import Struct, Tensor, Type, has_floats, is_scalar, members, tensor


def _unsigned(value: Expr) -> tuple[bool, Expr]:
    """Split a value into whether it is negated, and the rest."""
    if isinstance(value, Operation) and value.operator == "neg":
        return True, value.args[0]
    if isinstance(value, Literal) and value.value < 0:
        return True, negative(value)
    return False, value


def minus(value: Expr) -> Expr:
    is_negated, rest = _unsigned(value)
    return rest if is_negated or is_zero(value) else negative(value)


def is_signed_variable(value: Expr) -> bool:
    """Tell whether a value is a variable, or the negation of one."""
    return isinstance(_unsigned(value)[1], Variable)


def plus(a: Expr, b: Expr) -> Expr:
    if is_zero(a) or is_zero(b):
        return b if is_zero(a) else a
    if a == b:
        return times(literal(2, tensor(a.type).scalar), a)
    if isinstance(a, Literal) and isinstance(b, Literal):
        return literal(a.value + b.value, tensor(a.type))
    if (isinstance(a, Construct) and isinstance(b, Construct)) or all(
        _call_to("make_spatial", each) for each in (a, b)
    ):
        return a.with_args(map(plus, a.args, b.args))
    (a_is_negated, a_rest), (b_is_negated, b_rest) = _unsigned(a), _unsigned(b)
    return binary("-", a, b_rest) if b_is_negated else binary("-", b, a_rest) if a_is_negated else binary("+", a, b)


def _summands(value: Expr) -> list[Expr]:
    match value:
        case Operation(operator="+" | "-" as sign, args=(a, b)):
            return [*_summands(a), b if sign == "+" else minus(b)]
    return [value]


def sum_of(a: Expr, b: Expr) -> Expr:
    """Add two sums as one, without parentheses."""
    return reduce(plus, _summands(b), a)


def _is_quotient(value: Expr) -> bool:
    return isinstance(value, Operation) and value.operator == "/" and is_scalar(value.type)


def factors_of(value: Expr) -> tuple[float, list[Expr]]:
    """Split a product into its constant factor and the others: numbers, and at most one vector or matrix."""
    if isinstance(value, Literal):
        return value.value, []
    if isinstance(value, Operation) and value.operator == "*" and any(is_scalar(arg.type) for arg in value.args):
        (a, first), (b, second) = map(factors_of, value.args)
        return a * b, first + second
    if _is_quotient(value) and has_floats(value.type):
        (a, above), (b, below) = map(factors_of, value.args)
        # The 2 below the slope of a square root often meets that of a square.
        if above and below and b in (1, 2) and (a, b) != (1, 1):
            return a / b, [binary("/", *(product(1, each, tensor(value.type)) for each in (above, below)))]
    is_negated, rest = _unsigned(value)
    coefficient, factors = factors_of(rest) if is_negated else (-1, [value])
    return -coefficient, factors


def product(coefficient: float, factors: Sequence[Expr], type_: Tensor) -> Expr:
    """Write a product with its constant first, and its vector or matrix last."""
    if coefficient == 0:
        return zero(type_)
    # Rounded, so that 0.1 * 3 is not written with seventeen digits.
    size = literal(float(f"{abs(coefficient):.15g}"), type_.scalar)
    # A quotient needs no parentheses if it comes first.
    ordered = sorted(factors, key=lambda each: (not is_scalar(each.type), not _is_quotient(each)))
    match ordered:
        case [Operation(operator="/", args=(Literal(value=1), below)), second, *rest] if below.variables:
            ordered = [binary("/", second, below), *rest] if is_scalar(second.type) else ordered
    if size.value != 1 and ordered and _is_quotient(ordered[0]):
        ordered[0] = over(times(size, ordered[0].args[0]), ordered[0].args[1])
    elif size.value != 1 or not ordered:
        ordered.insert(0, size)
    result = reduce(lambda a, b: binary("*", a, b), ordered)
    return negative(result) if coefficient < 0 else result


def times(a: Expr, b: Expr) -> Expr:
    written = binary("*", a, b)
    if is_zero(a) or is_zero(b):
        return zero(written.type)
    if is_scalar(a.type) or is_scalar(b.type):
        return product(*factors_of(written), tensor(written.type))
    return _with_sign_outside(partial(binary, "*"), a, b)


def _with_sign_outside(multiply: Callable[[Expr, Expr], Expr], a: Expr, b: Expr) -> Expr:
    """A sum can then subtract the product, and no vector has to be negated."""
    (a_is_negated, a), (b_is_negated, b) = _unsigned(a), _unsigned(b)
    return multiply(a, b) if a_is_negated == b_is_negated else minus(multiply(a, b))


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
    if isinstance(a, Literal) and isinstance(b, Literal) and b.value and (a.value / b.value).is_integer():
        return literal(a.value / b.value, tensor(a.type))
    is_negated, rest = _unsigned(a)
    quotient = binary("/", rest, b)
    return zero(quotient.type) if is_zero(a) else negative(quotient) if is_negated else quotient


def cast_to(type_: Type, value: Expr) -> Expr:
    is_negated, rest = _unsigned(value)
    return value if value.type == type_ else minus(Cast(type_, (rest,))) if is_negated else Cast(type_, (value,))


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


def _call_to(name: str, value: Expr) -> bool:
    return isinstance(value, Call) and value.function.origin is Origin.LIBRARY and value.function.name == name


def _simplified_call(name: str, args: tuple[Expr, ...]) -> Expr | None:
    """Cancel what undoes itself, and take signs out of products, which spares the negation of a vector."""
    match name, args:
        case "transpose" | "quat_inverse", (inner,) if _call_to(name, inner):
            return inner.args[0]
        case "transpose", (inner,) if _call_to("outer", inner):
            return builtin("outer", *reversed(inner.args))
        case "transpose", (Operation(operator="*", args=(a, b)),) if tensor(a.type).kind == tensor(b.type).kind:
            if _call_to(name, a) or _call_to(name, b):
                return times(builtin(name, b), builtin(name, a))
        case "cross", (a, b) if _unsigned(a)[0] != _unsigned(b)[0]:
            return builtin(name, _unsigned(b)[1], _unsigned(a)[1])
        case "dot" | "ddot" | "outer" | "cw_mul", (a, b) if _unsigned(a)[0] or _unsigned(b)[0]:
            return _with_sign_outside(partial(builtin, name), a, b)
        case "ddot", (a, b) if is_identity(a) or is_identity(b):
            return library_call("trace", b if is_identity(a) else a)
        case "pow", (base, Literal(value=1)):
            return base
    return None


def builtin(name: str, *args: Expr) -> Expr:
    """Call a function of the library, or give what that call comes to."""
    return _simplified_call(name, args) or library_call(name, *args)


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
        case Call(function=Function(name=name, origin=Origin.LIBRARY)):
            return _simplified_call(name, node.args) or node
    return node


def simplified(formula: Expr, keep: Sequence[Expr]) -> Expr:
    """Simplify a formula, but not the author's own expressions in it, which are to be recognized later."""
    if formula in keep:
        return formula
    return _simplified(formula.with_args(simplified(arg, keep) for arg in formula.args))


def with_value(expression: Expr, variable: Variable, value: Expr) -> Expr:
    """Put a value in a variable's place, and simplify only what lies around it."""
    if variable not in expression.variables or expression is variable:
        return value if expression is variable else expression
    return _simplified(expression.with_args(with_value(arg, variable, value) for arg in expression.args))
