"""Draw arguments with a structure that chance does not give, such as unit vectors, sorted floats and trees."""

import numpy as np

from warpmill.reference.machine.per_lane import spread
from warpmill.reference.machine.types import Data, Leaf

_NEARLY_ZERO = 1e-5


def _one_for_each_trial(random: np.random.RandomState, ways: list[Data]) -> Data:
    trials = len(ways[0])
    return np.asarray(np.stack(ways)[random.randint(0, len(ways), trials), np.arange(trials)])


def structured_floats(random: np.random.RandomState, leaf: Leaf, usual: Data) -> Data:
    """Give each trial's floats one of the structures that asserts often require."""
    fractions = random.randint(10, 490, usual.shape) / 500 + 0.001
    signed = fractions * random.choice([-1, 1], usual.shape)
    ways = [fractions, signed, -np.abs(usual), np.rint(2 * usual)]
    if leaf.rank:
        rising = np.sort(usual, axis=leaf.rank)
        ways += [rising, np.sort(np.abs(usual), axis=leaf.rank), np.flip(rising, axis=leaf.rank)]
    if leaf.type.kind == "transform":
        unit = signed[..., -4:] / np.linalg.norm(signed[..., -4:], axis=-1, keepdims=True)
        ways = [np.concatenate((way[..., :3], unit), axis=-1) for way in ways]
    elif usual.ndim > 1:
        unit = signed / np.linalg.norm(signed, axis=-1, keepdims=True)
        weights = fractions / fractions.sum(axis=-1, keepdims=True)
        ways += [unit] * (5 if leaf.type.kind in ("vec", "quat") else 1) + [weights, np.sort(usual, axis=-1)]
    if leaf.type.kind == "mat" and usual.shape[-1] == usual.shape[-2]:
        orthogonal = np.linalg.qr(signed)[0]
        orthogonal[..., 0] *= np.sign(np.linalg.det(orthogonal))[..., None]
        ways += [orthogonal, (signed + signed.swapaxes(-1, -2)) / 2] * 3
    return _one_for_each_trial(random, ways)


def near_rest(leaf: Leaf, usual: Data) -> Data:
    """Move vectors close to the origin and rotations to the identity, so that any two of them nearly agree."""
    data = usual * _NEARLY_ZERO
    if leaf.type.kind in ("quat", "transform") or leaf.type.shape == (4,):
        data[..., -4:] = (0.0, 0.0, 0.0, 1.0)
    return data


def structured_integers(random: np.random.RandomState, leaf: Leaf, size: tuple[int, int]) -> Data:
    """Fill each trial's row with the links of a tree, the starts or ends of blocks, or the mark for none."""
    counting = np.broadcast_to(np.arange(size[1]), size)
    lengths = spread(random.choice([1, 1, 2, 3, 6, 8, 16], size[0]), counting)
    earlier = (random.random_sample(size) * counting).astype(int)
    ways = [counting, counting * lengths, counting * lengths, (counting + 1) * lengths, earlier]
    # In an unsigned type -1 becomes the largest number, which marks the empty slots of a hash table.
    ways += [np.full(size, -1), counting - 1 if leaf.type.dtype.kind == "i" else np.full(size, -1)]
    return np.asarray(np.minimum(_one_for_each_trial(random, ways), min(np.iinfo(leaf.type.dtype).max, 2**62)))
