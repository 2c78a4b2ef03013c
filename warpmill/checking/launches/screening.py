"""Tries every edge in every thread, and plans launches from what that shows.

A novelty is something that the ordinary launch never met: a goal of coverage, a tie, or an overflow. Edges that bring
one are preferred.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from warpmill.checking.launches.edge_values import Edge
from warpmill.reference.case import Arrays
from warpmill.reference.inputs.candidates import Batch, Candidate, repeated, run_like
from warpmill.reference.inputs.sampling import Random, signed_fractions
from warpmill.reference.language.module import Module
from warpmill.reference.machine.lanes import DEGENERATE, MAX_ITERATIONS, NOT_FINITE, Lanes, Mode
from warpmill.reference.machine.memory import Buffer, Memory
from warpmill.reference.machine.per_lane import any_of
from warpmill.reference.machine.types import Data, UnsupportedError, float_limits, is_float

_MOST_NOVELTIES, _MOST_CHOICES, _REPAIRS = 256, 150, 3
# How far from an edge its neighbours lie.
_NEIGHBOUR = 1e-5
# The weights by which an edge is ranked. Its place in the list counts 1, and the depth that a thread reaches less.
_EARLIER_USE, _NOVELTY, _MOST_NOVELTIES_COUNTED = 1e6, 1e3, 5
# For each thread that has an edge, the position of that edge in the list.
Plan = dict[int, int]


def faulty_threads(module: Module, memory: Memory, base: Candidate) -> Data:
    """Mark, by trial and thread, those with a fault.

    An overflow on the way is none if the results are finite, and equal eigenvalues or rotations are none: these are
    edges at which gradients go wrong. An index that an edge makes negative is one. Warp would count it from the end,
    but no caller means that, and a kernel that takes plain pointers need not.
    """
    lanes = memory.lanes
    faulty = lanes.faulty(but=() if module.uses_tiles else (NOT_FINITE, DEGENERATE))
    if not any_of(base.own(base.memory.lanes.wrapped)):
        faulty = faulty | lanes.wrapped
    if NOT_FINITE in lanes.faults:
        for buffer in (buffer for buffer in memory.buffers.values() if buffer.type.is_float and buffer.is_written):
            spoiled = buffer.written & ~np.isfinite(buffer.cells).reshape(len(buffer.cells), -1).all(axis=1)
            faulty = faulty | (lanes.faults[NOT_FINITE] & spoiled.reshape(lanes.trials, -1).any(axis=1)[lanes.trial])
    return np.asarray(faulty.reshape(lanes.trials, -1))


def _with_neighbours(data: Data, random: Random) -> Data:
    """Make three trials of an argument: itself and, if it has floats, two that lie just off it on opposite sides."""
    if not is_float(data.dtype):
        return data[None].repeat(3, axis=0)
    step = max(_NEIGHBOUR, 2 * float_limits(data.dtype).eps) * signed_fractions(random, data.shape, 2.0)
    return np.array([data, data + step, data - step], data.dtype)


def mode_at_edges(base: Candidate) -> Mode:
    # A large number may be a loop's count, and one long loop would hold up every trial.
    return Mode(longest_loop=min(2 * base.memory.lanes.most_iterations + 8, MAX_ITERATIONS))


def candidate_at_edges(module: Module, base: Candidate, args: Arrays, random: Random) -> Candidate:
    """Run these inputs beside their neighbours, as `case_at_edges` needs them."""
    trials = {path: _with_neighbours(data, random) for path, data in args.items()}
    memory = run_like(module, base.launch, trials, mode_at_edges(base))
    return Candidate(Batch(module, memory, trials, scored=False), 0, base.launch)


class _Loads(NamedTuple):
    """The cells of an array that were loaded, sorted by lane, and where each lane's start."""

    cells: Data
    starts: Data

    @classmethod
    def of(cls, buffer: Buffer, lanes: Lanes) -> "_Loads":
        rows, readers = buffer.accesses(("load",))
        counts = np.bincount(readers + 1, minlength=len(lanes.active) + 1)
        return cls(rows[readers.argsort(kind="stable")] % max(1, math.prod(buffer.shape)), counts.cumsum())


class Screening:
    """One run with a trial for each edge, and the launches that are planned from it. Arrays are by edge and thread."""

    def __init__(self, module: Module, base: Candidate, edges: Sequence[tuple[Edge, bool]]) -> None:
        """Each edge comes with whether it is the whole launch's, and not one thread's."""
        self._module, self._base = module, base
        self._edges = [edge for edge, _ in edges]
        self._is_whole = np.array([is_whole for _, is_whole in edges])
        # An edge may be listed several times with other values. One use is enough, so those share a number.
        numbers = {edge.words: number for number, edge in enumerate(self._edges)}
        self._kinds = np.array([numbers[edge.words] for edge in self._edges])
        args = repeated(base.args, len(edges))
        for trial, edge in enumerate(self._edges):
            for path, values in edge.values.items():
                args[path][trial] = values
        memory = self._memory = run_like(module, base.launch, args, mode_at_edges(base))
        lanes, shape = memory.lanes, (len(edges), -1)
        self._loads = {path: _Loads.of(buffer, lanes) for path, buffer in memory.buffers.items()}
        self._usable = ~faulty_threads(module, memory, base)
        self._usable[self._is_whole] &= self._usable[self._is_whole].all(axis=1, keepdims=True)
        self._usable[~self._is_whole] &= self._reads_its_edge()[~self._is_whole]
        # A tie that every trial has comes from no edge.
        ties = [hit for hit in lanes.ties if not lanes.by_trial(hit).all()]
        special = [*(lanes.faults[cause] for cause in (NOT_FINITE, DEGENERATE) if cause in lanes.faults), *ties]
        is_special = np.any([lanes.nobody, *special], axis=0).reshape(shape)
        is_special[self._is_whole] = is_special[self._is_whole].any(axis=1, keepdims=True)
        self._usable &= is_special | ~np.array([[edge.only_if_special] for edge in self._edges])

        new_goals = [hit for goal, hit in lanes.reached.items() if not base.reaches(goal)]
        # By novelty and lane. The first row is empty, so that there is one.
        self._novelties = np.array([lanes.nobody, *[*special, *new_goals][:_MOST_NOVELTIES]], np.float32)
        # The share of all goals that each thread reaches.
        self._depth = np.mean(list(lanes.reached.values()), axis=0).reshape(shape)

    def _reads_its_edge(self) -> Data:
        lanes = self._memory.lanes
        reads = np.zeros((lanes.trials, lanes.threads), bool)
        for path, (_, starts) in self._loads.items():
            has_it = np.array([[path in edge.values] for edge in self._edges])
            reads |= has_it & (starts[1:] > starts[:-1]).reshape(reads.shape)
        return reads

    def plans(self) -> Iterator[Plan]:
        """Yield a plan for each launch, the most promising first, until every edge that can be used has been."""
        # Each novelty is to be met by two edges, since one may also be a kink, which hides its thread's gradients.
        wanted = np.full(len(self._novelties), 2)
        # How often each edge has been used, or -1 if it cannot be.
        uses = np.where(self._usable.any(axis=1), 0, -1)
        while (uses == 0).any():
            for is_whole in (False, True):
                if ((uses == 0) & (self._is_whole == is_whole)).any():
                    yield self._plan(is_whole, wanted, uses)

    def _plan(self, is_whole: bool, wanted: Data, uses: Data) -> Plan:
        """Choose edges for one launch, and count them in `wanted` and `uses`."""
        plan, threads = Plan(), self._memory.lanes.threads
        free = self._usable & (self._is_whole == is_whole)[:, None]
        taken = set[tuple[str, int]]()
        rank = None
        for _ in range(_MOST_CHOICES):
            if not any_of(free):
                break
            if rank is None:
                rank = (_EARLIER_USE * uses + np.arange(len(uses)))[:, None] - self._depth
                # Every other choice follows the list's order alone, so that novelties cannot crowd out the plain edges.
                if len(plan) % 2 == 0:
                    gain = ((wanted > 0) @ self._novelties).reshape(free.shape)
                    rank -= _NOVELTY * np.minimum(gain, _MOST_NOVELTIES_COUNTED)
            edge, thread = divmod(int(np.where(free, rank, np.inf).argmin()), threads)
            # Threads may share cells, and one's edge must not undo another's.
            paths = () if is_whole else self._edges[edge].values
            cells = {(path, cell) for path in paths for cell in self._cells_read(path, edge, thread).tolist()}
            if cells & taken:
                free[edge, thread] = False
                continue
            taken, rank = taken | cells, None
            chosen = slice(0, threads) if is_whole else slice(thread, thread + 1)
            plan |= dict.fromkeys(range(threads)[chosen], edge)
            free[:, chosen] = False
            wanted -= self._novelties.reshape(-1, *free.shape)[:, edge, chosen].any(axis=1)
            uses += (self._kinds == self._kinds[edge]) & (uses >= 0)
        return plan

    def _cells_read(self, path: str, edge: int, thread: int) -> Data:
        (cells, starts), lane = self._loads[path], edge * self._memory.lanes.threads + thread
        return cells[starts[lane] : starts[lane + 1]]

    def _composed(self, plan: Plan) -> tuple[Arrays, dict[str, Data]]:
        """Return the arguments of a plan and, for each array, the edge that each of its cells is at, or -1."""
        args, at_edge = dict(self._base.args), dict[str, Data]()
        for thread, edge in plan.items():
            if self._is_whole[edge]:
                return args | self._edges[edge].values, {}
            for path, values in self._edges[edge].values.items():
                shape, cells = (-1, *self._memory.buffers[path].type.shape), self._cells_read(path, edge, thread)
                if path not in at_edge:
                    args[path], at_edge[path] = args[path].copy(), np.full(len(values.reshape(shape)), -1)
                args[path].reshape(shape)[cells] = values.reshape(shape)[cells]
                at_edge[path][cells] = edge
        return args, at_edge

    def candidate(self, plan: Plan, random: Random) -> tuple[Candidate, tuple[tuple[str, ...], ...]]:
        """Run a plan, and return it as a candidate, with the words for the edges that each thread meets.

        Threads that share cells meet each other's edges, so the edges that then cause a fault are taken out again.
        """
        for _ in range(_REPAIRS):
            args, at_edge = self._composed(plan)
            candidate = candidate_at_edges(self._module, self._base, args, random)
            memory = candidate.memory
            met = [set() if at_edge else set(plan.values()) for _ in range(memory.lanes.threads)]
            for path, edges in at_edge.items():
                cells, readers = candidate.touches(path, ("load",))
                for thread, edge in set(zip(readers.tolist(), edges[cells].tolist(), strict=True)):
                    if edge >= 0:
                        met[thread].add(edge)
            faulty = np.flatnonzero(faulty_threads(self._module, memory, self._base)[0])
            if not len(faulty):
                words = tuple(tuple(self._edges[edge].words for edge in sorted(edges)) for edges in met)
                return candidate, words
            spoiled = set().union(*(met[thread] for thread in faulty))
            plan = {thread: edge for thread, edge in plan.items() if edge not in spoiled}
            if not plan:
                break
        raise UnsupportedError("its edges cannot share a launch")
