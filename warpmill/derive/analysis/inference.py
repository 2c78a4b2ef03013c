"""The types of a function's variables and expressions.

Warp gives a variable one type for the whole of its function, so one pass in the order of the text finds them.
"""

import ast
from functools import lru_cache

from warpmill.derive.analysis.scope import Scope
from warpmill.derive.analysis.signatures import IDENTITIES, builtin_result, operator_result
from warpmill.derive.analysis.types import BOOL, FLOAT, INT, Array, Form, Numeric, Tuple, Type, matrix, vector
from warpmill.derive.syntax.code import Code, dotted
from warpmill.derive.syntax.program import local_names

FLOAT_CONSTANTS = frozenset(
    f"{module}.{name}"
    for module in ("wp", "math")
    for lower in ("pi", "half_pi", "tau", "e", "inf", "nan", "phi", "ln2", "ln10", "log2e", "log10e")
    for name in (lower, lower.upper())
)
_LITERALS: dict[type, Type] = {bool: BOOL, int: INT, float: FLOAT}
# Helpers without a declared result are followed this far. It also ends a recursion, which Warp would refuse.
_MAX_CALL_DEPTH = 6


class Typing:
    def __init__(self, code: Code, scope: Scope, given: tuple[Type | None, ...] = (), depth: int = 0) -> None:
        """`given` are the types of a call's arguments, which a generic helper takes for its parameters."""
        self._scope, self._depth, self._locals = scope, depth, frozenset(local_names(code))
        self._found: dict[ast.expr, Type | None] = {}
        self._conflicting: set[str] = set()
        self.variables: dict[str, Type | None] = {}
        self.result: Type | None = None
        for position, arg in enumerate(code.function.args.args):
            declared = scope.type_named(arg.annotation)
            is_generic = declared is None or (isinstance(declared, Array) and declared.cell is None)
            self.variables[arg.arg] = given[position] if is_generic and position < len(given) else declared
        for statement in code.statements:
            match statement:
                case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Call(func=f)) if dotted(f) == "wp.tid":
                    self._bind(statement.targets[0], Tuple((INT,) * len(targets)))
                case ast.Assign(targets=[target], value=value):
                    self._bind(target, self.of(value))
                case ast.For(target=target, iter=ast.Call(func=ast.Name(id="range"))):
                    self._bind(target, INT)
                case ast.Return(value=ast.expr() as value):
                    self.result = self.result or self.of(value)

    def _bind(self, target: ast.expr, type_: Type | None) -> None:
        if isinstance(target, ast.Tuple) and isinstance(type_, Tuple):
            for item, item_type in zip(target.elts, type_.items, strict=False):
                self._bind(item, item_type)
        elif isinstance(target, ast.Name) and type_ is not None:
            # Only the branches of a static condition can disagree.
            if (self.variables.get(target.id) or type_) != type_:
                self._conflicting.add(target.id)
            self.variables[target.id] = None if target.id in self._conflicting else type_

    def of(self, node: ast.expr) -> Type | None:
        if node not in self._found:
            self._found[node] = self._infer(node)
        return self._found[node]

    def _constant(self, name: str) -> Type | None:
        value = self._scope.value(name)
        return FLOAT if name in FLOAT_CONSTANTS else None if value is None else self.of(value)

    def _infer(self, node: ast.expr) -> Type | None:
        match node:
            case ast.Constant(value=value):
                return _LITERALS.get(type(value))
            case ast.Name(id=name):
                return self.variables.get(name) if name in self._locals else self._constant(name)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
                return BOOL
            case ast.UnaryOp(operand=operand):
                return self.of(operand)
            case ast.BinOp(left=left, op=operator, right=right):
                return operator_result(operator, self.of(left), self.of(right))
            case ast.IfExp(body=body, orelse=orelse):
                return self.of(body) or self.of(orelse)
            case ast.Tuple(elts=items):
                return Tuple(tuple(map(self.of, items)))
            case ast.Attribute(value=owner, attr=name):
                return self._scope.attribute_type(self.of(owner), name) or self._constant(dotted(node))
            case ast.Subscript(value=owner, slice=index):
                return _element(self.of(owner), index.elts if isinstance(index, ast.Tuple) else [index])
            case ast.Call():
                return self._call(node)
        return None

    def _call(self, call: ast.Call) -> Type | None:
        scope, types = self._scope, tuple(map(self.of, call.args))
        if made := scope.type_named(call.func):
            return made
        match call.func:
            case ast.Call(func=ast.Name(id="type"), args=[example]):
                return self.of(example)
            case ast.Attribute(value=owner, attr="dtype"):
                container = self.of(owner)
                return container.cell if isinstance(container, Array) else getattr(container, "component", None)
            case ast.Name(id=name) if scope.helpers(name):
                return self._helper_result(name, types)
        name, given = scope.builtin(call.func), {keyword.arg: keyword.value for keyword in call.keywords}
        dtype = scope.type_named(given["dtype"]) if "dtype" in given else FLOAT
        if name in IDENTITIES and not call.args and isinstance(dtype, Numeric):
            return IDENTITIES[name](dtype.scalar)
        size = getattr(given.get("n") or next(iter(call.args), None), "value", None)
        if name == "identity" and "dtype" in given and isinstance(size, int) and isinstance(dtype, Numeric):
            return matrix(dtype.scalar, size, size)
        if name in ("constant", "static") and types:
            return types[0]
        if name.startswith("atomic_") and types and isinstance(types[0], Array):
            return types[0].cell
        return INT if name == "tid" else None if given else builtin_result(name, types)

    def _helper_result(self, name: str, types: tuple[Type | None, ...]) -> Type | None:
        overloads, results = self._scope.helpers(name), set()
        for code in overloads:
            declared = [self._scope.type_named(arg.annotation) for arg in code.function.args.args]
            fits = all(None in pair or pair[0] == pair[1] for pair in zip(declared, types, strict=False))
            if len(overloads) == 1 or (fits and len(declared) == len(types)):
                result = self._scope.type_named(code.function.returns)
                if result is None and self._depth < _MAX_CALL_DEPTH:
                    result = _result(code, self._scope, types, self._depth + 1)
                results.add(result)
        return results.pop() if len(results) == 1 else None


@lru_cache(maxsize=256)
def _result(code: Code, scope: Scope, given: tuple[Type | None, ...], depth: int) -> Type | None:
    return Typing(code, scope, given, depth).result


def _element(owner: Type | None, indices: list[ast.expr]) -> Type | None:
    if any(isinstance(index, ast.Slice) for index in indices):
        return None
    match owner:
        case Array(cell=cell, rank=rank) if len(indices) <= rank:
            return cell if len(indices) == rank else Array(cell, rank - len(indices))
        case Numeric(form=Form.MATRIX) if len(indices) == 1:
            return vector(owner.scalar, owner.shape[1])
        case Numeric(shape=shape) if len(indices) == len(shape):
            return owner.component
        case Tuple(items=items) if len(set(items)) == 1:
            return items[0]
    return None
