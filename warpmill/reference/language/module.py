"""Read a kernel's module from its text, without executing it: the kernel, helpers, structs, enums and constants."""

import ast
import math
from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from functools import cached_property

from warpmill.reference.language.meanings import Builtin, Helper, last_name, meaning_of
from warpmill.reference.machine.types import (
    NAMED_TYPES,
    Array,
    Leaf,
    Struct,
    Tensor,
    Type,
    UnsupportedError,
    inner_arrays,
    leaves,
    load_bfloat16,
)
from warpmill.reference.machine.values import Value

# The work limit for all runs of one module. It counts statements, not time, so every machine gives up at one point.
MAX_WORK = 150_000


class OutOfWorkError(UnsupportedError):
    def __init__(self) -> None:
        super().__init__("a kernel that takes too long to interpret")


def _children(node: ast.AST) -> list[ast.AST]:
    """List what `ast.iter_child_nodes` yields, several times faster. A name's context is left out."""
    if type(node) is ast.Name:
        return []
    found: list[ast.AST] = []
    for name in node._fields:
        value = getattr(node, name, None)
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST):
            found.append(value)
    return found


def _within(root: ast.AST) -> list[ast.AST]:
    nodes = [root]
    for node in nodes:
        nodes += _children(node)
    return nodes


class Module:
    def __init__(self, source: str) -> None:
        if "bfloat16" in source:
            load_bfloat16()
        self.source, self.tree = source, ast.parse(source)
        self.work_left: float = MAX_WORK
        self._definitions: dict[str, ast.expr | ast.ClassDef] = {}
        self._helpers: dict[str, list[ast.FunctionDef]] = {}
        self._meanings: dict[ast.AST, object] = {}
        # What the interpreter has worked out on one run, and need not work out again on the next.
        self.fixed_values: dict[ast.expr, Value] = {}
        self.chosen_overloads: dict[Hashable, ast.FunctionDef | None] = {}
        self.known_effects: dict[ast.AST, bool] = {}
        self.has_custom_gradients = False
        for node in self.tree.body:
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._definitions[name] = value
                case ast.ClassDef(name=name):
                    self._definitions[name] = node
                case ast.FunctionDef(decorator_list=[decorator]) if last_name(decorator) == "kernel":
                    self.kernel = node
                    options = decorator.keywords if isinstance(decorator, ast.Call) else []
                    self.has_backward = not any(
                        option.arg == "enable_backward" and not self.meaning(option.value) for option in options
                    )
                case ast.FunctionDef(decorator_list=[decorator]) if last_name(decorator) in ("func", "func_native"):
                    self._helpers.setdefault(node.name, []).append(node)
                case ast.FunctionDef(decorator_list=[decorator]) if last_name(decorator) == "func_grad":
                    self.has_custom_gradients = True

    @cached_property
    def params(self) -> dict[str, Type]:
        return {arg.arg: self.type(arg.annotation) for arg in self.kernel.args.args}

    @cached_property
    def inner_arrays(self) -> dict[str, Array]:
        """The arrays that are fields of the cells of the arguments' arrays, by path."""
        return dict(found for name, type_ in self.params.items() for found in inner_arrays(name, type_))

    @cached_property
    def leaves(self) -> list[Leaf]:
        return [leaf for name, type_ in (self.params | self.inner_arrays).items() for leaf in leaves(name, type_)]

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        """The nodes that Warp generates code for. That excludes docstrings and what a constant condition leaves out."""
        nodes, functions = list[ast.AST](), [self.kernel]
        for function in functions:
            stored = (n.id for n in _within(function) if type(n) is ast.Name and type(n.ctx) is ast.Store)
            local, waiting = {*stored, *(arg.arg for arg in function.args.args)}, list[ast.AST](function.body)
            while waiting:
                node = waiting.pop()
                if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                    continue
                nodes.append(node)
                known = self._constant(node.test, local) if isinstance(node, ast.If) else None
                if isinstance(node, ast.If) and known is not None:
                    waiting += node.body if known else node.orelse
                else:
                    waiting += _children(node)
                if isinstance(node, ast.Name) and node.id not in local:
                    functions += [helper for helper in self._helpers.get(node.id, ()) if helper not in functions]
        return nodes

    def _constant(self, node: ast.expr, local: Collection[str] = ()) -> float | None:
        if local and any(type(part) is ast.Name and part.id in local for part in ast.walk(node)):
            return None
        with suppress(UnsupportedError, LookupError, TypeError):
            if isinstance(meaning := self.meaning(node), int | float):
                return meaning
        return None

    @cached_property
    def constants(self) -> list[float]:
        """The finite numbers other than zero that the code mentions, in ascending order."""
        named = (
            n for n in self._nodes if isinstance(n, ast.Constant | ast.Attribute) or self.defines(getattr(n, "id", ""))
        )
        numbers = (self._constant(node) for node in named if isinstance(node, ast.expr))
        found = {(number, type(number) is int) for number in numbers if number and math.isfinite(number)}
        return [number for number, _ in sorted(found)]

    @cached_property
    def statements(self) -> list[ast.stmt]:
        return [node for node in self._nodes if isinstance(node, ast.stmt)]

    @cached_property
    def sides(self) -> list[tuple[ast.If | ast.IfExp | ast.Call, bool]]:
        """The sides of conditions that have no statement: a missing `else`, and those of a choice of values."""
        found: list[tuple[ast.If | ast.IfExp | ast.Call, bool]] = []
        for node in (node for node in self._nodes if type(node) in (ast.If, ast.IfExp, ast.Call)):
            match node:
                case ast.If(test=test, orelse=[]) if self._constant(test) is None:
                    found.append((node, False))
                case ast.IfExp(test=test) | ast.Call(func=ast.Attribute(attr="where"), args=[test, *_]):
                    found += [(node, True), (node, False)] * (self._constant(test) is None)
        return found

    @cached_property
    def launch_rank(self) -> int:
        """The number of indices that `wp.tid()` gives, or zero for a kernel that never calls it."""
        for node in self.statements:
            match node:
                case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Call(func=ast.Attribute(attr="tid"))):
                    return len(names)
        return int("tid" in self.warp_names)

    @cached_property
    def warp_names(self) -> set[str]:
        attributes = (node for node in self._nodes if isinstance(node, ast.Attribute))
        return {node.attr for node in attributes if isinstance(node.value, ast.Name) and node.value.id == "wp"}

    @cached_property
    def uses_tiles(self) -> bool:
        return any(name in ("tile", "untile", "block_dim") or name.startswith("tile_") for name in self.warp_names)

    @cached_property
    def uses_atomics(self) -> bool:
        return any(name.startswith("atomic_") for name in self.warp_names)

    @cached_property
    def uses_geometry(self) -> bool:
        words = ("mesh_", "bvh_", "hash_grid_", "volume_")
        named = any(word in name for name in self.warp_names for word in words)
        return named or any(leaf.texture for leaf in self.leaves)

    def type(self, annotation: ast.expr | None) -> Type:
        meaning = None if annotation is None else self.meaning(annotation)
        if not isinstance(meaning, Tensor | Struct | Array):
            raise UnsupportedError(f"the type {ast.unparse(annotation) if annotation else 'of an untyped argument'}")
        return meaning

    def meaning(self, node: ast.expr, known: Mapping[str, object] | None = None) -> object:
        """Evaluate an expression as Python would, outside a kernel or inside `wp.static`."""
        if known:
            return meaning_of(node, lambda name: known[name] if name in known else self.meaning_of_name(name))
        if node not in self._meanings:
            self._meanings[node] = meaning_of(node, self.meaning_of_name)
        return self._meanings[node]

    def defines(self, name: str) -> bool:
        return name in self._helpers or name in self._definitions

    def meaning_of_name(self, name: str) -> object:
        if name in self._helpers:
            return Helper(tuple(self._helpers[name]))
        definition = self._definitions.get(name)
        if definition is None:
            return NAMED_TYPES[name] if name in ("float", "int", "bool") else Builtin(name)
        if isinstance(definition, ast.expr):
            return self.meaning(definition)
        if not definition.decorator_list:
            members = (item for item in definition.body if isinstance(item, ast.Assign))
            return {last_name(member.targets[0]): self.meaning(member.value) for member in members}
        fields = (item for item in definition.body if isinstance(item, ast.AnnAssign))
        return Struct(name, tuple((last_name(field.target), self.type(field.annotation)) for field in fields))
