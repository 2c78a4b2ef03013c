"""Find the threads whose results depend on rounding, or on an order that Warp leaves undefined."""

from collections.abc import Mapping

import numpy as np

from warpmill.reference.inputs.sampling import Random
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module
from warpmill.reference.machine.lanes import Mode
from warpmill.reference.machine.memory import Memory
from warpmill.reference.machine.turns import Turns
from warpmill.reference.machine.types import Data

UNSTABLE = "results that depend on rounding or on an order"
_RELATIVE, _ABSOLUTE = 1e-3, 1e-7


def mark_unstable(module: Module, memory: Memory, args: Mapping[str, Data], random: Random) -> None:
    """Run the trials without a fault again in another way, and record a fault in the threads whose results move.

    That run rounds differently, reverses the answers of queries, and lets every thread be the first at a counter.
    """
    lanes = memory.lanes
    clean = np.flatnonzero(~lanes.by_trial(lanes.faulty()))
    if not len(clean):
        return
    turns = Turns(of_lane=np.tile(np.arange(lanes.threads), len(clean)), threads=lanes.threads)
    mode = Mode(exact=True, noise=random, schedule=1, turns=turns)
    other = run(module, lanes.dim, {path: data[clean] for path, data in args.items()}, mode)
    unstable, trials = ~lanes.everyone, np.zeros(lanes.trials, bool)
    for path, buffer in memory.buffers.items():
        first, second = (
            data.reshape(len(clean), len(buffer.cells) // lanes.trials, -1)
            for data in (buffer.data[clean], other.buffers[path].data)
        )
        same = first == second
        if buffer.type.is_float:
            share = max(_RELATIVE, 10 * float(np.finfo(buffer.type.dtype).eps))
            same |= np.abs(first - second) <= share * np.abs(first).max(axis=2, keepdims=True) + _ABSOLUTE
        moved = np.zeros((lanes.trials, first.shape[1]), bool)
        moved[clean] = ~same.all(axis=2)
        rows, writers = buffer.accesses(set(buffer.log) - {"load"})
        unstable[writers[moved.ravel()[rows]]] = True
        trials |= moved.any(axis=1)
    # A cell that only the second run wrote to is no one thread's fault.
    lanes.fault(UNSTABLE, unstable | (trials & ~lanes.by_trial(unstable))[lanes.trial])
