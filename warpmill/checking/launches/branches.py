"""The launches that reach what all the others have missed: a side of a condition, or a guard against zero."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from warpmill.checking.coverage import missed_by
from warpmill.checking.launches.screening import candidate_at_edges
from warpmill.checking.launches.steering import Aim, Steering
from warpmill.reference.case import Case
from warpmill.reference.inputs.candidates import Candidate
from warpmill.reference.inputs.case_builder import case_at_edges
from warpmill.reference.inputs.sampling import Random
from warpmill.reference.language.module import Module, OutOfWorkError
from warpmill.reference.machine.gaps import LARGEST_GUARD
from warpmill.reference.machine.types import UnsupportedError

# No more is aimed at once this much work is spent, in the units of `Module.work_left`.
_BUDGET, _THOROUGH_BUDGET = 1000, 8000


def branch_cases(
    module: Module, base: Candidate, cases: Sequence[Case], random: Random, thorough: bool
) -> Iterator[Case]:
    """Yield test cases that take the branches which `cases` leave out. The first of those is the ordinary one."""
    found = list(cases)
    if not any(missed := missed_by(found)):
        return
    for case in _steered(module, base, cases, random, _THOROUGH_BUDGET if thorough else _BUDGET, guards=False):
        # The other outcome of one comparison need not change the whole condition's.
        if missed_by([*found, case]) != missed:
            found.append(case)
            yield case
        if not any(missed := missed_by(found)):
            return


def guard_cases(module: Module, base: Candidate, cases: Sequence[Case], random: Random) -> Iterator[Case]:
    """Yield test cases in which a small constant, as in `max(n, 1e-6)` or `n + 1e-8`, matters for the first time."""
    if any(isinstance(number, float) and abs(number) <= LARGEST_GUARD for number in module.constants):
        yield from _steered(module, base, cases, random, _BUDGET, guards=True)


def _steered(
    module: Module, base: Candidate, cases: Sequence[Case], random: Random, budget: float, guards: bool
) -> Iterator[Case]:
    if module.uses_tiles:
        return
    start, tried = module.work_left, set[Aim]()
    alike = [case.args for case in cases[1:] if all(data.shape == base.args[n].shape for n, data in case.args.items())]
    steering = Steering(module, base, alike, random)
    while start - module.work_left < budget:
        aim = next((aim for aim in steering.aims(guards) if aim not in tried), None)
        if aim is None:
            return
        tried.add(aim)
        try:
            if (args := steering.inputs_for(aim)) is None:
                continue
            candidate = candidate_at_edges(module, base, args, random)
            case = case_at_edges(module, candidate, random, with_gradient=bool(cases[0].expected_grads))
        except OutOfWorkError:
            return
        except UnsupportedError:
            continue
        yield replace(case, where=_words(aim, guards))
        steering.learn(args)


def _words(aim: Aim, is_guard: bool) -> str:
    line = aim.site.lineno
    if is_guard:
        return f"the small constant in line {line} matters"
    return f"a condition in line {line} is {str(aim.outcome).lower()}"
