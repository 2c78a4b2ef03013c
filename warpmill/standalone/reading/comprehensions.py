"""Read the library's generator expressions, with which one definition serves vectors of every length."""

import ast
from functools import reduce

from warpmill.reference.language.meanings import Builtin
from warpmill.standalone.reading.constructors import LONGEST_WRITTEN_OUT, by_component
from warpmill.standalone.reading.scope import Scope, Value
from warpmill.standalone.tree.building import binary, converted, counting, integer
from warpmill.standalone.tree.nodes import Expr, Variable
from warpmill.standalone.tree.statements import Assign
from warpmill.standalone.tree.types import INT, Tensor, is_scalar

# The operator that joins the terms, and the name of the running result.
_FOLDS = {"sum": ("+", "total"), "product": ("*", "product"), "all": ("&&", "all"), "any": ("||", "any")}


def over_components(scope: Scope, function: object, node: ast.GeneratorExp) -> Value:
    """Read `vec3(term for i in range(n))`, or one of the `_FOLDS` of such terms. Short ones are written out."""
    (loop,) = node.generators
    assert isinstance(loop.target, ast.Name) and isinstance(loop.iter, ast.Call)
    name, count = loop.target.id, scope.whole_number(scope.value(loop.iter.args[0]))

    def term(index: Expr) -> Expr:
        scope.bindings[name] = index
        return scope.expression(node.elt)

    if isinstance(function, Tensor):
        scalar = function.scalar
        return by_component(
            scope, function, lambda index: converted(each, scalar) if is_scalar((each := term(index)).type) else each
        )
    assert isinstance(function, Builtin)
    operator, result_name = _FOLDS[function.name]
    if count <= LONGEST_WRITTEN_OUT:
        return reduce(lambda a, b: binary(operator, a, b), (term(integer(n)) for n in range(count)))
    result, counter = scope.named(term(integer(0)), result_name), Variable(INT, name=name)
    with scope.nested() as body:
        step = term(counter)
        scope.emit(Assign(result, step, "+") if operator == "+" else Assign(result, binary(operator, result, step)))
    scope.emit(counting(counter, integer(1), integer(count), tuple(body)))
    return result
