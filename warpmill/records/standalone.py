"""A kernel's standalone code: CUDA or C++ that needs no Warp."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True, kw_only=True)
class StandaloneCode:
    """Three texts, each of which compiles after those before it."""

    # The includes, math types and functions that `forward` uses.
    prelude: str
    # The author's constants, structs and helpers, and the kernel.
    forward: str
    # What the gradient needs besides, and its kernel.
    backward: str | None

    @classmethod
    def of_row(cls, row: Mapping[str, Any]) -> Self | None:
        prelude, forward, backward = (row[f"standalone_{part}"] for part in ("prelude", "forward", "backward"))
        return cls(prelude=prelude or "", forward=forward, backward=backward) if forward else None

    @property
    def text(self) -> str:
        return "\n".join(part for part in (self.prelude, self.forward, self.backward) if part)
