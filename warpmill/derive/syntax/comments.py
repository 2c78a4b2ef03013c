"""Which code a comment speaks of, and dropping the comments that a change may have made false."""

import ast
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from warpmill.derive.syntax.code import Code, Comment, Patch, is_docstring, last_line

# Also English words, so they count as names only in backticks.
_ARTICLES = frozenset(("a", "A", "I"))


@dataclass(frozen=True, kw_only=True)
class Remark:
    """A docstring, a comment after code, or a run of comment lines."""

    text: str
    removal: Patch
    # The first and last line of the code that it speaks of.
    subject: tuple[int, int]


def _runs(code: Code) -> list[list[Comment]]:
    runs: list[list[Comment]] = []
    for comment in code.comments:
        if runs and comment.alone and runs[-1][-1].alone and runs[-1][-1].line == comment.line - 1:
            runs[-1].append(comment)
        else:
            runs.append([comment])
    return runs


def _subject(code: Code, comment: Comment) -> tuple[int, int]:
    """A comment above code speaks of its paragraph. With a blank line under it, it heads all up to the next comment."""
    above = [each for each in code.statements if each.lineno <= comment.line]
    below = code.statements[len(above) :]
    if not above and (comment.line < code.function.lineno or not comment.alone):
        return code.function.lineno, last_line(code.function)
    if above and (
        comment.line <= last_line(above[-1])
        or not (comment.alone and below)
        or len(code.indent(comment.line)) > len(code.indent(below[0].lineno))
    ):
        return above[-1].lineno, last_line(above[-1])
    block, is_heading = code.block_of(below[0]), not code.lines[comment.line].strip()
    last = last_line(below[0])
    for statement in block[block.index(below[0]) + 1 :]:
        between = [line.strip() for line in code.lines[last : statement.lineno - 1]]
        if any(between) or (between and not is_heading):
            break
        last = last_line(statement)
    return below[0].lineno, last


def signature_end(code: Code) -> int:
    """The offset of the parenthesis that closes a function's parameters."""
    arguments = code.function.args
    ends = [*map(code.end, arguments.args), *map(code.end, arguments.defaults)]
    start = max(ends, default=code.text.index("(", code.start(code.function)) + 1)
    return next(match.start() for match in re.compile(r"#.*|\)").finditer(code.text, start) if match[0] == ")")


def remarks(code: Code) -> list[Remark]:
    """Those of a function. The ones among its parameters speak of no statement."""
    function, found = code.function, []
    whole, signature = (function.lineno, last_line(function)), range(code.start(function), signature_end(code))
    for run in _runs(code):
        first, last = run[0], run[-1]
        if first.alone:
            removal = code.replacing_lines(first.line, last.line)
        else:
            removal = Patch(len(code.text[: first.start].rstrip()), first.end)
        subject = (0, 0) if first.start in signature else _subject(code, last)
        found.append(Remark(text="\n".join(comment.text for comment in run), removal=removal, subject=subject))
    for statement in code.statements:
        if is_docstring(statement) and len(code.block_of(statement)) > 1:
            removal = code.replacing_lines(statement.lineno, last_line(statement))
            found.append(Remark(text=code.of(statement), removal=removal, subject=whole))
    return found


def mentions(text: str, names: Collection[str]) -> bool:
    words = (match for match in re.finditer(r"(`?)(\w+)", text) if match[1] or match[2] not in _ARTICLES)
    return any(match[2] in names for match in words)


def dropping(code: Code, is_false: Callable[[str], object]) -> list[Patch]:
    return [remark.removal for remark in remarks(code) if is_false(remark.text)]


def dropping_about(code: Code, changed: Collection[ast.stmt], names: Collection[str] = ()) -> list[Patch]:
    """Drops what speaks of one of these statements, or mentions one of these names."""
    lines = [statement.lineno for statement in changed]
    return [
        remark.removal
        for remark in remarks(code)
        if any(remark.subject[0] <= line <= remark.subject[1] for line in lines) or mentions(remark.text, names)
    ]


def first_line(code: Code, statement: ast.stmt) -> int:
    """With the comment lines directly above it."""
    line = statement.lineno
    alone = {comment.line for comment in code.comments if comment.alone}
    while line - 1 in alone and code.indent(line - 1) == code.indent(line):
        line -= 1
    return line
