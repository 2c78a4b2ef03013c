"""What a module's own names stand for."""

import ast
from functools import lru_cache

from warpmill.derive.analysis.types import (
    INT,
    NAMED,
    NAMES,
    Array,
    Form,
    Numeric,
    Struct,
    Tuple,
    Type,
    quaternion,
    transform,
)
from warpmill.derive.syntax.code import Code, dotted
from warpmill.derive.syntax.program import Definition, Kind

_RANKS = {"wp.array": 1, "wp.array1d": 1, "wp.array2d": 2, "wp.array3d": 3, "wp.array4d": 4}
_PYTHON_BUILTINS = ("abs", "min", "max", "len", "round", "pow")


class Scope:
    def __init__(self, definitions: tuple[Definition, ...]) -> None:
        self._definitions: dict[str, list[Definition]] = {}
        self._positions = {each.text: position for position, each in enumerate(definitions)}
        for each in definitions:
            for name in each.names:
                self._definitions.setdefault(name, []).append(each)

    def _only(self, name: str) -> ast.stmt | None:
        found = self._definitions.get(name, [])
        return found[0].code.node if len(found) == 1 else None

    def defines(self, name: str) -> bool:
        return name in self._definitions

    def helpers(self, name: str) -> list[Code]:
        """The overloads of that name."""
        return [each.code for each in self._definitions.get(name, ()) if each.kind is Kind.HELPER]

    def callees(self, name: str, caller: Code) -> list[Code]:
        """The overloads that a call may mean. Warp has no recursion, so not one that leads back to the caller."""
        return [code for code in self.helpers(name) if not self._closes_cycle(caller, code)]

    def _closes_cycle(self, caller: Code, callee: Code) -> bool:
        """Going by names alone, overloads can call each other in a circle. It is cut where it goes down the module."""
        if self._positions[callee.text] < self._positions.get(caller.text, len(self._positions)):
            return False
        reached, size = set(callee.names), -1
        while size != len(reached):
            size = len(reached)
            reached.update(*[code.names for name in reached for code in self.helpers(name)])
        return caller.function.name in reached

    def plain_helper(self, name: str) -> Code | None:
        """One whose body says all about it: no overloads, no native snippet, no custom gradient."""
        node = self._only(name)
        if not isinstance(node, ast.FunctionDef):
            return None
        decorators = [dotted(getattr(each, "func", each)) for each in node.decorator_list]
        return self.helpers(name)[0] if decorators == ["wp.func"] else None

    def builtin(self, callee: ast.expr) -> str:
        """The name of the builtin, without `wp.`; empty for anything else."""
        name = dotted(callee)
        return name[3:] if name.startswith("wp.") else name * (name in _PYTHON_BUILTINS and not self.defines(name))

    def value(self, name: str) -> ast.expr | None:
        """What a constant, or a member such as `Flags.ACTIVE`, is set to."""
        owner, _, member = name.partition(".")
        node = self._only(owner)
        for statement in node.body if isinstance(node, ast.ClassDef) else [node]:
            if isinstance(statement, ast.Assign) and dotted(statement.targets[0]) == (member or owner):
                # One that is defined by way of itself has no value that could be followed.
                return None if owner in map(dotted, ast.walk(statement.value)) else statement.value
        return None

    def fields(self, struct: Struct) -> dict[str, Type | None]:
        node = self._only(struct.name)
        declared = [each for each in getattr(node, "body", ()) if isinstance(each, ast.AnnAssign)]
        return {dotted(each.target): self.type_named(each.annotation) for each in declared}

    def holds_memory(self, type_: Type | None) -> bool:
        """Whether a copy of such a value may share cells with the original."""
        if isinstance(type_, Struct):
            return any(map(self.holds_memory, self.fields(type_).values()))
        return any(map(self.holds_memory, type_.items)) if isinstance(type_, Tuple) else not isinstance(type_, Numeric)

    def _sizes(self, node: ast.expr | None) -> tuple[int, ...]:
        """Empty if one is unknown."""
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
        """The type that an annotation or a constructor's name stands for."""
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
        """Warp's name for a type, or else the module's."""
        aliases = (name for name in self._definitions if self.type_named(self.value(name)) == type_)
        return NAMES.get(type_) or next(aliases, None)

    def _type_made(self, call: ast.Call) -> Type | None:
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
                return Numeric(owner.scalar, Form.VECTOR, (3,)) if name == "p" else quaternion(owner.scalar)
        return None


@lru_cache(maxsize=32)
def scope_of(definitions: tuple[Definition, ...]) -> Scope:
    return Scope(definitions)
