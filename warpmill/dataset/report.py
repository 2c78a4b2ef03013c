"""One self-contained HTML page about the stored rows."""

import tempfile
from collections.abc import Callable, Sequence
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
from warpmill.dataset.survey import Survey, warp_builtins
from warpmill.errors import WarpmillError
from warpmill.models.database import Database
from warpmill.models.problems import Problem, group_by_cause
from warpmill.models.rows import RowFilter, reading
from warpmill.prompts import answer
from warpmill.records.targets import TARGET_NAMES, TARGETS

_MARK = b'<meta name="generator" content="warpmill">'
_BARS = 24


def _highlighted(code: str, language: str) -> Markup:
    return Markup(highlight(code, get_lexer_by_name(language), HtmlFormatter(nowrap=True)))


def _histogram(values: Sequence[int]) -> dict[str, Any]:
    """The last bar holds the top hundredth too, which would otherwise squeeze all the rest."""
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
    survey, wanted = Survey(), RowFilter(job=job, include_mismatches=True)
    with reading(database) as reader:
        reader.jobs(job)
        most, total = reader.at_most(TARGETS, wanted), 0
        for total, row in enumerate(reader.rows(TARGETS, wanted), 1):
            survey.add(row)
            on_progress(total, most)
        problems = reader.problems(job, not_run=True)
        causes = group_by_cause(problems if captured_inputs else map(Problem.without_captured_values, problems))
    if not total and not causes:
        raise WarpmillError("there are no stored rows to report on; make some with `warpmill run`")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"highlighted": _highlighted, "number": "{:,}".format}
    builtins = warp_builtins()
    page = environment.from_string(files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")).render(
        survey=survey,
        rows=total,
        targets=TARGET_NAMES,
        totals={
            key: sum(count[key] for count in survey.outcomes.values())
            for key in ("passed", "backward_passed", "mismatched")
        },
        lengths={name: _histogram(values) for name, values in sorted(survey.lengths.items(), reverse=True) if values},
        growth=survey.growth(),
        used=[(name, count) for name, count in survey.features.most_common() if name in builtins],
        unused=sorted(builtins - survey.features.keys()),
        causes=causes,
        answer=answer,
        code_style=Markup(HtmlFormatter(style="friendly").get_style_defs("pre")),  # type: ignore[no-untyped-call]
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".warpmill-", dir=out.parent) as folder:
        Path(folder, out.name).write_text(page, encoding="utf-8")
        Path(folder, out.name).replace(out)
