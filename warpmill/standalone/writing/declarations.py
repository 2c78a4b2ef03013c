"""Declare each variable in the innermost block that needs it, and where possible with its first value."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from warpmill.standalone.passes.liveness import Liveness, liveness_of
from warpmill.standalone.tree.nodes import Block, Expr, Statement, Variable, mentions_of, walk
from warpmill.standalone.tree.rewriting import map_blocks
from warpmill.standalone.tree.statements import Assign, For, If


@dataclass(eq=False)
class Declare(Statement):
    variable: Variable
    value: Expr | None = None

    def __post_init__(self) -> None:
        self._consist_of((self.variable,) if self.value is None else (self.variable, self.value))


class _Declarer:
    def __init__(self, body: Block, params: tuple[Variable, ...]) -> None:
        self._body, self._params = body, params

    @cached_property
    def _liveness(self) -> Liveness:
        return liveness_of(self._body, self._params)

    def _belongs_inside(self, variable: Variable, users: list[Statement]) -> bool:
        """Tell whether each of these statements can declare the variable for itself, in one of its blocks."""
        if any(not user.blocks or any(variable in own.variables for own in user.expressions) for user in users):
            return False
        if len(users) == 1 and isinstance(users[0], If):
            return True
        before, after = self._liveness.before, self._liveness.after
        return not any(variable in before.get(user, ()) or variable in after.get(user, ()) for user in users)

    def block(self, block: Block, variables: list[Variable]) -> Block:
        """Declare those of these variables that the block mentions."""
        undeclared, users = frozenset(variables), defaultdict[Variable, list[Statement]](list)
        for statement in block:
            for variable in statement.variables & undeclared:
                users[variable].append(statement)
        if not users:
            return block
        inside, here = list[Variable](), dict[Statement, list[Variable]]()
        for variable in filter(users.get, variables):
            first_user = users[variable][0]
            is_inside = first_user.blocks and self._belongs_inside(variable, users[variable])
            (inside if is_inside else here.setdefault(first_user, [])).append(variable)
        done: list[Statement] = []
        for statement in block:
            if statement.blocks:
                done += map(Declare, here.pop(statement, ()))
                done.append(map_blocks(statement, lambda inner: self.block(inner, inside)))
            else:
                done += _declaring(statement, here.pop(statement)) if statement in here else (statement,)
        return tuple(done)


def _declaring(statement: Statement, variables: list[Variable]) -> list[Statement]:
    """Declare the variables that a simple statement is the first to mention. The one that it sets gets that value."""
    if isinstance(statement, Assign) and (first := statement.defined) and first in set(variables) - statement.reads:
        with_value = Declare(first, statement.value).in_place_of(statement)
        return [*(Declare(each) for each in variables if each is not first), with_value]
    return [*map(Declare, variables), statement]


def with_declarations(body: Block, params: tuple[Variable, ...]) -> Block:
    known = {*params, *(statement.counter for statement in walk(body) if isinstance(statement, For))}
    return _Declarer(body, params).block(body, [variable for variable in mentions_of(body) if variable not in known])
