"""Search for inputs that cause no fault and cover as much of the kernel as possible.

Each round runs a batch of trials, and mutates the best one to make the next batch.
"""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from warpmill.reference.builtins.goals import ThreadWrap
from warpmill.reference.inputs.candidates import Batch, Candidate
from warpmill.reference.inputs.mutation import mend, mutate
from warpmill.reference.inputs.sampling import Random, Space, sample
from warpmill.reference.inputs.shapes import MAX_CELLS, fitted_shapes, grown_shapes
from warpmill.reference.inputs.stability import mark_unstable
from warpmill.reference.language.effects import assert_statements
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module, OutOfWorkError
from warpmill.reference.machine.lanes import MAX_ITERATIONS, Mode, Threshold
from warpmill.reference.machine.types import UnsupportedError

# Launch shapes by rank. They are small, and never square, so that swapped indices are detected.
_DIMS = {0: (1,), 1: (12,), 2: (5, 4), 3: (3, 3, 2), 4: (2, 2, 3, 2)}
_TILED_DIMS = {0: (1,), 1: (3,), 2: (2, 1), 3: (2, 1, 1), 4: (2, 1, 1, 1)}
# The fallback for a kernel whose inputs have so many constraints that none are found for more threads.
_NARROW_DIMS = {1: (3,), 2: (2, 2), 3: (2, 2, 2)}
_PAIR_DIMS = {1: (2,), 2: (2, 1), 3: (2, 1, 1), 4: (2, 1, 1, 1)}
_LEAST_EXTENT, _LONG_AXIS = 4, 32
MAX_THREADS = 1100
_TRIALS, _MAX_LANES = 40, 6000
_ROUNDS, _MAX_GROWTHS, _KEPT = 20, 10, 4
# Rounds without progress after which the search ends, with and without statements that it has yet to reach.
_PATIENCE, _PATIENCE_WHEN_COVERED = 8, 2
# The same, while a `%` has yet to wrap. The factors for the inputs grow from each such round to the next.
_PATIENCE_FOR_A_WRAP = 4
_SCALES = ((4,), (4, 20), (20, 100), (100, 1000))
_MAX_FITTINGS = 3
# The shares of the work limit for each careful search, and for the results and gradients of what it finds.
_SHARE_FOR_A_RETRY, _SHARE_FOR_ITS_CASE = 0.2, 0.4
# The share of the work limit that the search may use. The rest is kept for results and gradients.
_SHARE_OF_WORK = 0.6
# The share that it may use once it has found usable inputs.
_SHARE_FOR_IMPROVING = 0.12


class _Search:
    def __init__(
        self, module: Module, random: Random, careful: bool = False, longest_loop: int = MAX_ITERATIONS
    ) -> None:
        """A careful search also rejects the inputs whose results depend on rounding or on an undefined order."""
        self._careful, self._has_asserts = careful, bool(assert_statements(module))
        self._longest_loop = longest_loop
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
        if module.uses_tiles and self.found:
            # Its tiles have already shown which axes must be long, and the others have no cells to spare.
            shapes |= {path: shape for path, shape in self.found[0].memory.shapes.items() if lengths[path][1] < length}
        space = Space(leaves=module.leaves, shapes=shapes, extent=extent, handles=module.uses_geometry)
        space = replace(space, symmetric=_needs_symmetry(module), structures=self._careful)
        parent: Candidate | None = None
        rounds = growths = stalls = fittings = 0
        needed = 0.0
        while rounds < _ROUNDS and self._can_afford(needed):
            before = module.work_left
            batch = self._run_batch(dim, space, parent)
            # The next round starts only if the work left would pay for one like this.
            needed = before - module.work_left
            if self._has_asserts and fittings < _MAX_FITTINGS and (fitted := fitted_shapes(self._random, space, batch)):
                space, parent, fittings = replace(space, shapes=fitted), None, fittings + 1
                continue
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
            if stalls >= self._patience():
                return
            space = self._with_scales(self._with_thresholds(space), stalls)
            if self._has_asserts:
                space = replace(space, structures=self._careful or not self.has_result)

    def _patience(self) -> int:
        if not self.has_result or self.found[0].unreached or self._far_thresholds():
            return _PATIENCE
        return (
            _PATIENCE_FOR_A_WRAP if any(goal.is_wrap for goal in self.found[0].out_of_reach) else _PATIENCE_WHEN_COVERED
        )

    def _with_scales(self, space: Space, stalls: int) -> Space:
        """Draw larger and smaller numbers while some `%`, clamp or the like has acted on all inputs, or on none."""
        goals = self.found[0].out_of_reach if self.has_result else []
        factors = _SCALES[stalls % len(_SCALES)]
        floats = (*factors, *factors, *(1 / factor for factor in factors)) * any(goal.is_float for goal in goals)
        integers = factors * any(goal.is_wrap and not goal.is_float for goal in goals)
        return replace(space, float_scales=floats, integer_scales=integers)

    def _run_batch(self, dim: tuple[int, ...], space: Space, parent: Candidate | None) -> Batch:
        args = sample(self._random, space, max(4, min(_TRIALS, _MAX_LANES // math.prod(dim))))
        if parent is not None:
            args = mutate(self._random, space.leaves, parent, args)
            if parent.batch.faulty[parent.trial].any():
                mend(self._random, space.leaves, parent, args)
        memory = run(self._module, dim, args, Mode(longest_loop=self._longest_loop))
        if self._careful:
            mark_unstable(self._module, memory, args, self._random)
        batch = Batch(self._module, memory, args)
        lanes = batch.memory.lanes
        self.causes = Counter({cause: int(lanes.by_trial(hit).sum()) for cause, hit in lanes.faults.items()})
        for site, threshold in lanes.thresholds.items():
            known = self._thresholds.setdefault(site, threshold)
            known.sides_seen |= threshold.sides_seen
            known.on_thread &= threshold.on_thread
        valid = np.flatnonzero(batch.is_valid)
        # The first trial of a mutated batch repeats its parent.
        valid = valid[valid > 0] if parent is not None and parent in self.found else valid
        new = [
            Candidate(batch, int(trial)) for trial in valid[np.argsort(-batch.score[valid], kind="stable")[: _KEPT - 1]]
        ]
        self.found = sorted(self.found + new, key=lambda candidate: -candidate.score)[:_KEPT]
        return batch

    def _most_promising(self, batch: Batch, may_grow: bool) -> tuple[Candidate, dict[str, tuple[int, ...]] | None]:
        """Choose the next parent. If it overran some arrays, also return the shapes that they need."""
        trials = np.argsort(-batch.fitness, kind="stable").tolist()
        for candidate in (Candidate(batch, trial) for trial in trials):
            if not candidate.overran:
                return candidate, None
            if may_grow and (grown := grown_shapes(candidate)):
                return candidate, grown
        return Candidate(batch, trials[0]), None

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
        tests_for_infinity = self._careful and not self._module.warp_names.isdisjoint(("isfinite", "isinf"))
        return replace(
            space,
            thresholds=[*wanted, *others, 1],
            exact_floats=[n for n in exact if math.isfinite(n)] + [math.inf] * tests_for_infinity,
            explore=explore,
            symmetric=space.symmetric or (explore and not self.has_result),
        )

    def wider_dims(self, dim: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        """Yield launch shapes that pass the constants that a thread's index is compared with or divided by."""
        whole = [n for n in self._module.constants if isinstance(n, int)]
        tried = max(dim)
        for derived in (False, True):
            limits = [
                int(threshold.value)
                for site, threshold in self._thresholds.items()
                if _needs_more_threads(threshold)
                and (not derived if isinstance(site, ThreadWrap) else not self.found[0].is_complete)
            ]
            # As in `i // 32 == 2` or `i - 40 > 0`.
            limits += [n * (1 + max(limit, 0)) for n in whole for limit in limits] * derived
            length = max((limit + 4 for limit in limits if tried <= limit < MAX_THREADS - 4), default=0)
            for axis in range(len(dim) if length else 0):
                wide = tuple(length if other == axis else min(2, dim[other]) for other in range(len(dim)))
                if math.prod(wide) <= 2 * MAX_THREADS and any(t.on_thread for t in self.one_sided):
                    tried = length
                    yield wide


def _needs_more_threads(threshold: Threshold) -> bool:
    return threshold.on_thread and len(threshold.sides_seen) == 1 and isinstance(threshold.value, int)


def _needs_symmetry(module: Module) -> bool:
    return any("cholesky" in name or name == "eig3" for name in module.warp_names)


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
    if rank:
        for wide in state.wider_dims(dim):
            state.at(wide, max(wide))
    return state.found


def careful_searches(module: Module, random: Random, work: float) -> Iterator[list[Candidate]]:
    """Search again for a kernel that the usual search has failed on. Yield what each attempt finds, best first.

    The attempts have fewer and fewer threads, and smaller counts and indices. None has a single thread where the kernel
    is meant for many, since that would hide every race. `work` is the limit that the usual search had.
    """
    if not any(leaf.rank for leaf in module.leaves):
        return
    rank = module.launch_rank
    dim = (_TILED_DIMS if module.uses_tiles else _DIMS)[rank]
    narrow, pair = (dim, dim) if module.uses_tiles else (_NARROW_DIMS.get(rank, dim), _PAIR_DIMS.get(rank, dim))
    # A launch shape, the largest index or count, and the most iterations of a loop whose length the inputs decide.
    for shape, extent, longest_loop in ((narrow, 4, 16), (pair, 2, 4), (pair, 12, 40)):
        module.work_left = _SHARE_FOR_A_RETRY * work
        state = _Search(module, random, careful=True, longest_loop=longest_loop)
        with suppress(OutOfWorkError), np.errstate(all="ignore"):
            state.at(shape, extent, max(extent, _LEAST_EXTENT))
        # Cells that so few threads leave alone must not make results of mere zeros look like others.
        if telling := [c for c in state.found if c.batch.clearly_changes_an_array[c.trial] or not c.unreached]:
            module.work_left = _SHARE_FOR_ITS_CASE * work
            yield telling
