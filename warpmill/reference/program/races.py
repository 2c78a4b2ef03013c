"""Finds the races of a real launch.

Two threads that touch one number are only suspects. They race if their results differ with their order: one before the
other, the other way round, or side by side. Each is an order that Warp allows, so no other thread need be run.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from warpmill.reference.machine.types import Data, is_float
from warpmill.reference.program.memory import LOAD, STORE, Access, RealLaunch, RealMemory, Region

# This many pairs of threads are tried for each buffer and kind of race.
_PAIRS = 4
# Results that are this close, relative to their size, differ only by rounding.
_ROUNDING = 1e-5


class Touch(NamedTuple):
    kind: str
    array: str
    thread: int


class Race(NamedTuple):
    writer: Touch
    other: Touch
    address: int


class _Table(NamedTuple):
    """Accesses as columns, with an entry for each number. `source` is the position of its access in the log."""

    slots: Data
    lanes: Data
    source: Data
    matters: Data

    @classmethod
    def of(cls, log: Sequence[Access]) -> "_Table":
        source = np.repeat(np.arange(len(log), dtype=np.int32), [len(access.slots) for access in log])
        slots, lanes, matters = (np.concatenate(part) for part in zip(*(access[2:5] for access in log), strict=True))
        return cls(slots, lanes, source, matters)

    def pairs(self, writes: Data, others: Data, size: int) -> tuple[Data, Data]:
        """Pair entries of `others` with one of `writes` that another lane made to the same slot."""
        positions, (second,) = np.flatnonzero(writes), others.nonzero()
        positions = positions[np.argsort(self.lanes[positions], kind="stable")]
        lowest, highest = np.full(size, -1), np.full(size, -1)
        highest[self.slots[positions]], lowest[self.slots[positions[::-1]]] = positions, positions[::-1]
        first = lowest[self.slots[second]]
        first = np.where(self.lanes[first] == self.lanes[second], highest[self.slots[second]], first)
        found = (first >= 0) & (self.lanes[first] != self.lanes[second])
        return first[found], second[found]


def _suspects(region: Region, log: Sequence[Access], threads: Data) -> Iterator[Race]:
    """Yield a few pairs of accesses that may race: a change with a load, with another kind of write, or two stores."""
    table, size = _Table.of(log), len(region.values)
    kinds = {
        kind: np.array([access.kind == kind for access in log])[table.source]
        for kind in sorted({access.kind for access in log})
    }
    writes = {kind: mask for kind, mask in kinds.items() if kind != LOAD}
    found = [table.pairs(table.matters & ~kinds[LOAD], kinds[LOAD], size)] if LOAD in kinds else []
    for kind, mask in writes.items():
        found += [table.pairs(mask & table.matters, other, size) for name, other in writes.items() if name != kind]
    if STORE in kinds:
        values = np.zeros(len(table.slots), region.values.dtype)
        values[kinds[STORE]] = np.concatenate([access.values for access in log if access.values is not None])
        first, second = table.pairs(kinds[STORE], kinds[STORE], size)
        differ = ~_alike(values[first], values[second])
        found.append((first[differ], second[differ]))

    def touch(entry: int) -> Touch:
        access = log[int(table.source[entry])]
        return Touch(access.kind, access.array, int(threads[table.lanes[entry]]))

    for first, second in found:
        for n in np.unique(np.linspace(0, len(first) - 1, min(_PAIRS, len(first))).astype(int)):
            yield Race(touch(int(first[n])), touch(int(second[n])), int(region.addresses[table.slots[first[n]]]))


def _alike(a: Data, b: Data) -> Data:
    return np.asarray(np.isclose(a, b, rtol=_ROUNDING, atol=0, equal_nan=True) if is_float(a.dtype) else a == b)


def _depends_on_order(launch: RealLaunch, region: Region, race: Race) -> bool:
    pair, runs, ends = (race.writer.thread, race.other.thread), list[RealMemory](), list[RealMemory]()
    for first, second in (pair, pair[::-1]):
        runs.append(launch.run([first]))
        ends.append(launch.run([second], runs[-1].state))
    used_an_old_value = any(run.used_an_old_value for run in runs + ends)
    if not used_an_old_value:
        ends += [launch.run(pair), launch.run(pair[::-1])]
    if not all(run.is_faithful for run in runs + ends):
        return False
    if used_an_old_value or any(run.lanes.read_a_counter for run in runs + ends):
        # What an atomic returns is meant to depend on the order, so only the number in question can tell.
        slot = region.slots(np.array([race.address]))
        return not all(_alike(end.values(region)[slot], ends[0].values(region)[slot]).all() for end in ends)
    for each in {each for end in ends for each in end.state}:
        for end in ends[1:]:
            a, b = ends[0].values(each), end.values(each)
            if not _alike(a[a != b], b[a != b]).all():
                return True
    return False


def races(launch: RealLaunch, memory: RealMemory, threads: Data) -> Iterator[Race]:
    """Yield a race for each buffer that has one among the threads of this run."""
    # These build locks, inside which plain loads and stores are safe.
    if launch.module.warp_names & {"atomic_cas", "atomic_exch"}:
        return
    for region in memory.written:
        cleared = set[frozenset[int]]()
        for race in _suspects(region, memory.accesses[region], threads):
            pair = frozenset((race.writer.thread, race.other.thread))
            if pair not in cleared and _depends_on_order(launch, region, race):
                yield race
                break
            cleared.add(pair)
