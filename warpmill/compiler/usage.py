"""How much memory a process uses, and how many cores it may."""

import math
import os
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


def cores() -> int:
    """Those that this process may use, within a container's quota."""
    available = len(os.sched_getaffinity(0))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(available, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):
        return available
