"""Compute how far each number of a result may be off. docs/checks.md gives the reasons."""

import numpy as np

from warpmill.reference.machine.types import Data, Leaf

# By the bytes of the narrowest float in the kernel: the relative tolerance, and the absolute one for a cell of size 1.
TOLERANCES = {2: (1e-2, 2e-3), 4: (2e-4, 1e-5), 8: (1e-6, 1e-7)}
# A few noisy runs only sample what rounding can do, and an adjoint's own rounding is not modelled at all.
_NOISE_MARGIN = 10.0
# A tolerance is tight if it is at most this share of the number's size.
TIGHT = 0.05
_MAX_CELL_FACTOR = 30.0


def largest_in_cell(leaf: Leaf, sizes: Data, least: Data | float) -> Data:
    """Give each number the largest size in its vector or matrix: a small component is often a difference of large ones.

    The result is capped at a multiple of its own size, or of `least`, since components may be in different units.
    """
    largest = sizes.max(axis=tuple(range(leaf.rank, sizes.ndim)), keepdims=True)
    return np.asarray(np.minimum(largest, _MAX_CELL_FACTOR * np.maximum(sizes, least)))


def tolerance(leaf: Leaf, base: Data, noise: Data) -> Data:
    """Add a margin for rounding to `base`. `noise` is the most that the noisy runs moved each number."""
    return np.asarray(base + _NOISE_MARGIN * largest_in_cell(leaf, noise, base / 100))


def typical_size(sizes: Data, default: float = 1.0) -> float:
    """Return the median of the sizes above zero, capped at 1 so that large cells do not loosen the others."""
    sizes = sizes[sizes > 0]
    return min(1.0, float(np.median(sizes))) if sizes.size else default


def rounded_up(tolerances: Data) -> Data:
    """Round tolerances up to one significant digit, which is short as text."""
    exponents = np.floor(np.log10(np.maximum(tolerances, 1e-300)))
    pairs, which = np.unique(np.ceil(tolerances / 10.0**exponents) + 1j * exponents, return_inverse=True)
    numbers = [float(f"{pair.real:.0f}e{pair.imag:.0f}") for pair in pairs.tolist()]
    return np.array(numbers)[which].reshape(tolerances.shape)
