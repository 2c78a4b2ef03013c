"""What the report says, gathered in one pass over the rows and in bounded memory."""

from __future__ import annotations

import importlib.util
import re
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from warpmill.dataset.splits import split_of
from warpmill.models.rows import Row

_SAMPLES_EACH = 2
_LONGEST_SAMPLE = 30_000
_GROWTH_POINTS = 60


def warp_builtins() -> set[str]:
    """Read from the installed Warp's type stub, without importing it."""
    spec = importlib.util.find_spec("warp")
    assert spec is not None and spec.origin is not None
    return set(re.findall(r"^def ([a-z]\w*)\(", Path(spec.origin).with_suffix(".pyi").read_text(), re.MULTILINE)) - {
        "tid"
    }


@dataclass
class Survey:
    outcomes: dict[tuple[str, str], Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    places: Counter[str] = field(default_factory=Counter)
    lengths: dict[str, array[int]] = field(default_factory=lambda: defaultdict(lambda: array("q")))
    features: Counter[str] = field(default_factory=Counter)
    samples: dict[tuple[str, str], list[Row]] = field(default_factory=lambda: defaultdict(list))
    shapes: int = 0
    # For each generated kernel its seed, and for each shape the lowest seed that gave it.
    _seeds: array[int] = field(default_factory=lambda: array("q"))
    _first_seeds: array[int] = field(default_factory=lambda: array("q"))
    _last: tuple[str, str] = ("", "")
    _last_generated_shape: str = ""

    def add(self, row: Row) -> None:
        """Rows must come with each shape's together, and within those each kernel's."""
        key = (row["kernel_type"] or split_of(row), row["target"])
        self.outcomes[key].update(("rows", row["outcome"], f"backward_{row['backward_check']}"))
        self.places[row["checked_on"] or "not run"] += 1
        self.lengths["Forward IR, characters"].append(len(row["ir_forward"]))
        if row["ir_backward"] is not None:
            self.lengths["Backward IR, characters"].append(len(row["ir_backward"]))
        short = len(row["ir_prelude"]) + len(row["ir_backward"] or row["ir_forward"]) < _LONGEST_SAMPLE
        if short and len(self.samples[key]) < _SAMPLES_EACH:
            self.samples[key].append(row)
        if row["id"] != self._last[1]:
            self._add_kernel(row)

    def _add_kernel(self, row: Row) -> None:
        shape, seed = row["structure_hash"], row["seed"]
        self.shapes += shape != self._last[0]
        self._last = shape, row["id"]
        self.lengths["Python, lines"].append(row["python_source"].count("\n"))
        self.features.update(row["features"].split())
        if row["kernel_type"] is not None:
            self._seeds.append(seed)
            if shape != self._last_generated_shape:
                self._first_seeds.append(seed)
            self._first_seeds[-1], self._last_generated_shape = min(self._first_seeds[-1], seed), shape

    @property
    def kernels(self) -> int:
        return len(self.lengths["Python, lines"])

    def growth(self) -> list[tuple[int, int]]:
        """Kernels and distinct shapes so far, as the seeds rise."""
        if not self._seeds:
            return []
        seeds, firsts = np.sort(self._seeds), np.sort(self._first_seeds)
        marks = np.unique(seeds[np.linspace(0, len(seeds) - 1, _GROWTH_POINTS).astype(int)])
        counts = (np.searchsorted(among, marks, side="right").tolist() for among in (seeds, firsts))
        return [(0, 0), *zip(*counts, strict=True)]
