"""Disarming an answer's strings, since Warp pastes strings into the C++ and evaluates those that are annotations.

A disarmed string has a rare letter in place of each space, control character and punctuation mark, so it can spell a
name or a number but no code. It keeps its length, and equal strings stay equal.
"""

# Numbers such as "-1.5e+3" need these.
_KEPT = "_.+-"
_FIRST_RARE_LETTER = 0xA000
_DISARM = {code: _FIRST_RARE_LETTER + code for code in range(128) if not (chr(code).isalnum() or chr(code) in _KEPT)}
_RESTORE = {letter: code for code, letter in _DISARM.items()}


def disarmed(text: str) -> str:
    return text.translate(_DISARM)


def as_written(text: str) -> str:
    return text.translate(_RESTORE)
