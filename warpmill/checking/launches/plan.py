"""Builds all the launches of a check from its ordinary one. Rows, standalone code and answers face the same ones."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from warpmill.checking.launches.edges import edge_cases
from warpmill.checking.launches.in_use import with_gradients_in_use
from warpmill.checking.launches.layout import in_other_layouts, without_optional_arrays
from warpmill.reference.case import Case
from warpmill.reference.inputs.candidates import Candidate, candidate_of
from warpmill.reference.inputs.sampling import Random
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import UnsupportedError

LAYOUT, EDGES, GRADIENTS_IN_USE = "layout", "edges", "gradients in use"
# The order of the launches. The first to show a fault is reported, so the plainest come first.
KINDS = (None, GRADIENTS_IN_USE, LAYOUT, EDGES)
# The work limit for the launches of one kind, in the units of `Module.work_left`.
_WORK_FOR_A_KIND = 40_000


def _gradients_in_use(module: Module, ordinary: Case, base: Candidate, random: Random) -> Iterator[Case]:
    if ordinary.expected_grads:
        yield with_gradients_in_use(ordinary, base, random)


def _layouts(module: Module, ordinary: Case, base: Candidate, random: Random) -> Iterator[Case]:
    yield from in_other_layouts(module, ordinary, base, random)
    yield from without_optional_arrays(module, ordinary, base, random)


def other_cases(module: Module, ordinary: Case, random: Random, thorough: bool = False) -> list[Case]:
    """Build the test cases that a kernel faces besides its ordinary one. A kind that does not suit it is left out."""
    if not ordinary.expected:
        return []
    cases, base = list[Case](), None
    edges = partial(edge_cases, thorough=thorough)
    for kind, build in ((GRADIENTS_IN_USE, _gradients_in_use), (LAYOUT, _layouts), (EDGES, edges)):
        module.work_left = _WORK_FOR_A_KIND
        with np.errstate(all="ignore"), suppress(UnsupportedError):
            base = base or candidate_of(module, ordinary)
            for case in build(module, ordinary, base, random):
                cases.append(replace(case, kind=kind, captured=ordinary.captured))
    # A backend that can run the ordinary launch must be able to run the others.
    limits = ("single_thread_blocks", "in_order", "only_in_order", "needs_exact_filtering")
    return [case for case in cases if all(getattr(ordinary, name) or not getattr(case, name) for name in limits)]
