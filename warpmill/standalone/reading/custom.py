"""Read a gradient that the author wrote with `@wp.func_grad`."""

from collections.abc import Callable

from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.reading.scope import Scope, Value, View
from warpmill.standalone.tree.nodes import CustomGradient, Function, Passing, Variable
from warpmill.standalone.tree.types import VOID, has_pointers


def read_custom_gradient(helper: Function, scope: Scope, read: Callable[..., Function]) -> CustomGradient:
    """`read` takes the scope and the types of the parameters that follow the helper's own."""
    adjoints: dict[Variable, Variable] = {}
    arrays: dict[Variable, Variable] = {}

    def adjoint(value: Value) -> Value:
        own = value.pointer if isinstance(value, View) else value
        if not isinstance(own, Variable) or (own is value and has_pointers(own.type)):
            raise UntranslatableError("a `wp.adjoint` of what is no number, vector or array")
        if isinstance(value, View):
            return View(arrays.setdefault(own, Variable(own.type, name=f"{own.name}_grad")), value.lengths)
        return adjoints.setdefault(own, Variable(own.type, name=f"d_{own.name}", passing=Passing.REFERENCE))

    scope.adjoint = adjoint
    seeds = [param.type for param in helper.params if param.passing is Passing.RESULT] or [helper.result]
    function = read(scope, *(type_ for type_ in seeds if type_ != VOID))
    return CustomGradient(function=function, adjoints=adjoints, arrays=arrays)
