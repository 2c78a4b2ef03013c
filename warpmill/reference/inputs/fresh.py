"""Build extra test cases for a model's answer, which could fit the few small numbers of a stored case by chance."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from warpmill.reference.case import Arrays, Case
from warpmill.reference.inputs.candidates import Batch, Candidate
from warpmill.reference.inputs.case_builder import best_case, pad_unused_arrays
from warpmill.reference.inputs.sampling import Random
from warpmill.reference.inputs.search import search, search_at
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module
from warpmill.reference.machine.per_lane import spread
from warpmill.reference.machine.types import Data, UnsupportedError

# By the launch's rank, widest first. The widest exceed the largest block (1,024 threads) and are no multiple of 32.
_WIDE_DIMS = {
    1: ((1050,), (300,), (70,)),
    2: ((35, 33), (9, 7)),
    3: ((11, 10, 10), (5, 4, 4)),
    4: ((5, 6, 5, 4), (3, 4, 3, 3)),
}
_WORK_FOR_A_WIDTH, _WORK_FOR_A_CASE = 20_000, 60_000
_MOST_COLOURS = 16
# The factors by which inputs may be enlarged, largest first.
_FACTORS = (500.0, 12.0, 4.0, 2.0)
# A right answer may use the GPU's fast forms of these, whose error grows with the argument.
_FAST_FUNCTIONS = frozenset(("sin", "cos", "tan", "exp", "pow", "sinh", "cosh"))
_TRIALS_OF_A_FACTOR, _MOST_TRIED = 8, 6


def _first_case(module: Module, candidates: Iterable[Candidate], random: Random) -> Case | None:
    """Return the first case that is complete, which means with gradients if the module has a backward pass."""
    for candidate in candidates:
        module.work_left = _WORK_FOR_A_CASE
        with suppress(UnsupportedError):
            case = best_case(module, [pad_unused_arrays(module, candidate)], random, _MOST_COLOURS)
            if not case.note:
                return case
    return None


def _widest_first(module: Module, random: Random) -> Iterator[Candidate]:
    for dim in () if module.uses_tiles else _WIDE_DIMS.get(module.launch_rank, ()):
        module.work_left = _WORK_FOR_A_WIDTH
        with suppress(UnsupportedError):
            yield from search_at(module, random, dim)[:1]
    module.work_left = _WORK_FOR_A_CASE
    with suppress(UnsupportedError):
        yield from search(module, random)


def wide_case(module: Module, random: Random) -> Case | None:
    """Build a case on new inputs, for the widest launch that valid inputs are found for."""
    with np.errstate(all="ignore"):
        return _first_case(module, _widest_first(module, random), random)


def _enlarged(module: Module, args: Arrays, factors: Data, random: Random) -> Arrays:
    """Scale the floats, in a trial for each factor. Some trials keep signs or arguments, as the kernel may need."""
    trials, enlarged = len(factors), {}
    turn = np.arange(trials) % _TRIALS_OF_A_FACTOR
    for leaf in module.leaves:
        data = np.broadcast_to(args[leaf.path], (trials, *args[leaf.path].shape))
        if leaf.type.is_float and leaf.type.kind not in ("quat", "transform"):
            draws = random.random_sample((2, *data.shape[: 1 + leaf.rank]))
            scales = spread(factors, draws[0]) ** np.sqrt(draws[0])
            scales = np.where(spread(turn % 2 == 0, scales) & (draws[1] < 0.4), -scales, scales)
            unscaled = (turn >= _TRIALS_OF_A_FACTOR // 2) & (random.random_sample(trials) < 0.5)
            data = np.where(spread(unscaled, data), data, data * spread(scales, data)).astype(data.dtype)
        enlarged[leaf.path] = data
    return enlarged


def large_case(module: Module, base: Case, random: Random) -> Case | None:
    """Build a case from the base's launch, with its floats made as large as the kernel allows."""
    factors = np.repeat(_FACTORS[bool(_FAST_FUNCTIONS & module.warp_names) :], _TRIALS_OF_A_FACTOR)
    module.work_left = _WORK_FOR_A_CASE
    with np.errstate(all="ignore"), suppress(UnsupportedError):
        args = _enlarged(module, base.args, factors, random)
        batch = Batch(module, run(module, base.dim, args), args)
        valid = batch.changes_an_array & batch.is_valid
        changed = [(data != base.args[path]).reshape(len(factors), -1).any(axis=1) for path, data in args.items()]
        by_factor = [np.flatnonzero(valid & np.any(changed, axis=0) & (factors == f))[:2] for f in np.unique(factors)]
        trials = np.concatenate(by_factor[::-1])[:_MOST_TRIED]
        return _first_case(module, (Candidate(batch, int(trial)) for trial in trials), random)
    return None
