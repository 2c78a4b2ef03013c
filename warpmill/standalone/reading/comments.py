"""Find the author's comments, so that they can stand at the same places in the translation."""

import ast
import io
import re

from warpmill.standalone.tree.nodes import Statement
from warpmill.standalone.tree.statements import Comment

# Strings are matched only to skip the `#` signs in them. This takes a tenth of the time that `tokenize` does.
_STRING_OR_COMMENT = re.compile(r"""("{3}|'{3}|["'])(?:\\.|[^\\])*?\1|#(?P<comment>[^\n]*)""", re.DOTALL)
# What is addressed to Python's tools means nothing in C++.
_FOR_TOOLS = re.compile(r"(noqa|type:|fmt:|pyright:|pylint:|ruff:|ty:|pragma)")


def _safe(text: str) -> str:
    """In C++ a backslash at the end of a comment would take in the next line."""
    return re.sub(r"[\s\\]+$|[^\S ]|[\x00-\x1f]", " ", text).rstrip()


def docstring_lines(definition: ast.FunctionDef | ast.ClassDef) -> tuple[str, ...]:
    return tuple(map(_safe, (ast.get_docstring(definition) or "").splitlines()))


class Comments:
    def __init__(self, source: str) -> None:
        self._lines = ["", *io.StringIO(source, newline=None).readlines()]
        self._alone: dict[int, str] = {}
        self._trailing: dict[int, str] = {}
        text, line, position = "".join(self._lines), 1, 0
        for found in (found for found in _STRING_OR_COMMENT.finditer(text) if found["comment"] is not None):
            line, position = line + text.count("\n", position, found.start()), found.start()
            words = _safe(found["comment"].removeprefix(" "))
            is_alone = self._lines[line].strip() == found[0].strip()
            (self._alone if is_alone else self._trailing)[line] = "" if _FOR_TOOLS.match(words) else words

    def above(self, line: int) -> list[Comment]:
        """Return the comments and blank lines that stand right above a line."""
        start = line
        while start > 1 and (start - 1 in self._alone or not self._lines[start - 1].strip()):
            start -= 1
        return [Comment(self._alone.get(number, "")) for number in range(start, line)]

    def heading(self, node: ast.stmt) -> tuple[str, ...]:
        """Return the comments that belong to a definition: those right above it, and the one at its line's end."""
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        texts = [comment.text for comment in self.above(first)]
        attached = texts[len(texts) - texts[::-1].index("") :] if "" in texts else texts
        return tuple(filter(None, (*attached, self._trailing.get(node.lineno))))

    def around(self, node: ast.stmt) -> tuple[list[Statement], list[Statement]]:
        before: list[Statement] = [*self.above(node.lineno)]
        is_compound = hasattr(node, "body")
        last = node.lineno if is_compound else node.end_lineno or node.lineno
        inside = (self._trailing.get(line) or self._alone.get(line) for line in range(node.lineno, last + 1))
        texts = list(filter(None, inside))
        if len(texts) == 1 and not is_compound:
            return before, [Comment(texts[0], is_trailing=True)]
        return [*before, *map(Comment, texts)], []

    def is_hexadecimal(self, node: ast.expr) -> bool:
        return self._lines[node.lineno].encode()[node.col_offset :][:2].lower() in (b"0x", b"0b")
