"""Gives fibers.h what it needs of the C library, and the memory for its threads' stacks."""

import ctypes
import mmap
from collections.abc import Callable
from typing import Any

# As much as a later Warp gives each thread.
_STACK_BYTES = 1 << 20
_NO_ACCESS = 0
_FUNCTIONS = ("getcontext", "makecontext", "swapcontext")
_MemoryOf = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int)
_libc = ctypes.CDLL(None)
# By thread. One block runs at a time, so all of the process's binaries share them.
_stacks: dict[int, mmap.mmap] = {}


class _Library(ctypes.Structure):
    """The struct of fibers.h."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in _FUNCTIONS),
        ("memory_of", _MemoryOf),
        ("memory_size", ctypes.c_size_t),
    )


def _address(memory: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def _memory_of(thread: int) -> int | None:
    """Return the address of the thread's stack, which has a guard page below it, or None if there is no memory."""
    if thread not in _stacks:
        try:
            memory = mmap.mmap(-1, mmap.PAGESIZE + _STACK_BYTES, flags=mmap.MAP_PRIVATE)
        except OSError:
            return None
        if _libc.mprotect(ctypes.c_void_p(_address(memory)), ctypes.c_size_t(mmap.PAGESIZE), _NO_ACCESS):
            return None
        _stacks[thread] = memory
    return _address(_stacks[thread]) + mmap.PAGESIZE


# A binary keeps this address, so the object must never be freed.
_MEMORY_OF = _MemoryOf(_memory_of)


def link_fibers(lookup: Callable[[str], Any]) -> None:
    """Prepare a loaded binary to run blocks of threads. `lookup` finds its entry points."""
    functions = (ctypes.cast(_libc[name], ctypes.c_void_p) for name in _FUNCTIONS)
    library = _Library(*functions, _MEMORY_OF, _STACK_BYTES)
    lookup("warpmill_link_fibers")(ctypes.addressof(library))
