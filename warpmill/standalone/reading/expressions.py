"""Read expressions. One that has effects becomes a statement of its own, so that Python's order is kept."""

import ast
from collections.abc import Iterator
from functools import reduce

from warpmill.reference.language.calls import OPERATORS
from warpmill.reference.language.meanings import Builtin
from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.reading import selection
from warpmill.standalone.reading.builtins import SPECIAL, either
from warpmill.standalone.reading.comprehensions import over_components
from warpmill.standalone.reading.constructors import construct
from warpmill.standalone.reading.operators import SYMBOLS, UNARY, built_in_operator, compare, condition, operate
from warpmill.standalone.reading.scope import Container, Group, Scope, Static, Value, expression
from warpmill.standalone.tree.building import binary, constant_value, integer, item, logical_not
from warpmill.standalone.tree.nodes import Expr, Literal, Variable
from warpmill.standalone.tree.statements import Assign, If
from warpmill.standalone.tree.temporaries import temporary
from warpmill.standalone.tree.types import Struct, Tensor, tensor

# These mean the same inside `wp.static`, where they are Python's, as in a kernel.
_SAME_AT_RUN_TIME = (
    *(ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp),
    *(ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.USub, ast.Not, ast.cmpop, ast.boolop, ast.Load),
)


def evaluate(scope: Scope, node: ast.expr) -> Value:
    match node:
        case ast.Name(id=name) if name in scope.bindings:
            return scope.bindings[name]
        case ast.Name() | ast.Constant():
            return scope.source.static(node, {}, scope)
        case ast.Attribute():
            return selection.attribute(scope, node)
        case ast.Subscript():
            return selection.subscript(scope, node)
        case ast.BinOp(left, op, right):
            return operate(scope, OPERATORS[type(op)], *scope.values([left, right]))
        case ast.UnaryOp(ast.Not(), operand):
            return logical_not(condition(scope.value(operand)))
        case ast.UnaryOp(sign, operand):
            return operate(scope, OPERATORS[type(sign)], scope.value(operand))
        case ast.Compare(left, operators, rights):
            first, *middle, last = map(expression, scope.values([left, *rights]))
            operands = [first, *map(scope.reusable, middle), last]
            links = (compare(scope, op, a, b) for op, a, b in zip(operators, operands, operands[1:], strict=False))
            return reduce(lambda a, b: binary("&&", a, b), links)
        case ast.BoolOp(connective, tests):
            return _short_circuit(scope, isinstance(connective, ast.Or), tests)
        case ast.IfExp():
            return _choose(scope, node)
        case ast.Tuple(elts=items):
            return Group(tuple(scope.values(items)))
        case ast.Call():
            return _call(scope, node)
    raise UntranslatableError(f"Python's {type(node).__name__}")


def _short_circuit(scope: Scope, is_or: bool, tests: list[ast.expr]) -> Expr:
    so_far = condition(scope.value(tests[0]))
    for test in tests[1:]:
        if constant_value(so_far) == is_or:
            break
        with scope.nested() as steps:
            holds = condition(scope.value(test))
        if steps:
            so_far = scope.named(so_far, "holds")
            scope.emit(If(logical_not(so_far) if is_or else so_far, (*steps, Assign(so_far, holds))))
        else:
            so_far = holds if isinstance(so_far, Literal) else binary("||" if is_or else "&&", so_far, holds)
    return so_far


def _choose(scope: Scope, node: ast.IfExp) -> Value:
    test = condition(scope.value(node.test))
    if (known := constant_value(test)) is not None:
        return scope.value(node.body if known else node.orelse)
    with scope.nested() as if_true:
        chosen = scope.value(node.body)
    with scope.nested() as if_false:
        other = scope.value(node.orelse)
    if not (if_true or if_false):
        return either(scope, test, chosen, other)
    result = temporary(expression(chosen), "chosen")
    sides = ((*steps, Assign(result, expression(value))) for steps, value in ((if_true, chosen), (if_false, other)))
    scope.emit(If(test, *sides))
    return result


def _known(scope: Scope, value: Value) -> object:
    """Return what `wp.static` can know of a variable: a constant's value, or a vector's length."""
    match value:
        case Static(meaning):
            return meaning
        case Group(items):
            return tuple(_known(scope, each) for each in items)
        case Expr(type=Tensor(shape=(length, *_))):
            return (value,) * length
        case Expr():
            number = constant_value(scope.literals.get(value, value) if isinstance(value, Variable) else value)
            return value if number is None else number
    return value


def _static(scope: Scope, node: ast.expr) -> Value:
    names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    known = {name: _known(scope, scope.bindings[name]) for name in names if name in scope.bindings}
    if any(isinstance(value, Expr) for value in known.values()):
        # It depends on the counter of a loop that is still rolled.
        if all(isinstance(part, _SAME_AT_RUN_TIME) for part in ast.walk(node)):
            return scope.value(node)
        raise UntranslatableError("a `wp.static` of what is not constant")
    return scope.source.static(node, known, scope)


def _unpacked(scope: Scope, nodes: list[ast.expr], values: list[Value]) -> Iterator[Value]:
    for node, value in zip(nodes, values, strict=False):
        if not isinstance(node, ast.Starred):
            yield value
        elif isinstance(value, Group):
            yield from value.items
        else:
            whole = scope.reusable(expression(value))
            yield from (item(whole, integer(n)) for n in range(tensor(whole.type).shape[0]))


def _call(scope: Scope, node: ast.Call) -> Value:
    callee = scope.value(node.func)
    if not isinstance(callee, Static):
        raise UntranslatableError("a call to what is no function")
    function = callee.meaning
    if function in (Builtin("static"), Builtin("constant")):
        return _static(scope, node.args[0])
    if node.args and isinstance(node.args[0], ast.GeneratorExp):
        return over_components(scope, function, node.args[0])
    written = [arg.value if isinstance(arg, ast.Starred) else arg for arg in node.args]
    values = scope.values([*written, *(keyword.value for keyword in node.keywords)])
    keywords = {str(keyword.arg): value for keyword, value in zip(node.keywords, values[len(written) :], strict=True)}
    return call(scope, function, list(_unpacked(scope, node.args, values)), keywords)


def call(scope: Scope, function: object, args: list[Value], keywords: dict[str, Value]) -> Value:
    match function:
        case Tensor() | Struct():
            return construct(scope, function, args, keywords)
        case Builtin() if any(isinstance(arg, Container) for arg in args):
            pass
        case Builtin(name) if name in SPECIAL:
            return SPECIAL[name](scope, *args, **keywords)
        case Builtin(name) if name in SYMBOLS or name in UNARY:
            return built_in_operator(scope, name, *map(expression, (*args, *keywords.values())))
    return scope.source.call(function, args, keywords, scope)
