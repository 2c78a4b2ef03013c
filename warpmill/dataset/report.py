"""Writes one self-contained HTML page about the stored rows."""

from __future__ import annotations

import importlib.util
import re
import tempfile
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from warpmill.dataset.folder import check_creatable
from warpmill.dataset.splits import split_of
from warpmill.errors import WarpmillError
from warpmill.models.database import Database
from warpmill.models.problems import Problem, group_by_cause
from warpmill.models.rows import Row, RowFilter, reading
from warpmill.prompts import answer
from warpmill.records.targets import TARGET_NAMES, TARGETS

_SAMPLES_EACH = 2
_LONGEST_SAMPLE = 30_000
_GROWTH_POINTS = 60
_MARK = b'<meta name="generator" content="warpmill">'
_BARS = 24


def _warp_builtins() -> set[str]:
    """Read the names of Warp's builtins from its type stub, without importing Warp."""
    spec = importlib.util.find_spec("warp")
    assert spec is not None and spec.origin is not None
    stub = Path(spec.origin).with_suffix(".pyi").read_text()
    return set(re.findall(r"^def ([a-z]\w*)\(", stub, re.MULTILINE)) - {"tid"}


@dataclass
class _Statistics:
    """The report's figures, gathered in one pass over the rows without keeping their texts."""

    outcomes: dict[tuple[str, str], Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    checked_on: Counter[str] = field(default_factory=Counter)
    lengths: dict[str, array[int]] = field(default_factory=lambda: defaultdict(lambda: array("q")))
    features: Counter[str] = field(default_factory=Counter)
    samples: dict[tuple[str, str], list[Row]] = field(default_factory=lambda: defaultdict(list))
    shapes: int = 0
    # For each generated kernel its seed, and for each shape the lowest seed that gave it.
    _seeds: array[int] = field(default_factory=lambda: array("q"))
    _first_seeds: array[int] = field(default_factory=lambda: array("q"))
    _last_id: str = ""
    _last_shape: str = ""
    _last_generated_shape: str = ""

    def add(self, row: Row) -> None:
        """Count a row. Rows must come grouped by shape, and within a shape by kernel."""
        key = (row["kernel_type"] or split_of(row), row["target"])
        self.outcomes[key].update(("rows", row["outcome"], f"backward_{row['backward_check']}"))
        self.checked_on[row["checked_on"] or "not run"] += 1
        self.lengths["Forward IR, characters"].append(len(row["ir_forward"]))
        if row["ir_backward"] is not None:
            self.lengths["Backward IR, characters"].append(len(row["ir_backward"]))
        short = len(row["ir_prelude"]) + len(row["ir_backward"] or row["ir_forward"]) < _LONGEST_SAMPLE
        if short and len(self.samples[key]) < _SAMPLES_EACH:
            self.samples[key].append(row)
        if row["id"] != self._last_id:
            self._add_kernel(row)

    def _add_kernel(self, row: Row) -> None:
        shape, seed = row["structure_hash"], row["seed"]
        self.shapes += shape != self._last_shape
        self._last_shape, self._last_id = shape, row["id"]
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
        """Return points of (kernels, distinct shapes) as generated kernels are added in the order of their seeds."""
        if not self._seeds:
            return []
        seeds, firsts = np.sort(self._seeds), np.sort(self._first_seeds)
        marks = np.unique(seeds[np.linspace(0, len(seeds) - 1, _GROWTH_POINTS).astype(int)])
        counts = (np.searchsorted(among, marks, side="right").tolist() for among in (seeds, firsts))
        return [(0, 0), *zip(*counts, strict=True)]


def _highlighted(code: str, language: str) -> Markup:
    return Markup(highlight(code, get_lexer_by_name(language), HtmlFormatter(nowrap=True)))


def _histogram(values: Sequence[int]) -> dict[str, Any]:
    """Make a histogram's bars. The last one also holds the top 1%, which would otherwise squeeze all the rest."""
    median, top = (int(mark) for mark in np.percentile(values, (50, 99)))
    width = top // _BARS + 1
    bars = np.bincount(np.minimum(np.asarray(values) // width, _BARS - 1), minlength=_BARS).tolist()
    return {"bars": bars, "width": width, "median": median, "longest": max(values)}


def write_report(
    database: Database,
    out: Path,
    job: int | None,
    overwrite: bool,
    captured_inputs: bool,
    on_progress: Callable[[int, int], None],
) -> None:
    if out.exists() and not out.is_file():
        raise WarpmillError(f"{out} is no file; give --out a file's name, such as report.html")
    check_creatable(out.parent)
    if out.exists() and not overwrite:
        with out.open("rb") as earlier:
            if _MARK not in earlier.read(500):
                raise WarpmillError(f"{out} is not an earlier report; choose another name, or add --overwrite")
    stats, wanted = _Statistics(), RowFilter(job=job, include_mismatches=True)
    with reading(database) as reader:
        reader.jobs(job)
        most, total = reader.at_most(TARGETS, wanted), 0
        for total, row in enumerate(reader.rows(TARGETS, wanted), 1):
            stats.add(row)
            on_progress(total, most)
        problems = reader.problems(job, not_run=True)
        causes = group_by_cause(problems if captured_inputs else map(Problem.without_captured_values, problems))
    if not total and not causes:
        raise WarpmillError("there are no stored rows to report on; make some with `warpmill run`")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"highlighted": _highlighted, "number": "{:,}".format}
    builtins = _warp_builtins()
    page = environment.from_string(files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")).render(
        stats=stats,
        rows=total,
        targets=TARGET_NAMES,
        totals=sum(stats.outcomes.values(), Counter()),
        lengths={name: _histogram(values) for name, values in sorted(stats.lengths.items(), reverse=True) if values},
        growth=stats.growth(),
        used=[(name, count) for name, count in stats.features.most_common() if name in builtins],
        unused=sorted(builtins - stats.features.keys()),
        causes=causes,
        answer=answer,
        code_style=Markup(HtmlFormatter(style="friendly").get_style_defs("pre")),  # type: ignore[no-untyped-call]
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".warpmill-", dir=out.parent) as folder:
        Path(folder, out.name).write_text(page, encoding="utf-8")
        Path(folder, out.name).replace(out)
