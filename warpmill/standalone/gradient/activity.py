"""Activity: which values depend on the floats in the kernel's arrays. Only those need a gradient."""

from collections import defaultdict
from collections.abc import Iterable

from warpmill.standalone.tree.nodes import (
    Block,
    Call,
    Cell,
    ClosedForm,
    Expr,
    Function,
    Passing,
    Variable,
    nodes_of,
    walk,
)
from warpmill.standalone.tree.types import Pointer, has_floats, points_to_floats


def closed_form(function: Function) -> ClosedForm | None:
    found = function.read_gradient and function.read_gradient()
    return found if isinstance(found, ClosedForm) else None


class Activity:
    """The active variables of one function."""

    def __init__(self, body: Block, active_params: Iterable[Variable]) -> None:
        self.variables = set(active_params)
        waiting = [each for each in walk(body) if not each.blocks and any(has_floats(v.type) for v in each.writes)]
        while found := [each for each in waiting if self._has_active_input(each.expressions[-1])]:
            self.variables.update(variable for each in found for variable in each.writes if has_floats(variable.type))
            waiting = [each for each in waiting if each not in found]

    def is_active(self, value: Expr) -> bool:
        return has_floats(value.type) and self._has_active_input(value)

    def _has_active_input(self, value: Expr) -> bool:
        match value:
            case Variable():
                return value in self.variables
            case Cell() if isinstance(value.args[0].type, Pointer):
                return has_floats(value.type)
            case Call() if known := closed_form(value.function):
                given = zip(value.function.params, value.args, strict=True)
                return any(self.is_active(arg) for param, arg in given if param in known.formulas)
            case Call():
                inputs = value.passed(Passing.VALUE, Passing.REFERENCE)
                return any(self.is_active(arg) or points_to_floats(arg.type) for arg in inputs)
        return any(map(self.is_active, value.args))


def active_parameters(kernel: Function) -> dict[Function, set[Variable]]:
    """Find the parameters of each function that are active in any call to it."""
    callers_last: dict[Function, None] = {}

    def visit(function: Function) -> None:
        if function not in callers_last and not function.read_gradient:
            for callee in function.callees:
                visit(callee)
            callers_last[function] = None

    visit(kernel)
    active: dict[Function, set[Variable]] = defaultdict(set)
    for function in reversed(callers_last):
        active[function] |= {
            each for each in function.params if each.passing is not Passing.VALUE and has_floats(each.type)
        }
        activity = Activity(function.body, active[function])
        for call in (node for node in nodes_of(function.body) if isinstance(node, Call)):
            given = zip(call.function.params, call.args, strict=True)
            active[call.function].update(param for param, arg in given if activity.is_active(arg))
    return active
