"""A process's memory and children, from /proc."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Memory(NamedTuple):
    reserved: int
    resident: int


def memory_mb(pid: int) -> Memory:
    """Zeros for a process that has ended."""
    try:
        pages = Path(f"/proc/{pid}/statm").read_text().split()[:2]
    except OSError:
        return Memory(0, 0)
    return Memory(*(int(count) * os.sysconf("SC_PAGESIZE") >> 20 for count in pages))


def children(pid: int) -> list[int]:
    """Those of its main thread."""
    with suppress(OSError):
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return []
