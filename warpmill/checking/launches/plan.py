"""Builds all the launches of a check from its ordinary one. Rows, standalone code and answers face the same ones."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from warpmill.checking.launches.branches import branch_cases, guard_cases
from warpmill.checking.launches.edges import edge_cases
from warpmill.checking.launches.in_use import with_gradients_in_use
from warpmill.checking.launches.layout import in_other_layouts, with_unequal_lengths, without_optional_arrays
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
_LIMITS = ("single_thread_blocks", "in_order", "only_in_order", "needs_exact_filtering")


def _gradients_in_use(ordinary: Case, base: Candidate, random: Random) -> Iterator[Case]:
    if ordinary.expected_grads:
        yield with_gradients_in_use(ordinary, base, random)


def _layouts(module: Module, ordinary: Case, base: Candidate, random: Random) -> Iterator[Case]:
    yield from in_other_layouts(module, ordinary, base, random)
    yield from without_optional_arrays(module, ordinary, base, random)


def other_cases(
    module: Module, ordinary: Case, random: Random, thorough: bool = False, edge_gradients: bool = True
) -> list[Case]:
    """Build the test cases that a kernel faces besides its ordinary one. A kind that does not suit it is left out.

    Without `edge_gradients` the edges are the same ones, and then more, since each costs less.
    """
    if not ordinary.expected:
        return []
    module.work_left = _WORK_FOR_A_KIND
    try:
        base = candidate_of(module, ordinary)
    except UnsupportedError:
        return []
    cases = _usable(module, ordinary, GRADIENTS_IN_USE, _gradients_in_use(ordinary, base, random))
    cases += _usable(module, ordinary, LAYOUT, _layouts(module, ordinary, base, random))
    plain = ordinary if edge_gradients else replace(ordinary, expected_grads={})
    cases += _usable(module, ordinary, EDGES, edge_cases(module, plain, base, random, thorough))
    return cases + _usable(module, ordinary, EDGES, branch_cases(module, base, [plain, *cases], random, thorough))


def cases_for_answers(module: Module, cases: Sequence[Case], random: Random) -> list[Case]:
    """Build test cases for mistakes that only a model makes. `cases` are a check's, with the ordinary one first."""
    ordinary, module.work_left = cases[0], _WORK_FOR_A_KIND
    if not ordinary.expected:
        return []
    base = candidate_of(module, ordinary)
    found = _usable(module, ordinary, LAYOUT, with_unequal_lengths(module, ordinary, base, random))
    return found + _usable(module, ordinary, EDGES, guard_cases(module, base, cases, random))


def _usable(module: Module, ordinary: Case, kind: str, building: Iterator[Case]) -> list[Case]:
    """Build the cases of one kind, until the reference gives up."""
    cases, module.work_left = list[Case](), _WORK_FOR_A_KIND
    with np.errstate(all="ignore"), suppress(UnsupportedError):
        for case in building:
            # A backend that can run the ordinary launch must be able to run the others.
            if all(getattr(ordinary, name) or not getattr(case, name) for name in _LIMITS):
                cases.append(replace(case, kind=kind, captured=ordinary.captured))
    return cases
