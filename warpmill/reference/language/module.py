"""A kernel's module, read from its text: the kernel, its helpers, structs, enums and constants. Nothing is executed."""

import ast
from collections.abc import Mapping
from functools import cached_property

from warpmill.reference.language.meanings import Builtin, Helper, last_name, meaning_of
from warpmill.reference.machine.types import NAMED_TYPES, Array, Leaf, Struct, Tensor, Type, UnsupportedError, leaves

# For all the runs of one module: some seconds. Counted and not timed, so that every machine gives up alike.
MAX_WORK = 150_000


class Module:
    def __init__(self, source: str) -> None:
        self.tree = ast.parse(source)
        self.work_left: float = MAX_WORK
        self._definitions: dict[str, ast.expr | ast.ClassDef] = {}
        self._helpers: dict[str, list[ast.FunctionDef]] = {}
        self._meanings: dict[ast.AST, object] = {}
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
    def _warp_names(self) -> set[str]:
        attributes = (node for node in self._nodes if isinstance(node, ast.Attribute))
        return {node.attr for node in attributes if isinstance(node.value, ast.Name) and node.value.id == "wp"}

    @cached_property
    def uses_tiles(self) -> bool:
        return any(name in ("tile", "untile", "block_dim") or name.startswith("tile_") for name in self._warp_names)

    @cached_property
    def uses_geometry(self) -> bool:
        return any(word in name for name in self._warp_names for word in ("mesh_", "bvh_", "hash_grid_"))

    def type(self, annotation: ast.expr | None) -> Type:
        meaning = None if annotation is None else self.meaning(annotation)
        if not isinstance(meaning, Tensor | Struct | Array):
            raise UnsupportedError(f"the type {ast.unparse(annotation) if annotation else 'of an untyped argument'}")
        return meaning

    def meaning(self, node: ast.expr, known: Mapping[str, object] | None = None) -> object:
        """What Python makes of an expression, outside a kernel or in `wp.static`."""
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
