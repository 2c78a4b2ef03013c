"""Change the shapes of a search's arrays: to hold the cells that a kernel indexes, and to satisfy its asserts."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from warpmill.reference.inputs.candidates import Batch, Candidate
from warpmill.reference.inputs.sampling import Random, Shapes, Space, sample
from warpmill.reference.language.assertions import FAILED_ASSERT
from warpmill.reference.language.interpreter import run
from warpmill.reference.machine.memory import Memory

MAX_CELLS = 4096
_TRIALS_OF_A_PROBE, _MOST_PROBES = 8, 120
# The share of the work left that one fitting may use.
_SHARE_OF_WORK = 0.1


def grown_shapes(candidate: Candidate) -> dict[str, tuple[int, ...]] | None:
    """Return shapes that hold every cell that the candidate indexed, unless they would be too large."""
    shapes = {path: list(shape) for path, shape in candidate.memory.shapes.items()}
    for (path, axis), lengths in candidate.memory.needed_lengths.items():
        shapes[path][axis] = max(shapes[path][axis], int(lengths[candidate.trial]))
    if any(math.prod(shape) > MAX_CELLS for shape in shapes.values()):
        return None
    return {path: tuple(shape) for path, shape in shapes.items()}


def _always_failing(memory: Memory) -> set[str]:
    """Return the asserts that fail in every trial."""
    faults = memory.lanes.faults.items()
    return {cause for cause, hit in faults if cause.startswith(FAILED_ASSERT) and memory.lanes.by_trial(hit).all()}


def _always_overrun(memory: Memory) -> set[tuple[str, int]]:
    """Return the axes that are too short in every trial."""
    needed = memory.needed_lengths.items()
    return {(path, axis) for (path, axis), lengths in needed if lengths.min() > memory.shapes[path][axis]}


def _neighbours(shapes: Shapes, paths: list[str], constants: list[int]) -> Iterator[Shapes]:
    """Yield shapes that differ in one axis, whose length becomes one that an assert might ask for."""
    axes = [(path, axis) for path in paths for axis in range(len(shapes[path]))]
    others = sorted({shapes[path][axis] for path, axis in axes})
    options = []
    for path, axis in axes:
        length = shapes[path][axis]
        derived = (n for c in constants for n in (c, length * c, length + c, -(-length // c) * c, c + 1))
        lengths = dict.fromkeys((*others, length + 1, *derived, *(length * other for other in others)))
        options += [(order, path, axis, n) for order, n in enumerate(lengths) if n != length]
    for _, path, axis, length in sorted(options):
        shape = (*shapes[path][:axis], length, *shapes[path][axis + 1 :])
        if math.prod(shape) <= MAX_CELLS:
            yield {**shapes, path: shape}


def fitted_shapes(random: Random, space: Space, batch: Batch) -> Shapes | None:
    """Return shapes with which fewer asserts fail in every trial of the batch, if some can be found."""
    module, memory, shapes = batch.module, batch.memory, space.shapes
    constants = [n for n in module.constants if isinstance(n, int) and 0 < n <= MAX_CELLS]
    limit, probes, failing = (1 - _SHARE_OF_WORK) * module.work_left, 0, _always_failing(memory)
    while suspects := {cause for cause in failing if _is_about_shapes(memory, cause)}:
        for tried in _neighbours(shapes, sorted(memory.measured & shapes.keys()), constants):
            probes += 1
            if probes > _MOST_PROBES or module.work_left < limit:
                return None if shapes is space.shapes else shapes
            probe = run(module, memory.lanes.dim, sample(random, replace(space, shapes=tried), _TRIALS_OF_A_PROBE))
            left = {cause for cause in _always_failing(probe) if _is_about_shapes(probe, cause)}
            if len(left) < len(suspects) and _always_overrun(probe) <= _always_overrun(memory):
                shapes, memory, failing = tried, probe, left
                break
        else:
            break
    return None if shapes is space.shapes else shapes


def _is_about_shapes(memory: Memory, cause: str) -> bool:
    """Tell whether an assert fails in the same threads of every trial, and so whatever the arrays hold."""
    by_trial = memory.lanes.faults[cause].reshape(memory.lanes.trials, -1)
    return bool(np.all(by_trial == by_trial[0])) or "shape" in cause or "len(" in cause
