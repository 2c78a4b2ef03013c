"""Comparing what a launch gave with a test case."""

import numpy as np

from warpmill.reference.case import Arrays, Case
from warpmill.reference.types import Data


def _difference(label: str, got: Data, wanted: Data, rtol: float, atol: float) -> str | None:
    if wanted.dtype.kind == "f":
        with np.errstate(all="ignore"):
            wide = wanted.astype(np.float64)
            wrong = ~(np.abs(got.astype(np.float64) - wide) <= atol + rtol * np.abs(wide))
    else:
        wrong = got != wanted
    if not wrong.any():
        return None
    index = tuple(int(n) for n in np.argwhere(wrong)[0])
    where = f"{label}[{', '.join(map(str, index))}]"
    return f"{where} is {got[index]!s}, expected {wanted[index]!s} ({wrong.sum()} of {wrong.size} numbers differ)"


def forward_difference(case: Case, arrays: Arrays) -> str | None:
    """The first wrong number, with both values. Arrays that the kernel must not change are held to the last bit."""
    for path, got in arrays.items():
        if path in case.expected:
            found = _difference(path, got, case.expected[path], case.rtol, case.atol)
        else:
            found = _difference(f"read-only {path}", got, case.args[path], 0.0, 0.0)
        if found:
            return found
    return None


def backward_difference(case: Case, grads: Arrays) -> str | None:
    for path, wanted in case.expected_grads.items():
        if found := _difference(f"{path}.grad", grads[path], wanted, case.rtol, case.atol):
            return found
    return None
