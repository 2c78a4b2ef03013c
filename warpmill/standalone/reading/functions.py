"""Read a function for arguments of certain types, and call what was read."""

import ast
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

from warpmill.reference.machine.types import Array
from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.passes.counters import merge_counters
from warpmill.standalone.passes.inlining import inline_temporaries
from warpmill.standalone.passes.integers import Wrapping, resolve_integers
from warpmill.standalone.passes.liveness import without_dead_code
from warpmill.standalone.passes.results import assign_results_directly, return_in_place
from warpmill.standalone.reading.scope import (
    NOTHING,
    Group,
    Scope,
    Static,
    Value,
    View,
    expression,
    map_parts,
    parts_of,
)
from warpmill.standalone.reading.statements import Body
from warpmill.standalone.tree.building import call, zero
from warpmill.standalone.tree.nodes import (
    Block,
    Cell,
    Expr,
    Field,
    Function,
    Item,
    Origin,
    Passing,
    Variable,
    variables_of,
)
from warpmill.standalone.tree.statements import Evaluate, Return, always_exits
from warpmill.standalone.tree.types import INT, VOID, Pointer, Struct, Tensor, length_name


def kind_of(value: Value) -> Hashable:
    """Return what a function must know of an argument: its type, or what it is if it is static."""
    match value:
        case View(cell=cell, lengths=lengths):
            return Array(cell, len(lengths))
        case Group(items=items):
            return tuple(map(kind_of, items))
    return value.type if isinstance(value, Expr) else value


def parameter(scope: Scope, name: str, kind: Hashable, passing: Passing = Passing.VALUE) -> Value:
    """Make the variables of a parameter, and bind its name. An array's unused lengths are dropped later."""
    value: Value
    if isinstance(kind, Array):
        lengths = (Variable(INT, name=length_name(name, axis), is_temporary=True) for axis in range(kind.rank))
        value = View(scope.variable(name, Pointer(kind.cell)), tuple(map(scope.declare, lengths)))
    elif type(kind) is tuple:
        value = Group(tuple(parameter(scope, f"{name}{n}", part) for n, part in enumerate(kind)))
    elif isinstance(kind, Static):
        value = kind
    else:
        assert isinstance(kind, Tensor | Struct)
        value = scope.declare(Variable(kind, name=name, passing=passing))
    scope.bindings[name] = value
    return value


def bound_arguments(
    definition: ast.FunctionDef, args: Sequence[Value], keywords: Mapping[str, Value]
) -> dict[str, Value | ast.expr] | None:
    """Match a call's arguments to the parameters, in their order. A default is left as its node."""
    names = [param.arg for param in definition.args.args]
    defaults = dict(zip(reversed(names), reversed(definition.args.defaults), strict=False))
    given = dict(zip(names, args, strict=False)) | dict(keywords)
    if len(args) > len(names) or (defaults | given).keys() != set(names):
        return None
    return {name: given[name] if name in given else defaults[name] for name in names}


@dataclass(frozen=True)
class Callee:
    function: Function
    # The position of each parameter among the parts of the arguments. The parameters for results come after these.
    positions: tuple[int, ...]
    # A tuple that is nested as its results are.
    nesting: Group

    def called(self, scope: Scope, args: Sequence[Value]) -> Value:
        parts, given = [part for arg in args for part in parts_of(arg)], list[Expr]()
        for position, param in zip(self.positions, self.function.params, strict=False):
            part = parts[position]
            if param.passing is Passing.REFERENCE:
                part = scope.saved_from.get(part, part)
                # Warp's builtins advance only a state that is a variable.
                places = Variable if self.function.origin is Origin.LIBRARY else (Variable, Field, Item, Cell)
                part = part if isinstance(part, places) else scope.named(part)
            given.append(part)
        results = tuple(
            Variable(param.type, name=param.name.removesuffix("_out"), is_temporary=True)
            for param in self.function.params[len(self.positions) :]
        )
        value = call(self.function, *given, *results)
        if value.type != VOID:
            return scope.named(value) if value.has_effects else value
        scope.emit(Evaluate(value))
        remaining = iter(results)
        return map_parts(self.nesting, lambda _: next(remaining)) if results else NOTHING


def simplified(scope: Scope, body: Block, params: tuple[Variable, ...], wrapping: Wrapping | None) -> Block:
    def library(name: str, *args: Expr) -> Expr:
        return expression(scope.builtin(name, *args))

    natural = [*scope.thread, *(param for param in params if param.is_temporary)]
    body = assign_results_directly(merge_counters(body, params))
    body = resolve_integers(body, params, natural, wrapping, library)
    return inline_temporaries(without_dead_code(body, params, lambda variable: variable.is_temporary), params)


def read_function(
    scope: Scope,
    definition: ast.FunctionDef,
    kinds: Mapping[str, Hashable],
    references: Collection[str] = (),
    wrapping: Wrapping | None = None,
    keeps_lengths: bool = False,
) -> Callee:
    """Read a function whose parameters have these kinds. Those named in `references` are passed by reference."""
    values = [
        parameter(scope, name, kind, Passing.REFERENCE if name in references else Passing.VALUE)
        for name, kind in kinds.items()
    ]
    every = tuple(part for value in values for part in parts_of(value) if isinstance(part, Variable))
    reader = Body(scope)
    body = reader.block(definition.body)
    if reader.result != VOID and not always_exits(body):
        # Python may leave out a result that nobody uses. In C++ that is undefined.
        body = (*body, Return(zero(reader.result)))
    body, results = return_in_place(simplified(scope, body, (*every, *reader.results), wrapping), every, reader.results)
    used = variables_of(body)
    positions = tuple(n for n, param in enumerate(every) if keeps_lengths or param in used or not param.is_temporary)
    params = (*(every[position] for position in positions), *results)
    origin = Origin.LIBRARY if scope.source.is_library else Origin.AUTHOR
    return Callee(Function(definition.name, params, reader.result, body, origin=origin), positions, reader.nesting)


def read_in_place(
    caller: Scope, scope: Scope, definition: ast.FunctionDef, args: Mapping[str, Value], why: str
) -> Value:
    """Read a helper's body into its caller's block, with variables of its own. It may return only at its end."""
    *body, last = definition.body
    returns = (node for statement in definition.body for node in ast.walk(statement) if isinstance(node, ast.Return))
    if any(node is not last for node in returns):
        raise UntranslatableError(why)
    with scope.nested() as steps:
        for name, value in args.items():
            scope.bindings[name] = scope.declare(scope.named(value, name)) if isinstance(value, Expr) else value
        scope.emit(*Body(scope).block(body if isinstance(last, ast.Return) else definition.body))
        result = scope.value(last.value) if isinstance(last, ast.Return) and last.value else NOTHING
    caller.emit(*steps)
    return result
