"""Tracing a launch's loads and stores, to find races and to measure each thread's share of the work."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpmill.compiler.child.arena import Arena
from warpmill.compiler.launch import SHARED_MEMORY, Trace

_MOST_ACCESSES = 1 << 20
_WARP_SIZE = 32
# This and _Trace are the structs of native/tracing.h.
_ACCESS = np.dtype(
    [
        *((name, np.uint32) for name in ("offset", "value", "thread", "block_barriers", "warp_barriers")),
        *((name, np.bool_) for name in ("is_store", "is_shared", "is_atomic")),
    ],
    align=True,
)


class _Trace(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_size_t) for name in ("arrays", "arrays_end", "next", "end")),
        *((name, ctypes.c_bool) for name in ("reversed", "deadlocked", "fenced", "doubtful")),
    )


def _clashing(log: NDArray[Any], groups: list[NDArray[Any]], actors: NDArray[Any], differing: str) -> Any:
    """Find the groups with a store, several actors, and several values in a column. Return a position from each."""
    order = np.lexsort(groups)
    changes = np.any([np.diff(key[order]) != 0 for key in groups], axis=0)
    starts = np.flatnonzero(np.r_[True, changes])

    def varies(column: NDArray[Any]) -> Any:
        return np.minimum.reduceat(column[order], starts) != np.maximum.reduceat(column[order], starts)

    has_store = np.logical_or.reduceat(log["is_store"][order], starts)
    return order[starts[has_store & varies(actors) & varies(log[differing])]]


def _unordered(log: NDArray[Any], block_dim: int, differing: str) -> Any:
    """Find accesses that clash. Nothing orders two blocks; a block's barrier orders warps; any barrier orders lanes."""
    if not log["is_store"].any() or (log[differing] == log[differing][0]).all():
        return log[:0]
    block, thread = np.divmod(log["thread"], block_dim)
    word = [log["offset"], np.where(log["is_shared"], block + 1, 0)]
    in_block = [*word, block, log["block_barriers"]]
    in_warp = [*in_block, thread // _WARP_SIZE, log["warp_barriers"]]
    levels = ((word, block), (in_block, thread // _WARP_SIZE), (in_warp, thread))
    return log[np.concatenate([_clashing(log, groups, actors, differing) for groups, actors in levels])]


def _racing(log: NDArray[Any], block_dim: int) -> Any:
    """Find the plain stores that race with another thread's load, its store of another value, or its atomic.

    A load beside an atomic is no race, since every loop around `atomicCAS` starts with one.
    """
    words, which = np.unique(log["offset"], return_inverse=True)
    # Most words are only read, belong to one thread, or are touched only by atomics.
    (stored, shared, plain), a_thread = np.zeros((3, len(words)), bool), np.zeros(len(words), np.uint32)
    a_thread[which] = log["thread"]
    stored[which[log["is_store"]]] = shared[which[a_thread[which] != log["thread"]]] = plain[
        which[~log["is_atomic"]]
    ] = True
    if not (stored & shared & plain).any():
        return log[:0]
    log = log[(stored & shared & plain)[which]]
    with_plain = _unordered(log[~log["is_atomic"]], block_dim, differing="value")
    return np.concatenate((with_plain, _unordered(log[log["is_store"] | log["is_atomic"]], block_dim, "is_atomic")))


class Tracer:
    """Records one launch. `install` is the compiled code's `warpmill_trace`."""

    def __init__(self, install: Callable[[Any], None], arena: Arena, reversed_order: bool) -> None:
        self._arena, self._log = arena, np.empty(_MOST_ACCESSES, _ACCESS)
        start, arrays = self._log.ctypes.data, arena.addresses
        self._state = _Trace(arrays.start, arrays.stop, start, start + self._log.nbytes, reversed_order)
        install(ctypes.addressof(self._state))

    def trace(self, block_dim: int | None) -> Trace:
        """Sum up the log. `block_dim` is None where threads run one after another, and so cannot race."""
        state = self._state
        log = self._log[: (state.next - self._log.ctypes.data) // _ACCESS.itemsize]
        racing = _racing(log, block_dim) if block_dim else log[:0]
        offsets = set(racing["offset"][~racing["is_shared"]].tolist())
        races = {self._arena.buffer_at(offset) for offset in offsets}
        races |= {SHARED_MEMORY} if racing["is_shared"].any() else set()
        loads = np.bincount(log["thread"][~log["is_shared"]], minlength=1)
        return Trace(
            races=sorted(races),
            busiest=int(loads.max()),
            accesses=int(loads.sum()),
            deadlocked=state.deadlocked,
            ordered_by_hand=state.fenced and bool(log["is_atomic"].any()),
            doubtful=state.doubtful,
        )
