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
_ASSIGNMENT = re.compile(r" [-+*/|&^]?= ")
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
    # No break can come later than this.
    reach = line[: WIDTH + len(" && ")]
    depths = _depths(reach)
    assignment = _ASSIGNMENT.search(reach)
    if assignment and (depths[assignment.start()] or assignment.end() - 1 > WIDTH):
        assignment = None
    if assignment and len(continuation) + len(line) - assignment.end() <= WIDTH:
        return [line[: assignment.end() - 1], continuation + line[assignment.end() :]]
    # Each place has its depth, its rank, and its column, negated so that the least is the best.
    places = [
        (depths[found.start()], rank, -found.start() - (rank == 0))
        for rank, pattern in enumerate(_BREAKS)
        for found in pattern.finditer(reach, margin + 1)
    ]
    if assignment:
        # Rather here than inside an index.
        places.append((_NESTING["["] - 1, 0, 1 - assignment.end()))
    earliest = max(WIDTH // 3, len(continuation) + 8)
    fitting = [place for place in places if earliest < -place[2] <= WIDTH]
    if not fitting:
        return [line]
    cut = -min(fitting)[2]
    return [line[:cut], *wrapped(continuation + line[cut + 1 :], continuation)]
