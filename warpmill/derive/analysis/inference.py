"""Infer types: `Scope` resolves a module's global names, and `Typing` types one function's expressions.

Warp gives a variable one type for the whole of its function, so one pass in the order of the text is enough.
"""

import ast
from functools import lru_cache

from warpmill.derive.analysis.types import (
    BOOL,
    FLOAT,
    IDENTITIES,
    INT,
    NAMED,
    NAMES,
    Array,
    Form,
    Numeric,
    Struct,
    Tuple,
    Type,
    builtin_result,
    matrix,
    operator_result,
    quaternion,
    transform,
    vector,
)
from warpmill.derive.syntax.code import Code, dotted
from warpmill.derive.syntax.program import Definition, Kind, local_names

_RANKS = {"wp.array": 1, "wp.array1d": 1, "wp.array2d": 2, "wp.array3d": 3, "wp.array4d": 4}
_PYTHON_BUILTINS = ("abs", "min", "max", "len", "round", "pow")
FLOAT_CONSTANTS = frozenset(
    f"{module}.{name}"
    for module in ("wp", "math")
    for lower in ("pi", "half_pi", "tau", "e", "inf", "nan", "phi", "ln2", "ln10", "log2e", "log10e")
    for name in (lower, lower.upper())
)
_LITERALS: dict[type, Type] = {bool: BOOL, int: INT, float: FLOAT}
# The result of a helper without a return annotation is inferred through at most this many nested calls. The limit also
# ends a recursion, which Warp would refuse.
_MAX_CALL_DEPTH = 6


class Scope:
    """A module's global names: its helpers, structs, constants and type aliases."""

    def __init__(self, definitions: tuple[Definition, ...]) -> None:
        self._definitions: dict[str, list[Definition]] = {}
        self._positions = {each.text: position for position, each in enumerate(definitions)}
        for each in definitions:
            for name in each.names:
                self._definitions.setdefault(name, []).append(each)

    def _only(self, name: str) -> ast.stmt | None:
        """Return the statement that defines the name, unless none or several do."""
        found = self._definitions.get(name, [])
        return found[0].code.node if len(found) == 1 else None

    def helpers(self, name: str) -> list[Code]:
        """List the overloads of the helper with this name."""
        return [each.code for each in self._definitions.get(name, ()) if each.kind is Kind.HELPER]

    def callees(self, name: str, caller: Code) -> list[Code]:
        """List the overloads that a call may mean. Warp has no recursion, so none leads back to the caller."""
        return [code for code in self.helpers(name) if not self._closes_cycle(caller, code)]

    def _closes_cycle(self, caller: Code, callee: Code) -> bool:
        """Say whether a call goes down the module to a helper that, judging by names, calls the caller back."""
        if self._positions[callee.text] < self._positions.get(caller.text, len(self._positions)):
            return False
        reached, size = set(callee.names), -1
        while size != len(reached):
            size = len(reached)
            reached.update(*[code.names for name in reached for code in self.helpers(name)])
        return caller.function.name in reached

    def plain_helper(self, name: str) -> Code | None:
        """Return the helper with this name, unless it has overloads, a native snippet or a custom gradient."""
        node = self._only(name)
        if not isinstance(node, ast.FunctionDef):
            return None
        decorators = [dotted(getattr(each, "func", each)) for each in node.decorator_list]
        return self.helpers(name)[0] if decorators == ["wp.func"] else None

    def builtin(self, callee: ast.expr) -> str:
        """Return the name of the called builtin without `wp.`, or "" if the callee is no builtin."""
        name = dotted(callee)
        if name.startswith("wp."):
            return name.removeprefix("wp.")
        return name if name in _PYTHON_BUILTINS and name not in self._definitions else ""

    def value(self, name: str) -> ast.expr | None:
        """Return the expression that a constant, or a member such as `Flags.ACTIVE`, is set to."""
        owner, _, member = name.partition(".")
        node = self._only(owner)
        for statement in node.body if isinstance(node, ast.ClassDef) else [node]:
            if isinstance(statement, ast.Assign) and dotted(statement.targets[0]) == (member or owner):
                # Following a constant that is defined in terms of itself would never end.
                return None if owner in map(dotted, ast.walk(statement.value)) else statement.value
        return None

    def fields(self, struct: Struct) -> dict[str, Type | None]:
        node = self._only(struct.name)
        declared = [each for each in getattr(node, "body", ()) if isinstance(each, ast.AnnAssign)]
        return {dotted(each.target): self.type_named(each.annotation) for each in declared}

    def holds_memory(self, type_: Type | None) -> bool:
        """Say whether a copy of such a value may share memory with the original, as an array's does."""
        if isinstance(type_, Struct):
            return any(map(self.holds_memory, self.fields(type_).values()))
        return any(map(self.holds_memory, type_.items)) if isinstance(type_, Tuple) else not isinstance(type_, Numeric)

    def _sizes(self, node: ast.expr | None) -> tuple[int, ...]:
        """Evaluate a length or a shape. The result is empty if any size is unknown."""
        match node:
            case ast.Constant(value=int(size)):
                return (size,)
            case ast.Tuple(elts=items) if all(map(self._sizes, items)):
                return tuple(size for item in items for size in self._sizes(item))
            case ast.Call(args=[inner]) if dotted(node.func) in ("wp.constant", "wp.static"):
                return self._sizes(inner)
            case ast.Name(id=name):
                return self._sizes(self.value(name))
        return ()

    def type_named(self, node: ast.expr | None) -> Type | None:
        """Return the type that an annotation or a constructor's name stands for."""
        match node:
            case ast.Name() | ast.Attribute() if dotted(node) in NAMED:
                return NAMED[dotted(node)]
            case ast.Name(id=name):
                declared = self._only(name)
                if isinstance(declared, ast.ClassDef):
                    return Struct(name) if "wp.struct" in map(dotted, declared.decorator_list) else None
                return self.type_named(self.value(name))
            case ast.Subscript(value=owner, slice=cell) if dotted(owner) in _RANKS and not isinstance(cell, ast.Tuple):
                return Array(self.type_named(cell), _RANKS[dotted(owner)])
            case ast.Subscript(value=owner, slice=ast.Tuple(elts=items)) if dotted(owner).lower() == "tuple":
                return Tuple(tuple(map(self.type_named, items)))
            case ast.Call():
                return self._type_made(node)
        return None

    def name_of(self, type_: Type) -> str | None:
        """Return Warp's name for a type, or else the module's alias for it."""
        aliases = (name for name in self._definitions if self.type_named(self.value(name)) == type_)
        return NAMES.get(type_) or next(aliases, None)

    def _type_made(self, call: ast.Call) -> Type | None:
        """Return the type that a call such as `wp.array(dtype=float)` or `wp.types.vector(5, float)` makes."""
        maker, given = dotted(call.func), {keyword.arg: keyword.value for keyword in call.keywords}
        cell = self.type_named(given.get("dtype", call.args[-1] if call.args else None))
        if maker in _RANKS:
            ranks = self._sizes(given["ndim"]) if "ndim" in given else (_RANKS[maker],)
            return Array(cell, ranks[0]) if ranks else None
        if not isinstance(cell, Numeric):
            return None
        if maker in ("wp.types.vector", "wp.types.matrix"):
            shape = self._sizes(given.get("length") or given.get("shape") or next(iter(call.args), None))
            return Numeric(cell.scalar, Form.MATRIX if shape[1:] else Form.VECTOR, shape) if shape else None
        makers = {"wp.types.quaternion": quaternion, "wp.types.transformation": transform}
        return makers[maker](cell.scalar) if maker in makers else None

    def attribute_type(self, owner: Type | None, name: str) -> Type | None:
        match owner:
            case Struct():
                return self.fields(owner).get(name)
            case Array() if name in ("shape", "ndim", "size"):
                return Tuple((INT,) * 4) if name == "shape" else INT
            case Numeric(form=Form.VECTOR | Form.QUATERNION) if name in ("x", "y", "z", "w"):
                return owner.component
            case Numeric(form=Form.TRANSFORM) if name in ("p", "q"):
                return vector(owner.scalar, 3) if name == "p" else quaternion(owner.scalar)
        return None


@lru_cache(maxsize=32)
def scope_of(definitions: tuple[Definition, ...]) -> Scope:
    return Scope(definitions)


class Typing:
    """The types of one function's variables, expressions and result."""

    def __init__(self, code: Code, scope: Scope, given: tuple[Type | None, ...] = (), depth: int = 0) -> None:
        """`given` holds the types of a call's arguments, which a generic helper's parameters take on."""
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
    """Return the type of `owner[indices]`."""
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
