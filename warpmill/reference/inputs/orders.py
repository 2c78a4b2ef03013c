"""Where Warp leaves an order open, the results must not depend on it but for the slots that they land in."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from warpmill.reference.case import Arrays, Case
from warpmill.reference.compare import forward_mismatch
from warpmill.reference.inputs.candidates import repeated
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module
from warpmill.reference.machine.counters import Turns
from warpmill.reference.machine.lanes import Lanes, Mode
from warpmill.reference.machine.memory import Memory
from warpmill.reference.machine.types import UnsupportedError

_OTHER_SCHEDULES = (1, 2, 3)
_THREAD_ORDERS = 12
# What a thread adds to one counter may depend on the slot that it took from another.
_MAX_RUNS = 4
_DEPENDS = "results that depend on the order of threads, or of a query's answers"


def _one_after_another(module: Module, case: Case) -> Memory:
    """In the CPU's order, in reverse, and in some at random."""
    threads, random = math.prod(case.dim), np.random.RandomState(0)
    shuffled = (random.permutation(threads) for _ in range(_THREAD_ORDERS - 2))
    turns = Turns(of_lane=np.concatenate((np.arange(threads), np.arange(threads)[::-1], *shuffled)), threads=threads)
    for _ in range(_MAX_RUNS):
        memory = run(module, case.dim, repeated(case.args, _THREAD_ORDERS), Mode(turns=turns))
        if not turns.repeat():
            return memory
    raise UnsupportedError(_DEPENDS)


def _outcomes(module: Module, case: Case, seen: Lanes) -> Iterator[Arrays]:
    schedules = _OTHER_SCHEDULES if seen.took_an_order else ()
    runs = [run(module, case.dim, repeated(case.args, 1), Mode(schedule=schedule)) for schedule in schedules]
    for memory in [*runs, _one_after_another(module, case)] if seen.took_a_slot else runs:
        if memory.lanes.faults:
            raise UnsupportedError(f"in another order of its threads it meets {next(iter(memory.lanes.faults))}")
        for trial in range(memory.lanes.trials):
            yield {path: buffer.data[trial].astype(case.args[path].dtype) for path, buffer in memory.buffers.items()}


def in_any_order(module: Module, case: Case, seen: Lanes) -> Case:
    """With the arrays that are to be compared up to order. `seen` is from a run on the case's arguments."""
    outcomes = list(_outcomes(module, case, seen))

    def holds(paths: list[str], unordered: bool) -> bool:
        tried = replace(case, unordered=(tuple(paths),) if unordered else ())
        return not any(forward_mismatch(tried, {path: arrays[path] for path in paths}) for arrays in outcomes)

    groups: list[list[str]] = []
    for path in outcomes[0] if outcomes else ():
        if holds([path], unordered=False):
            continue
        if path not in case.expected or not holds([path], unordered=True):
            raise UnsupportedError(_DEPENDS)
        # Arrays that share their slots are held to one order.
        partner = next((group for group in groups if holds([*group, path], unordered=True)), None)
        if partner is None:
            groups.append([path])
        else:
            partner.append(path)
    note = case.note or ("its results land in slots that vary" if groups and module.has_backward else None)
    return replace(case, unordered=tuple(map(tuple, groups)), note=note)
