"""Keeping an answer's C++ away from the launcher and the tracer, which are compiled in one unit with it.

This closes the plain ways. Native code can still reach all of its process's memory; docs/scoring.md says what remains.
"""

import re
from collections.abc import Iterable

from warpmill.scoring.child.preprocessing import DIRECTIVE

# The tracer's own names, and the attributes that keep a function from being traced.
_RESERVED = (
    *("warpmill", "warpmill_trace", "no_sanitize", "no_sanitize_thread", "disable_sanitizer_instrumentation"),
    *("__no_sanitize__", "__no_sanitize_thread__", "__disable_sanitizer_instrumentation__"),
)
_MENTION = re.compile(rf"{'|'.join(_RESERVED)}|__tsan_|(?:push|pop)_macro", re.IGNORECASE)
_DEFINITION = re.compile(rf"{DIRECTIVE}(?:define|undef)\s++(\w++)(.*+)", re.MULTILINE)
_DIRECTIVE_HEAD = re.compile(rf"{DIRECTIVE}(\w++)[ \t]*+(\w*+)", re.MULTILINE)
_SPLICE = re.compile(r"\\[^\S\n]*+\n")
_ODD_SPACE = re.compile(r"[\0\ufeff\u180e]|[^\S \t\n]")
_WORD = re.compile(r"\w+")


def fenced(code: str, parameter_types: Iterable[str] = ()) -> str:
    """Return code that cannot name the tracer, and whose macros end with it. Raise ValueError if it tries to.

    The code must have had its comments removed. Macros that `parameter_types` use stay defined, for the launcher.
    """
    _check(code)
    macros = _macros_to_end(code, parameter_types)
    return "\n".join(
        (
            *(f'#pragma push_macro("{name}")' for name in macros),
            # A name that `##` puts together is not in the text, but the compiler still expands it.
            *(f"#define {name} @" for name in _RESERVED),
            "#line 1",
            code,
            "",
            *(f"#undef {name}" for name in (*_RESERVED, *macros)),
            *(f'#pragma pop_macro("{name}")' for name in macros),
        )
    )


def _check(code: str) -> None:
    as_compiled = _ODD_SPACE.sub(" ", _SPLICE.sub("", code.replace("\r", "\n")))
    if mention := _MENTION.search(as_compiled):
        raise ValueError(f"it uses `{mention[0]}`, which could switch off the tracing of its loads and stores")
    # A comment that is left was hidden in what looked like a string, and could in turn hide an `#if` from us.
    if "/*" in as_compiled or _DIRECTIVE_HEAD.findall(as_compiled) != _DIRECTIVE_HEAD.findall(code):
        raise ValueError("it has `/*` in a string, or a directive that is split across lines or by unusual spaces")


def _macros_to_end(code: str, parameter_types: Iterable[str]) -> list[str]:
    bodies: dict[str, list[str]] = {}
    for name, body in _DEFINITION.findall(code):
        bodies.setdefault(name, []).append(body)
    needed = list(parameter_types)
    while needed:
        for word in _WORD.findall(needed.pop()):
            needed += bodies.pop(word, ())
    return sorted(bodies)
