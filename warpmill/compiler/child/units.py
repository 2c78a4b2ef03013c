"""A translation unit, split into a head that can be precompiled and a body."""

import re
from dataclasses import dataclass
from pathlib import Path

from warpmill.compiler.child.warp_private.differences import STAND_IN_HEADERS
from warpmill.records.targets import CPU, CUDA

# A macro or a constant that is named in capitals, or as in `kEps`.
_OWN_NAME = re.compile(r"\bdefine[ \t]++([A-Z]\w*+|k[A-Z]\w*+)|\b([A-Z][A-Z\d_]*+|k[A-Z]\w*+)\s*+=(?!=)")


@dataclass(frozen=True, kw_only=True)
class Unit:
    body: str
    block_dim: int
    # bfloat16 is left out unless it is used, because its overloads slow the resolution of every call.
    has_bfloat16: bool
    # Files in native/ to include after Warp's headers.
    headers: tuple[str, ...] = ()
    # And those to include before them.
    early_headers: tuple[str, ...] = ()
    # Whether every load and store is to call a function of native/tracing.h.
    traced: bool = False
    # False for standalone code, which gets only `headers`.
    uses_warp: bool = True

    @property
    def head(self) -> str:
        return "".join(f'#include "{path}"\n' for path in STAND_IN_HEADERS) + self._own_head

    @property
    def _own_head(self) -> str:
        if not self.uses_warp:
            return "".join(f'#include "{include_path(name)}"\n' for name in self.headers)
        lines = [] if self.has_bfloat16 else ["#define WP_NO_BFLOAT16"]
        lines += [f"#define WP_TILE_BLOCK_DIM {self.block_dim}", "#define WP_NO_CRT"]
        # The race detector must see Warp's own barriers too.
        lines += ["#define wp_cpu_tile_sync warpmill_barrier"] * self.traced
        early, late = map(include_path, self.early_headers), map(include_path, self.headers)
        lines += [f'#include "{name}"' for name in (*early, "builtin.h", "deterministic.h", *late)]
        return "\n".join(lines) + "\n"

    @property
    def has_usual_head(self) -> bool:
        """Whether the head is common enough to be worth precompiling."""
        return self.uses_warp and not self.has_bfloat16 and self.block_dim in (CPU.block_dim, CUDA.block_dim)


def include_path(header: str) -> Path:
    return Path(__file__).resolve().with_name("native") / header


def freeing_own_names(code: str) -> str:
    """Write the lines that undo those of a header's macros whose names the code gives to constants of its own."""
    return "".join(f"#undef {macro or name}\n" for macro, name in sorted(set(_OWN_NAME.findall(code))))
