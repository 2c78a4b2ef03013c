"""Read the library's functions, each once for the types that it is called with."""

import ast
import math
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

from warpmill.records.targets import CPU, CUDA
from warpmill.reference.language.meanings import Builtin, last_name
from warpmill.reference.machine.types import NAMED_TYPES
from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.library import catalogue
from warpmill.standalone.reading.expressions import evaluate
from warpmill.standalone.reading.functions import Callee, bound_arguments, kind_of, read_function
from warpmill.standalone.reading.scope import NOTHING, Group, Scope, Static, Value, expression
from warpmill.standalone.tree.building import bare, bare_value, converted
from warpmill.standalone.tree.nodes import (
    Cast,
    ClosedForm,
    Constant,
    Expr,
    Function,
    Operation,
    Passing,
    Statement,
    Variable,
)
from warpmill.standalone.tree.rewriting import rewritten
from warpmill.standalone.tree.statements import Assign, Comment
from warpmill.standalone.tree.types import (
    DOUBLE,
    FLOAT,
    VOID,
    Tensor,
    is_narrow_float,
    is_narrow_integer,
    matrix,
    quaternion,
    transform,
    vector,
)

PI = Constant(FLOAT, name="PI", value=bare(math.pi))
_REFUSED = {
    "mesh": "a mesh", "bvh": "a BVH", "hash_grid": "a hash grid", "volume": "a volume", "texture": "a texture",
}  # fmt: skip
# The library's names for those of Warp's parameters that are named like a type, or after their length.
_RENAMED = {"vec": "v", "mat": "m", "quat": "q", "xy": "point", "xyz": "point", "xyzt": "point"}


@dataclass(frozen=True)
class LibrarySource:
    # The type of the numbers that the function is read for. Its `real`, `vec3` and `quat` are made of these.
    real: Tensor = FLOAT
    is_library: bool = True

    def static(self, node: ast.expr, known: Mapping[str, object], scope: Scope) -> Value:
        if isinstance(node, ast.Constant):
            assert isinstance(node.value, int | float)
            return bare(node.value)
        name, real = last_name(node), self.real
        if sizes := re.fullmatch(r"vec(\d)|mat(\d)(\d)", name):
            return Static(vector(int(sizes[1]), real) if sizes[1] else matrix(int(sizes[2]), int(sizes[3]), real))
        types = {"real": real, "quat": quaternion(real), "transform": transform(real)}
        return PI if name == "PI" else Static(types.get(name) or NAMED_TYPES.get(name) or Builtin(name))

    def call(self, function: object, args: Sequence[Value], keywords: Mapping[str, Value], scope: Scope) -> Value:
        assert isinstance(function, Builtin)
        if function.name in ("vec", "mat"):
            sizes = tuple(scope.whole_number(arg) for arg in args if isinstance(arg, Expr))
            number = args[-1].meaning if isinstance(args[-1], Static) else self.real
            assert isinstance(number, Tensor)
            return Static(Tensor("vec" if function.name == "vec" else "mat", number.dtype, sizes))
        return call_library(scope, function.name, args, keywords)

    def overloaded_operator(self, name: str, args: Sequence[Value]) -> None:
        return None

    def comments_around(self, node: ast.stmt) -> tuple[list[Statement], list[Statement]]:
        """The library's comments are for its maintainers. Only a string that stands as a statement is written out."""
        is_text = (
            isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
        )
        return [Comment(ast.literal_eval(node.value))] if is_text and isinstance(node, ast.Expr) else [], []


def _real(values: Sequence[Value]) -> Tensor:
    """Find the type of the numbers that a call is about: that of its first float, preferring one that is no literal."""
    typed = [value for value in values if isinstance(value, Expr) and isinstance(value.type, Tensor)]
    ranked = sorted(
        typed, key=lambda value: (not getattr(value.type, "is_float", False), bare_value(value) is not None)
    )
    return next((value.type.scalar for value in ranked if isinstance(value.type, Tensor)), FLOAT)


def _argument(value: Value | ast.expr, annotation: ast.expr | None, real: Tensor) -> Value:
    """Fill in a default, and give a bare number the type that the parameter stands for."""
    given = bare(ast.literal_eval(value)) if isinstance(value, ast.expr) else value
    if isinstance(given, Expr) and bare_value(given) is not None and annotation:
        wanted = catalogue.scalar_for(annotation, real)
        if wanted and (wanted.is_float or given.type != FLOAT):
            return converted(given, wanted)
    return given


def _overload(
    name: str, args: Sequence[Value], keywords: Mapping[str, Value]
) -> tuple[ast.FunctionDef, Tensor, list[Value]] | None:
    real = _real([*args, *keywords.values()])
    keywords = {_RENAMED.get(keyword, keyword): value for keyword, value in keywords.items()}
    for definition in catalogue.definitions(name):
        if (bound := bound_arguments(definition, args, keywords)) is not None:
            annotations = [param.annotation for param in definition.args.args]
            values = [_argument(value, own, real) for value, own in zip(bound.values(), annotations, strict=True)]
            if all(map(catalogue.matches, annotations, map(kind_of, values))):
                return definition, _real(values), values
    return None


def call_library(scope: Scope, name: str, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    found = _overload(name, args, keywords)
    if found is None:
        return _call_with_results_last(scope, name, args)
    definition, real, values = found
    decorators = catalogue.decorators(definition)
    if "inline" in decorators:
        return _inlined(scope, definition, real, values)
    if "built_in" in decorators and (is_narrow_float(real) or is_narrow_integer(real)):
        # C has no such function for narrow types.
        wide = FLOAT if real.is_float else NAMED_TYPES["int32"]
        result = expression(call_library(scope, name, [converted(expression(value), wide) for value in values], {}))
        return Cast(real, (result,)) if result.type == wide else result
    return _read(definition, real, tuple(map(kind_of, values))).called(scope, values)


def _call_with_results_last(scope: Scope, name: str, args: Sequence[Value]) -> Value:
    """Call a function of several results in Warp's other form, in which the last arguments take them."""
    for count in range(1, len(args)):
        if _overload(name, args[:count], {}):
            results = call_library(scope, name, args[:count], {})
            if isinstance(results, Group) and len(results.items) == len(args) - count:
                scope.emit(*map(Assign, map(expression, args[count:]), map(expression, results.items)))
                return NOTHING
    refused = (words for start, words in _REFUSED.items() if name.startswith(start) or f"_{start}" in name)
    raise UntranslatableError(next(refused, f"`wp.{name}`, which the math library lacks for these arguments"))


def _inlined(scope: Scope, definition: ast.FunctionDef, real: Tensor, values: Sequence[Value]) -> Value:
    statement = definition.body[-1]
    assert isinstance(statement, ast.Return) and statement.value
    uses = [node.id for node in ast.walk(statement) if isinstance(node, ast.Name)]
    inner = Scope(LibrarySource(real), evaluate)
    for param, value in zip(definition.args.args, values, strict=True):
        is_repeated = isinstance(value, Expr) and uses.count(param.arg) > 1
        inner.bindings[param.arg] = scope.reusable(expression(value)) if is_repeated else value
    with inner.nested() as steps:
        result = inner.value(statement.value)
    scope.emit(*steps)
    return result


@cache
def _read(definition: ast.FunctionDef, real: Tensor, kinds: tuple[Hashable, ...]) -> Callee:
    decorators, params = catalogue.decorators(definition), definition.args.args
    by_name = {param.arg: kind for param, kind in zip(params, kinds, strict=True)}
    references = [param.arg for param in params if catalogue.is_reference(param.annotation)]
    source = LibrarySource(real)
    callee = read_function(Scope(source, evaluate), definition, by_name, references)
    function = callee.function
    if "operator" in decorators:
        function.name = f"operator{ast.literal_eval(decorators['operator'].args[0])}"
    if "built_in" in decorators:
        function.built_in = _built_in_names(decorators["built_in"], real)
    if function.result == VOID and not function.body:
        returns = source.static(definition.returns, {}, Scope(source, evaluate)) if definition.returns else Static(real)
        assert isinstance(returns, Static) and isinstance(returns.meaning, Tensor)
        function.result = returns.meaning
    if "native" in decorators:
        function.native = ast.literal_eval(decorators["native"].args[0])
    if "gradient" in decorators:
        function.read_gradient = cache(partial(_closed_form, source, function, decorators["gradient"]))
    return callee


def _built_in_names(decorator: ast.Call, real: Tensor) -> dict[str, str]:
    """Read `@built_in("sqrt{f}")` or `@built_in(cuda="min")`. The `{f}` is C's suffix for float32."""
    names = {target.name: arg for arg in decorator.args for target in (CPU, CUDA)}
    names |= {str(keyword.arg): keyword.value for keyword in decorator.keywords}
    return {target: ast.literal_eval(name).format(f="" if real == DOUBLE else "f") for target, name in names.items()}


def _unwrapped(node: Expr) -> Expr:
    """No index in the library is negative."""
    return node.args[0] if isinstance(node, Operation) and node.operator == "wrap" else node


def _closed_form(source: LibrarySource, function: Function, decorator: ast.Call) -> ClosedForm:
    types = [param.type for param in function.params if param.passing is Passing.RESULT] or [function.result]
    results, seeds = (tuple(Variable(type_, name=name) for type_ in types) for name in ("result", "d"))
    scope = Scope(source, evaluate, {param.name: param for param in function.params})
    scope.bindings |= {each[0].name: each[0] if len(each) == 1 else Group(each) for each in (results, seeds)}
    params = {param.name: param for param in function.params}
    with scope.nested() as steps:
        formulas = {
            params[str(keyword.arg)]: rewritten(scope.expression(keyword.value), _unwrapped)
            for keyword in decorator.keywords
        }
    assert not steps, f"the gradient of {function.name} is no single expression"
    return ClosedForm(results=results, seeds=seeds, formulas=formulas)


def library_call(name: str, *args: Expr) -> Expr:
    """Call a function of the library that has no effects, outside any reading."""
    scope = Scope(LibrarySource(), evaluate)
    with scope.nested() as steps:
        result = expression(call_library(scope, name, args, {}))
    assert not steps, f"{name} is no single expression"
    return result


def library_function(name: str, *args: Expr) -> Function:
    """Return the library's function for arguments of these types."""
    return _function_for(name, *[arg.type for arg in args])


@cache
def _function_for(name: str, *types: Tensor) -> Function:
    found = _overload(name, [Variable(type_, name="") for type_ in types], {})
    if found is None:
        raise UntranslatableError(f"`{name}`, which the math library lacks for these arguments")
    return _read(*found[:2], types).function
