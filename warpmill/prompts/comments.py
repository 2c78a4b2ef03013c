"""Taking the comments and docstrings out of a Python module. The IR has none, so a model could only invent them."""

import ast
import inspect
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

# A comment with the lines of comment that follow it, or a string, which is matched only to be passed over.
_COMMENT_OR_STRING = re.compile(
    r"(?P<comment>#[^\n]*+(?>(?:\n[ \t]*+#[^\n]*+)*))|(?P<quote>\"\"\"|'''|\"|')(?:\\.|[^\\])*?(?P=quote)", re.DOTALL
)
# Terms of use, or credit for another's work.
_NOTICE = re.compile(
    r"copyright|©|\blicen[sc]e|\bSPDX-|\b(?:authors?|credits?):"
    r"|\b(?:(?:adapted|borrowed|copied|ported|taken) from|based on)\b.{0,200}https?://",
    re.IGNORECASE | re.DOTALL,
)
# Marks where text was removed, until the lines are tidied. No valid Python source has a NUL of its own.
_GONE = "\0"
_EMPTIED_LINES = re.compile(rf"(?P<above>^[ \t]*\n)?^(?:[ \t]*{_GONE}[ \t{_GONE}]*\n(?P<below>\n*))+", re.MULTILINE)
_EMPTIED_END = re.compile(rf"[ \t]*{_GONE}")


class Uncommented(NamedTuple):
    # The comments and docstrings that give a licence or credit, as comments for the top of the module.
    notices: str
    code: str


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for name in ("body", "orelse", "finalbody"):
        if block := getattr(node, name, None):
            yield block
            for statement in block:
                yield from _blocks(statement)


def _text_of_docstring(statement: ast.stmt) -> str | None:
    match statement:
        case ast.Expr(value=ast.Constant(value=str(text))):
            return text
    return None


def _without_docstrings(source: str, removed: list[str]) -> str:
    """Remove every string that is a statement of its own, and add its text to `removed`."""
    changes = []
    for block in _blocks(ast.parse(source)):
        texts = {statement: text for statement in block if (text := _text_of_docstring(statement)) is not None}
        removed += map(inspect.cleandoc, texts.values())
        # `...` takes a docstring's place if the block has nothing else, or if a semicolon joins it to code.
        code_lines = {line for each in block if each not in texts for line in (each.lineno, each.end_lineno)}
        for each in texts:
            is_needed = not code_lines.isdisjoint((each.lineno, each.end_lineno)) or (
                not code_lines and each is block[0]
            )
            changes.append((each, "..." if is_needed else _GONE))
    # The tree's columns count bytes.
    lines = source.encode().split(b"\n")
    for each, new in sorted(changes, key=lambda change: (change[0].lineno, change[0].col_offset), reverse=True):
        first, last = each.lineno - 1, (each.end_lineno or each.lineno) - 1
        lines[first : last + 1] = [lines[first][: each.col_offset] + new.encode() + lines[last][each.end_col_offset :]]
    return b"\n".join(lines).decode()


def _without_comments(source: str, removed: list[str]) -> str:
    def replace(found: re.Match[str]) -> str:
        if found["quote"]:
            return found[0]
        removed.append("\n".join(line.strip().removeprefix("#").removeprefix(" ") for line in found[0].split("\n")))
        return _GONE

    return _COMMENT_OR_STRING.sub(replace, source)


def _tidied(text: str) -> str:
    """Drop the lines that held nothing else. Of the blank lines around them, keep those above, and none under a `:`."""

    def blank_lines(found: re.Match[str]) -> str:
        opens_block = text[max(0, found.start() - 4) : found.start()].rstrip(f" {_GONE}\n").endswith(":")
        return found["above"] or ("" if opens_block else found["below"])

    return _EMPTIED_END.sub("", _EMPTIED_LINES.sub(blank_lines, text)).strip("\n") + "\n"


# A row's prompt and its answer both need it.
@lru_cache(maxsize=8)
def uncommented(source: str) -> Uncommented:
    """Remove a module's comments and docstrings, and keep its layout. Licences and credit are set aside."""
    removed: list[str] = []
    lines = source.replace("\r\n", "\n").replace("\r", "\n") + "\n"
    code = _tidied(_without_comments(_without_docstrings(lines, removed), removed))
    notices = dict.fromkeys(text.replace(_GONE, "") for text in removed if _NOTICE.search(text))
    as_comments = ("".join(f"# {line}".rstrip() + "\n" for line in text.splitlines()) + "\n" for text in notices)
    return Uncommented("".join(as_comments), code)
