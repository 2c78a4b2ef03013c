"""Rewriting a live function's text, so that each name from outside it is one that the lifted module defines."""

import ast
import builtins
import enum
import types
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import libcst as cst
import warp as wp
from libcst.metadata import MetadataWrapper, PositionProvider

from warpmill.compiler.child.warp_private.annotations import is_struct
from warpmill.ingest.child.lifting.spelling import UnliftableError, is_space, is_type, public_name
from warpmill.records.operators import operators_among

# Returns an expression for an object. The second argument is the name that the object had, if any.
Refer = Callable[[Any, str], str]
Node = TypeVar("Node", bound=cst.CSTNode)
# An expression's first line and column, and its last, as Python's own parser counts them.
Extent = tuple[int, int, int | None, int | None]


class NumericAttribute(NamedTuple):
    """A number such as `config.N`. It must stay an attribute, since a plain name would give other variables in C++."""

    holder: Any
    name: str
    value: float


def closure_of(function: Any) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}


def _is_holder(value: object) -> bool:
    """Whether the value is only a container of what a kernel uses, such as a module, an enum or a settings object."""
    if isinstance(value, types.ModuleType | enum.EnumType):
        return True
    plain = isinstance(value, wp.Function | int | float | str | list | tuple | dict) or is_struct(value)
    return not (plain or is_type(value) or is_type(type(value)) or public_name(value) or public_name(type(value)))


class Rewriter:
    """Rewrites one kernel or helper, asking `refer` for the new text of each outside name."""

    def __init__(self, owner: Any, refer: Refer) -> None:
        """`owner` is a Warp kernel or function."""
        self._refer, self._outer = refer, owner.func.__globals__ | closure_of(owner.func)
        self._source: str = owner.adj.source
        definition = ast.parse(self._source).body[0]
        if not isinstance(definition, ast.FunctionDef):
            raise UnliftableError("it is not made by a def statement")
        self._definition = definition
        self._locals = {arg.arg for arg in definition.args.args} | {
            node.id for node in ast.walk(definition) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        self._edits: list[tuple[ast.expr, str]] = []

    def text(self, name: str, annotations: Mapping[str, Any], as_resolved: bool = False) -> str:
        """Return the function's new text, under that name and without decorators.

        An annotation stays as written if its names can be resolved. Otherwise, and always with `as_resolved`, it is
        replaced by its value in `annotations`.
        """
        definition = self._definition
        written = {arg.arg: arg.annotation for arg in definition.args.args} | {"return": definition.returns}
        for label, annotation in written.items():
            if annotation is None:
                continue
            if as_resolved or not self._try_annotation(annotation):
                self._edits.append((annotation, self._refer(annotations.get(label), "")))
        for default in definition.args.defaults:
            self._visit(default, set())
        for statement in definition.body:
            self._visit(statement, self._locals)
        return _splice(self._source, definition, name, self._edits)

    def operator_overloads(self) -> dict[str, Any]:
        """Return the helpers that Warp finds by name for the function's operators, such as `add` for `+`."""
        found = {name: self._outer.get(name) for name in operators_among(ast.walk(self._definition))}
        return {name: value for name, value in found.items() if isinstance(value, wp.Function) and value.func}

    def _try_annotation(self, annotation: ast.expr) -> bool:
        """Rewrite an annotation. Return False if it is quoted, or uses a local name of a factory."""
        nodes = list(ast.walk(annotation))
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        quoted = any(isinstance(node, ast.Constant) and isinstance(node.value, str) for node in nodes)
        return not quoted and names <= {*self._outer, *vars(builtins)} and self._try_visit(annotation, set())

    def _try_visit(self, node: ast.expr, local: set[str]) -> bool:
        before = len(self._edits)
        try:
            self._visit(node, local)
        except UnliftableError:
            del self._edits[before:]
            return False
        return True

    def _visit(self, node: ast.AST, local: set[str]) -> None:
        if isinstance(node, ast.Name | ast.Attribute) and self._rewrite_name(node, local):
            return
        if isinstance(node, ast.Call) and len(node.args) == 1 and self._resolve(node.func, local)[0] is wp.static:
            self._visit(node.func, local)
            if not self._try_visit(node.args[0], local):
                self._edits.append((node.args[0], self._refer(self._evaluated(node.args[0]), "")))
            return
        for child in ast.iter_child_nodes(node):
            self._visit(child, local)

    def _evaluated(self, node: ast.expr) -> Any:
        try:
            return eval(compile(ast.Expression(node), "<static>", "eval"), self._outer)
        except Exception:
            raise UnliftableError(
                f"wp.static({ast.unparse(node)[:80]}) needs Python objects that cannot be lifted"
            ) from None

    def _resolve(self, node: ast.expr, local: set[str]) -> tuple[Any, str | None]:
        """Return the value of a dotted name from outside, or None; and its text, if it is one of Warp's own names."""
        if isinstance(node, ast.Name):
            found = None if node.id in local else self._outer.get(node.id)
            return found, "wp" if found is wp else None
        if isinstance(node, ast.Attribute):
            owner, spelled = self._resolve(node.value, local)
            found = getattr(owner, node.attr, None)
            if owner is not None and not is_space(owner) and (_is_holder(owner) or isinstance(found, wp.Function)):
                public = spelled and (found is wp.types or not isinstance(found, types.ModuleType))
                return found, f"{spelled}.{node.attr}" if public else None
        return None, None

    def _rewrite_name(self, node: ast.Name | ast.Attribute, local: set[str]) -> bool:
        value, spelled = self._resolve(node, local)
        if value is None and isinstance(node, ast.Name) and node.id in self._outer and node.id not in local:
            self._edits.append((node, "None"))
        elif value is None:
            return False
        elif isinstance(node, ast.Attribute) and not spelled and type(value) in (bool, int, float):
            holder, holder_name = self._resolve(node.value, local)[0], ast.unparse(node.value).rpartition(".")[2]
            self._edits.append((node, self._refer(NumericAttribute(holder, node.attr, value), holder_name)))
        else:
            hint = node.id if isinstance(node, ast.Name) else node.attr
            self._edits.append((node, spelled or self._refer(value, hint)))
        return True


class _Splicer(cst.CSTTransformer):
    """Replaces expressions in a function's text, and leaves its layout and comments as they are."""

    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, source: str, edits: dict[Extent, str]) -> None:
        self._lines, self._edits = source.split("\n"), edits

    def _extent(self, node: cst.CSTNode) -> Extent:
        def column(line: int, characters: int) -> int:
            return len(self._lines[line - 1][:characters].encode())

        where = self.get_metadata(PositionProvider, node)
        start, end = where.start, where.end
        return start.line, column(start.line, start.column), end.line, column(end.line, end.column)

    def on_leave(self, original_node: Node, updated_node: Node) -> Node:
        if isinstance(original_node, cst.BaseExpression) and (text := self._edits.get(self._extent(original_node))):
            new = cst.parse_expression(text)
            lpar, rpar = (*original_node.lpar, *new.lpar), (*new.rpar, *original_node.rpar)
            return new.with_changes(lpar=lpar, rpar=rpar)  # type: ignore[return-value]
        return updated_node


# Cached because a library's kernels share their helpers, and LibCST is slow.
@lru_cache(maxsize=4096)
def _edited(source: str, name: str, edits: frozenset[tuple[Extent, str]]) -> str:
    module = MetadataWrapper(cst.parse_module(source), unsafe_skip_copy=True).visit(_Splicer(source, dict(edits)))
    return module.with_deep_changes(module.body[0], name=cst.Name(name)).code


def _splice(source: str, definition: ast.FunctionDef, name: str, edits: Iterable[tuple[ast.expr, str]]) -> str:
    """Return the definition under that name and without decorators, with each node in `edits` replaced by its text."""
    changes = frozenset(
        ((node.lineno, node.col_offset, node.end_lineno, node.end_col_offset), text)
        for node, text in edits
        if text != ast.unparse(node)
    )
    text = _edited(source, name, changes) if changes or name != definition.name else source
    return text.split("\n", definition.lineno - 1)[-1].rstrip()
