"""Records which lines of the Python each line of a translation came from. It does nothing outside `recording`.

Statements and compound expressions get their `lines` when they are read, or when a gradient emits them. The passes
build new statements from old expressions, so most keep their lines, and one that joins two gets those of both.

The writer then swaps the last character of each line for a mark, which stands for that character and for the lines. A
mark is as long as what it replaces, so the text is laid out as it always is.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from warpmill.standalone.tree.nodes import Constant, Expr, Statement, Variable, walk
from warpmill.standalone.tree.statements import Assign

# Stands for the line that calls `wp.tid()`, which has no statement until the kernel becomes an entry point.
THREAD_INDEX = 0
# The marks are Unicode's private characters, from here on.
_FIRST_MARK = 0xF0000
_OF_THE_LAUNCH = re.compile(r"blockIdx\.x|dim\d")


class _Mark(NamedTuple):
    character: str
    lines: frozenset[int]


class Recording:
    def __init__(self) -> None:
        self._marks: dict[str, _Mark] = {}

    def mark(self, text: str, lines: frozenset[int]) -> str:
        character, earlier = self._marks.get(text[-1], (text[-1], frozenset()))
        mark = chr(_FIRST_MARK + len(self._marks))
        self._marks[mark] = _Mark(character, lines | earlier)
        return text[:-1] + mark

    def unmarked(self, text: str) -> str:
        return text.translate({ord(mark): found.character for mark, found in self._marks.items()})

    def lines(self, text: str) -> list[set[int]]:
        """For each line of a marked text, return the lines of the Python that it came from."""
        marks = (self._marks.keys() & set(line) for line in text.split("\n"))
        return [{number for mark in own for number in self._marks[mark].lines} for own in marks]


_RECORDING = ContextVar[Recording | None]("recording", default=None)


@contextmanager
def recording() -> Iterator[Recording]:
    token = _RECORDING.set(made := Recording())
    try:
        yield made
    finally:
        _RECORDING.reset(token)


def _lines_of(statement: Statement) -> frozenset[int]:
    """Return a statement's own lines, without those of the blocks inside it."""
    nodes = [node for expression in statement.expressions for node in expression.nodes]
    lines = (statement.lines or frozenset()).union(*(node.lines or () for node in nodes))
    made_up = (
        node for node in nodes if isinstance(node, Constant) or (isinstance(node, Variable) and node.is_temporary)
    )
    is_of_the_launch = not lines and any(_OF_THE_LAUNCH.fullmatch(node.name) for node in made_up)
    return frozenset([THREAD_INDEX]) if is_of_the_launch else lines


def _set_lines(part: Expr | Statement, lines: frozenset[int]) -> None:
    """Set them in place, since a copy would not be the one that the translator holds."""
    if part.lines is None:
        part.lines = lines


def note_source(statements: Iterable[Statement], source: int | Statement | None) -> None:
    """Note that these statements, and their parts that have no lines yet, came from a line or a statement."""
    if source is None or _RECORDING.get() is None:
        return
    lines = frozenset([source]) if isinstance(source, int) else _lines_of(source)
    for statement in walk(statements):
        # A gradient copies the variables that a loop changes. Such a copy may become `total = 0.0f`, from another line.
        if not isinstance(source, int) and source.blocks and isinstance(statement, Assign) and not statement.value.args:
            _set_lines(statement, frozenset())
        _set_lines(statement, lines)
        # A variable is the same object on every line, and an expression without one may be shared between kernels.
        nodes = (node for each in statement.expressions for node in each.nodes if node.args and node.variables)
        for node in nodes:
            _set_lines(node, lines)


def marked(written: list[str], statement: Statement) -> list[str]:
    """Mark the lines that a statement is written as. Of a branch or a loop, those are its head and its braces.

    The library's statements have no lines, so its functions never get a mark, and their texts may be kept.
    """
    if (record := _RECORDING.get()) is None or not (lines := _lines_of(statement)):
        return written
    heads = (position for position, text in enumerate(written) if statement.blocks and text.endswith("{"))
    end_of_head, indent = next(heads, len(written)), written[0][: -len(written[0].lstrip())]
    braces = (f"{indent}}}", f"{indent}}} else {{")
    return [record.mark(text, lines) if n <= end_of_head or text in braces else text for n, text in enumerate(written)]
