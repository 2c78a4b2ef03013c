"""Turns the file that Warp generates for one kernel into canonical IR.

Canonical IR is Warp's own code, token for token. It lacks comments, which quote the Python source; line directives
and blank lines; hash suffixes; and any trace of what else the process has compiled.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from warpmill.compiler.child.warp_private.differences import CPU_KERNEL_HEAD
from warpmill.compiler.ir import Ir

_STRING = r'"(?:\\.|[^"\\\n])*"'
_COMMENT = re.compile(rf"({_STRING}|'(?:\\.|[^'\\\n])')|//[^\n]*|/\*.*?\*/", re.DOTALL)
_WHOLE_LINE_COMMENT = re.compile(r"\n[^\S\n]*(?://|#line ).*")
_END_OF_HEADER = "adj_cast_int(x, adj_x, adj_ret)\n"
# The last line of the wrappers that follow each CPU kernel.
_WRAPPERS_END = "} // extern C\n"
_KERNEL_HEAD = re.compile(
    rf'\n((?:{re.escape(CPU_KERNEL_HEAD)}|extern "C" [^\n]*?)'
    r"(\w+)_(?:cpu|cuda)_kernel_(forward|backward)\(\n)"
)
_BEFORE_NAME = re.compile(r"(?:\W|\A)(?:adj_|replay_|wp_args_|)\Z")
_AFTER_NAME = re.compile(r"\b|_(?:cpu|cuda)_")
_STRUCT = re.compile(r"^struct (?!wp_args_)(\w+_[0-9a-f]{8})$", re.MULTILINE)
_HELPER = re.compile(r"^static [^\n(]*?\b(?:adj_|replay_)?(\w+?)_(\d+)((?:_callable_[0-9a-f]{12})?)\($", re.MULTILINE)
# Warp numbers these in the order in which the process made its jet spaces, so we number them as they appear.
_JET_HELPER = re.compile(r"(jet_seed|jet_directional)_\d+|(_make_jet_space\w+)")


def _without_comments(code: str) -> str:
    code = _WHOLE_LINE_COMMENT.sub("", "\n" + code.replace(_WRAPPERS_END, "}\n"))
    if "//" in code or "/*" in code:
        code = _COMMENT.sub(lambda match: match[1] or "", code)
    return "\n".join(filter(None, map(str.rstrip, code.split("\n"))))


def _plain_names(code: str, kernel: str) -> dict[str, str]:
    """Map each name to its canonical form: without its hash, and with helpers of one name numbered from 0."""
    names = {kernel: kernel[:-9]}
    for struct in _STRUCT.findall(code):
        plain = struct[:-9]
        while plain in names.values() and plain != names[kernel]:
            plain += "_"
        names[struct] = plain
    numbers: dict[str, dict[tuple[int, bool], list[str]]] = defaultdict(lambda: defaultdict(list))
    jets: dict[str, list[str]] = defaultdict(list)
    for name, number, specialized in _HELPER.findall(code):
        if jet := _JET_HELPER.fullmatch(name):
            jets[jet[1] or jet[2]].append(f"{name}_{number}{specialized}")
            continue
        suffixes = numbers[name][int(number), bool(specialized)]
        if specialized not in suffixes:
            suffixes.append(specialized)
    for name, found in numbers.items():
        olds = [f"{name}_{key[0]}{suffix}" for key in sorted(found) for suffix in found[key]]
        names |= {old: f"{name}_{rank}" for rank, old in enumerate(olds)}
    for name, olds in jets.items():
        names |= {old: f"{name}_{rank}" for rank, old in enumerate(dict.fromkeys(olds))}
    return {old: new for old, new in names.items() if old != new}


def _places(name: str, code: str) -> Iterator[int]:
    """Yield each offset at which `name` is a whole name or the stem of one. A regex would be slower to compile."""
    start = -1
    while (start := code.find(name, start + 1)) >= 0:
        if _AFTER_NAME.match(code, start + len(name)) and _BEFORE_NAME.search(code, max(0, start - 9), start):
            yield start


def _renamed(code: str, names: dict[str, str]) -> str:
    places = sorted((start, name) for name in names for start in _places(name, code))
    parts, end = list[str](), 0
    for start, name in places:
        if start >= end:
            parts += code[end:start], names[name]
            end = start + len(name)
    return "".join([*parts, code[end:]])


def canonical_ir(generated: str) -> Ir:
    code = f"\n{_without_comments(generated.partition(_END_OF_HEADER)[2])}\n"
    heads = {head[3]: head for head in _KERNEL_HEAD.finditer(code)}
    if "forward" not in heads:
        raise ValueError("Warp generated no kernel function")
    prelude = code[1 : heads["forward"].start(1)]
    names = _plain_names(prelude, heads["forward"][2])
    functions = {
        direction: _renamed(code[head.start(1) : code.index("\n}\n", head.start(1)) + 3], names)
        for direction, head in heads.items()
    }
    return Ir(_renamed(prelude, names), functions["forward"], functions.get("backward"))
