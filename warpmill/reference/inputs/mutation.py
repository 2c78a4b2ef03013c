"""New trials that keep most of a good one."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from warpmill.reference.inputs.candidates import Candidate
from warpmill.reference.inputs.sampling import Random
from warpmill.reference.machine.types import Data, Leaf
from warpmill.reference.machine.values import spread


def _chosen_threads(random: Random, parent: Candidate, trials: int) -> Data:
    """For each trial: some of the threads that make the parent unfit, or else one or two of any."""
    faulty = parent.survey.faulty[parent.trial]
    odds = faulty * random.choice([0.3, 0.6, 1.0], (trials, 1)) if faulty.any() else 1.0 / len(faulty)
    chosen = random.random_sample((trials, len(faulty))) < odds
    chosen[np.arange(trials), random.choice(np.flatnonzero(faulty | ~faulty.any()), trials)] = True
    return np.asarray(chosen)


def mutate(random: Random, leaves: Sequence[Leaf], parent: Candidate, fresh: Mapping[str, Data]) -> dict[str, Data]:
    """Each trial takes from `fresh` either the cells that a few threads read, or a few whole arguments.

    So does every cell by which an array has grown. The first trial takes nothing else.
    """
    trials = len(next(iter(fresh.values())))
    threads, by_thread = _chosen_threads(random, parent, trials), random.random_sample(trials) < 0.65
    share = np.where(
        by_thread, random.choice([0.2, 0.5, 1.0], trials), random.uniform(1, 3, trials) / (len(leaves) + 2)
    )
    share[0] = 0.0
    children = {}
    for leaf in leaves:
        old, new = parent.args[leaf.path], fresh[leaf.path].copy()
        taken = random.random_sample(trials) < share * (1 if leaf.rank else 2)
        replaced = np.repeat((taken & ~by_thread)[:, None], math.prod(old.shape[: leaf.rank]), axis=1)
        if leaf.rank:
            cells, touching = parent.touches(leaf.path, ("load", "add"))
            trial, access = np.nonzero(threads[:, touching] & taken[:, None])
            replaced[trial, cells[access]] = True
        overlap = new[:, *map(slice, old.shape)]
        overlap[...] = np.where(spread(replaced.reshape(trials, *old.shape[: leaf.rank]), overlap), overlap, old)
        children[leaf.path] = new
    return children
