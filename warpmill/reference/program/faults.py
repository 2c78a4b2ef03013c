"""Judges one real launch, and puts what is wrong with it into words."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from warpmill.records.program import ProgramFault
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import Data
from warpmill.reference.program.memory import LOAD, STORE, RealLaunch, RealMemory
from warpmill.reference.program.overwrites import harmful_aliases, harmful_writers
from warpmill.reference.program.races import Race, races
from warpmill.reference.program.snapshot import Overwritten, Place, Snapshot, kept_indices, shrunk

# How many threads, or blocks, are run. The second limit is for a kernel that the first would take too long for.
_THREADS, _BLOCKS = (65_536, 256), (64, 4)
# The work limit for one run of those, and for the runs of single threads that confirm what it showed.
_WORK = 8_000


def fits(module: Module, snapshot: Snapshot) -> bool:
    """Tell whether a snapshot has the indices and the arguments that the kernel's source takes."""
    types = {leaf.path: leaf.type.dtype for leaf in module.leaves}
    given = {path: data.dtype for path, data in snapshot.args.items()}
    return len(snapshot.dim) == max(1, module.launch_rank) and given == types


class Judge:
    """Runs a launch's threads, or those at both ends of each of its axes, and reports their faults."""

    def __init__(self, module: Module, snapshot: Snapshot, label: Callable[[Place], str]) -> None:
        self._launch, self._module, self._snapshot, self._label = RealLaunch(module, snapshot), module, snapshot, label
        self._is_differentiated = snapshot.is_differentiated and module.has_backward
        self._spent = 0.0

    @property
    def work(self) -> float:
        """The work done so far, in the units of `Module.work_left`."""
        return self._spent + _WORK - self._module.work_left

    def _renew_work(self) -> None:
        self._spent, self._module.work_left = self.work, _WORK

    def _run(self) -> tuple[RealMemory, Data] | None:
        """Return the run and the numbers of its threads, or None if the reference cannot stand in for the launch."""
        module, snapshot, dim = self._module, self._snapshot, self._snapshot.dim
        module.work_left = _WORK
        if not fits(module, snapshot) or module.uses_geometry or (module.uses_tiles and not snapshot.whole_blocks):
            return None
        for kept in dict.fromkeys(shrunk(dim, most) for most in (_BLOCKS if module.uses_tiles else _THREADS)):
            threads = np.ravel_multi_index(np.ix_(*kept_indices(dim, kept)), dim).ravel()
            memory = self._launch.run(threads)
            self._renew_work()
            if memory.finished:
                break
        return None if memory.lanes.single_thread_blocks and snapshot.block_dim > 1 else (memory, threads)

    def _fault(self, what: str, example: str = "", of_gradient: bool = False) -> ProgramFault:
        return ProgramFault(of_gradient, what, self._label(self._snapshot.place), example)

    def _thread(self, number: int) -> str:
        index = tuple(map(int, np.unravel_index(number, self._snapshot.dim)))
        return str(index if index[1:] else index[0])

    def own_faults(self) -> list[ProgramFault]:
        """Return the launch's overruns and races, or else the overlaps that spoil its gradient."""
        if (run := self._run()) is None:
            return []
        faults = [*self._overruns(*run), *map(self._race, races(self._launch, *run))]
        if faults or not self._is_differentiated:
            return faults
        self._renew_work()
        return [
            self._fault(
                f"`{reader}` and `{writer}` share memory, so writing `{writer}` destroys what the gradient needs",
                of_gradient=True,
            )
            for reader, writer in harmful_aliases(self._launch, *run)
        ]

    def _overruns(self, memory: RealMemory, threads: Data) -> Iterator[ProgramFault]:
        # In lockstep a thread may have read what another wrote, so it must overrun alone too. Only a counter needs
        # the others to run past an array's end.
        has_locks = self._module.warp_names & {"atomic_cas", "atomic_exch"} or memory.used_an_old_value
        counts = memory.lanes.read_a_counter and not has_locks
        for found in {overrun.array: overrun for overrun in reversed(memory.overruns)}.values():
            thread = int(threads[found.lane])
            for overrun in self._launch.run([thread]).overruns[:1] or [found] * counts:
                shape = list(self._snapshot.headers[overrun.array].shape)
                yield self._fault(
                    f"the launch {'reads' if overrun.kind == LOAD else 'writes'} `{overrun.array}` out of bounds",
                    f"thread {self._thread(thread)} uses index {list(overrun.indices)}, and the shape is {shape}",
                )

    def _race(self, race: Race) -> ProgramFault:
        writer, other = race.writer, race.other
        threads = f"threads {self._thread(writer.thread)} and {self._thread(other.thread)}"
        shared = f"`{other.array}` and `{writer.array}` share memory, and " if writer.array != other.array else ""
        if writer.kind == other.kind == STORE:
            what = f"{shared}threads race: they store different values to one cell of `{writer.array}`"
            return self._fault(what, threads, of_gradient=self._is_differentiated)
        verb = "reads" if other.kind == LOAD else "writes"
        return self._fault(f"{shared}threads race: one writes a cell of `{writer.array}` that another {verb}", threads)

    def later_faults(self, overwritten: Mapping[str, Overwritten]) -> list[ProgramFault]:
        """Return a fault for each later write that changed what this launch's gradient needs."""
        if not self._is_differentiated or (run := self._run()) is None:
            return []
        faults = []
        for array, later in overwritten.items():
            for position in harmful_writers(self._launch, *run, array, later):
                writer, place = later.writers[position]
                example = f"overwritten by {writer}" + (f" at {self._label(place)}" if place else "")
                what = f"`{array}` is overwritten before the tape's backward pass, which needs its values"
                faults.append(self._fault(what, example, of_gradient=True))
            self._renew_work()
        return faults
