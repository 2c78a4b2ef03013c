"""The move that applies a few of Warp's overloads to a value, with operands that meet their preconditions."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from math import sqrt

from warpmill.generate.composition.composer import Composer, DeadEndError
from warpmill.generate.composition.steps import supply
from warpmill.generate.policies.kernel_types import Policy
from warpmill.generate.policies.operations import LOOSE_NAMES, OPERATIONS, Operation
from warpmill.generate.recipes.model import LAUNCH, THREAD, Quantity, describes
from warpmill.generate.recipes.signatures import Signature, signatures_on
from warpmill.generate.tree import Expr, compared, infix, literal, plain
from warpmill.generate.types import BOOL, Precision, Type

# Preconditions that only a literal or an argument can meet.
_CHOSEN = ("shift", "index", "column", "low", "high", "fraction", "exponent", "small_positive", "divisor")
# Operators that some authors write as calls, such as `wp.add(a, b)`.
_ALSO_CALLED = ("add", "sub", "mul", "div", "mod")
# Factors on the weight of adding or scaling a rotation, and of a result whose type the domain has no use for.
_ON_A_ROTATION, _FOREIGN = 0.1, 0.05
# The most formulas on one quantity. A longer chain means nothing, and is mostly rounding error.
_MOST_IN_A_ROW = 3


@dataclass(frozen=True, kw_only=True)
class _Value:
    expr: Expr
    # The value's known range, the operation that gave it, and the template for its name, such as `scaled_{}`.
    range: str = ""
    last: str = ""
    naming: str = "{}"
    # Whether that name is also a true description of it.
    is_described: bool = False


def _slot(signature: Signature, operation: Operation, type_: Type) -> int:
    """Return the position of the parameter that can take a value of this type, or -1."""
    slots = enumerate(signature.params)
    return next((n for n, (name, own) in slots if own is type_ and operation.needs.get(name) not in _CHOSEN), -1)


def _is_sound_cast(composer: Composer, value: _Value, wanted: Type) -> bool:
    """Whether a cast keeps the value's meaning. A float cannot hold a hash, nor an integer a fraction."""
    given = value.expr.type
    if given.is_float:
        return wanted.is_float or not value.range
    return not wanted.is_float or given.scalar not in ("uint32", "int64", "uint64") or composer.domain.is_generic


def _is_narrowed(composer: Composer, value: Expr) -> bool:
    """Whether the value was cast down to float16, which is done to store it and not to compute with it."""
    return value.type.scalar == "float16" and composer.element.scalar != "float16"


@cache
def _applicable(type_: Type, precision: Precision, backward: bool) -> list[tuple[Signature, Operation]]:
    """List the overloads that take a value of this type. A kernel with an adjoint gets only those with a gradient."""
    return [
        (signature, operation)
        for signature in signatures_on(type_, precision)
        if (operation := OPERATIONS.get(signature.name))
        and (not backward or (operation.has_gradient and signature.result.is_float))
        and any(describes(each, type_) for each in operation.types)
        and _slot(signature, operation, type_) >= 0
    ]


@cache
def _weight(signature: Signature, type_: Type, policy: Policy, is_generic: bool) -> float:
    """Weigh applying an overload to a value of this type. One that brings in a rare type is rare too."""
    operation = OPERATIONS[signature.name]
    weight = (operation.weight or sqrt(1 + signature.uses) / 4) * policy.groups[operation.group]
    if type_.kind in ("quat", "transform") and operation.group in ("arithmetic", "limits"):
        composes = signature.name == "mul" and signature.params[0][1] is signature.params[1][1]
        weight *= 1 if composes else _ON_A_ROTATION
    if signature.result.components > max(type_.components, 3) and not is_generic:
        weight *= _FOREIGN
    for other in {signature.result: None} | {own: None for _, own in signature.params}:
        if other is not type_ and other.kind != "scalar":
            weight *= 0.3 * sqrt(policy.values.get(other.of("real") if other.is_float else other, 0.02))
    return weight


def _options(composer: Composer, value: _Value) -> dict[Signature, float]:
    """Weigh each overload that can be applied to the value, and would change it."""
    type_, style, is_generic = value.expr.type, composer.style, composer.domain.is_generic
    return {
        signature: weight
        for signature, operation in _applicable(type_, style.precision, style.backward)
        if signature.name != value.last
        and value.range not in operation.idle_on
        and (signature.name != "cast" or _is_sound_cast(composer, value, signature.result))
        and (weight := _weight(signature, type_, composer.policy, is_generic))
    }


def _literal(composer: Composer, need: str, type_: Type, subject: Type) -> Expr:
    """Choose a literal that meets a precondition. `subject` is the type of the value that it is applied to."""
    rng, bits = composer.rng, int(type_.scalar.lstrip("uint")) if "int" in type_.scalar else 0
    if need in ("index", "column"):
        return literal(rng.between(0, subject.shape[-1 if need == "column" else 0] - 1), type_)
    if need in ("shift", "mask"):
        # The top bits of a signed number stay clear, so that nothing overflows.
        most = bits - 1 if type_.scalar.startswith("u") else bits // 2
        width = rng.between(1, most) if composer.chance("odd_bit_count") else 1 << rng.between(0, most.bit_length() - 1)
        value: float = width if need == "shift" else (1 << width) - 1
    else:
        value = composer.choose(f"{need}_{'floats' if type_.is_float else 'integers'}")
    number = literal(value, type_)
    return number if type_.kind == "scalar" else plain("new", "", number, type_=type_)


def _input(composer: Composer, nouns: list[str], type_: Type, is_uniform: bool, end: int) -> Expr:
    """Add an input of the kernel to serve as an operand, and read it."""
    nouns = [*nouns, *(f"{noun}_{suffix}" for suffix in "bcd" for noun in nouns)]
    noun = next((each for each in nouns if f"operand/{each}" not in composer.quantities), None)
    # No person would write so many formulas that the names for their operands run out.
    if noun is None:
        raise DeadEndError
    key, owner = f"operand/{noun}", LAUNCH if is_uniform else THREAD
    description = nouns[0].replace("_", " ")
    composer.quantities[key] = Quantity(key=key, type=type_, nouns=(noun,), description=description, owner=owner)
    return supply(composer, key, end, is_named=not composer.is_small and composer.habit("names_loads"))


def _operand(composer: Composer, operation: Operation, name: str, type_: Type, subject: Type, end: int) -> Expr:
    """Choose the other operand for the parameter `name`: a literal, a setting, or a new array's cell."""
    need = operation.needs.get(name, "any")
    nouns = composer.rng.shuffled(operation.nouns.get(name, name if len(name) > 2 else "other rhs").split())
    has_literal = type_.kind == "scalar" and type_ is not BOOL
    if need in ("shift", "index", "column") or (need in _CHOSEN and not type_.is_float and need != "high"):
        return _literal(composer, need, type_, subject)
    if has_literal and need not in ("positive", "varying") and composer.chance("operand_is_a_literal"):
        return _literal(composer, need, type_, subject)
    is_uniform = need in _CHOSEN or (need != "varying" and type_ is not BOOL and composer.chance("operand_is_uniform"))
    given = _input(composer, nouns, type_, is_uniform, end)
    return given if is_uniform else _fitted(composer, _Value(expr=given), need)


def _fitted(composer: Composer, value: _Value, need: str) -> Expr:
    """Wrap an operand so that it meets a precondition, as in `wp.abs(x) + 0.1` for a square root."""
    expr, type_ = value.expr, value.expr.type

    def call(name: str, *numbers: float) -> Expr:
        return plain("call", f"wp.{name}", expr, *(literal(each, type_) for each in numbers), type_=type_)

    if need == "direction":
        return call("normalize")
    if type_.kind != "scalar" or not type_.is_float:
        return expr
    if need == "positive" and value.range != "positive":
        floor = literal(composer.choose("small_positive_floats"), type_)
        return infix(expr if value.range == "nonnegative" else call("abs"), "+", floor, type_)
    if need == "inside_unit":
        return infix(literal(0.9, type_), "*", expr, type_) if value.range == "unit" else call("clamp", -0.9, 0.9)
    return call("min", 4) if need == "small" and value.last and value.range != "unit" else expr


def _name_is_true(signature: Signature, naming: str, subject: Type) -> bool:
    """Whether a name such as `scaled_{}` says what this overload does to a value of the type `subject`."""
    if naming in LOOSE_NAMES.split():
        return False
    # A product of two matrices or rotations scales neither.
    if signature.name == "mul" and all(type_.kind != "scalar" for _, type_ in signature.params):
        return False
    # A "rotated orientation" must still be an orientation, and not a vector that the orientation has turned.
    return not naming.endswith("{}") or signature.result is subject or signature.name in ("cast", "transpose")


def _applied(composer: Composer, value: _Value, end: int) -> _Value | None:
    """Apply one random operation to the value, or return None if none applies."""
    if not (options := _options(composer, value)):
        return None
    signature = composer.rng.weighted(options)
    operation, subject, result = OPERATIONS[signature.name], value.expr.type, signature.result
    slot = _slot(signature, operation, subject)
    args = [
        _fitted(composer, value, operation.needs.get(name, ""))
        if position == slot
        else _operand(composer, operation, name, type_, subject, end)
        for position, (name, type_) in enumerate(signature.params)
    ]
    if signature.name == "cast" and subject.is_float and result.scalar.startswith("u") and value.range != "nonnegative":
        args = [plain("call", "wp.abs", args[0], type_=subject)]
    is_direct = not value.last and args[slot] is value.expr
    if signature.name in ("mul", "add") and len({type_.kind for _, type_ in signature.params} - {"scalar"}) < 2:
        commutes = signature.name == "add" or any(type_.kind == "scalar" for _, type_ in signature.params)
        args = composer.rng.shuffled(args) if commutes else args
    if operation.syntax in ("new", "index"):
        expr = plain("new" if operation.syntax == "new" else "index", "", *args, type_=result)
    elif operation.syntax and not (signature.name in _ALSO_CALLED and composer.habit("calls_operators")):
        is_binary = len(args) == 2
        args = list(map(compared, args)) if signature.name in ("equal", "unequal") else args
        expr = infix(args[0], operation.syntax, args[1]) if is_binary else plain("prefix", operation.syntax, *args)
        expr = expr._replace(type=result)
    else:
        expr = plain("call", f"wp.{signature.name}", *args, type_=result)
    composer.traits |= {signature.name, operation.group}
    naming = composer.rng.pick(operation.result.split())
    # A name mentions one operation, so it cannot describe a chain of them, or one on a wrapped operand.
    is_described = is_direct and _name_is_true(signature, naming, subject)
    return _Value(expr=expr, range=operation.range, last=signature.name, naming=naming, is_described=is_described)


def _start(composer: Composer) -> str:
    """Choose a formula's operand: the latest unused number, vector or matrix, or else the domain's `start`."""
    values = reversed(composer.scope.unused.items())
    unused = (key for key, value in values if value.type.kind != "other" and not _is_narrowed(composer, value))
    roots = Counter(root for root, *_ in composer.formula_results.values())
    free = (key for key in unused if roots[composer.formula_results.get(key, [key])[0]] < _MOST_IN_A_ROW)
    return next((key for key in free if not composer.quantities[key].is_index), composer.domain.start)


def formula(composer: Composer, end: int) -> bool:
    """Apply one to three operations to an unused value, and hold the result as a new quantity."""
    if not (key := _start(composer)):
        return False
    start = supply(composer, key, composer.lines, is_named=False)
    # A result is named for its last operation and for the quantity that the first formula began with.
    root, known, last = composer.formula_results.get(key, (key, "", ""))
    value = first = _Value(
        expr=composer.inlined_for_change(start) if composer.is_small else start, range=known, last=last
    )
    for _ in range(composer.choose("formula_length")):
        if not _is_narrowed(composer, value.expr):
            value = _applied(composer, value, end) or value
    if value is first:
        raise DeadEndError
    key, noun = f"formula/{len(composer.formula_results)}", value.naming.format(composer.noun(root))
    composer.formula_results[key] = root, value.range, value.last
    origin = "" if value.is_described and root not in composer.redescribed else composer.as_computed(root).description
    composer.quantities[key] = Quantity(
        key=key,
        type=value.expr.type,
        nouns=(noun,),
        description=f"result derived from the {origin}" if origin else value.naming.format(root).replace("_", " "),
        derived_from=origin,
        joined_by="any" if describes("linear", value.expr.type) else "",
    )
    composer.hold(key, composer.assign([noun, value.naming.format(root)], value.expr))
    return True
