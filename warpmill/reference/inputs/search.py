"""Search for inputs that cause no fault and cover as much of the kernel as possible.

Each round runs a batch of trials, and mutates the best one to make the next batch.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from warpmill.reference.inputs.candidates import Batch, Candidate
from warpmill.reference.inputs.sampling import Random, Space, sample
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module, OutOfWorkError
from warpmill.reference.machine.lanes import Threshold, spread
from warpmill.reference.machine.types import Data, Leaf, UnsupportedError

# Launch shapes by rank. They are small, and never square, so that swapped indices are detected.
_DIMS = {0: (1,), 1: (12,), 2: (5, 4), 3: (3, 3, 2), 4: (2, 2, 3, 2)}
_TILED_DIMS = {0: (1,), 1: (3,), 2: (2, 1), 3: (2, 1, 1), 4: (2, 1, 1, 1)}
# The fallback for a kernel whose inputs have so many constraints that none are found for more threads.
_NARROW_DIMS = {1: (3,), 2: (2, 2), 3: (2, 2, 2)}
_LEAST_EXTENT, _LONG_AXIS = 4, 32
MAX_THREADS = 1100
MAX_CELLS = 4096
_TRIALS, _MAX_LANES = 40, 6000
_ROUNDS, _MAX_GROWTHS, _KEPT = 20, 10, 4
# Rounds without progress after which the search ends, with and without statements that it has yet to reach.
_PATIENCE, _PATIENCE_WHEN_COVERED = 8, 2
# The share of the work limit that the search may use. The rest is kept for results and gradients.
_SHARE_OF_WORK = 0.6
# The share that it may use once it has found usable inputs.
_SHARE_FOR_IMPROVING = 0.12


class _Search:
    def __init__(self, module: Module, random: Random) -> None:
        self._module, self._random, self._work = module, random, module.work_left
        self.found: list[Candidate] = []
        self.causes = Counter[str]()
        self._thresholds: dict[object, Threshold] = {}

    @property
    def one_sided(self) -> list[Threshold]:
        """The comparisons that have so far been only true or only false."""
        return [t for t in self._thresholds.values() if len(t.sides_seen) == 1 and math.isfinite(t.value)]

    @property
    def has_result(self) -> bool:
        return bool(self.found and self.found[0].batch.changes_an_array[self.found[0].trial])

    def _can_afford(self, work: float) -> bool:
        share = _SHARE_FOR_IMPROVING if self.has_result else _SHARE_OF_WORK
        return self._work - self._module.work_left + work < share * self._work

    def at(self, dim: tuple[int, ...], extent: int, length: int = 0) -> None:
        """Search at one launch shape. Axes start at `length` or `extent` if that is affordable, and grow as needed."""
        module, length = self._module, length or extent
        lengths = {
            leaf.array: (leaf.rank, length if length**leaf.rank <= MAX_CELLS / 4 else _LEAST_EXTENT)
            for leaf in module.leaves
            if leaf.rank
        }
        shapes = {path: (side,) * rank for path, (rank, side) in lengths.items()}
        space = Space(leaves=module.leaves, shapes=shapes, extent=extent, handles=module.uses_geometry)
        parent: Candidate | None = None
        rounds = growths = stalls = 0
        needed = 0.0
        while rounds < _ROUNDS and self._can_afford(needed):
            before = module.work_left
            batch = self._run_batch(dim, space, parent)
            # The next round starts only if the work left would pay for one like this.
            needed = before - module.work_left
            best, grown = self._most_promising(batch, may_grow=growths < _MAX_GROWTHS)
            improved = parent is None or best.fitness >= parent.fitness + 1
            if grown and (parent is None or improved or parent.overran):
                space, parent, growths = replace(space, shapes=grown), best, growths + 1
                continue
            if not grown and (parent is None or parent.overran or best.fitness >= parent.fitness):
                parent = best
            rounds, stalls = rounds + 1, 0 if improved else stalls + 1
            if self.found and self.found[0].is_complete:
                return
            covered = self.has_result and not self.found[0].unreached and not self._far_thresholds()
            if stalls >= (_PATIENCE_WHEN_COVERED if covered else _PATIENCE):
                return
            space = self._with_thresholds(space)

    def _run_batch(self, dim: tuple[int, ...], space: Space, parent: Candidate | None) -> Batch:
        args = sample(self._random, space, max(4, min(_TRIALS, _MAX_LANES // math.prod(dim))))
        if parent is not None:
            args = _mutate(self._random, space.leaves, parent, args)
        batch = Batch(self._module, run(self._module, dim, args), args)
        lanes = batch.memory.lanes
        self.causes = Counter({cause: int(lanes.by_trial(hit).sum()) for cause, hit in lanes.faults.items()})
        for site, threshold in lanes.thresholds.items():
            known = self._thresholds.setdefault(site, threshold)
            known.sides_seen |= threshold.sides_seen
            known.on_thread &= threshold.on_thread
        valid = np.flatnonzero(batch.is_valid)
        # The first trial of a mutated batch repeats its parent.
        valid = valid[valid > 0] if parent is not None and parent in self.found else valid
        new = [Candidate(batch, int(trial)) for trial in sorted(valid, key=lambda n: -batch.score[n])[: _KEPT - 1]]
        self.found = sorted(self.found + new, key=lambda candidate: -candidate.score)[:_KEPT]
        return batch

    def _most_promising(self, batch: Batch, may_grow: bool) -> tuple[Candidate, dict[str, tuple[int, ...]] | None]:
        """Choose the next parent. If it overran some arrays, also return the shapes that they need."""
        trials = [Candidate(batch, trial) for trial in np.argsort(-batch.fitness, kind="stable").tolist()]
        for candidate in trials:
            if not candidate.overran:
                return candidate, None
            if may_grow and (grown := _grown(candidate)):
                return candidate, grown
        return trials[0], None

    def _far_thresholds(self) -> list[float]:
        """Return the thresholds that ordinary inputs are unlikely to cross."""
        return [t.value for t in self.one_sided if not t.on_thread and (t.equality or not 0.1 < abs(t.value) < 2)]

    def _with_thresholds(self, space: Space) -> Space:
        """Aim the next batch's inputs at the thresholds that have not been crossed."""
        unmet = [t for t in self.one_sided if not t.on_thread]
        best, constants = self.found[0] if self.found else None, self._module.constants
        explore = best is None or bool(best.unreached) or not best.batch.clearly_changes_an_array[best.trial]
        limits = [n for n in constants if not 0.05 < abs(n) <= (space.extent if isinstance(n, int) else 3)]
        if not (explore or limits or self._far_thresholds()):
            return replace(space, thresholds=(), explore=False)
        others = constants if explore else limits
        # Comparisons that have gone only one way get as many draws as all other constants together.
        wanted = [t.value for t in unmet] * (1 + len(others) // max(1, len(unmet)))
        exact = [t.value for t in self._thresholds.values() if t.equality and isinstance(t.value, float)]
        # Zero is the one value that surely triggers a guard such as `x < 1e-6`.
        exact += [0.0] * any(isinstance(t.value, float) and 0 < t.value < 1e-3 for t in unmet)
        return replace(
            space,
            thresholds=[*wanted, *others, 1],
            exact_floats=[n for n in exact if math.isfinite(n)],
            explore=explore,
        )

    def wider_dims(self, dim: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        """Yield launch shapes wide enough to pass the constants that a thread's index is compared with."""
        whole = [n for n in self._module.constants if isinstance(n, int)]
        tried = max(dim)
        for derived in (False, True):
            limits = [int(t.value) for t in self.one_sided if t.on_thread and isinstance(t.value, int)]
            # As in `i // 32 == 2` or `i - 40 > 0`.
            limits += [n * (1 + max(limit, 0)) for n in whole for limit in limits] * derived
            length = max((limit + 4 for limit in limits if tried <= limit < MAX_THREADS - 4), default=0)
            for axis in range(len(dim) if length else 0):
                wide = tuple(length if other == axis else min(2, dim[other]) for other in range(len(dim)))
                if math.prod(wide) <= 2 * MAX_THREADS and any(t.on_thread for t in self.one_sided):
                    tried = length
                    yield wide


def _grown(candidate: Candidate) -> dict[str, tuple[int, ...]] | None:
    shapes = {path: list(shape) for path, shape in candidate.memory.shapes.items()}
    for (path, axis), lengths in candidate.memory.needed_lengths.items():
        shapes[path][axis] = max(shapes[path][axis], int(lengths[candidate.trial]))
    if any(math.prod(shape) > MAX_CELLS for shape in shapes.values()):
        return None
    return {path: tuple(shape) for path, shape in shapes.items()}


def search_at(module: Module, random: Random, dim: tuple[int, ...]) -> list[Candidate]:
    """Return the best inputs found for a launch of this shape, if any."""
    state = _Search(module, random)
    state.at(dim, max(dim))
    return state.found if state.has_result else []


def search(module: Module, random: Random) -> list[Candidate]:
    """Choose a launch shape and search for inputs. Return the best ones found, best first."""
    if not any(leaf.rank for leaf in module.leaves):
        raise UnsupportedError("a kernel without arrays")
    rank, state = module.launch_rank, _Search(module, random)
    dim = (_TILED_DIMS if module.uses_tiles else _DIMS)[rank]
    extent = max(dim) if rank else _LEAST_EXTENT
    # A kernel without `wp.tid()` is meant for one thread, unless its atomics let many share the work.
    if not rank and module.uses_atomics and not module.uses_tiles:
        state.at(_NARROW_DIMS[1], extent)
    if not state.has_result:
        state.at(dim, extent)
    if not state.has_result and not module.uses_tiles and rank in _NARROW_DIMS:
        state.at(_NARROW_DIMS[rank], extent)
    if not state.has_result:
        # Longer arrays suit a kernel that loops over whole blocks of one.
        state.at(dim, extent, _LONG_AXIS)
    if not state.found:
        if not state.causes:
            raise OutOfWorkError
        raise UnsupportedError(f"no inputs were found without {state.causes.most_common(1)[0][0]}")
    if rank and not state.found[0].is_complete:
        for wide in state.wider_dims(dim):
            state.at(wide, max(wide))
    return state.found


def _chosen_threads(random: Random, parent: Candidate, trials: int) -> Data:
    """Choose the threads to mutate in each trial: some of the parent's faulty ones, or else one or two of any."""
    faulty = parent.batch.faulty[parent.trial]
    odds = faulty * random.choice([0.3, 0.6, 1.0], (trials, 1)) if faulty.any() else 1.0 / len(faulty)
    chosen = random.random_sample((trials, len(faulty))) < odds
    chosen[np.arange(trials), random.choice(np.flatnonzero(faulty | ~faulty.any()), trials)] = True
    return np.asarray(chosen)


def _mutate(random: Random, leaves: Sequence[Leaf], parent: Candidate, fresh: Mapping[str, Data]) -> dict[str, Data]:
    """Make new trials that keep most of the parent's inputs.

    Each takes from `fresh` either the cells that a few threads read or a few whole arguments, and also every cell by
    which an array has grown. The first trial takes only the latter.
    """
    trials = len(next(iter(fresh.values())))
    threads, by_thread = _chosen_threads(random, parent, trials), random.random_sample(trials) < 0.65
    of_cells, of_arguments = random.choice([0.2, 0.5, 1.0], trials), random.uniform(1, 3, trials) / (len(leaves) + 2)
    share = np.where(by_thread, of_cells, of_arguments)
    share[0] = 0.0
    children = {}
    for leaf in leaves:
        old, new = parent.args[leaf.path], fresh[leaf.path].copy()
        taken = random.random_sample(trials) < share * (1 if leaf.rank else 2)
        replaced = np.repeat((taken & ~by_thread)[:, None], math.prod(old.shape[: leaf.rank]), axis=1)
        if leaf.rank:
            cells, touching = parent.touches(leaf.path, ("load", "add"))
            trial, access = np.nonzero(threads[:, touching] & taken[:, None])
            replaced[trial, cells[access]] = True
        overlap = new[:, *map(slice, old.shape)]
        overlap[...] = np.where(spread(replaced.reshape(trials, *old.shape[: leaf.rank]), overlap), overlap, old)
        children[leaf.path] = new
    return children
