"""How many cores a process may use."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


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
