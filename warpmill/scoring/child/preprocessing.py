"""Preparing an answer's text for the compilers, and having NVRTC decide its `#if`s for the host."""

import ctypes
import re
import secrets
from collections.abc import Callable, Collection
from itertools import count

from warpmill.scoring.replies.cpp import COMMENT, STRING

_STRING_OR_COMMENT = re.compile(f"({STRING})|{COMMENT}", re.DOTALL)
_CONTINUED = re.compile(r"\\\n(?>(?:[^\\\n]++|\\\n?)*)")
# Marks a line break that was inside a comment. It is moved to the end of its line, so that no line's number changes.
_MOVED_BREAK = "\0"
_FROM_MOVED_BREAK = re.compile(f"{_MOVED_BREAK}.*+")
DIRECTIVE = r"^[ \t\f\v]*+(?:#|%:)[ \t\f\v]*+"
_INCLUDE = re.compile(rf"{DIRECTIVE}(?:include(?:_next)?|import)\b[ \t]*+[<\"]?+([^>\"\n]*+).*+", re.MULTILINE)
_CONDITION = re.compile(rf"{DIRECTIVE}(el)?if(?:n?def)?\b.*+", re.MULTILINE)
_ANY_CONDITIONAL = re.compile(rf"{DIRECTIVE}(?:(?:el)?if(?:n?def)?|else|endif)\b")
_LINE = re.compile(r"#line (\d{1,9})\b")
_EXTERNAL_FUNCTION = re.compile(rb"^\.extern \.func\s++(?:\([^)]*+\)\s*+)?(\w++)", re.MULTILINE)
# The functions of the C library that a GPU has too.
_ON_THE_DEVICE = ("vprintf", "malloc", "free")


def _with_breaks_at_end(text: str, line_break: str) -> str:
    return text.replace(line_break, "") + "\n" * text.count(line_break)


def without_includes(code: str, kept: Collection[str] = ()) -> str:
    """Remove comments, and includes other than those `kept`. What a kernel can use of them is defined already.

    Every line keeps its number, but for one that continues another.
    """
    code = _CONTINUED.sub(lambda match: _with_breaks_at_end(match[0], "\\\n"), code)
    # A comment within a directive must not end it.
    code = _STRING_OR_COMMENT.sub(lambda match: match[1] or " " + _MOVED_BREAK * match[0].count("\n"), code)
    code = _FROM_MOVED_BREAK.sub(lambda match: _with_breaks_at_end(match[0], _MOVED_BREAK), code)
    return _INCLUDE.sub(lambda match: match[0] if match[1] in kept else "", code)


def _kernels_in(binary: bytes) -> set[str]:
    """List the names that a launch can ask the driver for, in PTX or in a CUBIN."""
    return {name.decode() for name in re.findall(rb"(?:\.entry |\.text\.)(\w+)", binary)}


def find_kernel(name: str, binary: bytes, may_be_mangled: bool = False) -> str:
    """Return the kernel's symbol in the binary, or raise ValueError. It is mangled if the code lacks `extern "C"`."""
    for symbol in sorted(_kernels_in(binary)):
        if symbol == name or (may_be_mangled and symbol.startswith(f"_Z{len(name)}{name}")):
            return symbol
    raise ValueError(f'`{name}` is not `extern "C" __global__`, so it cannot be launched')


def compiled_for_device(code: str, compile_: Callable[[str], bytes]) -> tuple[bytes, str]:
    """Compile CUDA. Return the binary, and the code with each `#if` decided as NVRTC decided it, for the host."""
    # The answer cannot guess this name, and so cannot mark a branch that NVRTC did not take.
    marker = f"branch_{secrets.token_hex(8)}"
    binary = compile_(_with_marked_branches(code, marker))
    _refuse_host_functions(binary)
    kernels = _kernels_in(binary)
    taken = (f"{marker}_{number}" in kernels for number in count())
    return binary, _CONDITION.sub(lambda match: f"#{match[1] or ''}if {next(taken):d}", code)


def _refuse_host_functions(ptx: bytes) -> None:
    """Refuse calls of the C library. NVRTC leaves them for a linker, which only on the host would find them."""
    for name in map(bytes.decode, _EXTERNAL_FUNCTION.findall(ptx)):
        if name not in _ON_THE_DEVICE and hasattr(ctypes.CDLL(None), name):
            raise ValueError(f"it calls `{name}`, which a GPU does not have")


def _with_marked_branches(code: str, marker: str) -> str:
    """Make each `#if` branch that the compiler takes leave an empty kernel in the binary."""
    lines, markers, next_line = code.split("\n"), list[str](), 1
    for position, line in enumerate(lines):
        next_line = int(renumbered[1]) if (renumbered := _LINE.match(line)) else next_line + 1
        if _CONDITION.match(line):
            markers.append(f"{marker}_{len(markers)}")
            lines[position] += f"\n#define took_{markers[-1]}"
        # The added line would shift the later ones. `#else` and `#endif` need this too, since a branch may be skipped.
        if _ANY_CONDITIONAL.match(line):
            lines[position] += f"\n#line {next_line}"
    mark = '\n#ifdef took_{0}\nextern "C" __global__ void {0}() {{}}\n#endif'
    return "\n".join(lines) + "".join(map(mark.format, markers))
