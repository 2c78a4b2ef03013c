"""Replacing expressions in a function's text, and leaving its layout and comments as they are."""

import ast
from collections.abc import Iterable
from functools import lru_cache
from typing import TypeVar

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

Node = TypeVar("Node", bound=cst.CSTNode)
# An expression's first line and column, and its last, as Python's own parser counts them.
Extent = tuple[int, int, int | None, int | None]


class _Splicer(cst.CSTTransformer):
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


# A library's kernels share their helpers, and LibCST is slow.
@lru_cache(maxsize=4096)
def _edited(source: str, name: str, edits: frozenset[tuple[Extent, str]]) -> str:
    module = MetadataWrapper(cst.parse_module(source), unsafe_skip_copy=True).visit(_Splicer(source, dict(edits)))
    return module.with_deep_changes(module.body[0], name=cst.Name(name)).code


def spliced(source: str, definition: ast.FunctionDef, name: str, edits: Iterable[tuple[ast.expr, str]]) -> str:
    """The definition under that name and without its decorators, with each node of `edits` replaced by its text."""
    changes = frozenset(
        ((node.lineno, node.col_offset, node.end_lineno, node.end_col_offset), text)
        for node, text in edits
        if text != ast.unparse(node)
    )
    text = _edited(source, name, changes) if changes or name != definition.name else source
    return text.split("\n", definition.lineno - 1)[-1].rstrip()
