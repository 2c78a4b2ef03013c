"""Small operations on arrays whose first axis is the lane.

A run makes thousands of calls on a few hundred numbers each, so a call's fixed cost matters more than its arithmetic.
Several of these only do what a NumPy function does, in a fraction of its time.
"""

import numpy as np

from warpmill.reference.machine.types import Data

# From 8 numbers on, NumPy adds in another order.
_MANY_LANES, _FEW_NUMBERS = 150, 8


def any_of(mask: Data) -> bool:
    """Return `mask.any()` for an array of bools, each of which is one byte."""
    return 1 in mask.tobytes()


def all_of(mask: Data) -> bool:
    """Return `mask.all()` for an array of bools."""
    return 0 not in mask.tobytes()


def in_any_part(mask: Data) -> Data:
    """Reduce a mask of components to a mask of the lanes that have any of them."""
    return mask if mask.ndim == 1 else reduced(np.logical_or, mask.reshape(len(mask), -1))


def finite_or_zero(data: Data) -> Data:
    """Replace every NaN and infinity by zero."""
    finite = np.isfinite(data)
    return data if all_of(finite) else np.where(finite, data, data.dtype.type(0))


def shared(data: Data) -> Data:
    """Make an array read-only, because it is kept and used by many runs."""
    data.flags.writeable = False
    return data


def spread(data: Data, like: Data) -> Data:
    """Add trailing axes to per-lane numbers, so that they broadcast over the components of `like`."""
    return data if data.ndim >= like.ndim else data.reshape(data.shape + (1,) * (like.ndim - data.ndim))


def reduced(operation: np.ufunc, data: Data) -> Data:
    """Reduce the last axis by a sum, a maximum or an `or`. For many lanes of a few numbers, NumPy is far slower."""
    if len(data) < _MANY_LANES or not 1 < data.shape[-1] < _FEW_NUMBERS or data.dtype.char not in "d?":
        return np.asarray(operation.reduce(data, axis=-1))
    # NumPy's sums start from 0.0, and so are never -0.0.
    result: Data = data[..., 0] + data.dtype.type(0)
    for column in range(1, data.shape[-1]):
        operation(result, data[..., column], out=result)
    return result


def join(parts: list[Data], axis: int = 1) -> Data:
    """Concatenate per-lane arrays, repeating any that all lanes share."""
    lanes = max(map(len, parts))
    return np.concatenate([part if len(part) == lanes else part.repeat(lanes, axis=0) for part in parts], axis=axis)


def stack(*parts: Data) -> Data:
    return join([part[:, None] for part in parts])
