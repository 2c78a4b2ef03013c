"""How much memory a process uses, and how many cores it may."""

import math
import os
from collections.abc import Iterator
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


def _nested_quotas() -> Iterator[float]:
    """Of this process's cgroup and those above it, as under systemd or Slurm. loky reads only the topmost."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for group in (Path(own), *Path(own).parents):
            with suppress(OSError, ValueError):
                texts = (Path(f"/sys/fs/cgroup/{controllers}{group}", name).read_text() for name in names)
                quota, period = map(int, " ".join(texts).split())
                yield quota / period


def cores() -> int:
    """Those that this process may use, within its affinity and quotas."""
    import loky

    return min([int(loky.cpu_count()), *(math.ceil(quota) for quota in _nested_quotas() if quota > 0)])
