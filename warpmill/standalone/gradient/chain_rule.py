"""The chain rule: pass the gradient of an expression on to the variables and cells that it reads."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.gradient.activity import closed_form
from warpmill.standalone.gradient.algebra import (
    builtin,
    cast_to,
    factors_of,
    minus,
    over,
    part_of,
    product,
    simplified,
    times,
    total,
)
from warpmill.standalone.gradient.kinds import gradient_name
from warpmill.standalone.gradient.sweep import Sweep
from warpmill.standalone.reading.library import library_call
from warpmill.standalone.tree.building import (
    binary,
    call,
    choice,
    is_zero,
    literal,
    nonzero_side,
    parts_of,
    zero,
)
from warpmill.standalone.tree.nodes import (
    Atomic,
    Call,
    Cast,
    ClosedForm,
    Construct,
    Expr,
    Field,
    Function,
    Item,
    Operation,
    Origin,
    Passing,
    root_variable,
)
from warpmill.standalone.tree.rewriting import substituted
from warpmill.standalone.tree.statements import Assign, Evaluate
from warpmill.standalone.tree.storage import cell_of
from warpmill.standalone.tree.temporaries import name_of
from warpmill.standalone.tree.types import Struct, is_scalar, tensor

_MOST_FACTORS = 3


class Role(Enum):
    """What a parameter of a backward function takes."""

    # An argument of the forward call.
    VALUE = auto()
    # The gradients of an array that is such an argument.
    ARRAY_GRADIENT = auto()
    # The gradient of a result.
    SEED = auto()
    # A reference to the gradient of an argument, which is added to.
    GRADIENT = auto()


class Taken(NamedTuple):
    role: Role
    # The position of the forward function's parameter, or None for its return value.
    position: int | None


@dataclass(frozen=True)
class Backward:
    """A helper's backward function, and how to call it."""

    function: Function
    takes: tuple[Taken, ...]
    # The position of the parameter whose gradient it returns, if only one has a gradient.
    returns: int | None = None


def is_place(value: Expr) -> bool:
    return root_variable(value) is not None or cell_of(value) is not None


def _inner(a: Expr, b: Expr) -> Expr:
    """Multiply two values of one type number by number, and sum the products."""
    kind = tensor(a.type).kind
    return times(a, b) if kind == "scalar" else builtin("ddot" if kind == "mat" else "dot", a, b)


def _of_product(a: Expr, b: Expr, seed: Expr) -> Iterator[Callable[[], Expr]]:
    def transposed(matrix: Expr) -> Expr:
        return builtin("transpose", matrix)

    match tensor(a.type).kind, tensor(b.type).kind:
        case "scalar", _:
            yield from (lambda: _inner(seed, b), lambda: times(a, seed))
        case _, "scalar":
            yield from (lambda: times(b, seed), lambda: _inner(seed, a))
        case "mat", "vec":
            yield from (lambda: builtin("outer", seed, b), lambda: times(transposed(a), seed))
        case "vec", "mat":
            yield from (lambda: times(b, seed), lambda: builtin("outer", a, seed))
        case "mat", "mat":
            yield from (lambda: times(seed, transposed(b)), lambda: times(transposed(a), seed))
        case "quat", "quat":
            yield lambda: times(seed, builtin("quat_inverse", b))
            yield lambda: times(builtin("quat_inverse", a), seed)


def _of_quotient(a: Expr, b: Expr, result: Expr, seed: Expr) -> Iterator[Callable[[], Expr]]:
    if is_scalar(b.type):
        yield from (lambda: over(seed, b), lambda: minus(over(_inner(seed, result), b)))
    else:
        yield lambda: _inner(seed, over(literal(1, tensor(a.type)), b))
        yield lambda: minus(library_call("cw_div", library_call("cw_mul", seed, result), b))


class ChainRule:
    def __init__(self, sweep: Sweep, backward_of: Callable[[Function], Backward], guards_zeros: bool) -> None:
        """With `guards_zeros`, the square root of zero passes nothing on, as is right where its argument stays zero."""
        self._sweep, self._backward_of, self.guards_zeros = sweep, backward_of, guards_zeros

    def propagate(self, value: Expr, seed: Expr, result: Expr | None = None) -> None:
        """`seed` is the gradient of the value. `result` is a variable that holds the value, if there is one."""
        sweep = self._sweep
        if is_zero(seed) or not sweep.activity.is_active(value):
            return
        if root_variable(value):
            sweep.add(value, seed)
        elif side := nonzero_side(seed):
            # A branch skips the work, and keeps a zero from meeting an infinite slope.
            test, rest = side
            sweep.branch(test, lambda: self.propagate(value, rest, result))
        elif is_place(value):
            sweep.add(value, seed)
        else:
            self._through(value, seed, result or value)

    def _shared(self, value: Expr, seed: Expr, operands: Iterable[Expr] = ()) -> Expr:
        """Name a gradient that several operands need."""
        several = sum(map(self._sweep.activity.is_active, operands or value.args)) > 1
        return self._sweep.reusable(seed, gradient_name(value)) if several else seed

    def _is_short_product(self, value: Expr) -> bool:
        """Tell whether each factor's gradient may be written as the product of all the others."""
        return sum(map(self._sweep.activity.is_active, set(factors_of(value)[1]))) <= _MOST_FACTORS

    def _through(self, value: Expr, seed: Expr, result: Expr) -> None:
        match value:
            case Operation(operator="*") if is_scalar(value.type) and self._is_short_product(value):
                coefficient, factors = factors_of(value)
                seed = self._shared(value, seed, set(factors))
                for factor, power in Counter(factors).items():
                    others = list(factors)
                    others.remove(factor)
                    self.propagate(factor, times(product(coefficient * power, others, tensor(value.type)), seed))
            case Operation(operator="*", args=(a, b)) if a.type == b.type and tensor(a.type).kind == "transform":
                self.propagate(library_call("transform_multiply", a, b), seed)
            case Operation():
                self._operation(value, self._shared(value, seed), result)
            case Cast(args=(inner,)):
                self.propagate(inner, cast_to(inner.type, seed))
            case Construct(args=parts):
                seed = self._shared(value, seed)
                for part, selection in zip(parts, parts_of(seed), strict=True):
                    self.propagate(part, part_of(selection))
            case Field(args=(owner, *_)) | Item(args=(owner, *_)):
                self.propagate(owner, self._spread(value, seed))
            case Call(function=Function(name="sqrt", origin=Origin.LIBRARY)) if self.guards_zeros:
                self._sweep.branch(binary(">", result, zero(result.type)), lambda: self.call(value, seed, [result]))
            case Call():
                self.call(value, seed, [result])
            case Atomic():
                raise UntranslatableError("a gradient through the value that an atomic returns")

    def _operation(self, value: Operation, seed: Expr, result: Expr) -> None:
        nothing = zero(seed.type)
        match value.operator, value.args:
            case "+" | "-" | "neg", operands:
                signs = {"+": (False, False), "-": (False, True), "neg": (True,)}[value.operator]
                for operand, is_negated in zip(operands, signs, strict=True):
                    self.propagate(operand, minus(seed) if is_negated else seed)
            case "*" | "/", (a, b):
                slopes = _of_product(a, b, seed) if value.operator == "*" else _of_quotient(a, b, result, seed)
                for operand, slope in zip((a, b), slopes, strict=True):
                    if self._sweep.activity.is_active(operand):
                        self.propagate(operand, slope())
            case "?", (test, a, b) if all(
                root_variable(each) or not self._sweep.activity.is_active(each) for each in (a, b)
            ):
                self.propagate(a, choice(test, seed, nothing))
                self.propagate(b, choice(test, nothing, seed))
            case "?", (test, a, b):
                self._sweep.branch(test, lambda: self.propagate(a, seed), lambda: self.propagate(b, seed))

    def _spread(self, selection: Expr, seed: Expr) -> Expr:
        """Return the gradient of a whole value, of which only this field or item was used."""
        whole = selection.args[0]
        is_short = not isinstance(whole.type, Struct) and len(parts := parts_of(whole)) <= 4
        if is_short and selection in parts:
            return Construct(whole.type, tuple(seed if part == selection else zero(part.type) for part in parts))
        spread = self._sweep.named(zero(whole.type), gradient_name(whole))
        self._sweep.emit(Assign(selection.with_args((spread, *selection.args[1:])), seed))
        return spread

    def call(self, value: Call, seed: Expr | None, results: Sequence[Expr]) -> None:
        """Reverse a call. `seed` is the gradient of its return value, and `results` hold what it gave."""
        sweep, seeds = self._sweep, dict[int | None, Expr]({None: seed} if seed else {})
        for position, (param, arg) in enumerate(zip(value.function.params, value.args, strict=True)):
            if param.passing is Passing.RESULT and (taken := sweep.take(arg, f"d_{name_of(arg)}_result")):
                seeds[position] = taken
        changes_a_gradient = value.writes_memory or not sweep.seeded.isdisjoint(
            map(root_variable, value.passed(Passing.REFERENCE))
        )
        if not (seeds or changes_a_gradient):
            return
        if known := closed_form(value.function):
            self._closed_form(value, known, seeds, results)
        else:
            self._backward_call(value, self._backward_of(value.function), seeds)

    def _closed_form(
        self, value: Call, known: ClosedForm, seeds: dict[int | None, Expr], results: Sequence[Expr]
    ) -> None:
        given = dict(zip(value.function.params, value.args, strict=True))
        formulas = [
            (given[param], each)
            for param, each in known.formulas.items()
            if self._sweep.activity.is_active(given[param])
        ]
        positions: list[int | None] = [n for n, param in enumerate(given) if param.passing is Passing.RESULT]
        given |= zip(known.results, results, strict=True)
        for stand_in, position in zip(known.seeds, positions or [None], strict=True):
            seed = seeds.get(position) or zero(stand_in.type)
            uses = sum(formula.nodes.count(stand_in) for formula in dict(formulas).values())
            given[stand_in] = self._sweep.reusable(seed, gradient_name(value)) if uses > 1 else seed
        terms: dict[Expr, list[Expr]] = {}
        for arg, formula in formulas:
            terms.setdefault(arg, []).append(simplified(substituted(formula, given), list(given.values())))
        # A variable comes last, since it may be the one whose old gradient the others need.
        for arg, own in sorted(terms.items(), key=lambda pair: root_variable(pair[0]) is not None):
            self.propagate(arg, total(own))

    def _backward_call(self, value: Call, backward: Backward, seeds: dict[int | None, Expr]) -> None:
        sweep, args, later = self._sweep, list[Expr](), list[tuple[Expr, Expr]]()
        for (role, position), param in zip(backward.takes, backward.function.params, strict=True):
            if role is Role.SEED or position is None:
                args.append(seeds.get(position) or zero(param.type))
                continue
            arg, is_changed = value.args[position], value.function.params[position].passing is Passing.REFERENCE
            if role is Role.VALUE:
                args.append(arg)
            elif role is Role.ARRAY_GRADIENT:
                args.append(sweep.arrays.of(arg))
            elif sweep.activity.is_active(arg) and (root_variable(arg) or is_changed):
                args.append(sweep.initialized(arg))
            else:
                args.append(
                    sweep.named(zero(arg.type), gradient_name(arg) if sweep.activity.is_active(arg) else "unused")
                )
                later.append((arg, args[-1]))
        if backward.returns is not None:
            later.append((value.args[backward.returns], call(backward.function, *args)))
        elif backward.function.body:
            sweep.emit(Evaluate(call(backward.function, *args)))
        for arg, gradient in later:
            self.propagate(arg, gradient)
