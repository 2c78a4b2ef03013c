"""Finding the code in a completion, and telling whether two codes are the same.

Both run outside the sandbox, so both take time in proportion to the text, whatever it holds.
"""

import ast
import re
import warnings
from collections.abc import Iterator

from warpmill.scoring.replies import cpp, python
from warpmill.scoring.replies.assembly import assemble, final_kernels
from warpmill.scoring.replies.markup import answer_texts, sections
from warpmill.scoring.replies.pieces import Kind, Language, Passage, passages
from warpmill.system.text import plain

_CPP_TOKEN = re.compile(rf"{cpp.COMMENT}|({cpp.STRING}|[\w.]++|\S)", re.DOTALL)
_PYTHON_WORD = re.compile(r"(?<![\w.])[^\W\d]\w*+")
_CODE_MARK = re.compile(r"\w[(\[]|[={]|;$", re.MULTILINE)


def _readings(reply: str, language: Language) -> Iterator[list[Passage]]:
    """The likeliest first."""
    # What is code from end to end has no tags and no Markdown, whatever its strings and comments hold.
    whole = passages(reply, language)
    if len(whole) == 1 and "".join(piece.text for piece in whole[0]).split() == reply.split():
        yield whole
    for text in answer_texts(reply):
        parts = sections(text)
        yield [found for n, part in enumerate(parts) for found in passages(part, language, fenced=n % 2 == 1)]
        if len(parts) > 1:
            # A function may go on in the next block, and a docstring's fence may have ended a block too soon.
            yield passages("".join(parts[1::2]), language)
            yield passages(text, language)


def _any_code(reply: str, readings: list[list[Passage]]) -> str:
    """For a reply without a kernel, so that a compiler can say what it lacks."""
    for reading in readings:
        if found := [passage for passage in reading if any(p.kind not in (Kind.COMMENT, Kind.OTHER) for p in passage)]:
            return "".join(piece.text for passage in found for piece in passage)
    blocks = [block for text in answer_texts(reply) for block in sections(text)[1::2] if _CODE_MARK.search(block)]
    return blocks[-1] if blocks else ""


def _find(reply: str, language: Language) -> str:
    readings = []
    for reading in _readings(reply, language):
        kernels = final_kernels(reading)
        if any(not kernel.sketch for kernel in kernels):
            return assemble(reading, kernels)
        readings.append(reading)
    for reading in readings:
        if kernels := final_kernels(reading):
            return assemble(reading, kernels)
    return _any_code(reply, readings)


def extract_code(completion: str, is_python: bool) -> str:
    """The reply's last whole kernel and what that needs, without drafts or usage. Empty if it holds no code."""
    code = _find(plain(completion), python.PYTHON if is_python else cpp.CPP).strip()
    return code and code + "\n"


def _python_tree(code: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.dump(ast.parse(code))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _same_python(a: str, b: str) -> bool:
    # Some texts stall the parser, so it is only given one that has the other's words and about its size.
    words = [_PYTHON_WORD.findall(python.INERT.sub(" ", code)) for code in (a, b)]
    sizes = [len("".join(python.without_comments(code).split())) for code in (a, b)]
    if words[0] != words[1] or max(sizes) > 2 * min(sizes):
        return False
    tree = _python_tree(a)
    return tree is not None and tree == _python_tree(b)


def same_code(a: str, b: str, is_python: bool) -> bool:
    """But for comments and layout."""
    if is_python:
        return _same_python(a, b)
    return list(filter(None, _CPP_TOKEN.findall(a))) == list(filter(None, _CPP_TOKEN.findall(b)))
