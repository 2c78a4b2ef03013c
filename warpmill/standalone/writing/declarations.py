"""Declare each variable in the innermost block that needs it, and where possible with its first value."""

from collections.abc import Iterable
from dataclasses import dataclass

from warpmill.standalone.passes.liveness import liveness_of
from warpmill.standalone.tree.nodes import Block, Expr, Statement, Variable, mentions_of, walk
from warpmill.standalone.tree.rewriting import map_blocks
from warpmill.standalone.tree.statements import Assign, For, If


@dataclass(frozen=True, eq=False)
class Declare(Statement):
    variable: Variable
    value: Expr | None = None

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.variable,) if self.value is None else (self.variable, self.value)


def with_declarations(body: Block, params: tuple[Variable, ...]) -> Block:
    liveness = liveness_of(body, params)

    def belongs_inside(variable: Variable, users: list[Statement]) -> bool:
        if any(not user.blocks or any(variable in own.variables for own in user.expressions) for user in users):
            return False
        if len(users) == 1 and isinstance(users[0], If):
            return True
        return not any(
            variable in liveness.before.get(user, ()) or variable in liveness.after.get(user, ()) for user in users
        )

    def declared(block: Block, variables: Iterable[Variable]) -> Block:
        inside, here = list[Variable](), dict[Statement, list[Variable]]()
        for variable in variables:
            if users := [statement for statement in block if variable in statement.variables]:
                (inside if belongs_inside(variable, users) else here.setdefault(users[0], [])).append(variable)
        done: list[Statement] = []
        for statement in block:
            own = here.pop(statement, [])
            first = (
                statement.defined
                if isinstance(statement, Assign) and statement.defined not in statement.reads
                else None
            )
            done += [Declare(variable) for variable in own if variable is not first]
            if isinstance(statement, Assign) and first and first in own:
                done.append(Declare(first, statement.value, lines=statement.lines))
            else:
                done.append(map_blocks(statement, lambda inner: declared(inner, inside)))
        return tuple(done)

    counters = {statement.counter for statement in walk(body) if isinstance(statement, For)}
    mentioned = mentions_of(body)
    return declared(body, [variable for variable in mentioned if variable not in counters and variable not in params])
