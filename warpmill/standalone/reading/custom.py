"""Read a gradient that the author wrote with `@wp.func_grad`."""

from collections.abc import Callable

from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.reading.scope import Scope, Value, View, expression
from warpmill.standalone.tree.nodes import CustomGradient, Expr, Field, Function, Passing, Variable
from warpmill.standalone.tree.types import VOID, has_pointers


def read_custom_gradient(helper: Function, scope: Scope, read: Callable[..., Function]) -> CustomGradient:
    """`read` takes the scope and the types of the parameters that follow the helper's own."""
    adjoints: dict[Variable, Variable] = {}
    arrays: dict[Variable, Variable] = {}

    def gradient_of(place: Expr, is_array: bool) -> Expr:
        if isinstance(place, Field):
            return place.with_args([gradient_of(place.args[0], is_array)])
        if not isinstance(place, Variable):
            raise UntranslatableError("a `wp.adjoint` of what is no parameter or field")
        if is_array:
            return arrays.setdefault(place, Variable(place.type, name=f"{place.name}_grad"))
        return adjoints.setdefault(place, Variable(place.type, name=f"d_{place.name}", passing=Passing.REFERENCE))

    def adjoint(value: Value) -> Value:
        if isinstance(value, View):
            return View(gradient_of(value.pointer, is_array=True), value.lengths)
        return gradient_of(expression(value), is_array=has_pointers(expression(value).type))

    scope.adjoint = adjoint
    seeds = [param.type for param in helper.params if param.passing is Passing.RESULT] or [helper.result]
    function = read(scope, *(type_ for type_ in seeds if type_ != VOID))
    return CustomGradient(function=function, adjoints=adjoints, arrays=arrays)
