"""The state of a run: which lanes are active, which have faulted, and what they have covered.

A run makes many trials at once, and a trial is a whole launch on inputs of its own. A lane is one thread of one trial.
Branches switch lanes off by a mask. So dozens of inputs, or hundreds of finite differences, cost little more than one.
"""

import ast
import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from warpmill.reference.machine.gaps import Gap
from warpmill.reference.machine.types import Data, Tensor, UnsupportedError, float_limits

# Two faults that a launch at the edges may have.
NOT_FINITE, DEGENERATE = "a result that is not finite", "equal eigenvalues, or equal rotations to interpolate"
# The most numbers in one tile, over all lanes (64 MB), and in all the tile operations of a run (a few seconds).
_MAX_TILE_NUMBERS = 2**23
_MAX_TILE_TRAFFIC = 2**28
_MAX_TIES = 256
# From 8 numbers on, NumPy adds in another order.
_MANY_LANES, _FEW_NUMBERS = 150, 8
MAX_ITERATIONS = 300


def any_of(mask: Data) -> bool:
    """Return `mask.any()`, several times faster on the small arrays of a run."""
    return bool(np.count_nonzero(mask))


def spread(data: Data, like: Data) -> Data:
    """Add trailing axes to per-lane numbers, so that they broadcast over the components of `like`."""
    return data if data.ndim >= like.ndim else data.reshape(data.shape + (1,) * (like.ndim - data.ndim))


def reduced(operation: np.ufunc, data: Data) -> Data:
    """Add up, or take the maximum of, the last axis. For many lanes of a few floats, NumPy's own way is far slower."""
    if len(data) < _MANY_LANES or not 1 < data.shape[-1] < _FEW_NUMBERS or data.dtype != np.float64:
        return np.asarray(operation.reduce(data, axis=-1))
    # NumPy's sums start from 0.0, and so are never -0.0.
    result = data[..., 0] + 0.0
    for column in range(1, data.shape[-1]):
        operation(result, data[..., column], out=result)
    return result


def join(parts: list[Data], axis: int = 1) -> Data:
    """Concatenate per-lane arrays, repeating any that all lanes share."""
    lanes = max(len(part) for part in parts)
    return np.concatenate([p if len(p) == lanes else np.repeat(p, lanes, axis=0) for p in parts], axis=axis)


def stack(*parts: Data) -> Data:
    return join([part[:, None] for part in parts])


@dataclass(eq=False)
class Additions:
    """The atomic additions to one array. Each has the key `row * threads + the turn of the thread that added`."""

    keys: Data = field(default_factory=lambda: np.zeros(0, np.int64))
    amounts: list[Data] = field(default_factory=list)

    def add(self, keys: Data, amounts: Data) -> None:
        self.keys = np.concatenate((self.keys, keys))
        self.amounts.append(amounts)

    def between(self, low: Data, high: Data) -> Data:
        """For each pair of bounds, sum the additions with `low <= key < high`."""
        if not self.amounts:
            return np.zeros(1, np.int64)
        order, amounts = np.argsort(self.keys), np.concatenate(self.amounts).astype(np.int64)
        keys, sums = self.keys[order], np.concatenate((np.zeros_like(amounts[:1]), np.cumsum(amounts[order], axis=0)))
        return np.asarray(sums[np.searchsorted(keys, high)] - sums[np.searchsorted(keys, low)])

    def equals(self, other: "Additions") -> bool:
        keys = np.concatenate((self.keys, other.keys))
        return bool((self.between(keys, keys + 1) == other.between(keys, keys + 1)).all())


@dataclass(kw_only=True)
class Turns:
    """Simulates atomic counters as if each thread ran to its end before the next one started.

    Lanes run side by side, so what the earlier threads add in total must come from a previous run.
    """

    of_lane: Data
    threads: int
    earlier: dict[str, Additions] = field(default_factory=dict)
    now: dict[str, Additions] = field(default_factory=dict)

    def note(self, path: str, rows: Data, amounts: Data, active: Data) -> None:
        amounts = np.broadcast_to(amounts, (len(active), *amounts.shape[1:]))
        self.now.setdefault(path, Additions()).add((rows * self.threads + self.of_lane)[active], amounts[active])

    def found(self, path: str, rows: Data, present: Data) -> Data:
        """Return what each thread finds in its cell. `present` is what the cells hold after all additions so far."""
        now, earlier = self.now.get(path, Additions()), self.earlier.get(path, Additions())
        first = rows * self.threads
        own = first + self.of_lane
        start = present.astype(np.int64) - now.between(first, first + self.threads)
        return np.asarray(start + earlier.between(first, own) + now.between(own, own + 1)).astype(present.dtype)

    def repeat(self) -> bool:
        """Prepare another run. Return whether one is needed, because this one added other amounts than it assumed."""
        assumed, self.earlier, self.now = self.earlier, self.now, {}
        pairs = ((added.get(path, Additions()) for added in (assumed, self.earlier)) for path in assumed | self.earlier)
        return not all(Additions.equals(*pair) for pair in pairs)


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
        self.everyone = np.ones(trials * self.threads, bool)
        self.active = self.everyone
        # For each kind of fault, the lanes that met it. A trial with a fault cannot be a test case.
        self.faults: dict[str, Data] = {}
        # The lanes that used a computed negative index. That is well defined, but seldom intended.
        self.wrapped = ~self.everyone
        # The lanes that a finite difference's step took into another branch, even one inside a builtin.
        self.changed_branch = ~self.everyone
        # The lanes that met a `wp.expect_eq` or its kin, and those in which one of them failed.
        self.expected = self.disappointed = ~self.everyone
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
        self.fewest_digits = 52
        self._tile_traffic = 0

    def spend(self, numbers: int) -> None:
        """Count a tile operation on this many numbers in each lane, and give up on a kernel that exceeds the limits."""
        total = numbers * len(self.active)
        self._tile_traffic += total
        if total > _MAX_TILE_NUMBERS or self._tile_traffic > _MAX_TILE_TRAFFIC:
            raise UnsupportedError("tiles that take too long to interpret")

    def by_trial(self, lanes: Data) -> Data:
        """Reduce a mask of lanes to a mask of the trials that have any of them."""
        return np.asarray(lanes.reshape(self.trials, self.threads).any(axis=1))

    def fault(self, cause: str, where: Data) -> None:
        """Record a fault in the active lanes where `where` is true."""
        if self.exact or not any_of(where):
            return
        hit = where.reshape(len(where), -1).any(axis=1) & self.active
        if any_of(hit):
            self.faults[cause] = hit | self.faults.get(cause, False)

    def reach(self, goal: Hashable, where: Data | None = None) -> None:
        """Record that the active lanes, or those of them in `where`, have covered a goal."""
        if not self.exact:
            lanes = self.active if where is None else self.active & where
            known = self.reached.get(goal)
            self.reached[goal] = lanes if known is None else known | lanes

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
        if type_.is_float and self.exact:
            self.note_branch(gap == 0)
        elif type_.is_float:
            gap = np.abs(gap)
            self.fault("a value at a branch's edge", (gap > 0) & (gap < type_.rounding_gap * scale))
            if not self.tiled and np.count_nonzero(gap) < gap.size and len(self.ties) < _MAX_TIES:
                self.ties.append(self.active & (gap == 0).reshape(len(gap), -1).any(axis=1))

    def note_negative_indices(self, index: Data) -> None:
        """Record the lanes in which an index counts from the end, unless it is a constant."""
        if len(index) > 1 and not self.exact:
            self.wrapped = self.wrapped | (self.active & (index < 0))

    def note_branch(self, taken: Data) -> None:
        """Mark the lanes that take another side of a branch than the first trial of their group does."""
        if self._group_size > 1:
            differs = self._grouped(taken) != self._leading(taken)
            if any_of(differs):
                self.changed_branch |= self.active & differs.reshape(len(taken), -1).any(axis=1)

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

    def change(self, data: Data) -> Data:
        """Return each lane's difference from its group's first trial, where finite differences start."""
        return np.asarray(self._grouped(data) - self._leading(data)).reshape(data.shape)

    def _grouped(self, data: Data) -> Data:
        """Reshape per-lane data to the axes group, trial and thread."""
        return data if len(data) == 1 else data.reshape(-1, self._group_size, self.threads, *data.shape[1:])

    def _leading(self, data: Data) -> Data:
        """Select the first trial of each group."""
        return data if len(data) == 1 else self._grouped(data)[:, :1]

    def stop_noise(self, where: Data) -> None:
        """In a run of finite differences, give these lanes' threads no more noise.

        This is for values that jump from trial to trial though the results do not, where noise would swamp any slope.
        """
        if self._group_size > 1 and any_of(where & self.active):
            threads = np.asarray((where & self.active).reshape(-1, self.threads).any(axis=0))
            self._noiseless = threads if self._noiseless is None else threads | self._noiseless

    def _error_factors(self, type_: Tensor, shape: tuple[int, ...]) -> Data:
        assert self.noise is not None
        errors = self.noise.uniform(-1, 1, shape) * float(float_limits(type_.dtype).eps)
        if self._noiseless is not None and shape[2:3] == self._noiseless.shape:
            errors[:, :, self._noiseless] = 0.0
        return 1 + errors

    def jittered(self, type_: Tensor, data: Data) -> Data:
        """In a noisy run, add one rounding error to each number, as to a builtin's operands or partial results."""
        if self.noise is None or not type_.is_float:
            return data
        factors = self._error_factors(type_, self._leading(data).shape)
        return np.asarray(self._grouped(data) * factors).reshape(data.shape)

    def errors(self, type_: Tensor, shape: tuple[int, ...], scale: float) -> Data:
        """Draw a rounding error for each number of per-lane data, times `scale`. A group's trials share theirs."""
        if self.noise is None:
            return np.zeros(shape)
        errors = np.empty(shape)
        self._grouped(errors)[...] = (self._error_factors(type_, self._leading(errors).shape) - 1) * scale
        return errors

    def with_noisy_slopes(self, type_: Tensor, data: Data) -> Data:
        """In a noisy run of finite differences, add a rounding error to the slope of each number that is loaded.

        An adjoint adds up a cell's gradient over all loads of it, and loses digits where large terms cancel.
        """
        if self.noise is None or self._group_size == 1 or len(data) == 1 or not type_.is_float:
            return data
        grouped, first = self._grouped(data), self._leading(data)
        factors, moved = self._error_factors(type_, first.shape), grouped != first
        if not any_of(moved):
            return data
        return np.where(moved, grouped + (grouped - first) * (factors - 1), grouped).reshape(data.shape)

    def rounded_with_noise(self, type_: Tensor, data: Data) -> Data:
        """In a noisy run, round with a random error. Exact values are kept, so that ties, as after `min`, stay ties."""
        if self.noise is None:
            return data
        first = self._leading(data)
        inexact = (first.astype(type_.dtype) != first) & np.isfinite(first)
        if self._noiseless is not None and first.shape[2:3] == self._noiseless.shape:
            inexact[:, :, self._noiseless] = False
        if not any_of(inexact):
            return data
        factors = self._error_factors(type_, first.shape)
        rounded = (first * factors).astype(type_.dtype).astype(np.float64)
        if self._group_size == 1:
            return np.where(inexact, rounded, first).reshape(data.shape)
        # A group has hundreds of trials, so the exact values are spared by terms that change nothing, even in -0.0.
        result = self._grouped(data) - np.where(inexact, first, 0.0)
        result *= np.where(inexact, factors, 1.0)
        result += np.where(inexact, rounded, -0.0)
        return np.asarray(result.reshape(data.shape))
