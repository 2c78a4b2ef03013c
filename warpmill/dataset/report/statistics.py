"""The report's figures about all the stored rows."""

from __future__ import annotations

import importlib.util
import re
from array import array
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpmill.dataset.lengths import Lengths
from warpmill.dataset.report.choice import Kind
from warpmill.models.rows import Row

_GROWTH_POINTS = 60
_BARS = 24
_TEXTS = {
    "python_source": "Python",
    "standalone_forward": "Standalone code",
    "ir_forward": "Forward IR",
    "ir_backward": "Backward IR",
}


def warp_builtins() -> set[str]:
    """Read the names of Warp's builtins from its type stub, without importing Warp."""
    spec = importlib.util.find_spec("warp")
    assert spec is not None and spec.origin is not None
    stub = Path(spec.origin).with_suffix(".pyi").read_text()
    return set(re.findall(r"^def ([a-z]\w*)\(", stub, re.MULTILINE)) - {"tid"}


class Histogram(NamedTuple):
    bars: list[int]
    # Of a bar.
    width: int
    median: int
    longest: int

    @classmethod
    def of(cls, lengths: Lengths) -> Histogram:
        """The last bar also holds the top 1%, which would otherwise squeeze all the rest."""
        bars, width = [0] * _BARS, lengths.percentile(99) // _BARS + 1
        for length, count in lengths.counts.items():
            bars[min(length // width, _BARS - 1)] += count
        return cls(bars, width, lengths.percentile(50), lengths.longest)


class Statistics:
    """Gathered in one pass over the rows, which come with the lengths of their texts."""

    def __init__(self) -> None:
        # By type and target: the rows, and those with each outcome, each backward verdict and standalone code.
        self.outcomes: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self.checked_on, self.features = Counter[str](), Counter[str]()
        self.kernels = self.shapes = 0
        self._lengths = {name: Lengths() for name in _TEXTS}
        # For each generated kernel its seed, and for each shape the lowest seed that gave it.
        self._seeds, self._first_seeds = array("q"), array("q")
        self._last_id = self._last_shape = self._last_generated_shape = ""

    def add(self, row: Row) -> None:
        """Count a row. Rows must come grouped by shape, and within a shape by kernel."""
        counts = self.outcomes[Kind.of(row).type, row["target"]]
        counts.update(("rows", row["outcome"], f"backward_{row['backward_check']}"))
        counts["standalone"] += row["lengths"]["standalone_forward"] is not None
        self.checked_on[row["checked_on"] or "not run"] += 1
        for name, length in row["lengths"].items():
            if length is not None:
                self._lengths[name].add(length)
        if row["id"] != self._last_id:
            self._add_kernel(row)

    def _add_kernel(self, row: Row) -> None:
        shape, seed = row["structure_hash"], row["seed"]
        self.kernels += 1
        self.shapes += shape != self._last_shape
        self._last_shape, self._last_id = shape, row["id"]
        self.features.update(row["features"].split())
        if row["kernel_type"] is not None:
            self._seeds.append(seed)
            if shape != self._last_generated_shape:
                self._first_seeds.append(seed)
            self._first_seeds[-1], self._last_generated_shape = min(self._first_seeds[-1], seed), shape

    def totals(self) -> Counter[str]:
        return sum(self.outcomes.values(), Counter())

    def histograms(self) -> dict[str, Histogram]:
        return {_TEXTS[name]: Histogram.of(lengths) for name, lengths in self._lengths.items() if lengths.counts}

    def growth(self) -> list[tuple[int, int]]:
        """Return points of (kernels, distinct shapes) as generated kernels are added in the order of their seeds."""
        if not self._seeds:
            return []
        seeds, firsts = np.sort(self._seeds), np.sort(self._first_seeds)
        marks = np.unique(seeds[np.linspace(0, len(seeds) - 1, _GROWTH_POINTS).astype(int)])
        counts = (np.searchsorted(among, marks, side="right").tolist() for among in (seeds, firsts))
        return [(0, 0), *zip(*counts, strict=True)]
