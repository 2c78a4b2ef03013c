"""Holds the answers for a float64 kernel to float64's precision.

A test case's tolerances are too wide for that, since they allow for finite differences and for builtins that are less
precise than their type. Here the dataset's own answer shows how close right code comes.
"""

from dataclasses import replace

import numpy as np

from warpmill.checking.launches.plan import EDGES
from warpmill.reference.case import UNCHECKED, Arrays, Case
from warpmill.reference.compare import TOLERANCES, Mismatch, backward_mismatch, forward_mismatch, wrong_numbers
from warpmill.scoring.trials import Trial

# This share of the usual tolerance is about 1e-10 of a number, where float32 is off by about 3e-8.
_SHARE_OF_TOLERANCE = 1e-4
_TIMES_OWN_ERROR = 2.0
# A few numbers may lose their digits where terms cancel, but float32 loses them everywhere.
_EXCUSED_SHARE, _EXCUSED_COUNT = 0.1, 2


def is_in_float64(trial: Trial) -> bool:
    """Tell whether all of the trial's floats are float64, away from the edges, where terms cancel all the time."""
    case = trial.case
    return case.rtol == TOLERANCES[52].rtol and case.kind != EDGES and not case.unordered


def _with_tight_tolerances(trial: Trial, own: Arrays) -> Case:
    """Allow each number only a small share of its tolerance, plus twice the error of the dataset's own answer."""
    case, section = trial.case, "expected_grads" if trial.is_backward else "expected"
    wanted, atols = getattr(case, section), {}
    for path, atol in case.atols[section].items():
        own_error = np.nan_to_num(np.abs(own[path] - wanted[path]))
        atols[path] = np.where(atol < UNCHECKED, _SHARE_OF_TOLERANCE * atol + _TIMES_OWN_ERROR * own_error, atol)
    return replace(case, rtol=_SHARE_OF_TOLERANCE * case.rtol, atols={**case.atols, section: atols})


def imprecision(trial: Trial, results: Arrays, own: Arrays) -> Mismatch | None:
    """If too many of an array's numbers lack digits, return one of them. `own` is the dataset's answer's results."""
    with np.errstate(all="ignore"):
        case = _with_tight_tolerances(trial, own)
        for path, wrong in wrong_numbers(case, results, trial.is_backward).items():
            changed = (results[path] != trial.start[path]).sum()
            # However few numbers have changed, they are never all excused.
            excused = min(max(_EXCUSED_COUNT, _EXCUSED_SHARE * changed), changed - 1)
            if changed and wrong.sum() > excused:
                if trial.is_backward:
                    return backward_mismatch(replace(case, expected_grads={path: case.expected_grads[path]}), results)
                return forward_mismatch(case, {path: results[path]})
    return None
