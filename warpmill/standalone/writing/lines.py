"""Break long lines where a person would: between arguments, or before the operator that binds least."""

import re
from itertools import accumulate, repeat

WIDTH = 120
INDENT = "    "
# From the best place to break to the worst. The break comes after a comma, and before an operator.
_BREAKS = [
    re.compile(pattern)
    for pattern in (", ", r" [?:] ", r" \|\| ", " && ", r" [|^&] ", " (?:[<>]=?|[=!]=) ", " [-+] ", " [*/] ")
]
# An index is broken last of all.
_NESTING = {"(": 1, ")": -1, "{": 1, "}": -1, "[": 100, "]": -100}


def _depths(line: str) -> list[int]:
    """Return how deep in brackets each character is."""
    return list(accumulate(map(_NESTING.get, line, repeat(0))))


def wrapped(line: str, continuation: str | None = None) -> list[str]:
    """Break one line of code. The following lines start with `continuation`, or else one level deeper."""
    if len(line) <= WIDTH:
        return [line]
    margin = len(line) - len(line.lstrip())
    continuation = continuation or line[:margin] + INDENT
    depths = _depths(line)
    assignment = re.search(r" [-+*/|&^]?= ", line)
    if assignment and (depths[assignment.start()] or assignment.end() - 1 > WIDTH):
        assignment = None
    if assignment and len(continuation) + len(line) - assignment.end() <= WIDTH:
        return [line[: assignment.end() - 1], continuation + line[assignment.end() :]]
    places = [
        (found.start() + (rank == 0), depths[found.start()], rank)
        for rank, pattern in enumerate(_BREAKS)
        for found in pattern.finditer(line, margin + 1)
    ]
    if assignment:
        # Rather here than inside an index.
        places.append((assignment.end() - 1, _NESTING["["] - 1, 0))
    fitting = [place for place in places if max(WIDTH // 3, len(continuation) + 8) < place[0] <= WIDTH]
    if not fitting:
        return [line]
    cut = min(fitting, key=lambda place: (place[1], place[2], -place[0]))[0]
    return [line[:cut], *wrapped(continuation + line[cut + 1 :], continuation)]
