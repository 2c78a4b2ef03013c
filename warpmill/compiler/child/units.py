"""A translation unit, in the two parts that let its start be precompiled."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from warpmill.compiler.ir import block_dim, needs_whole_blocks
from warpmill.records.targets import CPU, CUDA, Backend


@dataclass(frozen=True, kw_only=True)
class Unit:
    body: str
    block_dim: int
    # The type is rare, and its overloads slow every call's resolution.
    has_bfloat16: bool
    # Of ours, to follow Warp's.
    headers: tuple[str, ...] = ()
    # Whether every load and store is to call a function of native/tracing.h.
    traced: bool = False

    @property
    def head(self) -> str:
        lines = [] if self.has_bfloat16 else ["#define WP_NO_BFLOAT16"]
        lines += [f"#define WP_TILE_BLOCK_DIM {self.block_dim}", "#define WP_NO_CRT"]
        # Warp's own barriers must be seen to order what comes before and after them.
        lines += ["#define wp_cpu_tile_sync warpmill_barrier"] * self.traced
        lines += [f'#include "{name}"' for name in ("builtin.h", "deterministic.h", *map(include_path, self.headers))]
        return "\n".join(lines) + "\n"

    @property
    def has_usual_head(self) -> bool:
        return not self.has_bfloat16 and self.block_dim in (CPU.block_dim, CUDA.block_dim)


def include_path(header: str) -> Path:
    return Path(__file__).resolve().with_name("native") / header


def block_dim_for(codes: Sequence[str], backend: Backend) -> int:
    """Tiles need the very size that they are launched with. Any other code is content with any."""
    if not backend.target.for_gpu:
        return CPU.block_dim
    sizes = {block_dim(code) for code in codes if needs_whole_blocks(code)}
    if len(sizes) > 1:
        # Like any error of a module, this has its kernels tried apart.
        raise ValueError("kernels for blocks of different sizes cannot share a module")
    # On the host, so that one precompiled header serves both targets.
    return max(sizes, default=CPU.block_dim if backend.emulated else CUDA.block_dim)
