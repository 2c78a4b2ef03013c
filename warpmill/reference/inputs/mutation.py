"""Make the next batch of trials from the best one so far."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from warpmill.reference.inputs.candidates import Candidate
from warpmill.reference.inputs.sampling import Random, one_of
from warpmill.reference.machine.per_lane import spread
from warpmill.reference.machine.types import Data, Leaf

_MOST_MENDED_THREADS = 32


def _chosen_threads(random: Random, parent: Candidate, trials: int) -> Data:
    """Choose the threads to mutate in each trial: some of the parent's faulty ones, or else one or two of any."""
    faulty = parent.batch.faulty[parent.trial]
    odds = faulty * one_of(random, [0.3, 0.6, 1.0], (trials, 1)) if faulty.any() else 1.0 / len(faulty)
    chosen = random.random_sample((trials, len(faulty))) < odds
    chosen[np.arange(trials), one_of(random, np.flatnonzero(faulty | ~faulty.any()), trials)] = True
    return np.asarray(chosen)


def mutate(random: Random, leaves: Sequence[Leaf], parent: Candidate, fresh: Mapping[str, Data]) -> dict[str, Data]:
    """Make new trials that keep most of the parent's inputs.

    Each takes from `fresh` either the cells that a few threads read or a few whole arguments, and also every cell by
    which an array has grown. The first trial takes only the latter.
    """
    trials = len(next(iter(fresh.values())))
    threads, by_thread = _chosen_threads(random, parent, trials), random.random_sample(trials) < 0.65
    of_cells, of_arguments = one_of(random, [0.2, 0.5, 1.0], trials), random.uniform(1, 3, trials) / (len(leaves) + 2)
    share = np.where(by_thread, of_cells, of_arguments)
    share[0] = 0.0
    children = {}
    for leaf in leaves:
        old, new = parent.args[leaf.path], fresh[leaf.path].copy()
        taken = random.random_sample(trials) < share * (1 if leaf.rank else 2)
        replaced = (taken & ~by_thread)[:, None].repeat(math.prod(old.shape[: leaf.rank]), axis=1)
        if leaf.rank:
            cells, touching = parent.touches(leaf.path, ("load", "add"))
            trial, access = (threads & taken[:, None]).take(touching, axis=1).nonzero()
            replaced[trial, cells[access]] = True
        overlap = new[:, *map(slice, old.shape)]
        overlap[...] = np.where(spread(replaced.reshape(trials, *old.shape[: leaf.rank]), overlap), overlap, old)
        children[leaf.path] = new
    return children


def mend(random: Random, leaves: Sequence[Leaf], parent: Candidate, children: Mapping[str, Data]) -> None:
    """Turn the second and third children into the parent, with the cells of its faulty threads taken from its batch.

    Each such thread gets the cells that it read in a trial where it had fewer faults. So all threads can improve in one
    round, though no trial has yet been lucky in more than a few.
    """
    batch, counts = parent.batch, parent.batch.fault_counts
    if any(children[leaf.path].shape[1:] != parent.args[leaf.path].shape for leaf in leaves):
        return
    # A trial with the parent's arguments by value is a better donor, since a cell may be right only beside those.
    unlike = np.zeros(len(counts), bool)
    for leaf in (leaf for leaf in leaves if not leaf.rank):
        unlike |= (batch.args[leaf.path] != parent.args[leaf.path]).reshape(len(counts), -1).any(axis=1)
    threads = np.flatnonzero(counts.min(axis=0) < counts[parent.trial])[:_MOST_MENDED_THREADS]
    for child in (1, 2) if len(threads) else ():
        ranks = counts[:, threads] + 0.5 * unlike[:, None] + 0.4 * random.random_sample((len(counts), len(threads)))
        donors = np.full(counts.shape[1], -1)
        donors[threads] = ranks.argmin(axis=0)
        for leaf in leaves:
            children[leaf.path][child] = parent.args[leaf.path]
            if leaf.rank:
                _take_cells(leaf, parent, donors, children[leaf.path][child])


def _take_cells(leaf: Leaf, parent: Candidate, donors: Data, child: Data) -> None:
    """Copy into `child` the cells that each thread read in its donor, except those that other threads need."""
    lanes, given = parent.memory.lanes, parent.batch.args[leaf.path].reshape(-1, *leaf.type.shape)
    rows, readers = parent.memory.buffers[leaf.path].accesses(("load",))
    rows = rows[donors[lanes.thread[readers]] == lanes.trial[readers]]
    cells, threads = parent.touches(leaf.path, ("load",))
    size = len(given) // lanes.trials
    rows = rows[~np.isin(rows % size, cells[donors[threads] < 0])]
    child[np.unravel_index(rows % size, child.shape[: leaf.rank])] = given[rows]
