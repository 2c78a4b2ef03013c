"""Replay: compute the forward pass's values again, without its stores, and without overwriting any value.

Each assignment makes a new version of its variable, so every value that the gradient may need has a name. The passes
then drop the versions that it does not need, and merge the rest where they can.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from warpmill.standalone.passes.liveness import without_dead_code
from warpmill.standalone.tree.building import binary
from warpmill.standalone.tree.nodes import (
    Atomic,
    Block,
    Call,
    Expr,
    Function,
    Passing,
    Statement,
    Unknown,
    Variable,
    mentions_of,
    root_variable,
)
from warpmill.standalone.tree.rewriting import map_exits, map_statements, renamed, substituted
from warpmill.standalone.tree.statements import Assign, Evaluate
from warpmill.standalone.tree.temporaries import temporary

# For each variable that has been assigned, the version that holds its present value.
Versions = Mapping[Variable, Variable]
_LOST_SLOT = "its gradient needs what an atomic returned, which only a `wp.func_replay` can give again"


def new_version(variable: Variable) -> Variable:
    return Variable(variable.type, name=variable.name, is_temporary=variable.is_temporary, version_of=variable)


def written_in_order(statement: Statement) -> list[Variable]:
    """List the variables that a statement changes, in an order that is the same in every run."""
    if len(statement.writes) <= 1:
        return list(statement.writes)
    return [variable for variable in mentions_of([statement]) if variable in statement.writes]


class Replayer:
    def __init__(self) -> None:
        self._functions: dict[Function, Function] = {}

    def without_stores(self, block: Iterable[Statement]) -> Block:
        return map_statements(block, self._without_store)

    def _without_store(self, statement: Statement) -> list[Statement]:
        if not isinstance(statement, (Assign, Evaluate)):
            return [statement]
        if not statement.writes:
            return []
        value, copies = statement.value, list[Statement]()
        if isinstance(value, Atomic):
            value = Unknown(value.type, reason=_LOST_SLOT)
        elif isinstance(value, Call) and value.writes_memory:
            args = [
                self._private(arg, copies) if param.passing is Passing.REFERENCE else arg
                for param, arg in zip(value.function.params, value.args, strict=True)
            ]
            value = self._call(value.function, args)
        return [*copies, statement if value is statement.value else replace(statement, value=value)]

    def _private(self, place: Expr, copies: list[Statement]) -> Expr:
        """Return a place that a call may change in place of an array's cell."""
        if root_variable(place):
            return place
        copies.append(Assign(variable := temporary(place), place))
        return variable

    def _call(self, function: Function, args: list[Expr]) -> Call:
        if function.writes_memory and function not in self._functions:
            self._functions[function] = function.read_replay() if function.read_replay else self._derived(function)
        return Call(function.result, tuple(args), function=self._functions.get(function, function))

    def _derived(self, function: Function) -> Function:
        body = without_dead_code(self.without_stores(function.body), function.params, lambda _: True)
        comment = f"The result of {function.name}, without its stores."
        return Function(f"{function.name}_replay", function.params, function.result, body, comments=(comment,))

    def replay(self, statement: Statement, versions: Versions) -> tuple[Block, Versions]:
        """Return the code for one statement, and the versions after it. An exit must have nothing to skip."""
        if not statement.writes:
            return (), versions
        if isinstance(statement, Assign) and statement.operator and isinstance(statement.target, Variable):
            statement = Assign(statement.target, binary(statement.operator, statement.target, statement.value))
        code = self.without_stores(map_exits([statement], lambda _: ()))
        new = {variable: new_version(variable) for variable in written_in_order(statement)}
        replaced, after = statement.overwrites, {**versions, **new}
        copies = [Assign(new[each], versions[each]) for each in new if each in versions and each not in replaced]
        if statement.blocks:
            return (*copies, *renamed(code, after)), after
        *before, last = code
        assert isinstance(last, Assign | Evaluate)
        value = substituted(last.value, versions)
        if isinstance(value, Call):
            given = zip(value.function.params, last.value.args, value.args, strict=True)
            value = value.with_args(
                old if param.passing is Passing.VALUE else _moved(own, old, after) for param, own, old in given
            )
        if isinstance(last, Assign):
            last = Assign(_moved(last.target, substituted(last.target, versions), after), value, last.operator)
        else:
            last = Evaluate(value)
        return (*copies, *renamed(before, versions), last), after


def _moved(place: Expr, with_old_versions: Expr, after: Versions) -> Expr:
    """Make a place part of its variable's new version. Its indices keep their old values."""
    if isinstance(place, Variable):
        return after.get(place, place)
    owner = _moved(place.args[0], with_old_versions.args[0], after)
    return place.with_args((owner, *with_old_versions.args[1:]))
