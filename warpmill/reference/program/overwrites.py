"""Decides whether a launch's gradient suffers when numbers that it read have changed by the time of its adjoint.

An adjoint reads its inputs again, so it gives the kernel's slopes at the new values. That is harmless if they are the
slopes at the old ones, as in a kernel that is linear with constant factors.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from warpmill.reference.machine.types import Data
from warpmill.reference.program.memory import LOAD, RealLaunch, RealMemory, Region, State
from warpmill.reference.program.snapshot import Overwritten

_MOST_THREADS = 64
# The finite difference's step, relative to each number or to the least size.
_STEP, _LEAST_SIZE = 1e-6, 1e-2
# Slopes differ if they are apart by this share of their size, plus what float64 loses of the numbers around them.
_DIFFERENT, _LOST = 1e-3, 1e-12


class _Change(NamedTuple):
    region: Region
    # A mask of the slots that changed, and what all slots hold now.
    changed: Data
    values: Data


def _first_loads(memory: RealMemory, region: Region, array: str | None = None) -> tuple[Data, Data]:
    """Return the slots that were read while still as before the launch, and the lanes that read them."""
    loads = [each for each in memory.accesses.get(region, ()) if each.kind == LOAD and array in (None, each.array)]
    parts = [(each.slots[each.matters], each.lanes[each.matters]) for each in loads] or [(np.zeros(0, int),) * 2]
    return np.concatenate([slots for slots, _ in parts]), np.concatenate([lanes for _, lanes in parts])


def _harms(launch: RealLaunch, memory: RealMemory, threads: Data, change: _Change) -> bool:
    """Compare the slopes along one random direction, at the old and the new values, in threads that read those."""
    slots, lanes = _first_loads(memory, change.region)
    faulty = memory.lanes.faulty()
    readers = np.unique(lanes[change.changed[slots] & ~faulty[lanes]])
    if not (readers.size and memory.finished):
        return False
    chosen = threads[readers[np.unique(np.linspace(0, len(readers) - 1, _MOST_THREADS).astype(int))]]
    random, regions = np.random.RandomState(0), [region for region in memory.accesses if region.has_grad.any()]
    steps = {
        region: _STEP * random.uniform(0.5, 1.5, len(size)) * np.where(np.isfinite(size), size, 0) * region.has_grad
        for region in regions
        for size in [np.maximum(np.abs(region.values), _LEAST_SIZE)]
    }
    # Even a linear kernel has no finite difference at a NaN, so any other number stands in.
    new = np.where(change.changed, np.nan_to_num(change.values, nan=0.7, posinf=0.7, neginf=-0.7), change.region.values)

    def moved(start: State, sign: int) -> RealMemory:
        state = {region: start.get(region, region.values) + sign * step for region, step in steps.items()}
        return launch.run(chosen, {**start, **state}, exact=True)

    runs = [moved(start, sign) for start in ({}, {change.region: new}) for sign in (1, -1)]
    if any(run.lacks_cells or not run.finished for run in runs):
        return False
    largest = float(np.abs(new[change.changed].astype(float)).max()) if change.region in steps else 0.0
    for region in {region for run in runs for region in run.written if region.has_grad.any()}:
        results = region.has_grad & np.any([run.written[region] for run in runs if region in run.written], axis=0)
        values = [run.values(region)[results] for run in runs]
        right, given = values[0] - values[1], values[2] - values[3]
        slack = _DIFFERENT * np.abs(right) + _LOST * (np.abs(values[0]) + np.abs(np.nan_to_num(values[2])) + largest)
        if (np.isfinite(right) & ~(np.abs(right - given) <= slack)).any():
            return True
    return False


def harmful_aliases(launch: RealLaunch, memory: RealMemory, threads: Data) -> Iterator[tuple[str, str]]:
    """Yield each array whose gradient needs values that the launch overwrites by another name, with that name."""
    for region in memory.written:
        log = memory.accesses[region]
        for reader in sorted({access.array for access in log if access.kind == LOAD}):
            for writer in sorted({access.array for access in log if access.kind != LOAD} - {reader}):
                written = np.concatenate([each.slots for each in log if each.kind != LOAD and each.array == writer])
                changed = np.zeros(len(region.values), bool)
                changed[np.intersect1d(written, _first_loads(memory, region, reader)[0])] = True
                if _harms(launch, memory, threads, _Change(region, changed, memory.values(region))):
                    yield reader, writer


def harmful_writers(
    launch: RealLaunch, memory: RealMemory, threads: Data, array: str, later: Overwritten
) -> Iterator[int]:
    """Yield the positions in `later.writers` of those that changed what the launch's gradient needs of an array."""
    for writer in np.unique(later.writer_of[later.writer_of >= 0]).tolist():
        cells, changes = later.writer_of.ravel() == writer, dict[Region, _Change]()
        for leaf in (leaf for leaf in launch.leaves.values() if leaf.array == array):
            region = launch.region(leaf)
            change = changes.setdefault(region, _Change(region, np.zeros_like(region.has_grad), region.values.copy()))
            slots = region.slots(launch.addresses(leaf)[cells])
            change.changed[slots] = True
            change.values[slots] = later.values[leaf.path].reshape(len(cells), -1)[cells]
        if any(_harms(launch, memory, threads, change) for change in changes.values()):
            yield writer
