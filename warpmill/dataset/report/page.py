"""Puts the report together within its size, and writes it."""

import tempfile
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from warpmill.dataset.folder import check_creatable
from warpmill.dataset.report.choice import VERDICTS, Chooser
from warpmill.dataset.report.listings import Lister
from warpmill.dataset.report.samples import clipped, sample_of
from warpmill.dataset.report.statistics import Statistics, warp_builtins
from warpmill.dataset.templates import template
from warpmill.errors import WarpmillError
from warpmill.models.database import Database
from warpmill.models.problems import Problem, group_by_cause
from warpmill.models.rows import Row, RowFilter, reading
from warpmill.records.targets import TARGET_NAMES, TARGETS

_MOST_BYTES = 2_900_000
# More rows than this cannot fit.
_MOST_ROWS = 3_000
_MOST_CAUSES = 40
_MARK = b'<meta name="generator" content="warpmill">'


def _check_replaceable(out: Path, overwrite: bool) -> None:
    if out.exists() and not out.is_file():
        raise WarpmillError(f"{out} is no file; give --out a file's name, such as report.html")
    check_creatable(out.parent)
    if out.exists() and not overwrite:
        with out.open("rb") as earlier:
            if _MARK not in earlier.read(500):
                raise WarpmillError(f"{out} is not an earlier report; choose another name, or add --overwrite")


def _as_json(value: object) -> Markup:
    return htmlsafe_json_dumps(value, separators=(",", ":"))


def _samples_within(room: int, rows: Iterable[Row], captured_inputs: bool) -> list[dict[str, Any]]:
    """Take rows, in their order, until one would not fit in so many bytes. Return them with the mismatches first."""
    samples = []
    with closing(Lister()) as lister:
        for row in rows:
            sample = sample_of(row, lister.listings(row), captured_inputs)
            if (room := room - len(_as_json(sample)) - 1) < 0:
                break
            samples.append(sample)
    return sorted(samples, key=lambda each: (VERDICTS.index(each["verdict"]), each["kernel_name"], each["id"]))


def write_report(
    database: Database,
    out: Path,
    *,
    job: int | None = None,
    limit: int,
    overwrite: bool = False,
    captured_inputs: bool = False,
    on_progress: Callable[[int, int], None] = lambda *_: None,
) -> None:
    """Write the page. It counts every row, and shows the code of at most `limit`."""
    _check_replaceable(out, overwrite)
    stats, chooser, wanted = Statistics(), Chooser(min(limit, _MOST_ROWS)), RowFilter(job=job, include_mismatches=True)
    with reading(database) as reader:
        reader.jobs(job)
        most = reader.at_most(TARGETS, wanted)
        for done, head in enumerate(reader.with_lengths(reader.heads(TARGETS, wanted)), 1):
            stats.add(head)
            chooser.add(head)
            on_progress(done, most)
        problems = reader.problems(job, not_run=True)
        causes = group_by_cause(problems if captured_inputs else map(Problem.without_captured_values, problems))
        if not chooser.counts and not causes:
            raise WarpmillError("there are no stored rows to report on; make some with `warpmill run`")
        builtins, assets = warp_builtins(), files(__package__)
        render = partial(
            template("report/page.html.jinja", clipped=clipped, json=_as_json).render,
            stats=stats,
            targets=TARGET_NAMES,
            verdicts=VERDICTS,
            kinds=[{**kind._asdict(), "rows": count} for kind, count in sorted(chooser.counts.items())],
            used=[(name, count) for name, count in stats.features.most_common() if name in builtins],
            unused=sorted(builtins - stats.features.keys()),
            causes=causes[:_MOST_CAUSES],
            other_causes=causes[_MOST_CAUSES:],
            limit=limit,
            **{part: Markup(assets.joinpath(f"page.{part}").read_text(encoding="utf-8")) for part in ("css", "js")},
        )
        room = _MOST_BYTES - len(render(samples=[]).encode())
        page = render(samples=_samples_within(room, reader.with_texts(chooser.chosen()), captured_inputs))
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".warpmill-", dir=out.parent) as folder:
        Path(folder, out.name).write_text(page, encoding="utf-8")
        Path(folder, out.name).replace(out)
