"""Comparing what a launch gave with a test case."""

from dataclasses import dataclass

import numpy as np

from warpmill.reference.case import Arrays, Case
from warpmill.reference.inputs.gradients import gradients
from warpmill.reference.inputs.sampling import Random
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import Data

# The adjoint's own roundings are not modelled, only as many of their kind, hence the margin.
_NOISY_RUNS, _MARGIN = 4, 10.0


@dataclass(frozen=True, kw_only=True)
class Mismatch:
    """The first wrong number of an array. The values are text, which can hold a NaN and keeps a float32 short."""

    # `output`, `gradient`, or `input` for an array that must not change.
    role: str
    array: str
    index: tuple[int, ...]
    got: str
    expected: str
    differing: int
    size: int

    def __str__(self) -> str:
        label = {"input": f"read-only {self.array}", "gradient": f"{self.array}.grad"}.get(self.role, self.array)
        where = f"{label}[{', '.join(map(str, self.index))}]"
        return f"{where} is {self.got}, expected {self.expected} ({self.differing} of {self.size} numbers differ)"


def _wrong(got: Data, wanted: Data, rtol: float, atol: Data | float) -> Data:
    if wanted.dtype.kind != "f":
        return np.asarray(got != wanted)
    with np.errstate(all="ignore"):
        wide = wanted.astype(np.float64)
        return np.asarray(~(np.abs(got.astype(np.float64) - wide) <= atol + rtol * np.abs(wide)))


def _mismatch(role: str, array: str, got: Data, wanted: Data, rtol: float, atol: float) -> Mismatch | None:
    wrong = _wrong(got, wanted, rtol, atol)
    if not wrong.any():
        return None
    index = tuple(int(n) for n in np.argwhere(wrong)[0])
    return Mismatch(
        role=role,
        array=array,
        index=index,
        got=str(got[index]),
        expected=str(wanted[index]),
        differing=int(wrong.sum()),
        size=wrong.size,
    )


def forward_mismatch(case: Case, arrays: Arrays) -> Mismatch | None:
    """The first wrong number, with both values. Arrays that the kernel must not change are held to the last bit."""
    for path, got in arrays.items():
        if path in case.expected:
            found = _mismatch("output", path, got, case.expected[path], case.rtol, case.atol)
        else:
            found = _mismatch("input", path, got, case.args[path], 0.0, 0.0)
        if found:
            return found
    return None


def backward_mismatch(case: Case, grads: Arrays) -> Mismatch | None:
    for path, wanted in case.expected_grads.items():
        if found := _mismatch("gradient", path, grads[path], wanted, case.rtol, case.atol):
            return found
    return None


def rounding_explains(module: Module, case: Case, grads: Arrays) -> bool:
    """Whether every gradient that differs is so ill-conditioned here that a right adjoint might miss it by as much."""
    wanted = case.expected_grads
    wrong = {path: _wrong(grads[path], wanted[path], case.rtol, case.atol) for path in wanted}
    with np.errstate(all="ignore"):
        noisy = [
            gradients(module, case.dim, case.args, case.output_grads, wrong, Random(n)) for n in range(_NOISY_RUNS)
        ]
    for path in wanted:
        spread = np.max([np.abs(other[path] - wanted[path]) for other in noisy], axis=0)
        # A noisy run that overflowed excuses nothing.
        slack = _MARGIN * np.nan_to_num(spread, posinf=0)
        if _wrong(grads[path], wanted[path], case.rtol, case.atol + slack).any():
            return False
    return True
