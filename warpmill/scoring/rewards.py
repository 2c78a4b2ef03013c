"""The reward for an answer that does not pass. It grows with the share of its results that are right."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from warpmill.reference.case import Arrays
from warpmill.reference.compare import wrong_numbers
from warpmill.reference.machine.types import Data
from warpmill.scoring.trials import Trial

# For an answer that has the function but achieves nothing, whether it compiles or not.
NOTHING_ACHIEVED = 0.05
# The least for an answer that finishes every launch and computes something, and the most for one that does not pass.
_COMPUTES, _NEARLY_RIGHT = 0.1, 0.8
# A broken rule halves the share. It does so even if numbers are wrong too, or one wrong number would avoid the penalty.
_AFTER_A_BROKEN_RULE = 0.5
# An answer only writes constants if it has at most this many distinct values, besides its inputs, over all launches.
_FEW_CONSTANTS = 3
_TRIALS_KEPT = 64


def _wrong(trial: Trial, results: Arrays) -> Arrays:
    return wrong_numbers(trial.case, results, trial.is_backward)


def _inputs(trial: Trial) -> list[Data]:
    return [*trial.case.args.values(), *(trial.case.output_grads.values() if trial.is_backward else ())]


def _copies(trial: Trial, start: Data) -> Iterator[Data]:
    """Yield what an array holds if an input of its shape is copied into it, or added to it."""
    for data in _inputs(trial):
        if data.shape == start.shape and data.dtype == start.dtype:
            yield from (data, start + data)


@lru_cache(_TRIALS_KEPT)
def _to_change(trial: Trial) -> tuple[Arrays, int]:
    """Mark the numbers that the launch must change, and count how many of them a constant or a copy gets right."""
    marks, for_free = _wrong(trial, trial.start), 0
    for path, marked in marks.items():
        start = trial.start[path]
        fills = (np.zeros_like(start), np.ones_like(start), *_copies(trial, start)) if marked.any() else ()
        wrong = (_wrong(trial, {path: fill})[path] for fill in fills)
        for_free += max((int((marked & ~each).sum()) for each in wrong), default=0)
    return marks, for_free


def _share_right(trials: Sequence[Trial], results: Sequence[Arrays]) -> float:
    """Return the share of the changed numbers that are right, beyond those that take no computing."""
    right = changed = for_free = 0
    for trial, own in zip(trials, results, strict=True):
        marks, count = _to_change(trial)
        for_free += count
        for path, wrong in _wrong(trial, own).items():
            right += int((marks[path] & ~wrong).sum())
            changed += int((marks[path] | wrong).sum())
    if changed <= for_free:
        # The kernel itself only copies or fills.
        return right / max(1, changed)
    return max(0, right - for_free) / (changed - for_free)


def _computes(trials: Sequence[Trial], results: Sequence[Arrays]) -> bool:
    """Tell whether the answer writes anything but copies of its inputs and a few constants."""
    own_values = [np.zeros(0)]
    for trial, arrays in zip(trials, results, strict=True):
        for path, data in arrays.items():
            if (written := data[data != trial.start[path]]).size:
                given = [each.ravel().astype(float) for each in (*_inputs(trial), *_copies(trial, trial.start[path]))]
                own_values.append(np.setdiff1d(written.astype(float), np.concatenate(given)))
    return len(np.unique(np.concatenate(own_values))) > _FEW_CONSTANTS


def partial_reward(trials: Sequence[Trial], results: Sequence[Arrays | None], keeps_the_rules: bool) -> float:
    """Reward an answer for what it left in each trial's arrays. A launch that it did not finish has None."""
    left = [trial.start if own is None else own for trial, own in zip(trials, results, strict=True)]
    with np.errstate(all="ignore"):
        share = _share_right(trials, left) * (1 if keeps_the_rules else _AFTER_A_BROKEN_RULE)
        least = _COMPUTES if None not in results and _computes(trials, left) else 0.0
    return round(max(NOTHING_ACHIEVED, least + (_NEARLY_RIGHT - least) * share), 4)
