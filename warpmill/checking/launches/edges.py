"""The launches at the edges: at zero, at the identity, at a tie, and on large, tiny and negative numbers.

A kernel has dozens of edges, and a launch with gradients is dear. So one cheap run of the reference first tries every
edge in every thread. Then each thread of a launch is given another edge, of those that it got through without a fault.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from warpmill.checking.launches.edge_values import Edge, edges_of
from warpmill.reference.case import Arrays, Case
from warpmill.reference.inputs.candidates import Batch, Candidate, run_like
from warpmill.reference.inputs.case_builder import case_at_edges
from warpmill.reference.inputs.sampling import Random, signed_fractions
from warpmill.reference.language.module import Module, OutOfWorkError
from warpmill.reference.machine.lanes import DEGENERATE, NOT_FINITE
from warpmill.reference.machine.memory import Memory
from warpmill.reference.machine.types import NAMED_TYPES, Data, Leaf, UnsupportedError, float_limits, is_float

# The limits of the run that tries the edges.
_MOST_EDGES, _MOST_TILED_EDGES, _MOST_LANES, _MOST_NUMBERS = 96, 12, 3000, 500_000
_MOST_NOVELTIES, _MOST_CHOICES = 256, 150
# More launches are built while their work is within this budget. Each also counts as this much, for what is done
# outside the interpreter. So a short kernel gets all its edges, and a long one the likeliest.
_BUDGET, _WORK_OF_A_LAUNCH = 1000, 60
_REPAIRS = 3
_NEIGHBOUR = 1e-5
# For each thread that has an edge, the position of that edge in the list.
Plan = dict[int, int]


def edge_cases(module: Module, ordinary: Case, base: Candidate, random: Random) -> Iterator[Case]:
    """Yield the kernel's test cases at its edges."""
    edges = _edges(module, base, random)
    if not edges:
        return
    start, cost, count = module.work_left, 0.0, 0
    screening = _Screening(module, base, edges)
    for plan in screening.plans():
        before = module.work_left
        if count and start - before + count * _WORK_OF_A_LAUNCH + cost > _BUDGET:
            return
        try:
            candidate, words = screening.candidate(plan, random)
            case = case_at_edges(module, candidate, random, with_gradient=bool(ordinary.expected_grads))
        except OutOfWorkError:
            return
        except UnsupportedError:
            continue
        finally:
            cost, count = before - module.work_left, count + 1
        yield replace(case, edges=words)


def _is_shared(base: Candidate, leaf: Leaf) -> bool:
    """Tell whether most threads read the same cell of an argument, so that its edge is the whole launch's."""
    threads = base.memory.lanes.threads
    if not leaf.rank or threads == 1:
        return True
    cells, readers = base.touches(leaf.path, ("load",))
    return bool(np.bincount(np.unique(cells * threads + readers) // threads, minlength=1).max() > max(1, threads / 2))


def _edges(module: Module, base: Candidate, random: Random) -> list[tuple[Edge, bool]]:
    """List as many edges as one run can try, each with whether it is the whole launch's."""
    buffers, lanes = base.memory.buffers, base.memory.lanes
    leaves = [
        leaf
        for leaf in module.leaves
        if base.args[leaf.path].size
        and leaf.type.dtype.kind != "b"
        and not (module.uses_geometry and leaf.type == NAMED_TYPES["uint64"])
        and not (leaf.rank and buffers[leaf.path].written.any() and "load" not in buffers[leaf.path].log)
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


def _faulty(module: Module, memory: Memory) -> Data:
    """Mark, by trial and thread, those with a fault.

    An overflow on the way is none if the results are finite, and equal eigenvalues or rotations are none: these are
    edges at which gradients go wrong.
    """
    lanes = memory.lanes
    allowed = () if module.uses_tiles else (NOT_FINITE, DEGENERATE)
    faulty = np.any([~lanes.everyone, *(hit for cause, hit in lanes.faults.items() if cause not in allowed)], axis=0)
    if NOT_FINITE in lanes.faults:
        for buffer in (buffer for buffer in memory.buffers.values() if buffer.type.is_float and buffer.written.any()):
            spoiled = buffer.written & ~np.isfinite(buffer.cells).reshape(len(buffer.cells), -1).all(axis=1)
            faulty |= lanes.faults[NOT_FINITE] & spoiled.reshape(lanes.trials, -1).any(axis=1)[lanes.trial]
    return np.asarray(faulty.reshape(lanes.trials, -1))


def _with_neighbours(data: Data, random: Random) -> Data:
    """Make three trials of an argument: itself and, if it has floats, two that lie just off it on opposite sides."""
    if not is_float(data.dtype):
        return np.stack([data] * 3)
    step = max(_NEIGHBOUR, 2 * float_limits(data.dtype).eps) * signed_fractions(random, data.shape, 2.0)
    return np.stack([data, data + step, data - step]).astype(data.dtype)


class _Screening:
    """One run with a trial for each edge, and the launches that are planned from it. Arrays are by edge and thread."""

    def __init__(self, module: Module, base: Candidate, edges: Sequence[tuple[Edge, bool]]) -> None:
        self._module, self._base = module, base
        self._edges = [edge for edge, _ in edges]
        self._is_whole = np.array([is_whole for _, is_whole in edges])
        trials = [base.args | edge.values for edge in self._edges]
        args = {path: np.stack([trial[path] for trial in trials]) for path in base.args}
        memory = self._memory = run_like(module, base.launch, args)
        lanes, shape = memory.lanes, (len(edges), -1)
        self._loads = {path: buffer.accesses(("load",)) for path, buffer in memory.buffers.items()}
        self._usable = ~_faulty(module, memory)
        self._usable[self._is_whole] &= self._usable[self._is_whole].all(axis=1, keepdims=True)
        self._usable[~self._is_whole] &= self._reads_its_edge()[~self._is_whole]
        # What the ordinary launch never met: a goal, a tie, an overflow. A tie that every trial has comes from no edge.
        old = base.memory.lanes.reached
        goals = [hit for goal, hit in lanes.reached.items() if goal not in old or not old[goal].any()]
        ties = [hit for hit in lanes.ties if not lanes.by_trial(hit).all()]
        special = [*(lanes.faults[cause] for cause in (NOT_FINITE, DEGENERATE) if cause in lanes.faults), *ties]
        novelties = [*special, *goals]
        self._novelties = np.array([~lanes.everyone, *novelties[:_MOST_NOVELTIES]], np.float32)
        self._depth = np.mean(list(lanes.reached.values()), axis=0).reshape(shape)
        is_special = np.any([~lanes.everyone, *special], axis=0).reshape(shape)
        is_special[self._is_whole] = is_special[self._is_whole].any(axis=1, keepdims=True)
        self._usable &= is_special | ~np.array([[edge.only_if_special] for edge in self._edges])

    def _reads_its_edge(self) -> Data:
        lanes = self._memory.lanes
        reads = np.zeros((lanes.trials, lanes.threads), bool)
        for path, (_, readers) in self._loads.items():
            has_it = np.array([path in edge.values for edge in self._edges])
            reads.flat[readers[has_it[lanes.trial[readers]]]] = True
        return reads

    def plans(self) -> Iterator[Plan]:
        """Yield a plan for each launch, the most promising first, until every edge that can be used has been."""
        # Each novelty is to be met by two edges, since one may also be a kink, which hides its thread's gradients.
        wanted, uses = np.full(len(self._novelties), 2), np.where(self._usable.any(axis=1), 0, -1)
        while (uses == 0).any():
            for is_whole in (False, True):
                if ((uses == 0) & (self._is_whole == is_whole)).any():
                    yield self._plan(is_whole, wanted, uses)

    def _plan(self, is_whole: bool, wanted: Data, uses: Data) -> Plan:
        """Choose edges for one launch, and count them in `wanted` and `uses`."""
        plan, threads = Plan(), self._memory.lanes.threads
        free = self._usable & (self._is_whole == is_whole)[:, None]
        taken = set[tuple[str, int]]()
        for _ in range(_MOST_CHOICES):
            if not free.any():
                break
            # Every other choice follows the list's order alone, so that novelties cannot crowd out the plain edges.
            gain = (len(plan) % 2 == 0) * ((wanted > 0) @ self._novelties).reshape(free.shape)
            rank = (1e6 * uses + np.arange(len(uses)))[:, None] - 1e3 * np.minimum(gain, 5) - self._depth
            edge, thread = divmod(int(np.where(free, rank, np.inf).argmin()), threads)
            # Threads may share cells, and one's edge must not undo another's.
            paths = () if is_whole else self._edges[edge].values
            cells = {(path, cell) for path in paths for cell in self._cells_read(path, edge, thread).tolist()}
            if cells & taken:
                free[edge, thread] = False
                continue
            taken |= cells
            chosen = range(threads) if is_whole else [thread]
            plan |= dict.fromkeys(chosen, edge)
            free[:, chosen] = False
            wanted -= self._novelties[:, [edge * threads + each for each in chosen]].any(axis=1)
            # An edge may be listed several times with other values, of which one is enough.
            uses[[other.words == self._edges[edge].words for other in self._edges] & (uses >= 0)] += 1
        return plan

    def _cells_read(self, path: str, edge: int, thread: int) -> Data:
        lanes, (rows, readers) = self._memory.lanes, self._loads[path]
        return np.asarray(
            rows[readers == edge * lanes.threads + thread] % (len(self._memory.buffers[path].cells) // lanes.trials)
        )

    def _composed(self, plan: Plan) -> tuple[Arrays, dict[str, Data]]:
        """Return the arguments of a plan and, for each array, the edge that each of its cells is at, or -1."""
        args, at_edge = dict(self._base.args), dict[str, Data]()
        for thread, edge in plan.items():
            if self._is_whole[edge]:
                return args | self._edges[edge].values, {}
            for path, values in self._edges[edge].values.items():
                shape, cells = (-1, *self._memory.buffers[path].type.shape), self._cells_read(path, edge, thread)
                args[path] = args[path].copy()
                args[path].reshape(shape)[cells] = values.reshape(shape)[cells]
                at_edge.setdefault(path, np.full(len(values.reshape(shape)), -1))[cells] = edge
        return args, at_edge

    def candidate(self, plan: Plan, random: Random) -> tuple[Candidate, tuple[tuple[str, ...], ...]]:
        """Run a plan, and return it as a candidate, with the words for the edges that each thread meets.

        Threads that share cells meet each other's edges, so the edges that then cause a fault are taken out again.
        """
        for _ in range(_REPAIRS):
            args, at_edge = self._composed(plan)
            trials = {path: _with_neighbours(data, random) for path, data in args.items()}
            candidate = Candidate(
                Batch(self._module, run_like(self._module, self._base.launch, trials), trials), 0, self._base.launch
            )
            memory = candidate.memory
            met = [set() if at_edge else set(plan.values()) for _ in range(memory.lanes.threads)]
            for path, edges in at_edge.items():
                cells, readers = candidate.touches(path, ("load",))
                for thread, edge in set(zip(readers.tolist(), edges[cells].tolist(), strict=True)):
                    met[thread] |= {edge} - {-1}
            faulty = np.flatnonzero(_faulty(self._module, memory)[0])
            if not len(faulty):
                words = tuple(tuple(self._edges[edge].words for edge in sorted(edges)) for edges in met)
                return candidate, words
            spoiled = set().union(*(met[thread] for thread in faulty))
            plan = {thread: edge for thread, edge in plan.items() if edge not in spoiled}
            if not plan:
                break
        raise UnsupportedError("its edges cannot share a launch")
