"""Licences, as SPDX expressions."""

import re
from collections.abc import Collection
from functools import cache
from typing import Any

from warpmill.errors import UsageError

# SPDX's form for a licence that is not on its list.
_OWN_PREFIX = "LicenseRef-"
_OWN_NAME = re.compile(rf"{_OWN_PREFIX}[A-Za-z0-9.-]+")


@cache
def _licensing() -> Any:
    # Here, because the list takes a while to load and most commands never need it.
    from license_expression import get_spdx_licensing

    return get_spdx_licensing()


def _parsed(text: str) -> Any:
    """Return the parsed expression, or None if the text is not one."""
    from license_expression import ExpressionError

    try:
        expression = _licensing().parse(text, strict=True)
    # The parser lets the last two through, for text such as "()" or "MIT AND".
    except (ExpressionError, IndexError, TypeError):
        return None
    unknown = () if expression is None else _licensing().unknown_license_keys(expression)
    return expression if all(map(_OWN_NAME.fullmatch, unknown)) else None


def checked_license(text: str) -> str:
    """Return a user's expression in SPDX's own spelling, or raise a UsageError."""
    if (expression := _parsed(text)) is None:
        raise UsageError(
            f"{text!r:.80} is not an SPDX licence expression, such as MIT or 'MIT OR Apache-2.0'; "
            f"name a licence that SPDX does not list as {_OWN_PREFIX}NAME"
        )
    return str(expression)


def as_expression(text: str) -> str:
    """Turn what a package declares into an expression.

    "MIT License" and "Apache 2.0" have SPDX's names. "BSD License" could mean several, so it keeps its own words.
    """
    for spelling in (text, text.removesuffix(" License").replace(" ", "-")):
        if (expression := _parsed(spelling)) is not None:
            return str(expression)
    return _OWN_PREFIX + (re.sub(r"[^A-Za-z0-9.]+", "-", text).strip("-") or "unnamed")


@cache
def _joined(licenses: tuple[str, ...]) -> str:
    parts = [_parsed(as_expression(text)) for text in licenses]
    terms = (term for part in parts for term in (part.args if isinstance(part, _licensing().AND) else (part,)))
    # Equal terms may be spelled in another order, as "A OR B" and "B OR A" are.
    distinct = list(dict.fromkeys(terms))
    return str(_licensing().AND(*distinct) if distinct[1:] else distinct[0])


def joint_license(licenses: Collection[str | None]) -> str | None:
    """Return the licence of code that is under all of these. It is unknown if any of them is."""
    known = sorted(set(filter(None, licenses)))
    if None in licenses:
        return None
    return _joined(tuple(known)) if known[1:] else known[0]
