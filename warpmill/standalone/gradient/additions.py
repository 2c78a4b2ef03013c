"""Shorten the statements that add to gradients. Additions commute, so they can be moved, joined and sent elsewhere."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from warpmill.standalone.gradient.algebra import is_signed_variable, minus, sum_of
from warpmill.standalone.gradient.kinds import Kinds
from warpmill.standalone.tree.building import is_zero, logical_not, nonzero_side, parts_of
from warpmill.standalone.tree.nodes import (
    Atomic,
    Block,
    Call,
    Cell,
    Construct,
    Expr,
    Function,
    Operation,
    Passing,
    Statement,
    Variable,
    mentions_of,
    root_variable,
    uses_of,
    walk,
    writes_of,
)
from warpmill.standalone.tree.rewriting import map_blocks, map_statements, substituted
from warpmill.standalone.tree.statements import Assign, Evaluate, If, Loop
from warpmill.standalone.tree.storage import cell_of
from warpmill.standalone.tree.types import Struct, Tensor, has_floats, points_to_floats
from warpmill.standalone.tree.widths import is_short, width_of

# More terms than this are summed in a register, and added to memory once.
_MOST_STORES = 3


class Addition(NamedTuple):
    place: Expr
    amount: Expr
    is_atomic: bool = False

    def written(self) -> Statement:
        if self.is_atomic:
            return Evaluate(Atomic(self.place.type, (self.place, self.amount), kind="add"))
        if isinstance(self.amount, Operation) and self.amount.operator == "neg":
            return Assign(self.place, minus(self.amount), "-")
        return Assign(self.place, self.amount, "+")


def addition(statement: Statement) -> Addition | None:
    """Read a statement that does nothing but add to some floats."""
    if isinstance(statement, Assign) and statement.operator in ("+", "-"):
        place, amount = statement.expressions
        found = Addition(place, amount if statement.operator == "+" else minus(amount))
    elif isinstance(statement, Evaluate) and isinstance(statement.value, Atomic) and statement.value.kind == "add":
        place, amount = statement.value.args
        found = Addition(place, amount, is_atomic=True)
    else:
        return None
    is_plain = has_floats(place.type) and place.type == amount.type and not (place.has_effects or amount.has_effects)
    return found if is_plain else None


def without_atomics(body: Block) -> Block:
    """Make every addition a plain one, for a target whose threads run one after another."""

    def plain(statement: Statement) -> list[Statement]:
        match statement:
            case Evaluate(Atomic(kind="add", args=(place, amount))):
                return [Addition(place, amount).written()]
        return [statement]

    return map_statements(body, plain)


def _looks_at(statement: Statement, place: Expr, kinds: Kinds) -> bool:
    """Tell whether a statement may read or overwrite a gradient, rather than only add to it."""
    root, own = root_variable(place), cell_of(place)
    if root or not own:
        return root in statement.variables
    array = own.args[0].type

    def may_reach(value: Expr) -> bool:
        # Arrays of one type may be the same, as when a kernel is launched to work in place.
        pointers = value.args[:1] if isinstance(value, Cell) else value.args if isinstance(value, Call) else ()
        alike = (each for each in pointers if isinstance(each.type, Struct) or each.type == array)
        return any(points_to_floats(each.type) and kinds.in_arrays(each) for each in alike)

    for each in statement.statements:
        parts = [found.amount] if (found := addition(each)) else each.expressions
        if any(may_reach(node) for part in parts for node in part.nodes):
            return True
    return False


def _can_cross(statements: Sequence[Statement], place: Expr, kinds: Kinds) -> bool:
    """Tell whether it makes no difference if a place is added to before or after some statements."""
    if not place.reads.isdisjoint(writes_of(statements)):
        return False
    return not any(each.exits or _looks_at(each, place, kinds) for each in statements)


def join_additions(block: Block, kinds: Kinds) -> Block:
    """Add two terms to an array's cell at once."""
    done = [map_blocks(statement, lambda inner: join_additions(inner, kinds)) for statement in block]
    earlier: dict[Expr, tuple[int, Addition]] = {}
    dropped = set[int]()
    for position, statement in enumerate(done):
        second = addition(statement)
        if second is None or root_variable(second.place) or kinds.in_arrays(second.amount):
            continue
        if second.place in earlier:
            start, first = earlier[second.place]
            between, both = done[start + 1 : position], second._replace(amount=sum_of(first.amount, second.amount))
            can_wait = first.amount.reads.isdisjoint(writes_of(between))
            if can_wait and is_short(both.written()) and _can_cross(between, first.place, kinds):
                done[position], second = both.written(), both
                dropped.add(start)
        earlier[second.place] = position, second
    return tuple(statement for position, statement in enumerate(done) if position not in dropped)


@lru_cache(maxsize=256)
def _only_adds_to(function: Function, param: Variable) -> bool:
    users = (each for each in walk(function.body) if any(param in part.variables for part in each.expressions))
    return param.passing is Passing.REFERENCE and all(_adds_to(each, param) for each in users)


def _adds_to(statement: Statement, total: Variable) -> bool:
    """Tell whether a simple statement mentions a variable only to add to it, itself or in a call."""
    if found := addition(statement):
        return root_variable(found.place) is total and uses_of(total, [statement]) == 1
    if not (isinstance(statement, Evaluate) and isinstance(call := statement.value, Call)):
        return False
    given = [(param, arg) for param, arg in zip(call.function.params, call.args, strict=True) if total in arg.variables]
    return all(root_variable(arg) is total and _only_adds_to(call.function, param) for param, arg in given)


class _Redirection:
    """Sends the terms of a variable straight to the place that their total is added to."""

    def __init__(self, total: Variable, final: Addition) -> None:
        self._total, self._final = total, final
        self.is_possible, self.terms = True, 0

    def block(self, block: Sequence[Statement], is_empty: bool) -> tuple[Block, bool]:
        """Return the changed block, and whether the total is still zero after it."""
        done: list[Statement] = []
        for statement in block:
            if self._total not in statement.variables:
                done.append(statement)
            elif not statement.blocks:
                changed = self._simple(statement, is_empty)
                done, is_empty = [*done, *changed], is_empty and not changed
            elif any(self._total in part.variables for part in statement.expressions):
                self.is_possible = False
            elif isinstance(statement, If):
                (body, if_true), (orelse, if_false) = (self.block(side, is_empty) for side in statement.blocks)
                done, is_empty = [*done, If(statement.test, body, orelse)], if_true and if_false
            else:
                # A sum over a loop belongs in a register.
                self.is_possible &= isinstance(statement, Loop) and root_variable(self._final.place) is not None
                done.append(map_blocks(statement, lambda inner: self.block(inner, False)[0]))
                is_empty = False
        return tuple(done), is_empty

    def _simple(self, statement: Statement, is_empty: bool) -> list[Statement]:
        total, final = self._total, self._final
        if isinstance(statement, Assign) and statement.defined is total and is_empty and total not in statement.reads:
            if is_zero(statement.value):
                return []
            statement = Assign(total, statement.value, "+")
        self.terms += 1
        # No thread is to make more atomics than before.
        self.is_possible &= _adds_to(statement, total) and (is_empty or not final.is_atomic)
        if found := addition(statement):
            amount = found.amount if final.amount is total else minus(found.amount)
            return [Addition(substituted(found.place, {total: final.place}), amount, final.is_atomic).written()]
        self.is_possible &= final.amount is total and not final.is_atomic
        return [statement.mapped(lambda part: substituted(part, {total: final.place}), lambda inner: inner)]


def _redirected(
    before: list[Statement], final: Addition, mentions: Counter[Variable], kinds: Kinds
) -> list[Statement] | None:
    """Return the statements before an addition, changed so that they make it needless."""
    (total,) = final.amount.variables
    if not kinds.is_gradient(total) or uses_of(total, before) + 1 != mentions[total]:
        return None
    users = [(position, each) for position, each in enumerate(before) if total in each.variables]
    first_term = next((n for n, each in users if not (isinstance(each, Assign) and is_zero(each.value))), len(before))
    if not users or not _can_cross(before[first_term:], final.place, kinds):
        return None
    redirection = _Redirection(total, final)
    changed, _ = redirection.block(before, is_empty=True)
    # The total's declaration and the last addition go, and each term's target grows.
    saved = len("float  = 0.0f; += ;") + 2 * width_of(total) + width_of(final.place)
    is_shorter = redirection.terms * (width_of(final.place) - width_of(total)) < saved
    is_cheap = redirection.terms <= _MOST_STORES or root_variable(final.place) is not None
    return list(changed) if redirection.is_possible and is_shorter and is_cheap else None


def _added_directly(block: Block, params: tuple[Variable, ...], mentions: Counter[Variable], kinds: Kinds) -> Block:
    done: list[Statement] = []
    for statement in block:
        final = addition(statement)
        is_local = final and is_signed_variable(final.amount) and final.amount.variables.isdisjoint(params)
        changed = _redirected(done, final, mentions, kinds) if final and is_local else None
        if changed is None:
            done.append(map_blocks(statement, lambda inner: _added_directly(inner, params, mentions, kinds)))
        else:
            mentions.update(mentions_of(changed))
            mentions.subtract(mentions_of([*done, statement]))
            done = changed
    return tuple(done)


def add_directly(body: Block, params: tuple[Variable, ...], kinds: Kinds) -> Block:
    """Drop each variable that only collects terms for one addition, and add those terms to its target instead."""
    return _added_directly(body, params, mentions_of(body), kinds)


def _without_zero_terms(statement: Statement) -> Sequence[Statement]:
    match statement:
        case Assign(target, Operation(operator="?", args=(test, chosen, other)), "") if target in (chosen, other):
            test, rest = (test, chosen) if other == target else (logical_not(test), other)
            return [If(test, (Assign(target, rest),))]
    if (found := addition(statement)) is None:
        return [statement]
    if side := nonzero_side(found.amount):
        test, rest = side
        return [If(test, tuple(_without_zero_terms(found._replace(amount=rest).written())))]
    match found.amount:
        case Construct(type=Tensor(), args=parts) if sum(not is_zero(part) for part in parts) <= 1:
            terms = zip(parts_of(found.place), parts, strict=False)
            return [Addition(place, part, found.is_atomic).written() for place, part in terms if not is_zero(part)]
    return [found.written()]


def without_zero_terms(body: Block) -> Block:
    """Write `x += c ? a : 0` and `x = c ? a : x` as branches, and `v += vec3{0, a, 0}` as `v.y += a`."""
    return map_statements(body, _without_zero_terms)
