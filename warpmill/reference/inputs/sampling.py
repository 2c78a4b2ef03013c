"""Draw random arguments for a kernel from the types of its parameters."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from warpmill.reference.inputs.structures import near_rest, structured_floats, structured_integers
from warpmill.reference.machine.handles import sample_handles
from warpmill.reference.machine.per_lane import any_of, shared, spread
from warpmill.reference.machine.types import NAMED_TYPES, Data, Leaf

Shapes = Mapping[str, tuple[int, ...]]
# RandomState, because NumPy promises to keep its stream.
Random = np.random.RandomState


class Style:
    """The structure of a trial's arguments. It is not an enum, since NumPy is slow to compare arrays with one."""

    # Positive floats, and integers that are valid indices.
    POSITIVE = 0
    # Matrices have a dominant positive diagonal, and no two threads have the same index.
    DISTINCT = 1
    # As DISTINCT, and each integer array counts up, as offsets do.
    RISING = 2
    # Each argument is drawn in a way of its own.
    MIXED = 3


_STYLES = np.array([Style.POSITIVE, Style.DISTINCT, Style.RISING, *[Style.MIXED] * 4])
_SIGNS = np.array([-1.0, 1.0])
_MAGNITUDES = [10.0**n for n in (-9, -6, -4, -2, -1, 1, 1, 2, 3, 5)]
# The square of a larger float would overflow.
_LARGEST = math.sqrt(np.finfo(np.float32).max)


@dataclass(frozen=True, kw_only=True)
class Space:
    """The shapes and ranges that arguments are drawn from."""

    leaves: Sequence[Leaf]
    shapes: Shapes
    # Indices and counts stay within this.
    extent: int
    handles: bool
    # Constants of the source that some inputs should come near to, or equal.
    thresholds: Sequence[float] = ()
    exact_floats: Sequence[float] = ()
    # Whether to try unusual inputs, because ordinary ones have left statements or outputs untouched.
    explore: bool = False
    # Whether the kernel may need symmetric matrices. Otherwise none are drawn, since they hide a missing transpose.
    symmetric: bool = False
    # Factors for some of the floats and of the integers, so that `%`, clamps and their like have something to do.
    float_scales: Sequence[float] = ()
    integer_scales: Sequence[int] = ()
    # Whether to try what asserts and data structures often require, such as unit vectors, sorted floats and trees.
    structures: bool = False


def sample(random: Random, space: Space, trials: int) -> dict[str, Data]:
    styles = one_of(random, _STYLES, trials)
    # Some structures help only if all the arguments have them.
    at_rest, fractional = (_some(random, trials, 0.1) for _ in range(2)) if space.structures else (None, None)
    args = {}
    for position, leaf in enumerate(space.leaves):
        shape = (trials, *space.shapes.get(leaf.array, ()), *leaf.type.shape)
        if leaf.type.is_float:
            data = _floats(random, leaf, shape, styles, space)
            if fractional is not None and leaf.type.kind in ("scalar", "vec"):
                data = np.where(spread(fractional, data), np.abs(signed_fractions(random, shape, 1.0)), data)
            if at_rest is not None and leaf.type.shape:
                data = np.where(spread(at_rest, data), near_rest(leaf, data), data)
        elif space.handles and leaf.type == NAMED_TYPES["uint64"]:
            data = sample_handles(random, position, shape)
        elif leaf.type.dtype.kind == "b":
            data = random.random_sample(shape) < 0.5
        else:
            data = _integers(random, leaf, shape, styles, space)
        args[leaf.path] = data.astype(leaf.type.dtype)
    return args


def is_square(leaf: Leaf, shape: tuple[int, ...]) -> bool:
    """Tell whether an argument of this shape holds square matrices, as its cells or on its last two axes."""
    return len(shape) > 1 and shape[-1] == shape[-2] > 1 and (leaf.type.kind == "mat" or not leaf.type.shape)


@cache
def _odd_thousandths(high: float) -> Data:
    return shared((2 * np.arange(int(500 * high)) + 1) / 1000)


def signed_fractions(random: Random, shape: tuple[int, ...], high: float) -> Data:
    """Draw floats with three decimals, the last one odd. They are short as text and differ from common literals."""
    sizes = _odd_thousandths(high).take(random.randint(50, int(500 * high), shape))
    return np.asarray(sizes * _SIGNS.take(random.randint(0, 2, shape)))


def one_of(random: Random, options: Sequence[float] | Data, shape: tuple[int, ...] | int) -> Data:
    """Draw what `random.choice` would, in half its time."""
    return np.asarray(options).take(random.randint(0, len(options), shape))


def _some(random: Random, trials: int, share: float) -> Data:
    return random.random_sample(trials) < share


def _floats(random: Random, leaf: Leaf, shape: tuple[int, ...], styles: Data, space: Space) -> Data:
    trials, data = shape[0], signed_fractions(random, shape, 2.0)
    structured = (styles == Style.DISTINCT) | (styles == Style.RISING)
    positive = (styles == Style.POSITIVE) | (structured & _some(random, trials, 0.6))
    data[positive] = np.abs(data[positive])
    if is_square(leaf, shape[1:]):
        # A dominant diagonal gives a positive determinant, and makes a symmetric matrix positive definite.
        symmetric = spread(_some(random, trials, 0.6 * space.symmetric), data)
        small = np.where(symmetric, (data + data.swapaxes(-1, -2)) / 2, data) / shape[-1]
        dominant = np.round(small, 3) + 2 * np.eye(shape[-1])
        data = np.where(spread(structured & _some(random, trials, 0.7), data), dominant, data)
    if leaf.type.kind in ("quat", "transform"):
        rotation = data[..., -4:]
        unit = np.round(rotation / np.linalg.norm(rotation, axis=-1, keepdims=True), 3)
        data[..., -4:] = np.where(spread(_some(random, trials, 0.2 * space.explore), unit), rotation, unit)
    elif space.thresholds:
        cells = shape[: 1 + leaf.rank]
        unusual = spread(_some(random, trials, 0.5), np.empty(cells)) & (random.random_sample(cells) < 0.8)
        data = np.where(spread(unusual, data), _unusual_floats(random, leaf, data, space), data)
    if space.float_scales and leaf.type.kind != "quat":
        scaled = data * _scales(random, shape, leaf.rank, space.float_scales)
        if leaf.type.kind == "transform":
            scaled[..., -4:] = data[..., -4:]
        data = np.where(np.abs(scaled) < np.finfo(leaf.type.dtype).max, scaled, data)
    if space.structures:
        data = np.where(spread(_some(random, trials, 0.4), data), structured_floats(random, leaf, data), data)
    return data


def _scales(random: Random, shape: tuple[int, ...], rank: int, factors: Sequence[float]) -> Data:
    """Draw a factor for each cell. In some trials most cells get one of `factors`, and all the others get 1."""
    trials, cells = shape[0], shape[: 1 + rank]
    factor = np.where(_some(random, trials, 0.4), one_of(random, factors, trials), 1)
    by_cell = np.where(random.random_sample(cells) < 0.8, spread(factor, np.empty(cells)), 1)
    return by_cell.reshape(cells + (1,) * (len(shape) - len(cells)))


def _unusual_floats(random: Random, leaf: Leaf, usual: Data, space: Space) -> Data:
    """Draw floats that are close to a threshold, of a threshold's size, of any magnitude, or equal to a constant."""
    cells = usual.shape[: 1 + leaf.rank]

    def pick(options: Sequence[float]) -> Data:
        return spread(one_of(random, np.asarray(options, float), cells), usual)

    threshold = pick(space.thresholds)
    ways = [threshold * (1 + usual * pick((0.002, 0.02, 0.2))), usual * threshold, usual * pick(_MAGNITUDES)]
    ways += [pick(space.exact_floats)] if space.exact_floats else []
    data, choice = ways[0], spread(random.randint(0, len(ways), cells), usual)
    for number, way in enumerate(ways[1:], 1):
        data = np.where(choice == number, way, data)
    largest = _LARGEST if leaf.type.dtype.itemsize > 2 else float(np.finfo(np.float16).max)
    return np.where(np.isinf(data), data, data.clip(-largest, largest)) if any_of(np.abs(data) > largest) else data


def _integers(random: Random, leaf: Leaf, shape: tuple[int, ...], styles: Data, space: Space) -> Data:
    extent, trials, cells = space.extent, shape[0], math.prod(shape[1:])
    size, limits = (trials, cells), np.iinfo(leaf.type.dtype)
    indices = random.randint(0, extent, size)
    if not leaf.rank:
        # An integer passed by value is most often a count of threads or of iterations.
        ways = [random.randint(max(1, extent - 3), extent + 1, size)] * 4 + [indices, random.randint(0, 4, size)]
        choice = random.randint(0, len(ways), trials)
    else:
        counting = np.arange(cells) % (extent + 1)
        unusual = (0, min(2**20, limits.max)) if limits.min == 0 else (-extent // 2, extent)
        ways = [
            indices,
            random.random_sample(size).argsort(axis=1) % extent,
            counting[None].repeat(trials, axis=0),
            np.sort(indices, axis=1),
            random.randint(0, 3, size),
            random.randint(*unusual, size),
            one_of(random, (0, 0, 1, 1, 2, extent), (trials, 1)).repeat(cells, axis=1),
        ]
        ways += [counting * random.randint(2, 4, (trials, 1))] * space.explore
        choice = np.where(styles < Style.MIXED, styles, random.randint(0, len(ways), trials))
    data = np.array(ways)[choice, np.arange(trials)]
    if space.structures and leaf.rank:
        data = np.where(_some(random, trials, 0.3)[:, None], structured_integers(random, leaf, size), data)
    if space.integer_scales:
        scales = _scales(random, size, 1, space.integer_scales)
        data = np.clip(data * scales + random.randint(0, scales), limits.min, min(limits.max, 2**62))
    low, high = max(limits.min, -(2**62)), min(limits.max, 2**62)
    if whole := [int(n) for n in space.thresholds if n == int(n) and low < n < high]:
        near = one_of(random, whole, size) + one_of(random, (0, 0, 0, 3, 3, 1, -1), size)
        chosen = _some(random, trials, 0.3 if leaf.rank else 0.7)[:, None] & (random.random_sample(size) < 0.7)
        data = np.where(chosen, near, data)
    return np.asarray(data.reshape(shape))
