"""A kernel's launch as bytes, and what it leaves."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from warpmill.compiler.ir import block_dim, cluster_dim, has_grid_stride

# A mesh, BVH or hash grid, as a test case's JSON has it.
Geometry = Mapping[str, object]
# How the launch bounds end: the count of threads, and how many of them share each coordinate.
_COUNTS = struct.Struct("QQ")


class Param(NamedTuple):
    """An argument's bytes. Each pointer is an offset into them, where the address of a buffer goes."""

    data: bytes
    pointers: tuple[tuple[int, int], ...]
    # The offsets of the numbers that may be handles.
    handles: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Launch:
    """A launch in bytes, so that the process which runs it needs no types and never sees what is expected."""

    # The launch bounds, then the arguments; and the arguments' adjoints, if the backward kernel is to run.
    params: tuple[Param, ...]
    adjoints: tuple[Param, ...] | None
    buffers: tuple[bytes, ...]
    # The buffers that get their starting bytes back between the two kernels.
    reset: tuple[int, ...]
    threads: int
    # False if the buffers are already as the forward kernel would leave them.
    forward: bool = True
    # What each handle stands for; and for each buffer that may hold handles, their offsets.
    geometry: Mapping[int, Geometry] = field(default_factory=dict)
    handles: Mapping[int, tuple[int, ...]] = field(default_factory=dict)

    def in_blocks_of(self, block_dim: int) -> "Launch":
        """A tiled launch gives each coordinate one block, so it has fewer threads if blocks must be smaller."""
        (bounds, *args), start = self.params, -_COUNTS.size
        _, sharing = _COUNTS.unpack(bounds.data[start:])
        if sharing <= block_dim:
            return self
        threads = self.threads // sharing * block_dim
        bounds = bounds._replace(data=bounds.data[:start] + _COUNTS.pack(threads, block_dim))
        return replace(self, params=(bounds, *args), threads=threads)


@dataclass(frozen=True, kw_only=True)
class Grid:
    """How a launch is laid out on a GPU."""

    blocks: int
    block_dim: int
    cluster_dim: int
    has_stride: bool

    @classmethod
    def of(cls, code: str, threads: int) -> "Grid":
        """Whole clusters of blocks. Threads beyond the launch's size return at once."""
        block, cluster = block_dim(code), cluster_dim(code)
        blocks = -(-threads // (block * cluster)) * cluster
        return cls(blocks=blocks, block_dim=block, cluster_dim=cluster, has_stride=has_grid_stride(code))


@dataclass(frozen=True, kw_only=True)
class LaunchResult:
    """The buffers after each kernel."""

    forward: list[bytes]
    backward: list[bytes] | None
