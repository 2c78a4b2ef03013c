"""Random arguments for a kernel about which only the types are known."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from warpmill.reference.machine.handles import sample_handles
from warpmill.reference.machine.types import NAMED_TYPES, Data, Leaf
from warpmill.reference.machine.values import spread

Shapes = Mapping[str, tuple[int, ...]]
# RandomState, because NumPy promises to keep its stream.
Random = np.random.RandomState


def sample(
    random: Random, leaves: Sequence[Leaf], shapes: Shapes, extent: int, trials: int, handles: bool
) -> dict[str, Data]:
    """Trials differ in kind too: some have only positive floats, or only integers that are valid indices."""
    styles = random.randint(0, 6, trials)
    args = {}
    for position, leaf in enumerate(leaves):
        shape = (trials, *shapes.get(leaf.array, ()), *leaf.type.shape)
        if leaf.type.is_float:
            data = _floats(random, leaf, shape, styles)
        elif handles and leaf.type == NAMED_TYPES["uint64"]:
            data = sample_handles(random, position, shape)
        elif leaf.type.dtype.kind == "b":
            data = random.random_sample(shape) < 0.5
        else:
            data = _integers(random, leaf, shape, extent, styles)
        args[leaf.path] = data.astype(leaf.type.dtype)
    return args


def signed_fractions(random: Random, shape: tuple[int, ...], high: float) -> Data:
    """Three decimals, the last of them odd: short as text, and unequal to the literals that people write."""
    return (2 * random.randint(50, int(500 * high), shape) + 1) / 1000 * (2 * random.randint(0, 2, shape) - 1)


def _floats(random: Random, leaf: Leaf, shape: tuple[int, ...], styles: Data) -> Data:
    data = signed_fractions(random, shape, 2.0)
    positive = (styles == 0) | ((styles == 1) & (random.random_sample(len(styles)) < 0.5))
    data = np.where(spread(positive, data), np.abs(data), data)
    if leaf.type.kind in ("quat", "transform"):
        rotation = data[..., -4:]
        data[..., -4:] = np.round(rotation / np.linalg.norm(rotation, axis=-1, keepdims=True), 3)
    return data


def _integers(random: Random, leaf: Leaf, shape: tuple[int, ...], extent: int, styles: Data) -> Data:
    trials, cells = shape[0], math.prod(shape[1:])
    indices = random.randint(0, extent, (trials, cells))
    if cells == 1:
        # Most often a count of threads or of turns.
        counts = random.randint(max(1, extent - 3), extent + 1, (trials, 1))
        return np.where(random.random_sample((trials, 1)) < 0.75, counts, indices).reshape(shape)
    unsigned = leaf.type.dtype.kind == "u"
    wide = min(2**20, np.iinfo(leaf.type.dtype).max)
    kinds = [
        indices,
        np.argsort(random.random_sample((trials, cells)), axis=1) % extent,
        np.sort(indices, axis=1),
        random.randint(0, 3, (trials, cells)),
        random.randint(0, wide, (trials, cells)) if unsigned else random.randint(-extent // 2, extent, (trials, cells)),
    ]
    choice = np.where(styles < 2, styles, random.randint(0, len(kinds), trials))
    return np.stack(kinds)[choice, np.arange(trials)].reshape(shape)


def mutate(
    random: Random, leaves: Sequence[Leaf], parent: Mapping[str, Data], fresh: Mapping[str, Data]
) -> dict[str, Data]:
    """Trials that keep most of the parent, and take from `fresh` a few threads' cells or a few cells anywhere."""
    trials = len(next(iter(fresh.values())))
    by_thread = random.random_sample(trials) < 0.7
    rows = random.random_sample((trials, 5, 5))
    rows_1d = random.random_sample((trials, 16))
    children = {}
    for leaf in leaves:
        new = fresh[leaf.path]
        shape = new.shape[: 1 + leaf.rank]
        replaced = random.random_sample(shape) < (0.15 if leaf.rank else 0.1)
        if leaf.rank:
            first = np.arange(shape[1])
            gridded = leaf.rank > 1 and max(shape[1:3]) <= 5
            threads = rows[:, : shape[1], : shape[2]] if gridded else rows_1d[:, first % 16]
            replaced = np.where(spread(by_thread, replaced), spread(threads < 0.15, replaced), replaced)
        children[leaf.path] = np.where(spread(replaced, new), new, parent[leaf.path])
    return children
