"""Decide where Python's integers need more than C's: a `//` that may meet a negative number, and a negative index.

`//` becomes `/` only where that is proved to be the same. An index cannot be proved in range, since most come from
the caller's arrays, and wrapping them all would bury the code. So `Wrapping` says which to wrap, and the check decides
whether that was enough.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from enum import IntEnum, auto

from warpmill.standalone.tree.building import constant_value, integer, sum_of_integers
from warpmill.standalone.tree.nodes import Block, Call, Cast, Cell, Expr, Operation, Origin, Variable, nodes_of, walk
from warpmill.standalone.tree.rewriting import map_nodes
from warpmill.standalone.tree.statements import Assign, For, If, While
from warpmill.standalone.tree.types import INT, is_integer, tensor

# After this many rounds, a bound that still falls is given up.
_ROUNDS = 3


class Wrapping(IntEnum):
    """Which indices wrap around, besides those that are negative constants."""

    # Those that the kernel counts down from its own position and never tests, as in `x[i - 1]`.
    UNTESTED = auto()
    # All that it computes by subtraction.
    COMPUTED = auto()
    # All that are not proved to be at least zero.
    UNPROVED = auto()


def _lowest_count(loop: For) -> Expr | None:
    match loop.test:
        case Operation(operator="<"):
            return loop.start
        case Operation(operator=">", args=(_, stop)):
            return sum_of_integers(stop, integer(1))
        case Operation(operator=">=", args=(_, last)):
            return last
    return None


class _Integers:
    """What is known of a function's integers. It holds wherever in the function they are read."""

    def __init__(self, body: Block, params: Iterable[Variable], natural: Collection[Variable]) -> None:
        # The values that each variable is given. None stands for one that cannot be seen.
        self._values: dict[Variable, list[Expr | None]] = defaultdict(list)
        tests = list[Expr]()
        for variable in (*params, *natural):
            self._values[variable].append(integer(0) if variable in natural else None)
        for statement in walk(body):
            if isinstance(statement, For):
                self._values[statement.counter].append(_lowest_count(statement))
            elif isinstance(statement, Assign) and isinstance(target := statement.target, Variable):
                updated = Operation(target.type, (target, statement.value), operator=statement.operator)
                self._values[target].append(updated if statement.operator else statement.value)
            elif isinstance(statement, If | While):
                tests.append(statement.test)
            for variable in (variable for expression in statement.expressions for variable in expression.writes):
                self._values[variable].append(None)
        tests += [node.args[0] for node in nodes_of(body) if isinstance(node, Operation) and node.operator == "?"]
        self._tested = {node for test in tests for node in self.sources(test) if isinstance(node, Variable)}
        self._least = {variable: math.inf for variable in self._values if is_integer(variable.type)}
        self._settle()

    def _settle(self) -> None:
        lowered: dict[Variable, int] = defaultdict(int)
        while falling := {v: new for v, old in self._least.items() if (new := self._least_given(v)) < old}:
            for variable, bound in falling.items():
                lowered[variable] += 1
                self._least[variable] = bound if lowered[variable] <= _ROUNDS else -math.inf

    def _least_given(self, variable: Variable) -> float:
        return min(-math.inf if value is None else self.least(value) for value in self._values[variable])

    def least(self, value: Expr) -> float:
        """Return a lower bound. Signed integers are taken not to overflow, as in C."""
        if (known := constant_value(value)) is not None:
            return known
        if tensor(value.type).dtype.kind in "ub":
            return 0
        bound = self._least_of_operation(value) if is_integer(value.type) else -math.inf
        # Arithmetic in a narrow type wraps around.
        return bound if tensor(value.type).dtype.itemsize >= 4 and not math.isnan(bound) else -math.inf

    def _least_of_operation(self, value: Expr) -> float:
        match value:
            case Variable():
                return self._least.get(value, -math.inf)
            case Cast(args=(inner,)) if inner.type == INT or tensor(inner.type).dtype.itemsize < 4:
                return self.least(inner)
            case Operation(operator="+", args=(a, b)):
                return self.least(a) + self.least(b)
            case Operation(operator="-", args=(a, b)) if (subtracted := constant_value(b)) is not None:
                return self.least(a) - subtracted
            case Operation(operator="*" | "/" | "//" | "|" | "^", args=(a, b)) if min(map(self.least, (a, b))) >= 0:
                return 0
            case Operation(operator="%" | ">>", args=(a, _)) if self.least(a) >= 0:
                return 0
            case Operation(operator="&", args=(a, b)) if max(map(self.least, (a, b))) >= 0:
                return 0
            case Operation(operator="?", args=(_, a, b)):
                return min(self.least(a), self.least(b))
            case Call(function=function) if function.origin is Origin.LIBRARY and is_integer(value.args[0].type):
                bounds = [self.least(arg) for arg in value.args]
                return {"max": max(bounds), "min": min(bounds), "abs": 0}.get(function.name, -math.inf)
        return -math.inf

    def sources(self, value: Expr) -> set[Expr]:
        """Return the integer arithmetic that a value is computed by. It stops at loads and calls."""
        found, waiting = set[Expr](), [value]
        while waiting:
            if (node := waiting.pop()) in found or isinstance(node, Cell | Call):
                continue
            found.add(node)
            given = self._values.get(node, ()) if isinstance(node, Variable) else node.args
            waiting += [part for part in given if part is not None and (node is value or not _is_float(part))]
        return found

    def wraps(self, index: Expr, wrapping: Wrapping) -> bool:
        if self.least(index) >= 0:
            return False
        if wrapping is Wrapping.UNPROVED:
            return True
        sources = self.sources(index)
        if wrapping is Wrapping.COMPUTED:
            return any(_subtracts(node) for node in sources)
        if any(map(_is_periodic, sources)):
            return False
        return any(map(self._counts_down, sources)) and self._tested.isdisjoint(sources)

    def _counts_down(self, value: Expr) -> bool:
        """Tell whether this negates a number, or subtracts from the thread's index or from a loop's counter."""
        match value:
            case Operation(operator="neg"):
                return True
            case Operation(operator="-", args=(position, _)) if (constant_value(position) or 0) < 0:
                return True
            case Operation(operator="-", args=(position, _)) if constant_value(position) is None:
                has_length = any(isinstance(each, Variable) and each.is_temporary for each in self.sources(position))
                return not has_length and self.least(position) > -math.inf and self.least(value) < 0
        return False


def _is_periodic(value: Expr) -> bool:
    """Tell whether the author has wrapped an index already, as in `(i - 1 + n) % n`."""
    match value:
        case Operation(operator="%", args=(dividend, length)):
            return any(
                isinstance(node, Operation) and node.operator == "+" and length in node.args for node in dividend.nodes
            )
    return False


def _is_float(value: Expr) -> bool:
    return getattr(value.type, "is_float", False)


def _subtracts(value: Expr) -> bool:
    return (isinstance(value, Operation) and value.operator in ("-", "neg")) or (constant_value(value) or 0) < 0


def resolve_integers(
    body: Block,
    params: Iterable[Variable],
    natural: Collection[Variable],
    wrapping: Wrapping | None,
    library: Callable[..., Expr],
) -> Block:
    """Replace every "//" and "wrap". `natural` are the variables that start at zero or more: indices and lengths."""
    if not any(isinstance(node, Operation) and node.operator in ("//", "wrap") for node in nodes_of(body)):
        return body
    integers = _Integers(body, params, natural)

    def resolved(node: Expr) -> Expr:
        match node:
            case Operation(operator="//", args=(a, b)):
                is_plain = integers.least(a) >= 0 and integers.least(b) >= 0
                return replace(node, operator="/") if is_plain else library("floordiv", a, b)
            case Operation(operator="wrap", args=(index, length)):
                return library("wrap", index, length) if wrapping and integers.wraps(index, wrapping) else index
        return node

    return map_nodes(body, resolved)
