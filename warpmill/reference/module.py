"""A kernel's module, read from its text: the kernel, its helpers, structs, enums and constants. Nothing is executed."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from warpmill.reference.types import (
    ARRAY_RANKS,
    NAMED_TYPES,
    Array,
    Leaf,
    Struct,
    Tensor,
    Type,
    UnsupportedError,
    leaves,
)

# For all the runs of one module: some seconds. Counted and not timed, so that every machine gives up alike.
MAX_WORK = 150_000
_NUMBERS = {"pi": math.pi, "half_pi": math.pi / 2, "tau": math.tau, "e": math.e, "inf": math.inf, "nan": math.nan}
_PYTHON_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


@dataclass(frozen=True)
class Builtin:
    name: str


@dataclass(frozen=True)
class Helper:
    overloads: tuple[ast.FunctionDef, ...]


def _last_name(node: ast.expr) -> str:
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


class Module:
    def __init__(self, source: str) -> None:
        self.tree = ast.parse(source)
        self.work_left: float = MAX_WORK
        self._definitions: dict[str, ast.expr | ast.ClassDef] = {}
        self._helpers: dict[str, list[ast.FunctionDef]] = {}
        self._meanings: dict[ast.AST, Any] = {}
        for node in self.tree.body:
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._definitions[name] = value
                case ast.ClassDef(name=name):
                    self._definitions[name] = node
                case ast.FunctionDef(decorator_list=[decorator]) if _last_name(decorator) == "kernel":
                    self.kernel = node
                    options = decorator.keywords if isinstance(decorator, ast.Call) else []
                    self.has_backward = not any(
                        option.arg == "enable_backward" and not self.meaning(option.value) for option in options
                    )
                case ast.FunctionDef(decorator_list=[decorator]) if _last_name(decorator) == "func":
                    self._helpers.setdefault(node.name, []).append(node)

    @cached_property
    def params(self) -> dict[str, Type]:
        return {arg.arg: self.type(arg.annotation) for arg in self.kernel.args.args}

    @cached_property
    def leaves(self) -> list[Leaf]:
        return [leaf for name, type_ in self.params.items() for leaf in leaves(name, type_)]

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        functions = (self.kernel, *(function for overloads in self._helpers.values() for function in overloads))
        return [node for function in functions for statement in function.body for node in ast.walk(statement)]

    @cached_property
    def statements(self) -> list[ast.stmt]:
        return [node for node in self._nodes if isinstance(node, ast.stmt)]

    @cached_property
    def launch_rank(self) -> int:
        for node in self.statements:
            match node:
                case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Call(func=ast.Attribute(attr="tid"))):
                    return len(names)
        return 1

    @cached_property
    def uses_tiles(self) -> bool:
        return any(isinstance(node, ast.Attribute) and node.attr.startswith("tile_") for node in self._nodes)

    def type(self, annotation: ast.expr | None) -> Type:
        meaning = None if annotation is None else self.meaning(annotation)
        if not isinstance(meaning, Tensor | Struct | Array):
            raise UnsupportedError(f"the type {ast.unparse(annotation) if annotation else 'of an untyped argument'}")
        return meaning

    def meaning(self, node: ast.expr, known: Mapping[str, Any] | None = None) -> Any:
        """What Python makes of an expression outside a kernel: a number, a type, a function or an enum.

        Anything else, such as a constant vector, is given back as the expression, for the interpreter to evaluate.
        """
        if known:
            return self._meaning(node, known)
        if node not in self._meanings:
            self._meanings[node] = self._meaning(node, {})
        return self._meanings[node]

    def _meaning(self, node: ast.expr, known: Mapping[str, Any]) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return known[name] if name in known else self._global(name)
            case ast.Attribute(value=ast.Name(id="wp" | "math") | ast.Attribute(attr="types"), attr=name):
                return _NUMBERS.get(name.lower()) or NAMED_TYPES.get(name) or Builtin(name)
            case ast.Attribute(value=owner, attr=name):
                members = self.meaning(owner, known)
                if name == "value" and isinstance(members, int):
                    return members
                return members[name] if isinstance(members, dict) and name in members else node
            case ast.Tuple(elts=parts):
                return tuple(self.meaning(part, known) for part in parts)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._computed(node, op, [left, right], known)
            case ast.UnaryOp(op, operand):
                return self._computed(node, op, [operand], known)
            case ast.Subscript(value=array, slice=cell) if _last_name(array) in ARRAY_RANKS:
                return self._array(cell, ARRAY_RANKS[_last_name(array)])
            case ast.Call():
                return self._called(node, known)
        return node

    def _global(self, name: str) -> Any:
        if name in self._helpers:
            return Helper(tuple(self._helpers[name]))
        definition = self._definitions.get(name)
        if definition is None:
            return NAMED_TYPES[name] if name in ("float", "int", "bool") else Builtin(name)
        if isinstance(definition, ast.expr):
            return self.meaning(definition)
        if not definition.decorator_list:
            members = (item for item in definition.body if isinstance(item, ast.Assign))
            return {_last_name(member.targets[0]): self.meaning(member.value) for member in members}
        fields = (item for item in definition.body if isinstance(item, ast.AnnAssign))
        return Struct(name, tuple((_last_name(field.target), self.type(field.annotation)) for field in fields))

    def _computed(self, node: ast.expr, op: ast.AST, operands: list[ast.expr], known: Mapping[str, Any]) -> Any:
        numbers = [self.meaning(operand, known) for operand in operands]
        if type(op) not in _PYTHON_OPERATORS or not all(isinstance(number, int | float) for number in numbers):
            raise UnsupportedError(f"the Python expression {ast.unparse(node)[:60]}")
        return _PYTHON_OPERATORS[type(op)](*numbers)

    def _array(self, cell: ast.expr, rank: int) -> Array:
        type_ = self.type(cell)
        if isinstance(type_, Array):
            raise UnsupportedError("an array of arrays")
        return Array(type_, rank)

    def _called(self, node: ast.Call, known: Mapping[str, Any]) -> Any:
        name, keywords = _last_name(node), {keyword.arg: keyword.value for keyword in node.keywords}
        if name in ("constant", "static"):
            return self.meaning(node.args[0], known)
        if name == "float" and isinstance(node.args[0], ast.Constant):
            return float(str(node.args[0].value))
        if name in ARRAY_RANKS and "dtype" in keywords:
            rank = self.meaning(keywords["ndim"]) if "ndim" in keywords else ARRAY_RANKS[name]
            return self._array(keywords["dtype"], rank)
        if name in ("vector", "matrix") and len(node.args) + len(keywords) == 2:
            size, dtype = (self.meaning(part) for part in (*node.args, *(keywords[key] for key in _order(keywords))))
            if isinstance(dtype, Tensor):
                return Tensor("vec", dtype.dtype, (size,)) if name == "vector" else Tensor("mat", dtype.dtype, size)
        return node


def _order(keywords: Mapping[str | None, ast.expr]) -> list[str | None]:
    return sorted(keywords, key=lambda key: key == "dtype")
