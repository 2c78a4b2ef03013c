"""Tolerances, and the comparison of a launch's results with its test case. docs/checks.md gives the reasons."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warpmill.reference.case import UNCHECKED, Arrays, Case
from warpmill.reference.machine.per_lane import all_of, any_of
from warpmill.reference.machine.types import Data, Leaf


class Tolerances(NamedTuple):
    """The tolerances for a kernel, which depend on the least precise float in it."""

    rtol: float
    # The absolute tolerance for a cell of size 1.
    share: float
    # A few noisy runs only sample what rounding can do, and an adjoint's own rounding is not modelled at all. So noise
    # counts this many times. Two numbers are clearly different if they are this many tolerances apart.
    margin: float = 10.0
    # A tolerance is tight if it is at most this share of the number's size.
    tight: float = 0.05


# By the digits of bfloat16, float16, float32 and float64.
TOLERANCES = {
    7: Tolerances(3e-2, 1e-2, margin=3.0, tight=0.3),
    10: Tolerances(1e-2, 2e-3, tight=0.1),
    23: Tolerances(2e-4, 1e-5),
    52: Tolerances(1e-6, 1e-7),
}
# Tolerances are this many times wider at edges, where terms cancel more often and faults are gross.
EDGE_MARGIN = 10.0
_MAX_CELL_FACTOR = 30.0
_MOST_EXPONENT = 300
# The floats that are nearest to `digit * 10**exponent`, by `exponent + _MOST_EXPONENT` and digit.
_SHORT_NUMBERS = np.array(
    [[float(f"{digit}e{exponent}") for digit in range(12)] for exponent in range(-_MOST_EXPONENT, _MOST_EXPONENT + 1)]
)


def largest_in_cell(leaf: Leaf, sizes: Data, least: Data | float) -> Data:
    """Give each number the largest size in its vector or matrix: a small component is often a difference of large ones.

    The result is capped at a multiple of its own size, or of `least`, since components may be in different units.
    """
    if sizes.ndim == leaf.rank:
        return sizes
    largest = sizes.max(axis=tuple(range(leaf.rank, sizes.ndim)), keepdims=True)
    return np.asarray(np.minimum(largest, _MAX_CELL_FACTOR * np.maximum(sizes, least)))


def tolerance(leaf: Leaf, base: Data, noise: Data, margin: float) -> Data:
    """Add a margin for rounding to `base`. `noise` is the most that the noisy runs moved each number."""
    return np.asarray(base + margin * largest_in_cell(leaf, noise, base / 100))


def typical_size(sizes: Data, default: float = 1.0) -> float:
    """Return the median of the sizes above zero, capped at 1 so that large cells do not loosen the others."""
    # On so few numbers, this is several times faster than `np.median`.
    sizes = sizes[sizes > 0]
    sizes.sort()
    return min(1.0, float(sizes[(sizes.size - 1) // 2] + sizes[sizes.size // 2]) / 2) if sizes.size else default


def rounded_up(tolerances: Data) -> Data:
    """Round tolerances up to one significant digit, which is short as text. One that is not finite becomes huge."""
    tolerances = np.fmin(tolerances, 10.0**_MOST_EXPONENT)
    exponents = np.floor(np.log10(np.maximum(tolerances, 10.0**-_MOST_EXPONENT)))
    digits = np.ceil(tolerances / 10.0**exponents)
    return np.asarray(_SHORT_NUMBERS[exponents.astype(int) + _MOST_EXPONENT, digits.astype(int)])


@dataclass(frozen=True, kw_only=True)
class Mismatch:
    """An array's first wrong number. Values are kept as text, which can hold a NaN and keeps a float32 short."""

    # `output`, `gradient`, `input` for an array that must not change, or `expectation` for the kernel's own test.
    # If a launch did not end well, there is no array, and `got` says how it failed.
    role: str
    array: str
    index: tuple[int, ...]
    got: str
    expected: str
    differing: int
    size: int

    @classmethod
    def of_fault(cls, role: str, fault: str) -> "Mismatch":
        return cls(role=role, array="", index=(), got=fault, expected="", differing=0, size=0)

    def __str__(self) -> str:
        if not self.array:
            return f"the {'backward' if self.role == 'gradient' else 'forward'} pass fails: {self.got}"
        if self.role == "expectation":
            return f"its own {self.array} fails: the value is {self.got}, expected {self.expected} (times: {self.size})"
        label = {"input": f"read-only {self.array}", "gradient": f"{self.array}.grad"}.get(self.role, self.array)
        where = f"{label}[{', '.join(map(str, self.index))}]"
        return f"{where} is {self.got}, expected {self.expected} ({self.differing} of {self.size} numbers differ)"


def _wrong(got: Data, wanted: Data, rtol: float, atol: Data | None) -> Data:
    """Mark the numbers that are outside their tolerance. Without `atol`, they must be exactly equal."""
    if atol is None:
        return np.asarray(got != wanted)
    with np.errstate(all="ignore"):
        wide = wanted.astype(np.float64)
        close = np.isfinite(wide) & (np.abs(got.astype(np.float64) - wide) <= atol + rtol * np.abs(wide))
        return np.asarray(~(close if all_of(close) else close | (got == wanted) | (atol >= UNCHECKED)))


def _mismatch(role: str, array: str, got: Data, wanted: Data, rtol: float, atol: Data | None) -> Mismatch | None:
    wrong = _wrong(got, wanted, rtol, atol)
    if not any_of(wrong):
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


def _in_expected_order(case: Case, group: tuple[str, ...], arrays: Arrays) -> Arrays:
    """Reorder the rows of a group of arrays to match the expected rows. Rows that match none fill the gaps."""
    if len({len(arrays[path]) for path in group}) > 1:
        return {}
    count, atols = len(arrays[group[0]]), case.atols["expected"]
    order, free = np.full(count, -1), np.ones(count, bool)
    for row in range(count):
        fits, distance = free.copy(), np.zeros(count)
        for path in group:
            got, wanted = arrays[path], case.expected[path][row]
            wrong = _wrong(got, wanted, case.rtol, atols[path][row] if path in atols else None)
            fits &= ~wrong.reshape(count, -1).any(axis=1)
            with np.errstate(all="ignore"):
                distance += np.nan_to_num(np.abs(got.astype(float) - wanted)).reshape(count, -1).max(axis=1)
        if fits.any():
            order[row] = np.flatnonzero(fits)[distance[fits].argmin()]
            free[order[row]] = False
    order[order < 0] = np.flatnonzero(free)
    return {path: arrays[path][order] for path in group}


def _in_expected_orders(case: Case, arrays: Arrays) -> Arrays:
    for group in case.unordered:
        if arrays.keys() >= set(group):
            arrays = arrays | _in_expected_order(case, group, arrays)
    return arrays


def wrong_numbers(case: Case, arrays: Arrays, are_gradients: bool) -> Arrays:
    """Mark every wrong number in those of these arrays that the case compares."""
    if are_gradients:
        wanted, atols = case.expected_grads, case.atols["expected_grads"]
    else:
        arrays, wanted, atols = _in_expected_orders(case, arrays), case.args | case.expected, case.atols["expected"]
    return {
        path: _wrong(got, wanted[path], case.rtol, atols.get(path)) for path, got in arrays.items() if path in wanted
    }


def forward_mismatch(case: Case, arrays: Arrays) -> Mismatch | None:
    """Return the first wrong number, if any. Arrays that the kernel does not write must be exactly unchanged."""
    for path, got in _in_expected_orders(case, arrays).items():
        if path in case.expected:
            found = _mismatch("output", path, got, case.expected[path], case.rtol, case.atols["expected"].get(path))
        else:
            found = _mismatch("input", path, got, case.args[path], 0.0, None)
        if found:
            return found
    return None


def backward_mismatch(case: Case, grads: Arrays) -> Mismatch | None:
    for path, wanted in case.expected_grads.items():
        if found := _mismatch("gradient", path, grads[path], wanted, case.rtol, case.atols["expected_grads"][path]):
            return found
    return None
