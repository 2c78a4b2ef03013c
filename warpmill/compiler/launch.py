"""A kernel's launch and its results, as the plain bytes that go to and from the compiler process."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from warpmill.compiler.ir import block_dim, cluster_dim, has_grid_stride

# A mesh, BVH, hash grid, volume or texture, as a test case's JSON has it.
Geometry = Mapping[str, object]
# The last two fields of Warp's launch bounds: the number of threads, and how many of them share each coordinate.
_COUNTS = struct.Struct("QQ")
# In `Trace.races`, this stands for shared memory in place of a buffer's number.
SHARED_MEMORY = -1


class Param(NamedTuple):
    """The bytes of one argument."""

    data: bytes
    # Pairs of an offset into `data` and the index of the buffer whose address is added to the number there.
    pointers: tuple[tuple[int, int], ...]
    # The offsets of the numbers that may be handles of geometry.
    handles: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Launch:
    """A launch's inputs. The process that runs it needs no types, and never sees the expected results."""

    # The launch bounds, then the arguments. For standalone code, what its forward kernel asks for.
    params: tuple[Param, ...]
    # The arguments' adjoints, or None if the backward kernel is not to run.
    adjoints: tuple[Param, ...] | None
    buffers: tuple[bytes, ...]
    # The buffers that get their starting bytes back between the forward and the backward kernel.
    reset: tuple[int, ...]
    threads: int
    # False for standalone code, whose backward kernel takes `adjoints` alone and not after `params`.
    repeats_params: bool = True
    # Whether the host runs standalone CUDA's last block and thread first.
    backwards: bool = False
    # False if the buffers are already as the forward kernel would leave them.
    forward: bool = True
    # Whether the threads must run one after another. Only the host can do that.
    in_order: bool = False
    # Whether to keep what the forward kernel prints.
    keeps_output: bool = False
    # The pointers in the buffers whose cells hold arrays, by the index of their buffer. They are as in `Param`.
    pointers: Mapping[int, tuple[tuple[int, int], ...]] = field(default_factory=dict)
    # The geometry by its handle, and the offsets of possible handles by the index of their buffer.
    geometry: Mapping[int, Geometry] = field(default_factory=dict)
    handles: Mapping[int, tuple[int, ...]] = field(default_factory=dict)

    @property
    def direction(self) -> str:
        """The kernel that runs first."""
        return "forward" if self.forward else "backward"

    def in_blocks_of(self, block_dim: int) -> "Launch":
        """Fit a tiled launch to smaller blocks. Each coordinate keeps one block, so there are fewer threads in all."""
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
        """Round the threads up to whole clusters of blocks. The extra threads return at once."""
        block, cluster = block_dim(code), cluster_dim(code)
        blocks = -(-threads // (block * cluster)) * cluster
        return cls(blocks=blocks, block_dim=block, cluster_dim=cluster, has_stride=has_grid_stride(code))


@dataclass(frozen=True, kw_only=True)
class Trace:
    """How the threads of a launch used its arrays."""

    # The buffers in which a thread stores where another loads or stores, with no barrier between them.
    races: list[int]
    # Words loaded and stored by the busiest thread, and by all threads.
    busiest: int
    accesses: int
    deadlocked: bool
    # Whether it has a memory fence and an atomic, with which threads can wait for each other unknown to the trace.
    ordered_by_hand: bool
    # Whether it relied on something that a GPU may do differently from the host.
    doubtful: bool


@dataclass(frozen=True, kw_only=True)
class LaunchResult:
    """The buffers after the forward kernel, and after the backward kernel if it ran."""

    forward: list[bytes]
    backward: list[bytes] | None
    # The start of what the forward kernel printed, if the launch keeps that.
    output: str = ""
    # How the launch failed, if it crashed or wrote outside its arrays. `forward` is empty unless only the adjoint did.
    fault: str = ""
    # For standalone CUDA on the host: the trace of each direction.
    traces: dict[str, Trace] = field(default_factory=dict)
