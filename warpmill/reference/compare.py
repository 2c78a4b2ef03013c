"""Comparing what a launch gave with a test case."""

import numpy as np

from warpmill.reference.case import Arrays, Case
from warpmill.reference.gradients import gradients
from warpmill.reference.module import Module
from warpmill.reference.sampling import Random
from warpmill.reference.types import Data, UnsupportedError

# The adjoint's own roundings are not modelled, only as many of their kind, hence the margin.
_SHAKES, _MARGIN = 4, 10.0


def _wrong(got: Data, wanted: Data, rtol: float, atol: Data | float) -> Data:
    if wanted.dtype.kind != "f":
        return np.asarray(got != wanted)
    with np.errstate(all="ignore"):
        wide = wanted.astype(np.float64)
        return np.asarray(~(np.abs(got.astype(np.float64) - wide) <= atol + rtol * np.abs(wide)))


def _difference(label: str, got: Data, wanted: Data, rtol: float, atol: float) -> str | None:
    wrong = _wrong(got, wanted, rtol, atol)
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


def rounding_explains(module: Module, case: Case, grads: Arrays) -> bool:
    """Whether every gradient that differs is so ill-conditioned here that a right adjoint might miss it by as much."""
    wanted = case.expected_grads
    wrong = {path: _wrong(grads[path], wanted[path], case.rtol, case.atol) for path in wanted}
    try:
        with np.errstate(all="ignore"):
            shaken = [
                gradients(module, case.dim, case.args, case.output_grads, wrong, Random(n)) for n in range(_SHAKES)
            ]
    except UnsupportedError:
        return False
    for path in wanted:
        spread = np.max([np.abs(other[path] - wanted[path]) for other in shaken], axis=0)
        # A noisy run that overflowed excuses nothing.
        slack = _MARGIN * np.nan_to_num(spread, posinf=0)
        if _wrong(grads[path], wanted[path], case.rtol, case.atol + slack).any():
            return False
    return True
