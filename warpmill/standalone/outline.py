"""Quoting parts of standalone code as they are written: the kernel's head, and the structs that it names."""

import re

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_HEAD = re.compile(r'^extern "C" [^{;]*\)(?=\s*\{)', re.MULTILINE)
_STRUCT = re.compile(r"^struct (\w+)\s*\{", re.MULTILINE)
_BRACE = re.compile(r"[{}]")
_WORD = re.compile(r"\w+")


def _blanked(code: str) -> str:
    """Replace comments with spaces, so that every offset stays as it is."""
    return _COMMENT.sub(lambda comment: " " * len(comment[0]), code)


def kernel_head(code: str) -> str:
    """Return the kernel's definition up to the end of its parameters."""
    *_, head = _HEAD.finditer(_blanked(code))
    return code[head.start() : head.end()]


def block_size(head: str) -> int | None:
    """Return the threads in each block of a tile kernel, or None for a kernel that takes blocks of any size."""
    bounds = re.search(r"__launch_bounds__\((\d+)\)", _blanked(head))
    return int(bounds[1]) if bounds else None


def _end_of_struct(code: str, start: int) -> int:
    depth = 0
    for brace in _BRACE.finditer(code, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return code.index(";", brace.end()) + 1
    return len(code)


def structs_named(head: str, code: str) -> list[str]:
    """Return the definitions in `code` of the structs that the head names, and of those that they hold, in order."""
    plain, needed, found = _blanked(code), set(_WORD.findall(_blanked(head))), list[str]()
    # A struct is defined after those that it holds, so one pass from the end finds them all.
    for struct in reversed(list(_STRUCT.finditer(plain))):
        if struct[1] in needed:
            start, end = struct.start(), _end_of_struct(plain, struct.start())
            needed.update(_WORD.findall(plain, start, end))
            found.insert(0, f"{code[start:end]}\n")
    return found
