"""Reads the line map from the comments in Warp's code, which the canonical IR lacks.

Warp writes `// STATEMENT <L 12>` before a statement's code, and `// adj: STATEMENT <L 12>` after its adjoint. A comment
is indented like that code, so it covers the lines up to the next comment, or to the end of its block.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from warpmill.compiler.ir import Ir
from warpmill.records.line_map import LineMap, Lines

_NUMBER = re.compile(r"<L (\d+)>$")


class _Line(NamedTuple):
    """A line of code, or a comment that names the source's line `number`."""

    indent: int
    text: str
    number: int | None = None


# Stands for the comment of code that has none.
_OUTSIDE = _Line(-1, "")


def _lines(function: str) -> Iterator[_Line]:
    """Yield the lines that the canonical IR keeps, and the comments that name a line of the source."""
    for line in function.split("\n"):
        text, indent = line.strip(), len(line) - len(line.lstrip(" "))
        if not text.startswith(("//", "#line ")):
            if text:
                yield _Line(indent, text)
        elif number := _NUMBER.search(text):
            yield _Line(indent, text, int(number[1]))


def _covering(lines: Iterable[_Line], adjoint: bool) -> list[_Line]:
    """For each line of code, find the innermost earlier comment of one kind that still covers it."""
    open_comments, found = [_OUTSIDE], []
    for line in lines:
        is_comment = line.number is not None
        # Code ends the comments of deeper blocks. A comment also ends the one before it in its own block.
        while open_comments[-1].indent > line.indent - is_comment:
            open_comments.pop()
        if not is_comment:
            found.append(open_comments[-1])
        elif line.text.startswith("// adj: ") == adjoint:
            open_comments.append(line)
    return found


def _numbers(generated: str, direction: str, canonical: str, decorator: int) -> Lines:
    head = f"_kernel_{direction}(\n"
    start = generated.find(head)
    lines = list(_lines(generated[start : generated.find("\n}\n", start) + 2]))
    # An adjoint's loop replays its body, so both kinds of comment occur there. The deeper one is the closer.
    both = zip(_covering(lines, False), reversed(_covering(reversed(lines), True)), strict=True)
    numbers = [(before if before.indent > after.indent else after).number for before, after in both]
    code = (line for line in lines if line.number is None)
    for position, line in enumerate(code):
        # The jump back to a loop's start is indented like its last statement, but belongs to the loop.
        if line.text.startswith(("end_for_", "end_while_")):
            numbers[position - 1] = numbers[position]
    _, *rest = [None] * canonical.partition(head)[0].count("\n") + numbers
    # Most releases of pyarrow misread a JSON list that begins with null.
    return (decorator, *rest)


def line_map(generated: str, ir: Ir, decorator: int) -> LineMap:
    """Map the lines of `ir`, which is the canonical form of the file that Warp generated.

    A function's first line gets `decorator`, the line of the kernel's `@wp.kernel`.
    """
    backward = None if ir.backward is None else _numbers(generated, "backward", ir.backward, decorator)
    return LineMap(_numbers(generated, "forward", ir.forward, decorator), backward)
