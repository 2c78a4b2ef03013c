"""Join a statement that sets a variable to the only one that reads that value, while the result is easy to read."""

from collections.abc import Sequence

from warpmill.standalone.gradient.additions import Addition, addition
from warpmill.standalone.gradient.algebra import is_signed_variable, minus, sum_of, with_value
from warpmill.standalone.gradient.kinds import Kinds
from warpmill.standalone.passes.inlining import end_of_uses, is_trivial
from warpmill.standalone.passes.liveness import liveness_of
from warpmill.standalone.tree.building import choice, is_zero
from warpmill.standalone.tree.nodes import (
    NONE,
    Block,
    Cast,
    Expr,
    Operation,
    Statement,
    Variable,
    Variables,
    root_variable,
    uses_of,
)
from warpmill.standalone.tree.rewriting import map_blocks, map_expressions, map_statements, renamed
from warpmill.standalone.tree.statements import Assign, Evaluate, If, Loop, Return
from warpmill.standalone.tree.storage import cell_of
from warpmill.standalone.tree.types import Buffer, has_floats
from warpmill.standalone.tree.widths import is_short


def _as_a_choice(statement: Statement) -> list[Statement]:
    """Write a branch that only chooses one variable's value with `?`."""
    match statement:
        case If(test, (Assign(Variable() as target, chosen, ""),), (Assign(same, other, ""),)) if same is target:
            is_negated = isinstance(test, Operation) and test.operator == "!"
            joined = Assign(target, choice(test.args[0], other, chosen) if is_negated else choice(test, chosen, other))
            is_plain = has_floats(target.type) and not isinstance(target.type, Buffer) and not joined.value.has_effects
            return [joined if is_plain and is_short(joined) else statement]
    return [statement]


def _passes_on(statement: Statement, variable: Variable) -> bool:
    """Tell whether a statement only stores, adds or returns a variable as it is."""
    value = found.amount if (found := addition(statement)) else statement.expressions[-1]
    return not statement.blocks and variable in (value, minus(value))


def _is_load(value: Expr) -> bool:
    return _is_load(value.args[0]) if isinstance(value, Cast) else is_trivial(value) or cell_of(value) is not None


class _Joiner:
    def __init__(self, body: Block, params: tuple[Variable, ...], kinds: Kinds) -> None:
        self._liveness, self._kinds = liveness_of(body, params), kinds

    def _needed_after(self, statement: Statement) -> Variables:
        return self._liveness.after[statement] | (self._liveness.at_exits if statement.exits else NONE)

    def block(self, block: Block) -> Block:
        done, rest = list[Statement](), [(map_blocks(each, self.block), self._needed_after(each)) for each in block]
        while rest:
            first, _ = rest.pop(0)
            if not (self._move(first, rest) or self._move_copy(first, rest) or self._move_past_clearing(first, rest)):
                done.append(first)
        return tuple(done)

    def _move_copy(self, first: Statement, rest: list[tuple[Statement, Variables]]) -> bool:
        """Replace a gradient that only copies or negates another, wherever it is read."""
        if not (isinstance(first, Assign) and (variable := first.defined) and self._kinds.is_gradient(variable)):
            return False
        value = first.value
        if not is_signed_variable(value):
            return False
        end = end_of_uses(variable, [each for each, _ in rest])
        if not end or variable in rest[end - 1][1] | self._liveness.at_exits | value.reads:
            return False
        if any(variable in each.writes or self._kinds.spoils(each, value) for each, _ in rest[:end]):
            return False
        rest[:end] = [(self._with(each, variable, value), live | value.reads) for each, live in rest[:end]]
        return True

    def _with(self, statement: Statement, variable: Variable, value: Expr) -> Statement:
        """Put a value where a statement reads a variable."""
        if isinstance(statement, Assign) and statement.defined is variable:
            return Assign(variable, self._with(Evaluate(statement.value), variable, value).expressions[0])
        if self._kinds.is_gradient(variable):
            return map_expressions([statement], lambda part: with_value(part, variable, value))[0]
        return renamed([statement], {variable: value})[0]

    def _move(self, first: Statement, rest: list[tuple[Statement, Variables]]) -> bool:
        """Make an assignment part of the next statement that mentions its variable. Return whether that was done."""
        if not (isinstance(first, Assign) and isinstance(variable := first.target, Variable)):
            return False
        found = addition(first)
        if (first.operator and not found) or first.value.has_effects or isinstance(variable.type, Buffer):
            return False
        if found and not self._kinds.is_gradient(variable):
            return False
        # The author's names stay, so that the reader finds them again.
        if self._kinds.is_authors(variable) and not _is_load(first.value):
            return False
        for position, (second, live) in enumerate(rest):
            if variable in second.variables:
                joined = self._joined(variable, found.amount if found else first.value, bool(found), second, live)
                if joined:
                    rest[position] = joined, live
                return joined is not None
            if self._kinds.spoils(second, first.value) or (second.exits and variable in self._liveness.at_exits):
                break
        return False

    def _move_past_clearing(self, first: Statement, rest: list[tuple[Statement, Variables]]) -> bool:
        """Use a gradient where it lies and clear it afterwards, if only the next statement needs it."""
        if not (rest and isinstance(rest[0][0], Assign) and is_zero(rest[0][0].value)):
            return False
        match first, rest[:2]:
            case Assign(Variable() as taken, place, ""), [(Assign() as clearing, _), (second, live)]:
                if clearing.target != place or clearing.operator or second.blocks:
                    return False
                in_memory = root_variable(place) is None
                is_apart = place.reads.isdisjoint(second.writes) and root_variable(place) not in second.variables
                if in_memory and (second.writes_memory or any(map(self._kinds.in_arrays, second.expressions))):
                    return False
                joined = self._joined(taken, place, False, second, live) if taken in second.reads else None
                if joined and is_apart and not second.exits and taken not in place.reads:
                    rest[:2] = [(joined, live | place.reads), (clearing, live)]
                    return True
        return False

    def _joined(
        self, variable: Variable, value: Expr, is_added: bool, second: Statement, live: Variables
    ) -> Statement | None:
        """Return one statement that first gives a variable a value, or adds that to it, and then does `second`."""
        uses, later = uses_of(variable, [second]), addition(second)
        if later and later.place is variable and uses == 1 and self._kinds.is_gradient(variable):
            total = sum_of(value, later.amount)
            joined = Addition(variable, total).written() if is_added else Assign(variable, total)
            return joined if is_short(joined) else None
        match second:
            case If(test, (Assign(target, _, ""),) as body, ()) if target is variable and uses == 1:
                (joined,) = _as_a_choice(If(test, body, (Assign(variable, value),)))
                return joined if not is_added and is_zero(value) and not joined.blocks else None
        is_redefined = isinstance(second, Assign) and second.defined is variable
        if uses != 1 + is_redefined or (variable in second.writes) != is_redefined:
            return None
        if (variable in live and variable not in second.overwrites) or not self._can_enter(second, variable, value):
            return None
        joined = self._with(second, variable, sum_of(variable, value) if is_added else value)
        pairs = zip(second.statements, joined.statements, strict=True)
        old, new = next(pair for pair in pairs if any(variable in part.variables for part in pair[0].expressions))
        return joined if is_short(new) or (_passes_on(old, variable) and not is_added) else None

    def _can_enter(self, statement: Statement, variable: Variable, value: Expr) -> bool:
        """Tell whether a value is the same where a statement reads the variable, and is computed only once there."""
        if any(isinstance(each, Loop) and variable in each.variables for each in statement.statements):
            return False
        if isinstance(statement, If):
            is_tested = variable in statement.test.variables and not statement.test.has_effects
            return is_tested or not self._kinds.spoils(statement, value)
        operands = (arg for part in statement.expressions for arg in part.args)
        return isinstance(statement, (Assign, Evaluate, Return)) and not any(arg.has_effects for arg in operands)


def _ends_by_setting(side: Block, variable: Variable) -> bool:
    match side[-1:]:
        case (If() as branch,):
            return all(_ends_by_setting(each, variable) for each in branch.blocks)
        case (Assign(target=target),):
            return target is variable
    return False


def _with_returns_in_branches(block: Sequence[Statement]) -> Block:
    """Return from each side of a last branch, if each ends by setting the variable that is returned."""
    match block:
        case (*before, Assign(result, nothing, ""), If(test, (*steps, Assign(same, value, "")), ()), Return(last)):
            is_result = result is same is last and is_zero(nothing)
            if is_result and isinstance(result, Variable) and uses_of(result, block[-2:]) == 2:
                return (*before, If(test, (*steps, Return(value))), Return(nothing))
        case (*before, If() as branch, Return(Variable() as result)) if _ends_by_setting((branch,), result):
            return (*before, map_blocks(branch, lambda side: _with_returns_in_branches((*side, Return(result)))))
    return tuple(block)


def join_statements(body: Block, params: tuple[Variable, ...], kinds: Kinds) -> Block:
    """Join what can be, first to last, so that each value grows until it fills a line."""
    body = _with_returns_in_branches(map_statements(body, _as_a_choice))
    return _Joiner(body, params, kinds).block(body)
