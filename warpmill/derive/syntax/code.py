"""Hold one top-level definition as text and as a syntax tree, and patch the text.

Edits patch text at the tree's positions and never print a tree. That keeps the author's layout, costs a hundredth of
what a concrete syntax tree does, and does not depend on how a Python version unparses.
"""

import ast
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import TypeVar

N = TypeVar("N", bound=ast.AST)
Located = ast.expr | ast.stmt | ast.arg | ast.keyword

# Deeper trees are refused outright, so that no result depends on how much of Python's stack a caller has left.
_MAX_DEPTH = 120
# Python shares one object among all the uses of each of these nodes, so they have no single parent.
_SHARED = (ast.expr_context, ast.operator, ast.unaryop, ast.boolop, ast.cmpop)
_STRING_OR_COMMENT = re.compile(
    r"""#[^\n]*|"{3}(?:\\.|[^\\])*?"{3}|'{3}(?:\\.|[^\\])*?'{3}|"(?:\\.|[^\\"\n])*"|'(?:\\.|[^\\'\n])*'""", re.DOTALL
)


@dataclass(frozen=True)
class Patch:
    """Text that is to replace the text between two offsets."""

    start: int
    end: int
    text: str = ""


@dataclass(frozen=True, kw_only=True)
class Comment:
    start: int
    end: int
    line: int
    text: str
    # Whether the comment is alone on its line.
    alone: bool


class Code:
    """Parsed text with an index of its nodes. Raises SyntaxError for text that is not Python."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = text.split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self.lines)]
        self.module = ast.parse(text)
        self.parents: dict[ast.AST, ast.AST] = {}
        self._preorder: list[ast.AST] = []
        self._extents: dict[ast.AST, slice] = {}
        self._index(self.module, 0)

    def _index(self, node: ast.AST, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise SyntaxError("nested too deeply")
        first = len(self._preorder)
        self._preorder.append(node)
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, _SHARED):
                self.parents[child] = node
                self._index(child, depth + 1)
        self._extents[node] = slice(first, len(self._preorder))

    @property
    def node(self) -> ast.stmt:
        return self.module.body[0]

    @property
    def function(self) -> ast.FunctionDef:
        assert isinstance(self.node, ast.FunctionDef)
        return self.node

    def find(self, kind: type[N], *roots: ast.AST) -> list[N]:
        """List the nodes of one kind in or under the roots, in preorder. With no roots, the list is empty."""
        return [node for root in roots for node in self._preorder[self._extents[root]] if isinstance(node, kind)]

    @cached_property
    def statements(self) -> list[ast.stmt]:
        """All statements of the function's body, at any depth."""
        return self.find(ast.stmt, *self.function.body)

    @cached_property
    def names(self) -> frozenset[str]:
        """Every name that the code uses, binds or has as a parameter."""
        used = (name.id for name in self.find(ast.Name, self.module))
        return frozenset((*used, *(arg.arg for arg in self.find(ast.arg, self.module))))

    @cached_property
    def all_blocks(self) -> list[list[ast.stmt]]:
        return [block for owner in (self.function, *self.statements) for block in blocks(owner)]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def loops_around(self, node: ast.AST) -> list[ast.For | ast.While]:
        """List the loops that enclose a node, from the inside out."""
        return [outer for outer in self.ancestors(node) if isinstance(outer, ast.For | ast.While)]

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(outer for outer in (node, *self.ancestors(node)) if isinstance(outer, ast.stmt))

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        return next(block for block in blocks(self.parents[statement]) if statement in block)

    def is_elif(self, statement: ast.stmt) -> bool:
        return isinstance(statement, ast.If) and self.text.startswith("elif", self.start(statement))

    def _offset(self, line: int, column: int) -> int:
        text = self.lines[line - 1]
        # The tree counts columns in bytes.
        return self._starts[line - 1] + (column if text.isascii() else len(text.encode()[:column].decode()))

    def start(self, node: Located) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: Located) -> int:
        return self._offset(last_line(node), node.end_col_offset or 0)

    def line_start(self, line: int) -> int:
        return self._starts[line - 1]

    def line_at(self, offset: int) -> int:
        return bisect_right(self._starts, offset)

    def of(self, node: Located, patches: Iterable[Patch] = ()) -> str:
        """Return a node's text, with the patches applied that lie inside it."""
        return self.patched(patches, self.start(node), self.end(node))

    def indent(self, line: int) -> str:
        text = self.lines[line - 1]
        return text[: len(text) - len(text.lstrip())]

    @property
    def indent_unit(self) -> str:
        return self.indent(self.function.body[0].lineno)

    def replacing(self, node: Located, text: str) -> Patch:
        return Patch(self.start(node), self.end(node), text)

    def replacing_lines(self, first: int, last: int, text: str = "") -> Patch:
        return Patch(self.line_start(first), self.line_start(last + 1), text)

    def inserting(self, line: int, text: str) -> Patch:
        """Insert lines above the given one."""
        return self.replacing_lines(line, line - 1, text)

    def deleting(self, statement: ast.stmt) -> Patch:
        return self.replacing_lines(statement.lineno, last_line(statement))

    def patched(self, patches: Iterable[Patch], start: int = 0, end: int | None = None) -> str:
        """Apply patches to the text between two offsets. A patch that begins inside another is ignored."""
        parts, end = [], len(self.text) if end is None else end
        for patch in sorted(patches, key=lambda patch: (patch.start, patch.end > patch.start, -patch.end)):
            if start <= patch.start and patch.end <= end:
                parts += [self.text[start : patch.start], patch.text]
                start = patch.end
        return "".join([*parts, self.text[start:end]])

    @cached_property
    def comments(self) -> list[Comment]:
        found = []
        for match in _STRING_OR_COMMENT.finditer(self.text):
            if match[0].startswith("#"):
                line = self.line_at(match.start())
                alone = not self.text[self.line_start(line) : match.start()].strip()
                found.append(Comment(start=match.start(), end=match.end(), line=line, text=match[0], alone=alone))
        return found


@lru_cache(maxsize=256)
def code_of(text: str) -> Code:
    return Code(text)


def without_comments(text: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda match: "" if match[0].startswith("#") else match[0], text)


def last_line(node: Located) -> int:
    return node.end_lineno or node.lineno


def blocks(node: ast.AST) -> list[list[ast.stmt]]:
    """Return the lists of statements directly under a node: its body and its `else`."""
    found = (getattr(node, field, None) for field in ("body", "orelse"))
    return [block for block in found if isinstance(block, list) and block]


def head(statement: ast.stmt) -> list[ast.expr]:
    """Return a statement's own expressions, without those of the statements under it."""
    return [child for child in ast.iter_child_nodes(statement) if isinstance(child, ast.expr)]


def is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def dotted(node: ast.AST) -> str:
    """Return a dotted name such as `wp.types.vector` as text, or "" for any other expression."""
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def root_name(node: ast.AST) -> str:
    """Return `a` for `a.b[i].c`, or "" if the expression does not start with a variable."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def is_literal(node: ast.AST) -> bool:
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)
