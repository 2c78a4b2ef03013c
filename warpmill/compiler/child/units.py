"""A translation unit, split into a head that can be precompiled and a body."""

from dataclasses import dataclass
from pathlib import Path

from warpmill.records.targets import CPU, CUDA


@dataclass(frozen=True, kw_only=True)
class Unit:
    body: str
    block_dim: int
    # bfloat16 is left out unless it is used, because its overloads slow the resolution of every call.
    has_bfloat16: bool
    # Files in native/ to include after Warp's headers.
    headers: tuple[str, ...] = ()
    # Whether every load and store is to call a function of native/tracing.h.
    traced: bool = False
    # False for standalone code, which gets only `headers`.
    uses_warp: bool = True

    @property
    def head(self) -> str:
        if not self.uses_warp:
            return "".join(f'#include "{include_path(name)}"\n' for name in self.headers)
        lines = [] if self.has_bfloat16 else ["#define WP_NO_BFLOAT16"]
        lines += [f"#define WP_TILE_BLOCK_DIM {self.block_dim}", "#define WP_NO_CRT"]
        # The race detector must see Warp's own barriers too.
        lines += ["#define wp_cpu_tile_sync warpmill_barrier"] * self.traced
        lines += [f'#include "{name}"' for name in ("builtin.h", "deterministic.h", *map(include_path, self.headers))]
        return "\n".join(lines) + "\n"

    @property
    def has_usual_head(self) -> bool:
        """Whether the head is common enough to be worth precompiling."""
        return self.uses_warp and not self.has_bfloat16 and self.block_dim in (CPU.block_dim, CUDA.block_dim)


def include_path(header: str) -> Path:
    return Path(__file__).resolve().with_name("native") / header
