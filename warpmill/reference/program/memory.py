"""Runs chosen threads of a real launch, in memory that is laid out as the program's was.

Every number is found by its real address, so views of one buffer share their numbers whatever their shapes and cell
types. An array has its real shape even if only its ends were copied. A thread that needs a number from between them
gets a fault, like any thread that the reference cannot follow, and nothing that it does afterwards is believed.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warpmill.reference.language.interpreter import run_in
from warpmill.reference.language.module import Module
from warpmill.reference.machine.journal import WatchedMemory
from warpmill.reference.machine.lanes import Lanes, Mode
from warpmill.reference.machine.memory import ATOMICS
from warpmill.reference.machine.per_lane import any_of
from warpmill.reference.machine.types import Data, Leaf, UnsupportedError, working_dtype
from warpmill.reference.program.snapshot import Snapshot, kept_indices, overlapping

LOAD, STORE = "load", "store"
_NOT_COPIED, _OUTSIDE = "a cell that was not copied", "an index outside an array"


@dataclass(frozen=True, eq=False)
class Region:
    """The copied numbers of one type in a stretch of memory, in the order of their addresses. A slot is a position."""

    addresses: Data
    values: Data
    has_grad: Data

    def slots(self, addresses: Data) -> Data:
        return np.minimum(np.searchsorted(self.addresses, addresses), len(self.addresses) - 1)


# What regions hold, where that is not what was copied.
State = Mapping[Region, Data]


class RealLaunch:
    """A kernel with a snapshot of its launch."""

    def __init__(self, module: Module, snapshot: Snapshot) -> None:
        self.module, self.snapshot = module, snapshot
        self.leaves = {leaf.path: leaf for leaf in module.leaves if leaf.rank}
        self._neighbours = {path: group for group in overlapping(snapshot.headers) for path in group}
        self._regions: dict[str, Region] = {}

    def within_cell(self, leaf: Leaf) -> Data:
        """Return how many bytes into a cell each of a leaf's numbers lies."""
        size = self.snapshot.args[leaf.path].itemsize
        return self.snapshot.offsets.get(leaf.path, 0) + size * np.arange(math.prod(leaf.type.shape))

    def addresses(self, leaf: Leaf) -> Data:
        """Return the addresses of a leaf's copied numbers, with a row for each cell."""
        header = self.snapshot.headers[leaf.array]
        cells = header.addresses(kept_indices(header.shape, self.snapshot.args[leaf.path].shape))
        return np.asarray(cells.reshape(-1, 1) + self.within_cell(leaf))

    def region(self, leaf: Leaf) -> Region:
        if leaf.path not in self._regions:
            near = [other for other in self.leaves.values() if other.array in self._neighbours[leaf.array]]
            alike = [other for other in near if other.type.dtype == leaf.type.dtype]
            parts = [self.addresses(other).ravel() for other in alike]
            addresses, first, slots = np.unique(np.concatenate(parts), return_index=True, return_inverse=True)
            values = np.concatenate([self.snapshot.args[other.path].ravel() for other in alike])[first]
            has_grad = np.zeros(len(addresses), bool)
            wanted = [other.type.is_float and other.array in self.snapshot.with_grad for other in alike]
            has_grad[slots[np.repeat(wanted, list(map(len, parts)))]] = True
            with np.errstate(all="ignore"):
                region = Region(addresses, values.astype(working_dtype(leaf.type)), has_grad)
            self._regions |= {other.path: region for other in alike}
        return self._regions[leaf.path]

    def run(self, threads: Sequence[int] | Data, state: State | None = None, exact: bool = False) -> "RealMemory":
        """Run these threads in lockstep. The result is not `finished` if the reference gave up on the way."""
        mode = Mode(exact=exact, only=np.asarray(threads))
        args = {path: data[None] for path, data in self.snapshot.args.items()}
        memory = RealMemory(Lanes(1, self.snapshot.dim, self.module.uses_tiles, mode), self, state or {})
        with suppress(UnsupportedError):
            run_in(self.module, memory, args)
            memory.finished = True
        return memory


class Access(NamedTuple):
    """One statement's loads, stores or atomics on one array, with an entry for each number."""

    kind: str
    array: str
    slots: Data
    lanes: Data
    # For a load, whether the number was still as before the launch. Otherwise, whether this changed it.
    matters: Data
    # The values of a store.
    values: Data | None = None


class Overrun(NamedTuple):
    array: str
    lane: int
    indices: tuple[int, ...]
    # Known once the cell is used.
    kind: str = LOAD


class RealMemory(WatchedMemory):
    def __init__(self, lanes: Lanes, launch: RealLaunch, state: State) -> None:
        # The base class keeps only the threads' local arrays.
        super().__init__(lanes, (), {}, {})
        self._launch, self._headers, self._whole = launch, launch.snapshot.headers, lanes.everyone
        self.state, self.finished = dict(state), False
        self.written: dict[Region, Data] = {}
        self.accesses: dict[Region, list[Access]] = {}
        self.overruns: list[Overrun] = []
        # Whether some thread needed a number that was not copied.
        self.lacks_cells = False
        # Whether a thread used what an atomic returned, which in lockstep is the same for all, unlike in any real run.
        self.used_an_old_value = False
        self._last_load: tuple[str, Data | None, bool] = ("", None, False)
        self._overrunning: Data | None = None

    @property
    def is_faithful(self) -> bool:
        return self.finished and not self.lanes.faults

    def values(self, region: Region) -> Data:
        return self.state.get(region, region.values)

    def shape_of(self, path: str) -> tuple[int, ...]:
        return self._headers[path].shape if path in self._headers else super().shape_of(path)

    def _believed(self) -> Data:
        """Mark the active lanes that have met no fault."""
        return self.lanes.active & ~self.lanes.faulty()

    def rows(self, path: str, indices: Sequence[Data]) -> Data:
        """Return the address of each lane's cell, or zero for an index outside the array."""
        if path not in self._headers:
            return super().rows(path, indices)
        header, count = self._headers[path], len(self.lanes.active)
        addresses, outside = np.full(count, header.address), np.zeros(count, bool)
        indices = [np.broadcast_to(index.astype(np.int64), count) for index in indices]
        for index, length, stride in zip(indices, header.shape, header.strides, strict=True):
            outside |= (index < -length) | (index >= length)
            addresses += np.where(index < 0, index + length, index) * stride
        addresses[outside] = 0
        # Warp checks the bounds of a tile, for whose cells the lanes are split.
        if any_of(outside) and self.lanes.everyone is self._whole:
            for lane in np.flatnonzero(outside & self._believed())[-1:]:
                self.overruns.append(Overrun(path, int(lane), tuple(int(index[lane]) for index in indices)))
                self._overrunning = addresses
            self.lanes.fault(_OUTSIDE, outside)
        if 0 in header.shape and any_of(self.lanes.active):
            self.lanes.fault(_OUTSIDE, outside)
        return addresses

    def _locate(self, path: str, rows: Data, kind: str) -> tuple[Region | None, Data, Data]:
        """Return a leaf's region, the slots of each lane's numbers, and a mask of those that are there to be used."""
        leaf = self._launch.leaves[path]
        if rows is self._overrunning:
            self.overruns[-1] = self.overruns[-1]._replace(kind=kind)
        wanted = rows[:, None] + self._launch.within_cell(leaf)
        if 0 in self._headers[leaf.array].shape:
            return None, wanted, np.zeros(wanted.shape, bool)
        region = self._launch.region(leaf)
        slots = region.slots(wanted)
        found = region.addresses[slots] == wanted
        missing = ~found.all(axis=1) & (rows != 0) & self.lanes.active
        self.lacks_cells |= any_of(missing)
        self.lanes.fault(_NOT_COPIED, missing)
        return region, slots, found & self.lanes.active[:, None]

    def _log(self, kind: str, path: str, slots: Data, used: Data, matters: Data, values: Data | None = None) -> None:
        if not self.lanes.exact:
            leaf, used = self._launch.leaves[path], used & self._believed()[:, None]
            lanes = self.lanes.thread[used.nonzero()[0]].astype(np.int32)
            stored = None if values is None else values[used]
            access = Access(kind, leaf.array, slots[used].astype(np.int32), lanes, matters[used], stored)
            self.accesses.setdefault(self._launch.region(leaf), []).append(access)

    def _writable(self, region: Region, slots: Data) -> Data:
        if region not in self.written:
            self.state[region], self.written[region] = self.values(region).copy(), np.zeros(len(region.values), bool)
        self.written[region][slots] = True
        return self.state[region]

    def load(self, path: str, rows: Data, observed: bool = True) -> Data:
        if path not in self._launch.leaves:
            return super().load(path, rows, observed)
        type_, (region, slots, used) = self._launch.leaves[path].type, self._locate(path, rows, LOAD)
        self._last_load = path, rows, observed
        data = np.zeros(slots.shape, working_dtype(type_))
        if region is not None:
            data[used] = self.values(region)[slots[used]]
            if observed:
                self._log(LOAD, path, slots, used, ~self.written[region][slots] if region in self.written else used)
        return data.reshape(len(rows), *type_.shape)

    def _follows_load(self, path: str, rows: Data, observed: bool) -> bool:
        return self._last_load[1] is rows and self._last_load[::2] == (path, observed)

    def store(self, path: str, rows: Data, data: Data) -> None:
        if path not in self._launch.leaves:
            return super().store(path, rows, data)
        region, slots, used = self._locate(path, rows, STORE)
        if region is not None:
            new, old = np.broadcast_to(data.reshape(len(data), -1), slots.shape), self.values(region)[slots]
            changes = (new != old) & ((new == new) | (old == old))
            # The reference stores a component by peeking at its cell and storing that whole. Warp leaves the rest.
            if slots.shape[1] > 1 and self._follows_load(path, rows, observed=False):
                used &= changes
            self._log(STORE, path, slots, used, changes, new)
            self._writable(region, slots[used])[slots[used]] = new[used]
        return None

    def atomic(self, name: str, path: str, rows: Data, data: Data) -> None:
        if path not in self._launch.leaves:
            return super().atomic(name, path, rows, data)
        region, slots, used = self._locate(path, rows, name)
        if region is not None:
            if self._follows_load(path, rows, observed=True) and not self.lanes.exact:
                self.used_an_old_value = True
                self.accesses[region].pop()
            amounts, old = np.broadcast_to(data.reshape(len(data), -1), slots.shape), self.values(region)[slots]
            self._log("add" if name == "sub" else name, path, slots, used, ATOMICS[name](old, amounts) != old)
            ATOMICS[name].at(self._writable(region, slots[used]), slots[used], amounts[used])
        return None

    def fetch_and_add(self, path: str, rows: Data, data: Data) -> Data:
        if path not in self._launch.leaves:
            return super().fetch_and_add(path, rows, data)
        found, order = self.load(path, rows, observed=False), np.argsort(rows, kind="stable")
        added = np.zeros_like(found)
        added[self.lanes.active] = np.broadcast_to(data, found.shape)[self.lanes.active]
        before = np.cumsum(added[order], axis=0, dtype=found.dtype) - added[order]
        found[order] += before - before[np.searchsorted(rows[order], rows[order])]
        self.lanes.read_a_counter = True
        self.atomic("add", path, rows, data)
        return found
