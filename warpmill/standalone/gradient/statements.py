"""Reverse a block: replay its statements, then go through them backward."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from warpmill.standalone.gradient.algebra import minus
from warpmill.standalone.gradient.chain_rule import ChainRule
from warpmill.standalone.gradient.loops import reverse_loop, with_records
from warpmill.standalone.gradient.replay import Replayer, Versions
from warpmill.standalone.gradient.sweep import Sweep
from warpmill.standalone.reading.library import library_call
from warpmill.standalone.tree.building import bare, binary, choice, logical_not, zero
from warpmill.standalone.tree.nodes import (
    Atomic,
    Block,
    Call,
    Expr,
    Operation,
    Origin,
    Passing,
    Statement,
    Variable,
    root_variable,
    walk,
)
from warpmill.standalone.tree.rewriting import substituted
from warpmill.standalone.tree.statements import Assign, Break, If, Loop, Return
from warpmill.standalone.tree.temporaries import name_of
from warpmill.standalone.tree.types import Tensor, has_floats, is_scalar, points_to_floats

# The functions whose slope is infinite somewhere.
_SINGULAR = ("sqrt", "cbrt", "pow", "log", "log2", "log10", "atan2")


class _Step(NamedTuple):
    statement: Statement
    before: Versions
    after: Versions
    # For a loop: by variable, the array that holds its value at the start of each iteration.
    recorded: Versions


def _stores_floats(statement: Statement) -> bool:
    """Tell whether a simple statement may write to an array that has a gradient."""
    if not statement.writes_memory:
        return False
    value = statement.expressions[-1]
    if isinstance(value, Call) and value.writes_memory:
        return any(points_to_floats(arg.type) for arg in value.args) or any(
            has_floats(arg.type) for arg in value.passed(Passing.REFERENCE)
        )
    return has_floats(value.type)


def _is_singular(value: Expr) -> bool:
    if isinstance(value, Call):
        return value.function.name in _SINGULAR or value.function.origin is Origin.AUTHOR
    return isinstance(value, Operation) and value.operator == "/"


class Reverser:
    def __init__(self, sweep: Sweep, chain: ChainRule, replayer: Replayer, seed: Expr | None) -> None:
        """`seed` is the gradient of the return value."""
        self.sweep, self.replayer, self._chain, self._seed = sweep, replayer, chain, seed
        # The flag that a `break` of the innermost loop sets.
        self.stopped: Variable | None = None

    def is_idle(self, block: Iterable[Statement]) -> bool:
        """Tell whether going through a block backward would do nothing, given the gradients so far."""
        return not any(
            _stores_floats(each)
            or not self.sweep.seeded.isdisjoint(each.writes)
            or (isinstance(each, Return) and each.value is not None and self.sweep.activity.is_active(each.value))
            for each in walk(block)
            if not each.blocks
        )

    def round_trip(self, block: Block, versions: Versions) -> Versions:
        """Emit a block's replay and its reverse. Return the versions at its end. No exit may skip any code."""
        steps = []
        for statement in block:
            recording, records = with_records(statement)
            code, after = self.replayer.replay(recording, versions)
            self.sweep.source = statement
            self.sweep.emit_as_is(code)
            steps.append(_Step(statement, versions, after, {each: after[own] for each, own in records.items()}))
            versions = after
        self._reverse(steps)
        return versions

    def _reverse(self, steps: Sequence[_Step]) -> None:
        sweep = self.sweep
        for position, (statement, before, after, recorded) in reversed(list(enumerate(steps))):
            sweep.versions, sweep.source = before, statement
            if isinstance(statement, Break) and self.stopped:
                sweep.emit(Assign(self.stopped, bare(True)))
            elif self.is_idle([statement]) and not any(isinstance(each, Break) for each in statement.exits):
                continue
            elif isinstance(statement, If):
                if self._branch(statement, before, steps[:position]):
                    return
            elif isinstance(statement, Loop):
                reverse_loop(self, statement, before, recorded)
            else:
                self._simple(statement, after)
                sweep.flush(last=root_variable(statement.target) if isinstance(statement, Assign) else None)

    def _branch(self, branch: If, versions: Versions, earlier: Sequence[_Step]) -> bool:
        """Reverse an `if`. If all gradients come from one side, reverse the earlier steps inside it and return True.

        That is what keeps a guard a guard: on the other side nothing runs, not even a zero times an infinite slope.
        """
        idle = [self.is_idle(side) for side in branch.blocks]
        takes_the_rest = sum(idle) == 1 and self.is_idle(step.statement for step in earlier)

        def side(block: Block, is_idle: bool) -> None:
            self.round_trip(block, versions)
            if takes_the_rest and not is_idle:
                self._reverse(earlier)

        self.sweep.branch(branch.test, *map(partial, [side] * 2, branch.blocks, idle))
        return takes_the_rest

    def _simple(self, statement: Statement, after: Versions) -> None:
        value, target = statement.expressions[-1], statement.target if isinstance(statement, Assign) else None
        if isinstance(statement, Return):
            assert self._seed is not None
            self._chain.propagate(value, self._seed)
        elif isinstance(value, Atomic):
            self._atomic(value, target)
        elif isinstance(value, Call) and (value.has_effects or target is None):
            seed = target and self.sweep.take(target, f"d_{name_of(target)}_new")
            results = [substituted(each, after) for each in ([target] if target else value.passed(Passing.RESULT))]
            self._chain.call(value, seed, results)
        elif isinstance(statement, Assign):
            self._assignment(statement, after)

    def _assignment(self, statement: Assign, after: Versions) -> None:
        sweep, target, value = self.sweep, statement.target, statement.value
        root = root_variable(target)
        if statement.operator:
            value = binary(statement.operator, target, value)
        match value:
            case Operation(operator="+" | "-" as sign, args=(old, rest)) if old == target and root not in rest.reads:
                # The old value's gradient is the new one's, so it stays where it is.
                seed = sweep.adjoint(target)
                seed = seed if root else sweep.named(seed, f"d_{name_of(target)}")
                self._propagate(rest, minus(seed) if sign == "-" else seed, None)
                return
        # The gradient of a variable that is stored as it is can go by that variable's name.
        name = f"d_{name_of(target)}" + "_new" * (root is not None)
        if taken := sweep.take(target, name, is_temporary=isinstance(value, Variable)):
            self._propagate(value, taken, after[target] if isinstance(target, Variable) else None)

    def _propagate(self, value: Expr, seed: Expr, result: Expr | None) -> None:
        """Under caution, a gradient of zero skips a slope that may be infinite."""
        if self._chain.guards_zeros and isinstance(seed.type, Tensor) and any(map(_is_singular, value.nodes)):
            is_zero = binary("==", seed, zero(seed.type))
            self.sweep.branch(logical_not(is_zero), lambda: self._chain.propagate(value, seed, result))
        else:
            self._chain.propagate(value, seed, result)

    def _atomic(self, atomic: Atomic, target: Expr | None) -> None:
        sweep, (place, *_, operand) = self.sweep, atomic.args
        if target in sweep.seeded:
            self._chain.propagate(atomic, sweep.adjoint(target))
        name = f"d_{name_of(place)}"
        if atomic.kind == "exch":
            seed = sweep.take(place, name)
        elif not sweep.activity.is_active(operand):
            return
        elif atomic.kind in ("add", "sub"):
            seed = sweep.named(sweep.adjoint(place), name)
        else:
            # The gradient goes to the operand that the cell was left with.
            seed = self._where_equal(place, operand, name)
        if seed:
            self._propagate(operand, minus(seed) if atomic.kind == "sub" else seed, None)

    def _where_equal(self, place: Expr, operand: Expr, name: str) -> Expr:
        gradient = self.sweep.adjoint(place)
        if is_scalar(place.type):
            return choice(binary("==", place, operand), gradient, zero(place.type))
        return self.sweep.named(library_call("where_equal", place, operand, gradient), name)
