"""Steers one thread's inputs until a comparison has the outcome that no launch has given it yet.

Drawing inputs at random never makes `length(v + f * dt) < 1e-6` true. But the distance between a comparison's two sides
is a function of the inputs, and Newton's method can follow it to zero.
"""

import ast
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from warpmill.checking.launches.edge_values import all_at_rest, with_few_digits
from warpmill.checking.launches.screening import faulty_threads, mode_at_edges
from warpmill.reference.case import Arrays
from warpmill.reference.inputs.candidates import Candidate, repeated, run_like
from warpmill.reference.inputs.sampling import Random
from warpmill.reference.language.module import Module
from warpmill.reference.machine.gaps import Gap
from warpmill.reference.machine.memory import Memory
from warpmill.reference.machine.per_lane import finite_or_zero
from warpmill.reference.machine.types import NAMED_TYPES, Data, is_float

_MOST_STEPS, _MOST_TRIALS, _MOST_LANES, _MOST_NUMBERS = 8, 160, 4000, 1_000_000
# A step must shorten the distance to this share, or the comparison is given up.
_PROGRESS = 0.9
_SLOPE_STEP = 1e-7
# How far past the comparison's edge a step aims: as shares of the threshold, and of the distance.
_OF_THRESHOLD, _OF_DISTANCE = (1.0, 0.1, 0.0), (0.02, 1.0)
_NOISY_TRIALS = 8


class Aim(NamedTuple):
    site: ast.expr
    outcome: bool


class _Run(NamedTuple):
    """Some trials of the launch, and what they showed."""

    trials: Arrays
    memory: Memory
    gaps: dict[ast.expr, Gap]
    # By trial, whether it had no fault.
    valid: Data

    def args(self, trial: int) -> Arrays:
        return {path: data[trial] for path, data in self.trials.items()}


class _Point(NamedTuple):
    """A launch's inputs, and how far one of its threads is from the aim."""

    args: Arrays
    thread: int
    distance: float
    threshold: float
    # The numbers that the thread reads, each as the path of its argument and its position there.
    numbers: list[tuple[str, int]]

    @property
    def values(self) -> Data:
        return np.array([float(self.args[path].flat[at]) for path, at in self.numbers])

    @property
    def are_floats(self) -> Data:
        return np.array([is_float(self.args[path].dtype) for path, _ in self.numbers], bool)

    def trials(self, values: Data, exact: bool = False) -> Arrays:
        """Make a trial for each row of new values for the thread's numbers."""
        trials = {
            path: np.repeat(data[None], len(values), axis=0).astype(
                float if exact and is_float(data.dtype) else data.dtype
            )
            for path, data in self.args.items()
        }
        for (path, at), old, new in zip(self.numbers, self.values, values.T, strict=True):
            column = trials[path].reshape(len(values), -1)[:, at]
            whole = new if is_float(column.dtype) else np.rint(new)
            np.copyto(column, whole, casting="unsafe", where=(new != old) & np.isfinite(new))
        return trials


class Steering:
    """Knows some valid inputs for one launch, and finds more from them."""

    def __init__(self, module: Module, base: Candidate, known: Sequence[Arrays], random: Random) -> None:
        self._module, self._base, self._random, self._threads = module, base, random, math.prod(base.dim)
        self._mode = replace(mode_at_edges(base), measures_gaps=True)
        numbers = sum(data.size for data in base.args.values())
        self._most_trials = max(2, min(_MOST_TRIALS, _MOST_LANES // self._threads, _MOST_NUMBERS // numbers))
        self._known = [base.args, *known][: self._most_trials]
        # Terms cancel exactly only among zeros and ones. A factor that is zero would hide what it multiplies.
        at_rest = base.args | all_at_rest(module.leaves, base.args)
        factors = {path: np.ones_like(data) for path, data in at_rest.items() if not data.ndim and is_float(data.dtype)}
        self._simple = [at_rest, *[at_rest | factors] * bool(factors)]
        self._starts = self._run_known()

    def _run(self, trials: Arrays) -> _Run:
        memory = run_like(self._module, self._base.launch, trials, self._mode)
        valid = np.asarray(~faulty_threads(self._module, memory, self._base).any(axis=1))
        return _Run(trials, memory, memory.lanes.gaps or {}, valid)

    def _run_known(self) -> _Run:
        """Run the known inputs, and after them the simple ones, which are not known to be valid."""
        launches = [*self._known, *self._simple]
        return self._run({path: np.array([args[path] for args in launches]) for path in self._base.args})

    def _exact_gap(self, aim: Aim, trials: Arrays, noise: Random | None = None) -> Gap | None:
        memory = run_like(self._module, self._base.launch, trials, replace(self._mode, exact=True, noise=noise))
        return (memory.lanes.gaps or {}).get(aim.site)

    def aims(self, guards: bool) -> Iterator[Aim]:
        """Yield the outcomes that the conditions, or else the guards, have not had on any known inputs."""
        for site, gap in self._starts.gaps.items():
            for outcome in (True, False) if gap.is_guard == guards else ():
                if not gap.had(outcome)[: len(self._known) * self._threads].any():
                    yield Aim(site, outcome)

    def learn(self, args: Arrays) -> None:
        """Add inputs to the known ones, which may bring comparisons to light that lay behind another."""
        self._known.append(args)
        self._starts = self._run_known()

    def inputs_for(self, aim: Aim) -> Arrays | None:
        """Return inputs that meet the aim, if any are found. Start from the known ones, then from each simple one."""
        trials, known = np.arange(len(self._starts.valid)), len(self._known)
        groups = (trials < known, *(trials == simple for simple in trials[known:]))
        return next(filter(None, (self._followed(aim, self._starts, among) for among in groups)), None)

    def _followed(self, aim: Aim, run: _Run, among: Data) -> Arrays | None:
        """Start at the closest of these trials, and take steps for as long as they come closer."""
        run, limit = run._replace(valid=run.valid & among), math.inf
        for _ in range(_MOST_STEPS):
            if (gap := run.gaps.get(aim.site)) is None:
                return None
            for trial in np.flatnonzero(run.valid & run.memory.lanes.by_trial(gap.had(aim.outcome)))[:1]:
                return run.args(trial) if self._survives_rounding(aim, run.args(trial)) else None
            point = self._closest(run, gap)
            if point is None or not point.numbers or not abs(point.distance) < limit:
                return None
            limit = _PROGRESS * abs(point.distance)
            if not (steps := list(islice(self._steps(aim, point), self._most_trials))):
                return None
            run = self._run(point.trials(np.array(steps)))
        return None

    def _survives_rounding(self, aim: Aim, args: Arrays) -> bool:
        """Tell whether other rounding errors leave the outcome alone. If not, no result there could be checked."""
        gap = self._exact_gap(aim, repeated(args, _NOISY_TRIALS), self._random)
        return gap is not None and bool(gap.had(aim.outcome).reshape(_NOISY_TRIALS, -1).all(axis=0).any())

    def _closest(self, run: _Run, gap: Gap) -> _Point | None:
        lanes = run.memory.lanes
        distances = np.where(run.valid[lanes.trial], np.abs(gap.distance), np.inf)
        lane = int(distances.argmin())
        if not np.isfinite(distances[lane]):
            return None
        numbers = list(islice(self._numbers_read(run.memory, lane), self._most_trials - 1))
        return _Point(run.args(lanes.trial[lane]), lanes.thread[lane], gap.distance[lane], gap.threshold[lane], numbers)

    def _numbers_read(self, memory: Memory, lane: int) -> Iterator[tuple[str, int]]:
        for leaf in self._module.leaves:
            is_handle = self._module.uses_geometry and leaf.type == NAMED_TYPES["uint64"]
            # A step would leave a rotation without its unit length.
            if is_handle or leaf.texture or leaf.type.kind in ("quat", "transform"):
                continue
            cells, width = [0], math.prod(leaf.type.shape)
            if leaf.rank:
                buffer = memory.buffers[leaf.path]
                rows, readers = buffer.accesses(("load",))
                cells = np.unique(rows[readers == lane] % max(1, len(buffer.cells) // memory.lanes.trials)).tolist()
            yield from ((leaf.path, cell * width + part) for cell in cells for part in range(width))

    def _slopes(self, aim: Aim, point: _Point) -> Data:
        """Return how the distance changes with each number that the thread reads."""
        values = point.values
        steps = np.where(point.are_floats, _SLOPE_STEP * np.maximum(np.abs(values), 0.01), np.where(values > 0, -1, 1))
        gap = self._exact_gap(aim, point.trials(np.vstack((values, values + np.diag(steps))), exact=True))
        if gap is None:
            return np.zeros(len(steps))
        distances = gap.distance[point.thread :: self._threads]
        return finite_or_zero((distances[1:] - distances[0]) / steps)

    def _steps(self, aim: Aim, point: _Point) -> Iterator[Data]:
        """Yield new values for the thread's numbers: with all floats moved together, and then each number alone."""
        values, slopes = point.values, self._slopes(aim, point)
        past = [*(share * point.threshold for share in _OF_THRESHOLD), *(s * abs(point.distance) for s in _OF_DISTANCE)]
        # At a tie either direction may be the right one.
        signs = (np.sign(point.distance),) if point.distance else (1.0, -1.0)
        changes = [-point.distance - sign * extra for extra in dict.fromkeys((*past, 1.0)) for sign in signs]
        together = slopes * point.are_floats
        alone = [np.eye(len(slopes))[n] / slopes[n] for n in np.argsort(-np.abs(slopes)) if slopes[n]]
        for directions in ([together / (together @ together)] if together.any() else [], alone):
            for moved in (values + change * direction for change in changes for direction in directions):
                # Short numbers come first, since they are the ones that cancel exactly.
                yield np.where(point.are_floats & (moved != values), with_few_digits(moved), moved)
                yield moved
        # These need no slope, which a test of one bit lacks, and cannot overshoot where the slope is nearly flat.
        for unit in np.eye(len(slopes)):
            yield from (values * (1 - unit), values + unit, values - unit)
