"""A kernel's own asserts. They declare its valid inputs, so one that fails is a fault of the inputs."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from warpmill.reference.language.calls import Calls
from warpmill.reference.language.effects import has_effects
from warpmill.reference.language.expressions import Evaluator
from warpmill.reference.language.module import OutOfWorkError
from warpmill.reference.machine.faults import ignoring
from warpmill.reference.machine.lanes import AT_AN_EDGE, NOT_FINITE, Lanes
from warpmill.reference.machine.per_lane import any_of
from warpmill.reference.machine.types import UnsupportedError

FAILED_ASSERT = "a failure of `assert"
# Asserts are compiled out, so a float in a condition cannot harm a launch, whichever way it is rounded.
_HARMLESS = (AT_AN_EDGE, NOT_FINITE)
_LONGEST_QUOTE = 100


def check_assert(calls: Calls, evaluator: Evaluator, node: ast.Assert) -> None:
    """Record a fault in the lanes in which the condition is false. Ignore a condition that cannot be evaluated."""
    lanes, matters = calls.memory.lanes, has_effects(calls.module, node.test)
    # Warp evaluates the condition even where it does not test it, so its side effects are part of the results.
    if lanes.exact and not matters:
        return
    entered, conditions = lanes.active, _conjuncts(node.test, not matters)
    holding = entered
    with _without_records(lanes):
        for position, condition in enumerate(conditions):
            try:
                lanes.active = holding
                holding = holding & evaluator.truth(condition) if any_of(holding) else holding
            except (UnsupportedError, LookupError, TypeError, ValueError, AttributeError) as error:
                if isinstance(error, OutOfWorkError) or has_effects(calls.module, condition):
                    raise
            finally:
                lanes.active = entered
            # Each part of an `and` is a fault of its own, so that the search sees when it comes closer.
            if any_of(failing := entered & ~holding):
                text = " and ".join(map(ast.unparse, conditions[: position + 1]))
                lanes.fault(f"{FAILED_ASSERT} {text[-_LONGEST_QUOTE:]}`", failing)


@lru_cache(maxsize=256)
def _conjuncts(test: ast.expr, split_chains: bool) -> list[ast.expr]:
    """Split a condition into parts that must all hold. Splitting `a < b < c` evaluates `b` twice."""
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        return [part for value in test.values for part in _conjuncts(value, split_chains)]
    if isinstance(test, ast.Compare) and split_chains:
        links = zip((test.left, *test.comparators), test.ops, test.comparators, strict=False)
        return [ast.Compare(left, [op], [right]) for left, op, right in links]
    return [test]


@contextmanager
def _without_records(lanes: Lanes) -> Iterator[None]:
    """Keep what happens inside a `with` block from adding coverage goals, ties or harmless faults."""
    records = lanes.reached, lanes.ties, lanes.gaps, lanes.without_gradient
    lanes.reached, lanes.ties, lanes.gaps = {}, [], None
    try:
        with ignoring(lanes, _HARMLESS):
            yield
    finally:
        lanes.reached, lanes.ties, lanes.gaps, lanes.without_gradient = records
