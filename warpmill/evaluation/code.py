"""Finding the code in a completion, and telling whether two codes are the same."""

import ast
import re
import textwrap
import warnings

from warpmill.text import plain

_FENCED = re.compile(r"(`{3,}|~{3,})[ \t]*[\w+#.-]*[ \t]*\n(.*?)(?:\1|\Z)", re.DOTALL)
_MAIN = {True: re.compile(r"^\s*@[\w.]*kernel\b", re.MULTILINE), False: re.compile(r"_kernel_(forward|backward)\s*\(")}
_START = {
    True: re.compile(r"^[ \t]*(import \w+[\w., ]*$|from [\w.]+ import |@\w)", re.MULTILINE),
    False: re.compile(r'^[ \t]*(struct \w+|static \w|template ?<|extern "C"|__global__ |#[a-z]+ )', re.MULTILINE),
}
_CPP_END = re.compile(r"\};?[ \t]*(//.*)?$", re.MULTILINE)
_CPP_TOKEN = re.compile(r'//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\])*"|[\w.]+|\S)', re.DOTALL)
_MAX_TRAILING_LINES = 100


def _parsed(code: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _without_prose(text: str, is_python: bool) -> str:
    start = _START[is_python].search(text)
    text = text[start.start() :] if start else text
    if not is_python:
        ends = [match.end() for match in _CPP_END.finditer(text)]
        return text[: ends[-1]] if ends else text
    lines = text.split("\n")
    for end in range(len(lines), max(0, len(lines) - _MAX_TRAILING_LINES), -1):
        # Only what starts at the margin can be prose: a body that does not parse is the answer's own fault.
        if end == len(lines) or lines[end][:1].strip():
            tree = _parsed("\n".join(lines[:end]))
            if tree is not None and tree.body and not isinstance(tree.body[-1], ast.Expr | ast.AnnAssign):
                return "\n".join(lines[:end])
    return text


def extract_code(completion: str, is_python: bool) -> str:
    """Of fenced blocks: the last that holds the kernel, after any that hold only declarations."""
    text = plain(completion)
    blocks = [textwrap.dedent(match[2]) for match in _FENCED.finditer(text)]
    main = [block for block in blocks if _MAIN[is_python].search(block)]
    if not main:
        return _without_prose(re.sub(r"(?m)^[ \t]*```.*$", "", text), is_python).strip() + "\n"
    # A draft of the kernel is dropped, but the other direction's function may come with the prelude.
    kinds = _MAIN[is_python].findall(main[-1])
    others = [
        block
        for block in blocks
        if _START[is_python].match(block.lstrip("\n")) and not set(_MAIN[is_python].findall(block)) & set(kinds)
    ]
    return "\n".join((*others, main[-1])).strip() + "\n"


def same_code(a: str, b: str, is_python: bool) -> bool:
    """But for comments and layout."""
    if is_python:
        trees = _parsed(a), _parsed(b)
        return trees[0] is not None and trees[1] is not None and ast.dump(trees[0]) == ast.dump(trees[1])
    return list(filter(None, _CPP_TOKEN.findall(a))) == list(filter(None, _CPP_TOKEN.findall(b)))
