"""Measuring the cores that a process may use, and the memory, disk and processes that it does use."""

import math
import os
import resource
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple

# What an empty file counts as, so that a limit on bytes also limits the number of files.
_LEAST_FILE_BYTES = 64 << 10


class Memory(NamedTuple):
    """A process's address space, and the part of it that is in RAM, in megabytes."""

    reserved: int
    resident: int


def memory_mb(pid: int) -> Memory:
    """Measure a process's memory. It is zero for one that has ended."""
    try:
        pages = Path(f"/proc/{pid}/statm").read_text().split()[:2]
    except OSError:
        return Memory(0, 0)
    return Memory(*(int(count) * os.sysconf("SC_PAGESIZE") >> 20 for count in pages))


def process_tree(pid: int) -> list[int]:
    """List the process and all its descendants."""
    found = [pid]
    for parent in found:
        with suppress(OSError):
            for thread in Path(f"/proc/{parent}/task").iterdir():
                found += map(int, (thread / "children").read_text().split())
    return found


def _file_sizes(folder: str) -> Iterator[int]:
    waiting = [folder]
    while waiting:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                waiting += [entry.path] * entry.is_dir(follow_symlinks=False)
                with suppress(FileNotFoundError):
                    yield max(_LEAST_FILE_BYTES, entry.stat(follow_symlinks=False).st_blocks * 512)


def _deleted_file_sizes(pid: int) -> Iterator[int]:
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                # Descriptor 2 is the same file as descriptor 1, and must not count twice.
                if descriptor.name != "2" and (status := descriptor.stat()).st_nlink == 0:
                    yield status.st_blocks * 512


def exceeds_disk(folder: Path, pids: Iterable[int], limit_mb: int) -> bool:
    """Whether the folder, with the deleted files that these processes keep open, holds more than the limit."""
    sizes = chain(_file_sizes(str(folder)), *map(_deleted_file_sizes, pids))
    try:
        return any(total > limit_mb << 20 for total in accumulate(sizes))
    except OSError:
        # Such as folders nested so deep that their paths are too long to measure.
        return True


def allow_many_files() -> None:
    """Raise the limit on open files, which is often 1,024, as far as is allowed. Each connection counts as a file."""
    allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(ceiling, 65536)), ceiling))


def _nested_quotas() -> Iterator[float]:
    """Yield the CPU quotas of this process's cgroup and those above it. loky reads only the topmost."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for group in (Path(own), *Path(own).parents):
            with suppress(OSError, ValueError):
                texts = (Path(f"/sys/fs/cgroup/{controllers}{group}", name).read_text() for name in names)
                quota, period = map(int, " ".join(texts).split())
                yield quota / period


def cores() -> int:
    """Count the cores that this process may use, within its affinity and quotas."""
    import loky

    return min([int(loky.cpu_count()), *(math.ceil(quota) for quota in _nested_quotas() if quota > 0)])
