"""The launches at the edges: at zero, at the identity, at a tie, and on large, tiny and negative numbers.

A kernel has dozens of edges, and a launch with gradients is dear. So one cheap run of the reference first tries every
edge in every thread. Then each thread of a launch is given another edge, of those that it got through without a fault.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from warpmill.checking.launches.edge_values import Edge, edges_of
from warpmill.checking.launches.screening import Screening
from warpmill.reference.case import Case
from warpmill.reference.inputs.candidates import Candidate
from warpmill.reference.inputs.case_builder import case_at_edges
from warpmill.reference.inputs.sampling import Random
from warpmill.reference.language.module import Module, OutOfWorkError
from warpmill.reference.machine.types import NAMED_TYPES, Leaf, UnsupportedError

# The limits of the run that tries the edges.
_MOST_EDGES, _MOST_TILED_EDGES, _MOST_LANES, _MOST_NUMBERS = 96, 12, 3000, 500_000
# More launches are built while their work is within this budget. Each also counts as this much, for what is done
# outside the interpreter. So a short kernel gets all its edges, and a long one the likeliest.
_BUDGET, _THOROUGH_BUDGET, _WORK_OF_A_LAUNCH = 850, 4000, 60


def edge_cases(module: Module, ordinary: Case, base: Candidate, random: Random, thorough: bool) -> Iterator[Case]:
    """Yield the kernel's test cases at its edges. A thorough check has the same ones first, and then more."""
    budget = _THOROUGH_BUDGET if thorough else _BUDGET
    edges = _edges(module, base, random)
    if not edges:
        return
    start = module.work_left
    screening = Screening(module, base, edges)
    for count, plan in enumerate(screening.plans(), 1):
        before = module.work_left
        try:
            candidate, words = screening.candidate(plan, random)
            case = case_at_edges(module, candidate, random, with_gradient=bool(ordinary.expected_grads))
        except OutOfWorkError:
            return
        except UnsupportedError:
            pass
        else:
            yield replace(case, edges=words)
        # The next launch will cost about as much as this one.
        spent, cost = start - module.work_left, before - module.work_left
        if spent + count * _WORK_OF_A_LAUNCH + cost > budget:
            return


def _is_shared(base: Candidate, leaf: Leaf) -> bool:
    """Tell whether most threads read the same cell of an argument, so that its edge is the whole launch's."""
    threads = base.memory.lanes.threads
    if not leaf.rank or threads == 1:
        return True
    cells, readers = base.touches(leaf.path, ("load",))
    counts = Counter(cell for cell, _ in set(zip(cells.tolist(), readers.tolist(), strict=True)))
    return max(counts.values(), default=0) > max(1, threads / 2)


def _edges(module: Module, base: Candidate, random: Random) -> list[tuple[Edge, bool]]:
    """List as many edges as one run can try, each with whether it is the whole launch's."""
    buffers, lanes = base.memory.buffers, base.memory.lanes
    leaves = [
        leaf
        for leaf in module.leaves
        if base.args[leaf.path].size
        and leaf.type.dtype.kind != "b"
        and not (module.uses_geometry and leaf.type == NAMED_TYPES["uint64"])
        and not (leaf.rank and buffers[leaf.path].is_written and "load" not in buffers[leaf.path].log)
    ]
    compared = [t.value for t in lanes.thresholds.values() if isinstance(t.value, float)]
    constants = [n for n in dict.fromkeys([*compared, *map(float, module.constants)]) if 0 < abs(n) < math.inf]
    shared = [leaf for leaf in leaves if _is_shared(base, leaf)]
    own = edges_of([leaf for leaf in leaves if leaf not in shared], base.args, constants, random)
    whole = edges_of(shared, base.args, constants, random)
    numbers = sum(data.size for data in base.args.values())
    most = _MOST_TILED_EDGES if module.uses_tiles else _MOST_EDGES
    most = max(2, min(most, _MOST_LANES // lanes.threads, _MOST_NUMBERS // numbers))
    whole = whole[: max(most // 4, most - len(own))]
    return [*((edge, False) for edge in own[: most - len(whole)]), *((edge, True) for edge in whole)]
