"""Find out how a test case's results depend on the undefined order of threads, and of a query's answers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from warpmill.reference.case import Arrays, Case
from warpmill.reference.compare import forward_mismatch
from warpmill.reference.inputs.candidates import Candidate, candidate_of, repeated, run_in_turns, run_like
from warpmill.reference.language.module import Module
from warpmill.reference.machine.lanes import Lanes, Mode
from warpmill.reference.machine.memory import Memory
from warpmill.reference.machine.types import UnsupportedError

_OTHER_SCHEDULES = (1, 2, 3)
_THREAD_ORDERS = 12


def in_order_if_it_matters(module: Module, candidate: Candidate) -> Candidate:
    """Run a candidate that takes slots from an atomic counter again, with its threads in the CPU's order."""
    if candidate.memory.lanes.read_a_counter and not candidate.launch.in_order and not module.uses_tiles:
        return candidate_of(module, replace(candidate.launch, in_order=True))
    return candidate


def _results(case: Case, runs: Sequence[Memory]) -> Iterator[Arrays]:
    for memory in runs:
        if memory.lanes.faults:
            raise UnsupportedError(f"in another order of its threads it meets {next(iter(memory.lanes.faults))}")
        for trial in range(memory.lanes.trials):
            yield {path: buffer.data[trial].astype(case.args[path].dtype) for path, buffer in memory.buffers.items()}


def _run_in_other_orders(module: Module, case: Case) -> Memory:
    """Run the threads one after another: in the CPU's order, in reverse, and in some random orders."""
    threads, random = math.prod(case.dim), np.random.RandomState(0)
    shuffled = (random.permutation(threads) for _ in range(_THREAD_ORDERS - 2))
    turns = np.concatenate((np.arange(threads), np.arange(threads)[::-1], *shuffled))
    return run_in_turns(module, case, repeated(case.args, _THREAD_ORDERS), Mode(), turns)


def _unordered(case: Case, runs: Sequence[Memory]) -> tuple[tuple[str, ...], ...]:
    """Return the groups of arrays whose rows these runs give in another order. Raise if they differ in other ways."""
    results = list(_results(case, runs))

    def holds(paths: list[str], unordered: bool) -> bool:
        tried = replace(case, unordered=(tuple(paths),) if unordered else ())
        return not any(forward_mismatch(tried, {path: arrays[path] for path in paths}) for arrays in results)

    groups: list[list[str]] = []
    for path in results[0] if results else ():
        if holds([path], unordered=False):
            continue
        if path not in case.expected or not holds([path], unordered=True):
            raise UnsupportedError("results that depend on the order of threads, or of a query's answers")
        # Arrays that are indexed by the same slots must keep one common order.
        partner = next((group for group in groups if holds([*group, path], unordered=True)), None)
        if partner is None:
            groups.append([path])
        else:
            partner.append(path)
    return tuple(map(tuple, groups))


def with_orders(module: Module, case: Case, seen: Lanes) -> Case:
    """Return the case with what its results depend on. `seen` comes from a run on its arguments.

    Arrays in which only the order of the rows varies are listed in `unordered`. Results that depend on the order of the
    threads in any other way hold `only_in_order`. Raise UnsupportedError if they so depend on a query's order.
    """
    schedules = _OTHER_SCHEDULES if seen.depends_on_order else ()
    runs = [run_like(module, case, repeated(case.args, 1), Mode(schedule=schedule)) for schedule in schedules]
    case = replace(case, unordered=_unordered(case, runs))
    if module.has_backward and (case.unordered or (seen.read_a_counter and not case.in_order)):
        case = replace(case, note=case.note or "its results land in slots that vary")
    try:
        if seen.read_a_counter:
            return replace(case, unordered=_unordered(case, [*runs, _run_in_other_orders(module, case)]))
    except UnsupportedError:
        if not case.in_order:
            raise
        return replace(case, only_in_order=True)
    return case
