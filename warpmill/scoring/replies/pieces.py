"""Splitting a text that mixes code and prose into top-level pieces of code, in either language."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from itertools import islice


class Kind(Enum):
    """What a piece of code is."""

    KERNEL = auto()
    # A function or a type.
    DEFINITION = auto()
    # A variable or an import. Examples and explanations are full of these.
    VALUE = auto()
    # It acts on what follows without being named there, as `#include` does.
    SETTING = auto()
    # It launches the kernel, or is for the host in another way.
    USAGE = auto()
    COMMENT = auto()
    OTHER = auto()


@dataclass(frozen=True, kw_only=True, eq=False)
class Piece:
    """One top-level item of code, such as a function, a constant or a directive."""

    text: str
    kind: Kind
    # Two pieces with the same key are versions of one thing, and the later replaces the earlier.
    key: str = ""
    # The names that it defines, and those that it uses.
    defines: frozenset[str] = frozenset()
    uses: frozenset[str] = frozenset()
    # Whatever needs one of these names needs this piece too, as a function does its custom gradient.
    extends: frozenset[str] = frozenset()
    # Whether it is unfinished: it has no body, has `...` in it, or stops halfway.
    sketch: bool = False

    @cached_property
    def code(self) -> str:
        return self.text.strip()


# Pieces with no prose between them.
Passage = list[Piece]


@dataclass(frozen=True, kw_only=True)
class Language:
    """How to read Python or C++."""

    # Takes a text and the position of a line's first word. Returns where the piece that starts there ends, and whether
    # it is code. Prose is never read again, which keeps the time linear.
    span: Callable[[str, int], tuple[int, bool]]
    describe: Callable[[str], Piece]
    # Finds code that starts in the middle of a line of prose.
    opening: re.Pattern[str]


_WORD = re.compile(r"\S")
# Far more than any answer has. It bounds the time that a reply of a million semicolons takes.
_MAX_PIECES = 50_000
_GLANCE = 200


def _dedented(code: str, gap: str) -> str:
    """Remove a piece's indentation, and keep the blank lines before it. `gap` is the space that precedes it."""
    blank, newline, indent = gap.rpartition("\n")
    if indent and newline:
        # A lone space comes from a tokenizer, and only on the first line.
        code = code if indent == " " else re.sub(rf"\n[ \t]{{1,{len(indent)}}}", "\n", code)
        return blank + newline + code
    return gap + code


def _pieces(text: str, language: Language) -> Iterator[Piece | str]:
    """Yield the pieces of code, and the prose between them as strings."""
    text, position = "\n" + text, 0
    while word := _WORD.search(text, position):
        end, is_code = language.span(text, word.start())
        if is_code:
            yield language.describe(_dedented(text[word.start() : end], text[position : word.start()]))
        else:
            opening = language.opening.search(text, word.start(), end)
            # Only if the line has a single opening. Otherwise a long line would be read again for each.
            if opening and not language.opening.search(text, opening.end(), end):
                end = opening.end()
            yield text[position:end]
        position = end


def passages(text: str, language: Language, fenced: bool = False) -> list[Passage]:
    """Group the text's pieces into passages. `fenced` says that the text is the inside of a Markdown fence."""
    found: list[Passage] = [[]]
    prose: list[str] = []
    trusted = fenced and "```" not in text
    for piece in islice(_pieces(text, language), _MAX_PIECES):
        if isinstance(piece, str):
            prose.append(piece)
            continue
        if prose and trusted and piece.kind in (Kind.KERNEL, Kind.DEFINITION):
            # What looks like prose inside a fence, right before a definition, is more likely unusual code.
            piece = replace(piece, text="".join((*prose, piece.text)))
        elif prose:
            _drop_headings(found[-1])
            found.append([])
        prose = []
        found[-1].append(piece if found[-1] else replace(piece, text="\n\n" + piece.text.lstrip()))
    if prose:
        _drop_headings(found[-1])
    return [passage for passage in found if passage]


def _drop_headings(passage: Passage) -> None:
    """Drop the comments at a passage's end: right before prose, they are Markdown headings."""
    while passage and passage[-1].kind is Kind.COMMENT:
        passage.pop()


def glance(text: str, start: int) -> str:
    """Return enough of the line to tell prose from code, however long the line is."""
    line = text[start : start + _GLANCE].partition("\n")[0]
    # So that a line cut after `wp.` does not end like a sentence.
    return line + "_" if len(line) == _GLANCE else line


def line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end
