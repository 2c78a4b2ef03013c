"""A reward file for verl. Each of its reward workers loads this, and so keeps a scorer of its own warm."""

import threading
from functools import cache

import warpmill

# verl calls from several threads, and `cache` alone would let each make a scorer.
_starting = threading.Lock()


@cache
def _scorer(rows, jobs):
    return warpmill.Scorer(rows, jobs=jobs)


def compute_score(*, rows, jobs=2, **call):
    """`rows`, an export made without --task, and `jobs` come from `reward_kwargs`."""
    with _starting:
        scorer = _scorer(rows, jobs)
    return scorer.compute_score(**call)
