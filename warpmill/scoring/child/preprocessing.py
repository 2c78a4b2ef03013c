"""Preparing an answer's text for the compilers, and having NVRTC decide its `#if`s for the host."""

import re
from collections.abc import Callable, Collection
from itertools import count

from warpmill.scoring.replies.cpp import COMMENT, STRING

_STRING_OR_COMMENT = re.compile(f"({STRING})|{COMMENT}", re.DOTALL)
_CONTINUED = re.compile(r"\\\n(?:[^\\\n]++|\\\n?)*+")
# Stands for a line break that a comment held, until the end of its line.
_OWED_LINE = "\0"
_OWING = re.compile(f"{_OWED_LINE}.*+")
_DIRECTIVE = r"^[ \t\f\v]*+(?:#|%:)[ \t\f\v]*+"
_INCLUDE = re.compile(rf"{_DIRECTIVE}(?:include(?:_next)?|import)\b[ \t]*+[<\"]?+([^>\"\n]*+).*+", re.MULTILINE)
_CONDITION = re.compile(rf"{_DIRECTIVE}(el)?if(?:n?def)?\b.*+", re.MULTILINE)
_ANY_CONDITIONAL = re.compile(rf"{_DIRECTIVE}(?:(?:el)?if(?:n?def)?|else|endif)\b")


def without_includes(code: str, kept: Collection[str] = ()) -> str:
    """Remove comments, and includes other than those `kept`. What a kernel can use of them is defined already.

    Every line keeps its number, but for one that continues another.
    """
    code = _CONTINUED.sub(lambda match: match[0].replace("\\\n", "") + "\n" * match[0].count("\\\n"), code)
    # A comment within a directive must not end it.
    code = _STRING_OR_COMMENT.sub(lambda match: match[1] or " " + _OWED_LINE * match[0].count("\n"), code)
    code = _OWING.sub(lambda match: match[0].replace(_OWED_LINE, "") + "\n" * match[0].count(_OWED_LINE), code)
    return _INCLUDE.sub(lambda match: match[0] if match[1] in kept else "", code)


def kernels_in(binary: bytes) -> set[str]:
    """List the names that a launch can ask the driver for, in PTX or in a CUBIN."""
    return {name.decode() for name in re.findall(rb"(?:\.entry |\.text\.)(\w+)", binary)}


def compiled_for_device(code: str, compile_: Callable[[str], bytes]) -> tuple[bytes, str]:
    """Compile CUDA. Return the binary, and the code with each `#if` decided as NVRTC decided it, for the host."""
    binary = compile_(_with_marked_branches(code))
    kernels = kernels_in(binary)
    taken = (f"warpmill_branch_{number}" in kernels for number in count())
    return binary, _CONDITION.sub(lambda match: f"#{match[1] or ''}if {next(taken):d}", code)


def _with_marked_branches(code: str) -> str:
    """Make each `#if` branch that the compiler takes leave an empty kernel in the binary."""
    lines, branches = code.split("\n"), 0
    for position, line in enumerate(lines):
        if _CONDITION.match(line):
            lines[position] += f"\n#define WARPMILL_BRANCH_{branches}"
            branches += 1
        # Also where a branch that was skipped has ended.
        if _ANY_CONDITIONAL.match(line):
            lines[position] += f"\n#line {position + 2}"
    mark = '\n#ifdef WARPMILL_BRANCH_{0}\nextern "C" __global__ void warpmill_branch_{0}() {{}}\n#endif'
    return "\n".join(lines) + "".join(map(mark.format, range(branches)))
