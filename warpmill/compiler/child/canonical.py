"""From the file that Warp generates for one kernel to canonical IR.

Canonical IR is Warp's own code, token for token. It lacks comments, which quote the Python source; line directives
and blank lines; hash suffixes; and any trace of what else the process has compiled.
"""

import re
from collections import defaultdict

from warpmill.compiler.ir import Ir

_STRING = r'"(?:\\.|[^"\\\n])*"'
_COMMENT = re.compile(rf"({_STRING}|'(?:\\.|[^'\\\n])')|//[^\n]*|/\*.*?\*/", re.DOTALL)
_END_OF_HEADER = "adj_cast_int(x, adj_x, adj_ret)\n"
# No possessive quantifier: before Python 3.11.5, as in Debian 12, one around a lookahead matches wrongly.
_KERNEL = re.compile(
    r'^(?:template <bool wp_linear_contiguous>\nstatic void |extern "C" [^\n]*?)'
    r"(\w+)_(?:cpu|cuda)_kernel_(forward|backward)\(\n(?:(?!\}$).*\n)*\}$",
    re.MULTILINE,
)
_STRUCT = re.compile(r"^struct (?!wp_args_)(\w+_[0-9a-f]{8})$", re.MULTILINE)
_HELPER = re.compile(r"^static [^\n(]*?\b(?:adj_|replay_)?(\w+?)_(\d+)((?:_callable_[0-9a-f]{12})?)\($", re.MULTILINE)
# Warp numbers these in the order in which the process made its jet spaces, so they go by their order in the code.
_JET_HELPER = re.compile(r"(jet_seed|jet_directional)_\d+|(_make_jet_space\w+)")


def _without_comments(code: str) -> str:
    code = "\n".join(line for line in code.split("\n") if not line.lstrip().startswith(("//", "#line ")))
    if "//" in code or "/*" in code:
        code = _COMMENT.sub(lambda match: match[1] or "", code)
    return "\n".join(filter(None, map(str.rstrip, code.split("\n"))))


def _plain_names(code: str, kernel: str) -> dict[str, str]:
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


def _whole_name(name: str) -> str:
    """A pattern that starts with the name and looks back for its prefix, which searches far faster than the reverse."""
    prefixes = "|".join(rf"(?<=\b{prefix}{name})" for prefix in ("", "adj_", "replay_", "wp_args_"))
    return rf"{name}(?:{prefixes})(?=\b|_(?:cpu|cuda)_)"


def canonical_ir(generated: str) -> Ir:
    code = _without_comments(generated.partition(_END_OF_HEADER)[2])
    first = _KERNEL.search(code)
    if first is None:
        raise ValueError("Warp generated no kernel function")
    names = _plain_names(code[: first.start()], first[1])
    code = re.sub("|".join(map(_whole_name, names)), lambda match: names[match[0]], code)
    functions = {match[2]: match for match in _KERNEL.finditer(code)}
    backward = functions.get("backward")
    return Ir(code[: functions["forward"].start()], functions["forward"][0] + "\n", backward and backward[0] + "\n")
