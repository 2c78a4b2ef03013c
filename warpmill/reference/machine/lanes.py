"""The state of a run: which lanes are active, which have faulted, and what they have covered.

A run makes many trials at once, and a trial is a whole launch on inputs of its own. A lane is one thread of one trial.
Branches switch lanes off by a mask. So dozens of inputs, or hundreds of finite differences, cost little more than one.
"""

import ast
import math
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce

import numpy as np

from warpmill.reference.machine.gaps import Gap
from warpmill.reference.machine.per_lane import all_of, any_of, finite_or_zero, in_any_part
from warpmill.reference.machine.turns import Turns
from warpmill.reference.machine.types import FLOAT, FLOAT64, MOST_DIGITS, Data, Tensor, UnsupportedError

# Two faults that a launch at the edges may have.
NOT_FINITE, DEGENERATE = "a result that is not finite", "equal eigenvalues, or equal rotations to interpolate"
AT_AN_EDGE = "a value at a branch's edge"
# The most numbers in one tile, over all lanes (64 MB), and in all the tile operations of a run (a few seconds).
_MAX_TILE_NUMBERS = 2**23
_MAX_TILE_TRAFFIC = 2**28
_MAX_TIES = 256
MAX_ITERATIONS = 300
_FLOAT32_EPSILON = FLOAT.epsilon


@dataclass(frozen=True, kw_only=True)
class Mode:
    """The options of a run."""

    # An exact run, as used for finite differences, computes in float64 and records neither faults nor coverage.
    exact: bool = False
    # Adds simulated rounding errors to an exact run. Groups of `group_size` trials share their errors, so that finite
    # differences within a group stay smooth.
    noise: np.random.RandomState | None = None
    group_size: int = 1
    # Chooses an order wherever Warp leaves one undefined, as among the results of a query.
    schedule: int = 0
    # With turns, atomic counters act as if the threads ran one after another. Without, as if in lockstep.
    turns: Turns | None = None
    # The most iterations of a loop whose length the inputs decide.
    longest_loop: int = MAX_ITERATIONS
    # The numbers of the threads to run, if not all of the launch's.
    only: Data | None = None
    measures_gaps: bool = False


@dataclass(kw_only=True)
class Threshold:
    """A constant that the kernel compares with. The search uses it to find inputs on both sides."""

    value: float
    # Whether the other operand depends only on the thread's index.
    on_thread: bool
    equality: bool
    sides_seen: set[bool]


class Lanes:
    def __init__(self, trials: int, dim: tuple[int, ...], tiled: bool, mode: Mode) -> None:
        self.trials, self.dim, self.only = trials, dim, mode.only
        self.threads = math.prod(dim) if mode.only is None else len(mode.only)
        self.exact, self.noise, self.schedule, self.turns = mode.exact, mode.noise, mode.schedule, mode.turns
        self._group_size, self.longest_loop = mode.group_size, mode.longest_loop
        # The most iterations that any loop has run.
        self.most_iterations = 0
        self._shuffler = np.random.RandomState(mode.schedule) if mode.schedule > 1 else None
        # Whether a lane stands for a whole block of threads, which work on tiles together.
        self.tiled = tiled
        # Builtins set the next four. This one says that a result may differ under another schedule.
        self.depends_on_order = False
        # The kernel used the old value of an atomic counter.
        self.read_a_counter = False
        # A result holds only for blocks of one thread, which are what the CPU runs.
        self.single_thread_blocks = False
        # The reason why no gradient can be checked, if there is one.
        self.without_gradient: str | None = None
        self.trial, self.thread = np.divmod(np.arange(trials * self.threads), self.threads)
        # Masks are never changed in place, so two that are the same object have the same lanes.
        self.nobody = np.zeros(trials * self.threads, bool)
        self.everyone = ~self.nobody
        self.active = self.everyone
        # For each kind of fault, the lanes that met it. A trial with a fault cannot be a test case.
        self.faults: dict[str, Data] = {}
        # The lanes that used a computed negative index. That is well defined, but seldom intended.
        self.wrapped = self.nobody
        # The lanes that a finite difference's step took into another branch, even one inside a builtin.
        self.changed_branch = self.nobody
        # The lanes that met a `wp.expect_eq` or its kin, and those in which one of them failed.
        self.expected = self.disappointed = self.nobody
        # For each comparison, even inside a builtin, at which both sides were equal: the lanes in which they were.
        self.ties: list[Data] = []
        # The threads that get no more noise in this run.
        self._noiseless: Data | None = None
        # The kernel's comparisons with constants, by their place in the source.
        self.thresholds: dict[Hashable, Threshold] = {}
        # How near each comparison came to its other outcome, if the run measures that.
        self.gaps: dict[ast.expr, Gap] | None = {} if mode.measures_gaps else None
        # Coverage: for each goal, such as a statement or one side of a branch, the lanes that reached it.
        self.reached: dict[Hashable, Data] = {}
        # The indices of the enclosing unrolled loops. Each unrolled copy of a branch is a coverage goal of its own.
        self.unrolled: tuple[float, ...] = ()
        # The digits of the least precise float that the kernel has used.
        self.fewest_digits = MOST_DIGITS
        self._tile_traffic = 0

    def spend(self, numbers: int) -> None:
        """Count a tile operation on this many numbers in each lane, and give up on a kernel that exceeds the limits."""
        total = numbers * len(self.active)
        self._tile_traffic += total
        if total > _MAX_TILE_NUMBERS or self._tile_traffic > _MAX_TILE_TRAFFIC:
            raise UnsupportedError("tiles that take too long to interpret")

    def by_trial(self, lanes: Data) -> Data:
        """Reduce a mask of lanes to a mask of the trials that have any of them."""
        return in_any_part(lanes.reshape(self.trials, self.threads)) if any_of(lanes) else np.zeros(self.trials, bool)

    def fault(self, cause: str, where: Data) -> None:
        """Record a fault in the active lanes where `where` is true."""
        if self.exact or not any_of(where):
            return
        hit = in_any_part(where) & self.active
        if any_of(hit):
            self.faults[cause] = hit | self.faults[cause] if cause in self.faults else hit

    def faulty(self, but: Collection[str] = ()) -> Data:
        """Mark the lanes that have met a fault, other than one of these."""
        return reduce(np.logical_or, (hit for cause, hit in self.faults.items() if cause not in but), self.nobody)

    def reach(self, goal: Hashable, where: Data | None = None) -> None:
        """Record that the active lanes, or those of them in `where`, have covered a goal."""
        if not self.exact:
            lanes = self.active if where is None else self.active & where
            known = self.reached.get(goal)
            self.reached[goal] = lanes if known is None or known is lanes else known | lanes

    def note_gap(self, site: Hashable, left: Data, right: Data, outcome: Data, is_guard: bool = False) -> None:
        """Record a comparison of two numbers, if the run measures gaps and the inputs can change it."""
        if self.gaps is not None and isinstance(site, ast.expr) and outcome.ndim == 1 and len(outcome) > 1:
            self.gaps.setdefault(site, Gap.unmet(len(self.active), is_guard)).note(self.active, left, right, outcome)

    def expect(self, holds: Data) -> None:
        """Record that the active lanes have met one of the kernel's own expectations."""
        if len(self.active) == len(self.expected):
            self.expected, self.disappointed = self.expected | self.active, self.disappointed | (self.active & ~holds)

    def edge(self, type_: Tensor, gap: Data, scale: Data | float = 1.0) -> None:
        """Record a fault where `gap`, the distance to a branch's edge, is so small that rounding could cross it.

        An exact tie is safe: it comes from equal values, as after a clamp, and every compiler sees it.
        """
        if not type_.is_float:
            return
        if self.exact:
            if self._group_size > 1:
                self.note_branch(gap == 0)
            return
        gap, least = np.abs(gap), type_.rounding_gap * scale
        if all_of(gap > least):
            return
        self.fault(AT_AN_EDGE, (gap > 0) & (gap < least))
        if not self.tiled and len(self.ties) < _MAX_TIES and any_of(tied := gap == 0):
            self.ties.append(self.active & in_any_part(tied))

    def note_negative_indices(self, index: Data) -> None:
        """Record the lanes in which an index counts from the end, unless it is a constant."""
        if len(index) > 1 and not self.exact:
            self.wrapped = self.wrapped | (self.active & (index < 0))

    def note_branch(self, taken: Data) -> None:
        """Mark the lanes that take another side of a branch than the first trial of their group does."""
        if self._group_size > 1 and len(taken) > 1:
            grouped, first = self._groups(taken)
            if any_of(differs := grouped != first):
                changed = self.active & in_any_part(differs.reshape(taken.shape))
                self.changed_branch = self.changed_branch | changed

    @contextmanager
    def exactly(self) -> Iterator[None]:
        """Compute in float64, without noise or records, inside a `with` block."""
        usual, self.exact, self.noise = (self.exact, self.noise), True, None
        try:
            yield
        finally:
            self.exact, self.noise = usual

    def ordered(self, count: int) -> Data:
        """Return this schedule's order for `count` items."""
        self.depends_on_order = True
        if self._shuffler is not None:
            return self._shuffler.permutation(count)
        return np.arange(count)[:: -1 if self.schedule else 1]

    def _groups(self, data: Data) -> tuple[Data, Data]:
        """Give per-lane data the axes group, trial and thread. Return that, and the first trial of each group.

        Finite differences start from the first trial. Without groups, both results are the data itself.
        """
        if self._group_size == 1 or len(data) == 1:
            return data, data
        grouped = data.reshape(-1, self._group_size, self.threads, *data.shape[1:])
        return grouped, np.ascontiguousarray(grouped[:, :1])

    def stop_noise(self, where: Data) -> None:
        """In a run of finite differences, give these lanes' threads no more noise.

        This is for values that jump from trial to trial though the results do not, where noise would swamp any slope.
        """
        if self._group_size > 1 and any_of(where & self.active):
            threads = np.asarray((where & self.active).reshape(-1, self.threads).any(axis=0))
            self._noiseless = threads if self._noiseless is None else threads | self._noiseless

    def _error_factors(self, epsilon: float, like: Data) -> Data:
        """Draw a factor within `epsilon` of 1 for each number of the groups' first trials."""
        assert self.noise is not None
        factors = self.noise.random_sample(like.shape)
        factors *= 2 * epsilon
        factors += 1 - epsilon
        if self._noiseless is not None and like.shape[2:3] == self._noiseless.shape:
            factors[:, :, self._noiseless] = 1.0
        return factors

    def _errors(self, type_: Tensor, like: Data) -> Data:
        """Draw errors of up to the type's epsilon. They are scaled from float32's, since float64's vanish beside 1."""
        errors = self._error_factors(_FLOAT32_EPSILON, like)
        errors -= 1
        if type_.dtype != FLOAT.dtype:
            errors *= type_.epsilon / _FLOAT32_EPSILON
        return errors

    def jittered(self, type_: Tensor, data: Data) -> Data:
        """In a noisy run, add one rounding error to each number, as to a builtin's operands or partial results."""
        if self.noise is None or not type_.is_float:
            return data
        grouped, first = self._groups(data)
        return np.asarray(grouped * self._error_factors(type_.epsilon, first)).reshape(data.shape)

    def with_relative_noise(self, type_: Tensor, data: Data) -> Data:
        """Add a relative error to each number, and another to its slope for the terms of an adjoint that cancel."""
        if self.noise is None or not type_.is_float:
            return data
        grouped, first = self._groups(data)
        result = grouped * self._error_factors(type_.epsilon, first)
        if first is grouped:
            # There are no slopes. Their errors are drawn all the same, since every later draw depends on that.
            self.noise.random_sample(first.shape)
            return np.asarray(result)
        change = finite_or_zero(grouped - first)
        change *= self._errors(type_, first)
        result += change
        return np.asarray(result.reshape(data.shape))

    def errors(self, type_: Tensor, shape: tuple[int, ...]) -> Data:
        """Draw a rounding error for each number of per-lane data. A group's trials share theirs."""
        errors = np.empty(shape)
        grouped, first = self._groups(errors)
        grouped[...] = self._errors(type_, first)
        return errors

    def change(self, data: Data) -> Data:
        """Return each lane's difference from its group's first trial, or zero where that is not finite."""
        grouped, first = self._groups(data)
        return finite_or_zero(grouped - first).reshape(data.shape)

    def with_noisy_slopes(self, type_: Tensor, data: Data) -> Data:
        """In a noisy run of finite differences, add a rounding error to the slope of each number that is loaded.

        An adjoint adds up a cell's gradient over all loads of it, and loses digits where large terms cancel.
        """
        if self.noise is None or self._group_size == 1 or len(data) == 1 or not type_.is_float:
            return data
        grouped, first = self._groups(data)
        result = finite_or_zero(grouped - first)
        result *= self._error_factors(type_.epsilon, first) - 1
        result += grouped
        return result.reshape(data.shape)

    def rounded_with_noise(self, type_: Tensor, data: Data) -> Data:
        """In a noisy run, round with a random error. Exact values are kept, so that ties, as after `min`, stay ties."""
        if self.noise is None or type_.dtype == FLOAT64:
            return data
        grouped, first = self._groups(data)
        inexact = (first.astype(type_.dtype).astype(FLOAT64) != first) & np.isfinite(first)
        if self._noiseless is not None and first.shape[2:3] == self._noiseless.shape:
            inexact[:, :, self._noiseless] = False
        if not any_of(inexact):
            return data
        factors = self._error_factors(type_.epsilon, first)
        rounded = (first * factors).astype(type_.dtype).astype(FLOAT64)
        if first is grouped:
            return rounded if all_of(inexact) else np.where(inexact, rounded, data)
        if not all_of(inexact):
            # A group has hundreds of trials, so exact values are spared by terms that change nothing, even in -0.0.
            first, factors = np.where(inexact, first, 0.0), np.where(inexact, factors, 1.0)
            rounded = np.where(inexact, rounded, -0.0)
        result = grouped - first
        result *= factors
        result += rounded
        return np.asarray(result.reshape(data.shape))
