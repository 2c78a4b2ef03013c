"""The search for inputs that stay in bounds, keep off every edge, and reach as much of the kernel as possible."""

import ast
import math
from dataclasses import dataclass

import numpy as np

from warpmill.reference.inputs.sampling import Random, mutate, sample
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module
from warpmill.reference.machine.memory import BEYOND_END, Memory
from warpmill.reference.machine.types import Data, UnsupportedError

# Small, and never square, so that swapped indices show.
_DIMS = {1: (12,), 2: (5, 4), 3: (3, 3, 2), 4: (2, 2, 3, 2)}
_TILED_DIMS = {1: (3,), 2: (2, 1), 3: (2, 1, 1)}
_TRIALS = 40
_ROUNDS = 12
_MAX_GROWTHS = 4
MAX_CELLS = 1024
# A result larger than this would widen the tolerance for all the others.
_COMFORTABLE = 200.0
_STATEMENT, _CHANGED_OUTPUT, _OTHER_GOAL = 100.0, 100.0, 5.0


@dataclass(frozen=True)
class Candidate:
    """One trial of a run."""

    score: float
    dim: tuple[int, ...]
    args: dict[str, Data]
    memory: Memory
    trial: int
    coverage: float

    def of_trial(self, rows: Data) -> Data:
        return np.asarray(rows.reshape(self.memory.lanes.trials, -1)[self.trial])


def _scores(module: Module, memory: Memory, args: dict[str, Data]) -> tuple[Data, Data, float]:
    """For each trial its score and the statements that it reached; and the score of one that reached every goal."""
    lanes = memory.lanes
    reached = np.stack(list(lanes.reached.values())).reshape(-1, lanes.trials, lanes.threads)
    goals = np.asarray(reached.any(axis=2))
    is_statement = np.array([isinstance(goal, ast.stmt) for goal in lanes.reached])
    statements = goals[is_statement].sum(axis=0)
    score = _STATEMENT * statements + _OTHER_GOAL * goals[~is_statement].sum(axis=0)
    ideal = _STATEMENT * len(module.statements) + _OTHER_GOAL * (~is_statement).sum()
    for path, buffer in memory.buffers.items():
        if buffer.written.any():
            after, before = (data.reshape(lanes.trials, -1).astype(float) for data in (buffer.data, args[path]))
            distinct = (np.abs(after - before) > 0.01) & (np.abs(after) > 0.01)
            # Up to one point for the share of cells, so that of two equal trials the livelier wins.
            score += _CHANGED_OUTPUT * (0.8 * distinct.any(axis=1) + 0.2 * (after != before).any(axis=1))
            score += distinct.mean(axis=1)
            ideal += _CHANGED_OUTPUT
            if buffer.data.dtype.kind == "f":
                peak = np.nan_to_num(np.abs(after), nan=0.0, posinf=1e30).max(axis=1)
                score -= 2 * _OTHER_GOAL * np.log10(np.maximum(1.0, peak / _COMFORTABLE))
                lanes.faults["a result that is not finite"] = ~np.isfinite(after).all(axis=1) | lanes.faults.get(
                    "a result that is not finite", False
                )
    return score, statements, float(ideal)


def _grown(memory: Memory, trial: int) -> dict[str, tuple[int, ...]] | None:
    shapes = {path: list(shape) for path, shape in memory.shapes.items()}
    for (path, axis), lengths in memory.wanted.items():
        shapes[path][axis] = max(shapes[path][axis], int(lengths[trial]))
    if any(math.prod(shape) > MAX_CELLS for shape in shapes.values()):
        return None
    return {path: tuple(shape) for path, shape in shapes.items()}


def search(module: Module, random: Random) -> list[Candidate]:
    """The best inputs found, best first. Arrays start as long as the launch is wide, and grow if the kernel asks."""
    dim = (_TILED_DIMS if module.uses_tiles else _DIMS)[module.launch_rank]
    extent = max(dim)
    shapes = {leaf.array: (extent,) * leaf.rank for leaf in module.leaves if leaf.rank}
    if not shapes:
        raise UnsupportedError("a kernel without arrays")
    found: list[Candidate] = []
    parent: dict[str, Data] | None = None
    causes: dict[str, int] = {}
    growths = stalls = most_statements = 0
    for _ in range(_ROUNDS):
        args = sample(random, module.leaves, shapes, extent, _TRIALS, module.uses_geometry)
        if parent is not None:
            args = mutate(random, module.leaves, parent, args)
        memory = run(module, dim, args)
        score, statements, ideal = _scores(module, memory, args)
        faults = memory.lanes.faults
        causes = {cause: int(trials.sum()) for cause, trials in faults.items()}
        otherwise_fit = ~np.any([np.zeros(_TRIALS, bool), *(t for c, t in faults.items() if c != BEYOND_END)], axis=0)
        fit = otherwise_fit & ~faults.get(BEYOND_END, np.False_)

        best_before = found[0].score if found else -math.inf
        for trial in sorted(np.flatnonzero(fit), key=lambda n: -score[n])[:3]:
            chosen = {path: data[trial] for path, data in args.items()}
            coverage = int(statements[trial]) / len(module.statements)
            found.append(Candidate(float(score[trial]), dim, chosen, memory, int(trial), coverage))
            most_statements = max(most_statements, int(statements[trial]))
        found = sorted(found, key=lambda candidate: -candidate.score)[:4]

        cramped = np.flatnonzero(faults.get(BEYOND_END, np.False_) & (otherwise_fit | (not found)))
        cramped = cramped[statements[cramped] > most_statements]
        options = [grown for trial in cramped if (grown := _grown(memory, int(trial)))]
        if options and growths < _MAX_GROWTHS:
            options.sort(key=lambda grown: sum(map(math.prod, grown.values())))
            shapes, parent, growths = options[len(options) // 2], None, growths + 1
            continue
        if not found:
            continue
        best = found[0]
        stalls = stalls + 1 if best.score < best_before + 1 else 0
        if best.score >= ideal or stalls >= (2 if best.coverage == 1 else 5):
            break
        parent = best.args if best.memory.shapes == shapes else None
    if not found:
        raise UnsupportedError(f"no inputs were found without {max(causes, key=lambda cause: causes[cause])}")
    return found
