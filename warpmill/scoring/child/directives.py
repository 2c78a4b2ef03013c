"""An answer's preprocessor lines: its includes go, and the host takes the branches that NVRTC took."""

import re
from collections.abc import Callable
from itertools import count

from warpmill.compiler.child.warp_private.binaries import header_names

_STRING_OR_COMMENT = re.compile(
    r"""("(?>(?:\\.|[^"\\\n])*)"?|'(?:\\.|[^'\\\n])')|//[^\n]*+|/\*.*?(?:\*/|\Z)""", re.DOTALL
)
_DIRECTIVE = r"^[ \t\f\v]*+(?:#|%:)[ \t\f\v]*+"
_INCLUDE = re.compile(rf"{_DIRECTIVE}include\b[ \t]*+[<\"]?+([^>\"\n]*+).*+", re.MULTILINE)
_CONDITION = re.compile(rf"{_DIRECTIVE}(el)?if(?:n?def)?\b.*+", re.MULTILINE)


def without_includes(code: str) -> str:
    """But for Warp's own headers. What a kernel can use of the others is defined already."""
    code = _STRING_OR_COMMENT.sub(lambda match: match[1] or " ", code.replace("\\\n", ""))
    return _INCLUDE.sub(lambda match: match[0] if match[1] in header_names() else "", code)


def with_marked_branches(code: str) -> str:
    """Each branch that is taken leaves a kernel in the binary."""
    numbers = count()
    marked, branches = _CONDITION.subn(lambda match: f"{match[0]}\n#define WARPMILL_BRANCH_{next(numbers)}", code)
    mark = '\n#ifdef WARPMILL_BRANCH_{0}\nextern "C" __global__ void warpmill_branch_{0}() {{}}\n#endif'
    return marked + "".join(map(mark.format, range(branches)))


def with_branches_decided(code: str, has_kernel: Callable[[str], bool]) -> str:
    numbers = count()
    return _CONDITION.sub(lambda match: f"#{match[1] or ''}if {has_kernel(f'warpmill_branch_{next(numbers)}'):d}", code)
