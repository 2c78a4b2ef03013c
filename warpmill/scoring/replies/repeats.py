"""Joining an answer to the code that its prompt gave, which models often repeat or write again in their own way."""

import re
from typing import NamedTuple

from warpmill.scoring.replies.code import same_code
from warpmill.scoring.replies.cpp import STRING_OR_COMMENT, standalone_cpp
from warpmill.scoring.replies.pieces import Kind, Piece, passages

# A directive, or a function's prototype.
_MAY_BE_REPEATED = re.compile(r"#|[^={(]*+\([^{]*+\Z")


class Joined(NamedTuple):
    """The two texts, changed so that they compile one after the other."""

    given: str
    answer: str
    # Whether the answer has its own version of something that was given.
    redefines: bool


def _definitions(code: str, kernel: str) -> list[Piece]:
    found = (piece for passage in passages(code, standalone_cpp(kernel), fenced=True) for piece in passage)
    return [piece for piece in found if piece.key and not _MAY_BE_REPEATED.match(piece.code)]


def _replaced(code: str, changes: list[tuple[Piece, str]]) -> str:
    """Replace pieces, which are in the order of the code."""
    parts, position = [], 0
    for piece, new in changes:
        # The first line may have lost its indentation, and the others with it.
        if (start := code.find(piece.code, position)) >= 0:
            parts += [code[position:start], new]
            position = start + len(piece.code)
    return "".join((*parts, code[position:]))


def _blank(piece: Piece) -> str:
    """Return what stands in for a piece, so that the later lines keep their numbers in a compiler's errors."""
    return "\n" * piece.code.count("\n")


def joined(given: str, answer: str, given_kernel: str) -> Joined:
    """Make the two compile together. Where both define something, the answer's version wins, except a kernel."""
    originals, own = _definitions(given, given_kernel), _definitions(answer, given_kernel)
    by_key: dict[str, list[Piece]] = {}
    for piece in originals:
        by_key.setdefault(piece.key, []).append(piece)
    dropped, replacements = list[tuple[Piece, str]](), dict[Piece, str]()
    for piece in own:
        # Each is matched once, which keeps the time linear. A second copy is the answer's own error.
        if not (alike := by_key.get(piece.key)):
            continue
        copied = next((each for each in alike if same_code(each.code, piece.code, is_python=False)), None)
        alike.remove(original := copied or alike[0])
        head, _, _ = STRING_OR_COMMENT.sub(" ", piece.code).partition("{")
        if copied or piece.kind is Kind.KERNEL:
            dropped.append((piece, _blank(piece)))
        elif piece.key.endswith(")"):
            # A function stays where it is, since it may need the answer's other definitions.
            replacements[original] = f"{head};"
        else:
            replacements[original] = piece.code
            dropped.append((piece, _blank(piece)))
    changes = [(piece, replacements[piece]) for piece in originals if piece in replacements]
    return Joined(_replaced(given, changes), _replaced(answer, dropped), redefines=bool(changes))
