"""Reads what a kernel's `wp.expect_eq` and its kin printed, since that is the only way in which they fail."""

import re

import numpy as np

from warpmill.reference.compare import Mismatch

_FAILURE = re.compile(
    r"Error, (?P<name>expect_\w+)\(\) failed(?: with tolerance (?P<tolerance>\S+)|:)\s*"
    r"Expected: (?P<expected>.*?)\s*Actual: (?P<got>.*?)\s*(?=Error, |(?:Max a|A)bsolute difference|\Z)",
    re.DOTALL,
)
_INTEGER = re.compile(r"-?\d+")


def _is_rounding(failure: re.Match[str], rtol: float) -> bool:
    """Tell whether the two values differ by no more than another compiler's rounding may explain."""
    got, expected = failure["got"].split(), failure["expected"].split()
    if failure["name"] == "expect_neq":
        return False
    if got != expected and all(map(_INTEGER.fullmatch, got + expected)):
        return False
    try:
        a, b, tolerance = np.array(got, float), np.array(expected, float), float(failure["tolerance"] or 0)
        return bool((np.abs(a - b) <= tolerance + rtol * max(1.0, np.abs(b).max())).all())
    except ValueError:
        return False


def failed_expectation(printed: str, rtol: float) -> Mismatch | None:
    """Return the first expectation that failed, given what a launch printed in which all of them should hold."""
    failures = [failure for failure in _FAILURE.finditer(printed) if not _is_rounding(failure, rtol)]
    if not failures:
        return None
    got, expected = (",".join(failures[0][part].split()[:16]) for part in ("got", "expected"))
    expected = f"not({expected})" if failures[0]["name"] == "expect_neq" else expected
    name, count = f"wp.{failures[0]['name']}", len(failures)
    return Mismatch(role="expectation", array=name, index=(), got=got, expected=expected, differing=count, size=count)
