"""Read assignments, with Python's order of evaluation."""

import ast
from collections.abc import Iterator

from warpmill.reference.language.calls import OPERATORS
from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.passes.inlining import spoils
from warpmill.standalone.reading.constructors import filled
from warpmill.standalone.reading.operators import SYMBOLS, operate
from warpmill.standalone.reading.scope import (
    Container,
    Group,
    Scope,
    Static,
    Value,
    View,
    expression,
    map_parts,
    parts_of,
)
from warpmill.standalone.tree.building import converted, integer, item
from warpmill.standalone.tree.nodes import (
    Atomic,
    Cell,
    Construct,
    Expr,
    Field,
    Item,
    Literal,
    Operation,
    Statement,
    Variable,
    root_variable,
)
from warpmill.standalone.tree.statements import Assign, Evaluate
from warpmill.standalone.tree.types import INT, Buffer, Tensor, is_scalar, length_name

# On an array's cell, Warp makes these updates atomic.
_ATOMIC_UPDATES = {"+": "add", "-": "sub", "&": "and", "|": "or", "^": "xor"}


def assigned_names(node: ast.AST) -> Iterator[str]:
    """Yield a variable's name each time that a statement, or one inside it, assigns to the variable."""
    if isinstance(node, ast.Name):
        yield node.id
    elif isinstance(node, (ast.stmt, ast.Tuple)):
        targets = [node.target] if hasattr(node, "target") else []
        for parts in (targets, *(getattr(node, name, ()) for name in ("targets", "elts", "body", "orelse"))):
            for part in parts:
                yield from assigned_names(part)


def bind(scope: Scope, name: str, value: Value) -> None:
    """Assign a value to one of Python's variables."""
    match value:
        case Static():
            scope.bindings[name] = value
        case Group(items):
            for position, part in enumerate(items):
                bind(scope, f"{name}{position}", part)
            scope.bindings[name] = Group(tuple(scope.bindings[f"{name}{n}"] for n in range(len(items))))
        case Container():
            scope.bindings[name] = value.bound(scope, name)
        case View():
            scope.bindings[name] = _bound_view(scope, name, value)
        case Variable(name=own) if own == name and value in scope.thread:
            scope.bindings[name] = value
        case Expr():
            variable = scope.bindings[name] = scope.variable(name, value.type)
            scope.emit(Assign(variable, value))
            scope.literals.pop(variable, None)
            if isinstance(value, Literal):
                scope.literals[variable] = value


def _bound_view(scope: Scope, name: str, view: View) -> View:
    is_buffer = isinstance(view.pointer.type, Buffer)
    if is_buffer and not isinstance(view.pointer, Construct):
        return view

    def kept(own_name: str, value: Expr) -> Expr:
        if is_buffer:
            return value
        scope.emit(Assign(variable := scope.variable(own_name, INT, is_temporary=True), value))
        return variable

    pointer = scope.variable(name, view.pointer.type)
    scope.emit(Assign(pointer, view.pointer))
    lengths = tuple(kept(length_name(name, axis), length) for axis, length in enumerate(view.lengths))
    strides = view.strides and tuple(kept(f"{name}_stride{axis}", each) for axis, each in enumerate(view.strides))
    return View(pointer, lengths, strides)


def _store(scope: Scope, place: Value, value: Value) -> None:
    if isinstance(place, Container):
        place.store(scope, value)
    elif isinstance(place, View):
        if not isinstance(place.pointer, Field) or root_variable(place.pointer) is None:
            raise UntranslatableError("a store of a whole array")
        scope.emit(*map(Assign, parts_of(place), parts_of(value)))
    elif isinstance(place, Construct):
        # A slice, whose parts are the places. The value may be made of those same places.
        whole = scope.named(expression(value))
        for position, part in enumerate(place.args):
            _store(scope, part, whole if is_scalar(whole.type) else item(whole, integer(position)))
    elif isinstance(place, Field | Item | Cell | Variable):
        given = expression(value)
        if isinstance(place.type, Tensor) and is_scalar(given.type):
            given = filled(scope, place.type, converted(given, place.type.scalar))
        scope.emit(Assign(place, given))
    else:
        raise UntranslatableError("an assignment to what is no variable or cell")


def _located(scope: Scope, target: ast.expr) -> Value:
    """Evaluate a target. It stays a place even if one of its indices has effects."""
    place = scope.value(target)

    def restored(part: Expr) -> Expr:
        part = scope.saved_from.get(part, part)
        return part.with_args((restored(part.args[0]), *part.args[1:])) if isinstance(part, Field | Item) else part

    return restored(place) if isinstance(place, Expr) else place


def assign(scope: Scope, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        bind(scope, target.id, value)
    elif isinstance(target, ast.Tuple):
        if not isinstance(value, Group):
            raise UntranslatableError("unpacking what is no tuple")
        if any(part is own for part in value.items if isinstance(part, Container) for own in scope.bindings.values()):
            raise UntranslatableError("a swap of tiles")
        # As in `a, b = b, a`, all the values are read before any is assigned.
        saved = [part if part in scope.thread else _saved(scope, part) for part in value.items]
        for own, part in zip(target.elts, saved, strict=False):
            assign(scope, own, part)
    else:
        with scope.nested() as steps:
            place = _located(scope, target)
        value = _saved_from(scope, value, steps)
        scope.emit(*steps)
        _store(scope, place, value)


def _saved(scope: Scope, value: Value) -> Value:
    def saved(part: Expr) -> Expr:
        is_fixed = isinstance(part, Literal) or (isinstance(part, Variable) and part.is_temporary)
        return part if is_fixed or isinstance(part.type, Buffer) else scope.named(part)

    return map_parts(value, saved)


def _saved_from(scope: Scope, value: Value, steps: list[Statement]) -> Value:
    """Save a value if these statements, which are yet to be emitted, may change it."""
    return map_parts(value, lambda part: scope.named(part) if any(spoils(step, part) for step in steps) else part)


def _with_fixed_indices(scope: Scope, place: Expr, steps: list[Statement]) -> Expr:
    if not isinstance(place, Field | Item | Cell):
        return place
    owner, *indices = place.args
    fixed = (expression(_saved_from(scope, index, steps)) for index in indices)
    return place.with_args((_with_fixed_indices(scope, owner, steps), *fixed))


def update(scope: Scope, node: ast.AugAssign) -> None:
    """Read `target op= value`. As in Python, the target is read before the value is evaluated."""
    target, name = _located(scope, node.target), OPERATORS[type(node.op)]
    if isinstance(target, Container):
        scope.builtin(f"{name}_inplace", target, scope.value(node.value))
        return
    place = expression(target)
    with scope.nested() as steps:
        value = scope.value(node.value)
    place = _with_fixed_indices(scope, place, steps)
    is_cell = isinstance(place, Cell) and isinstance(place.type, Tensor) and root_variable(place) is None
    is_atomic = is_cell and SYMBOLS.get(name) in _ATOMIC_UPDATES
    old = place if is_atomic else _saved_from(scope, place, steps)
    scope.emit(*steps)
    new = operate(scope, name, old, value)
    if not (isinstance(new, Operation) and new.args[0] is place and new.type == place.type and new.operator != "//"):
        if isinstance(node.target, ast.Name):
            bind(scope, node.target.id, new)
        else:
            _store(scope, place, new)
    elif is_atomic:
        scope.emit(Evaluate(Atomic(place.type, new.args, kind=_ATOMIC_UPDATES[new.operator])))
    elif isinstance(place, Field | Item | Cell | Variable):
        scope.emit(Assign(place, new.args[1], new.operator))
        if isinstance(place, Variable):
            scope.literals.pop(place, None)
    else:
        _store(scope, place, new)
