"""Declare each variable in the innermost block that needs it, and where possible with its first value."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial

from warpmill.standalone.passes.liveness import liveness_of
from warpmill.standalone.tree.nodes import Block, Expr, Statement, Variable, mentions_of, walk
from warpmill.standalone.tree.rewriting import map_blocks
from warpmill.standalone.tree.statements import Assign, For, If


@dataclass(eq=False)
class Declare(Statement):
    variable: Variable
    value: Expr | None = None

    def __post_init__(self) -> None:
        self._consist_of((self.variable,) if self.value is None else (self.variable, self.value))


def with_declarations(body: Block, params: tuple[Variable, ...]) -> Block:
    # Most functions never need it.
    liveness = cache(partial(liveness_of, body, params))

    def belongs_inside(variable: Variable, users: list[Statement]) -> bool:
        if any(not user.blocks or any(variable in own.variables for own in user.expressions) for user in users):
            return False
        if len(users) == 1 and isinstance(users[0], If):
            return True
        before, after = liveness().before, liveness().after
        return not any(variable in before.get(user, ()) or variable in after.get(user, ()) for user in users)

    def declared(block: Block, variables: list[Variable]) -> Block:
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
            is_inside = first_user.blocks and belongs_inside(variable, users[variable])
            (inside if is_inside else here.setdefault(first_user, [])).append(variable)
        done: list[Statement] = []
        for statement in block:
            own, first = here.pop(statement, []), None
            if isinstance(statement, Assign) and statement.defined in own and statement.defined not in statement.reads:
                first = statement.defined
            done += [Declare(variable) for variable in own if variable is not first]
            if first:
                done.append(Declare(first, statement.expressions[1]))
            else:
                done.append(map_blocks(statement, lambda inner: declared(inner, inside)))
        return tuple(done)

    known = {*params, *(statement.counter for statement in walk(body) if isinstance(statement, For))}
    return declared(body, [variable for variable in mentions_of(body) if variable not in known])
