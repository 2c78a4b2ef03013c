"""Find inputs for a kernel that changes no array and only tests itself, with `wp.expect_eq` and its kin."""

import numpy as np

from warpmill.reference.inputs.candidates import Batch, Candidate
from warpmill.reference.inputs.sampling import Random, Space, sample
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import UnsupportedError

_DIM, _EXTENT, _TRIALS = (4, 3, 2, 2), 4, 200


def self_test_candidate(module: Module, random: Random) -> Candidate:
    """Return the inputs that cover the most, of those on which all the kernel's expectations hold."""
    shapes = {leaf.array: (_EXTENT,) * leaf.rank for leaf in module.leaves if leaf.rank}
    constants = [0, 1, *module.constants]
    space = Space(
        leaves=module.leaves, shapes=shapes, extent=_EXTENT, handles=False, thresholds=constants, exact_floats=constants
    )
    args = sample(random, space, _TRIALS)
    batch = Batch(module, run(module, _DIM[: module.launch_rank] or (1,), args), args)
    lanes = batch.memory.lanes
    if not batch.is_valid.any():
        raise UnsupportedError(f"no inputs were found without {next(iter(lanes.faults))}")
    usable = batch.is_valid & lanes.by_trial(lanes.expected) & ~lanes.by_trial(lanes.disappointed)
    if not usable.any():
        raise UnsupportedError("no inputs were found on which its own expectations hold")
    return Candidate(batch, int(np.where(usable, batch.score, -np.inf).argmax()))
