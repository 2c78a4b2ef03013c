"""How far each number of a result may be off. docs/checks.md gives the reasons."""

import numpy as np

from warpmill.reference.machine.types import Data, Leaf

# By the bytes of the narrowest float in the kernel: the relative tolerance, and the absolute one for a cell of size 1.
TOLERANCES = {2: (1e-2, 2e-3), 4: (2e-4, 1e-5), 8: (1e-6, 1e-7)}
# A few noisy runs only sample what rounding can do, and an adjoint's own roundings are not modelled at all.
_NOISE_MARGIN = 10.0
# A number is checked sharply if its tolerance is at most this share of its size.
TIGHT = 0.05
_MAX_CELL_FACTOR = 30.0


def largest_in_cell(leaf: Leaf, sizes: Data, least: Data | float) -> Data:
    """For each number the largest in its vector or matrix, since a small component is often a difference of large ones.

    But not beyond a multiple of its own size, or of `least`: the components may be in different units.
    """
    largest = sizes.max(axis=tuple(range(leaf.rank, sizes.ndim)), keepdims=True)
    return np.asarray(np.minimum(largest, _MAX_CELL_FACTOR * np.maximum(sizes, least)))


def tolerance(leaf: Leaf, base: Data, noise: Data) -> Data:
    """`noise` is the most that noisy runs moved each number. One that they happened to spare borrows from its cell."""
    return np.asarray(base + _NOISE_MARGIN * largest_in_cell(leaf, noise, base / 100))


def typical_size(sizes: Data, default: float = 1.0) -> float:
    """Of an array's numbers, but at most 1, so that no large cell widens the tolerance of its neighbours."""
    sizes = sizes[sizes > 0]
    return min(1.0, float(np.median(sizes))) if sizes.size else default


def rounded_up(tolerances: Data) -> Data:
    """To one digit, which is short as text."""
    exponents = np.floor(np.log10(np.maximum(tolerances, 1e-300)))
    pairs, which = np.unique(np.ceil(tolerances / 10.0**exponents) + 1j * exponents, return_inverse=True)
    numbers = [float(f"{pair.real:.0f}e{pair.imag:.0f}") for pair in pairs.tolist()]
    return np.array(numbers)[which].reshape(tolerances.shape)
