"""Score the trials of a run by their coverage and faults. A candidate is one trial, and so one set of inputs."""

import ast
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from warpmill.reference.builtins.goals import Reach
from warpmill.reference.case import Arrays, Launch
from warpmill.reference.inputs.sampling import is_square
from warpmill.reference.language.assertions import FAILED_ASSERT
from warpmill.reference.language.effects import assert_statements
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import MAX_WORK, Module
from warpmill.reference.machine.lanes import Mode
from warpmill.reference.machine.memory import BEYOND_END, Memory
from warpmill.reference.machine.per_lane import any_of, finite_or_zero, in_any_part
from warpmill.reference.machine.turns import Turns
from warpmill.reference.machine.types import Data, UnsupportedError

# Results above this size are penalized: they are harder to read, and more often ill-conditioned.
_LARGE_RESULT = 200.0
# What a trial gains or loses for each of these.
_STATEMENT, _CHANGED_OUTPUT, _OTHER_GOAL, _UNINTENDED_INPUTS = 100.0, 100.0, 5.0, 300.0
_ANY_CHANGE, _ANOTHER_THREAD = 10_000.0, 0.7
_FAULT, _OVERRUN = 3000.0, 8.0
# What a thread adds to one counter may depend on the slot that it took from another.
_MAX_RUNS_IN_TURNS = 4
# A symmetric matrix hides a missing transpose. Only a statement, or avoiding a fault, is worth that.
_SYMMETRY = 60.0


class Batch:
    """The trials of one run, with an entry for each trial in every array here."""

    def __init__(self, module: Module, memory: Memory, args: dict[str, Data], scored: bool = True) -> None:
        """Only a search, which chooses among the trials, needs them `scored`."""
        self.module, self.memory, self.args, lanes = module, memory, args, memory.lanes
        for buffer in memory.buffers.values():
            if buffer.is_written and buffer.type.is_float and any_of(invalid := np.isnan(buffer.cells)):
                trials = in_any_part(invalid.reshape(lanes.trials, -1))
                lanes.faults["a result that is not a number"] = trials[lanes.trial]
        if scored:
            self._score()

    def _score(self) -> None:
        memory, lanes = self.memory, self.memory.lanes
        # By goal and trial, the number of threads that reach it.
        reached = np.array(list(lanes.reached.values()), np.float32).reshape(-1, lanes.threads)
        counts = reached.dot(np.ones(lanes.threads, np.float32)).reshape(-1, lanes.trials).astype(int)
        goals = counts > 0
        is_statement = np.array([isinstance(goal, ast.stmt) for goal in lanes.reached])
        self.score = np.where(is_statement, _STATEMENT, _OTHER_GOAL) @ goals
        # A goal that several threads reach is less likely to be masked by what follows it.
        self.score += _ANOTHER_THREAD * np.minimum(counts[~is_statement], 3).sum(axis=0)
        self.score -= _UNINTENDED_INPUTS * (lanes.by_trial(lanes.wrapped) | memory.stores_a_float_twice)
        self.goals_left = (~goals[~is_statement]).sum(axis=0)
        self.changes_an_array = np.zeros(lanes.trials, bool)
        # Whether some cell changes by more than 1%, to a value other than zero.
        self.clearly_changes_an_array = np.zeros(lanes.trials, bool)
        self._score_outputs()
        self._score_symmetry()
        self.score += _ANY_CHANGE * self.changes_an_array
        self.overran = lanes.by_trial(lanes.faults.get(BEYOND_END, lanes.nobody))
        # By trial and thread. Overruns are left out, since growing the array mends them and mutation does not.
        others = [hit for cause, hit in lanes.faults.items() if cause != BEYOND_END]
        self.fault_counts = sum(others, lanes.nobody.astype(int)).reshape(lanes.trials, -1)
        self.faulty = self.fault_counts > 0
        asserts = [hit for cause, hit in lanes.faults.items() if cause.startswith(FAILED_ASSERT)]
        # The mean number of asserts that a thread fails.
        self.failed_asserts = sum(asserts, lanes.nobody.astype(int)).reshape(lanes.trials, -1).mean(axis=1)
        # Fitness ranks parents. A fault costs more than any goal brings, but a trial that does nothing is worse still.
        has_a_fault = self.faulty.any(axis=1)
        penalty = _FAULT * (has_a_fault + self.faulty.mean(axis=1) + self.failed_asserts)
        self.fitness = self.score - penalty - _OVERRUN * self.overran
        # Inputs that a kernel's asserts forbid are of no use, however much more they make it do.
        self.fitness -= _ANY_CHANGE * (self.failed_asserts > 0)
        self.is_valid = ~self.overran & ~has_a_fault

    def _score_symmetry(self) -> None:
        for leaf in self.module.leaves:
            data = self.args[leaf.path]
            is_read = not leaf.rank or "load" in self.memory.buffers[leaf.path].log
            if is_read and is_square(leaf, data.shape[1:]) and data.size:
                symmetric = (data == data.swapaxes(-1, -2)).all(axis=(-1, -2)).reshape(len(data), -1)
                self.score -= _SYMMETRY * symmetric.mean(axis=1) * (1.0 if leaf.type.is_float else 0.1)

    def _score_outputs(self) -> None:
        lanes = self.memory.lanes
        for path, buffer in self.memory.buffers.items():
            if not buffer.is_written:
                continue
            after, before = (data.reshape(lanes.trials, -1).astype(float) for data in (buffer.data, self.args[path]))
            changed = (after != before).any(axis=1)
            clearly_changed = (np.abs(after - before) > 0.01 * np.abs(before)) & (after != 0)
            any_clearly = clearly_changed.any(axis=1)
            # The last term breaks ties in favour of the trial that changes more cells.
            self.score += _CHANGED_OUTPUT * (0.8 * any_clearly + 0.2 * changed) + clearly_changed.mean(axis=1)
            self.changes_an_array |= changed
            self.goals_left += ~any_clearly
            self.clearly_changes_an_array |= any_clearly
            if buffer.type.is_float:
                peak = finite_or_zero(np.abs(after)).max(axis=1)
                self.score -= np.log10(np.maximum(1.0, peak / _LARGE_RESULT))


@dataclass(frozen=True)
class Candidate:
    batch: Batch
    trial: int
    # The launch that it is a trial of, if its arrays may be passed in a special way.
    like: Launch | None = None

    @property
    def memory(self) -> Memory:
        return self.batch.memory

    @property
    def dim(self) -> tuple[int, ...]:
        return self.memory.lanes.dim

    @property
    def score(self) -> float:
        return float(self.batch.score[self.trial])

    @property
    def fitness(self) -> float:
        return float(self.batch.fitness[self.trial])

    @property
    def overran(self) -> bool:
        return bool(self.batch.overran[self.trial])

    @property
    def coverage(self) -> float:
        return 1 - len(self.unreached) / len(self.batch.module.statements)

    @cached_property
    def args(self) -> dict[str, Data]:
        return {path: data[self.trial] for path, data in self.batch.args.items()}

    @property
    def launch(self) -> Launch:
        return self.like.with_args(self.args) if self.like else Launch(dim=self.dim, args=self.args)

    @cached_property
    def unreached(self) -> list[ast.stmt]:
        module = self.batch.module
        excused = assert_statements(module)
        return [statement for statement in module.statements if not (self.reaches(statement) or statement in excused)]

    @property
    def untaken(self) -> tuple[tuple[int, int, bool], ...]:
        """The sides of `Module.sides` that no thread takes, each as its line, column and value."""
        module = self.batch.module
        missed = ((node, side) for node, side in module.sides if not self.reaches(_goal_of(node, side)))
        excused = {node for statement in assert_statements(module) for node in ast.walk(statement)}
        return tuple((node.lineno, node.col_offset, side) for node, side in missed if node not in excused)

    @cached_property
    def out_of_reach(self) -> list[Reach]:
        """The goals that it misses and that inputs of another magnitude may meet."""
        return [goal for goal in self.memory.lanes.reached if isinstance(goal, Reach) and not self.reaches(goal)]

    @property
    def is_complete(self) -> bool:
        return not self.batch.goals_left[self.trial] and not self.unreached

    def reaches(self, goal: Hashable) -> bool:
        lanes = self.batch.memory.lanes
        hit, first = lanes.reached.get(goal), self.trial * lanes.threads
        return hit is not None and any_of(hit[first : first + lanes.threads])

    def own(self, rows: Data) -> Data:
        """Select this trial's part of an array that has an entry for each row, or each lane, of all trials."""
        return np.asarray(rows.reshape(self.memory.lanes.trials, -1)[self.trial])

    def touches(self, path: str, kinds: Iterable[str], in_any_trial: bool = False) -> tuple[Data, Data]:
        """Return the cells of an array that had these kinds of access in this trial, and the threads that made them."""
        buffer, lanes = self.memory.buffers[path], self.memory.lanes
        own = range(self.trial * lanes.threads, (self.trial + 1) * lanes.threads)
        rows, touching = buffer.accesses(kinds, None if in_any_trial or lanes.trials == 1 else own)
        return rows % (len(buffer.cells) // lanes.trials), lanes.thread[touching]


def _goal_of(node: ast.If | ast.IfExp | ast.Call, side: bool) -> Hashable:
    """Return the goal by which the interpreter records a side of a condition."""
    if isinstance(node, ast.IfExp):
        return node.body if side else node.orelse
    return (node, side) if isinstance(node, ast.If) else (node, "condition", side)


def repeated(args: Arrays, trials: int) -> Arrays:
    return {path: data[None].repeat(trials, axis=0) for path, data in args.items()}


def run_like(module: Module, launch: Launch, trials: Arrays, mode: Mode | None = None) -> Memory:
    """Run trials that differ from a launch only in their arguments' values."""
    if not launch.in_order:
        return run(module, launch.dim, trials, mode or Mode(), launch.aliases)
    turns = np.tile(np.arange(math.prod(launch.dim)), len(next(iter(trials.values()))))
    return run_in_turns(module, launch, trials, mode or Mode(), turns)


def run_in_turns(module: Module, launch: Launch, trials: Arrays, mode: Mode, turn_of_lane: Data) -> Memory:
    """Run trials whose atomic counters act as if the threads ran one after another, each in its turn."""
    turns = Turns(of_lane=turn_of_lane, threads=math.prod(launch.dim))
    for _ in range(_MAX_RUNS_IN_TURNS):
        memory = run(module, launch.dim, trials, replace(mode, turns=turns), launch.aliases)
        if not memory.lanes.read_a_counter or not turns.repeat():
            return memory
    raise UnsupportedError("counters that depend on each other")


def run_again(module: Module, launch: Launch) -> Memory:
    """Run a launch once more, with a new work limit, to learn which thread touches which cell."""
    module.work_left = MAX_WORK
    return run_like(module, launch, repeated(launch.args, 1))


def candidate_of(module: Module, launch: Launch) -> Candidate:
    """Run a given launch as a candidate. Raise UnsupportedError if it meets a fault."""
    args = {path: data[None] for path, data in launch.args.items()}
    with np.errstate(all="ignore"):
        batch = Batch(module, run_like(module, launch, args), args, scored=False)
    if faults := batch.memory.lanes.faults:
        raise UnsupportedError(f"on its arguments it meets {next(iter(faults))}")
    return Candidate(batch, 0, launch)
