"""The card is true of its export, whatever the options, and whatever users have written."""

import re
from collections import Counter

import numpy as np
import pytest
import yaml
from markdown_it import MarkdownIt

from tests.support.commands import read_rows
from tests.support.ledgers import complete, execute, job_spec
from warpmill.dataset.export import export
from warpmill.dataset.lengths import Lengths
from warpmill.dataset.options import ExportOptions
from warpmill.models import jobs
from warpmill.models.jobs import JobSpec
from warpmill.models.rows import RowFilter
from warpmill.models.schema import open_database
from warpmill.models.sources import Stored
from warpmill.records.states import CheckLevel
from warpmill.records.targets import CPU, CUDA


class Card:
    """A card as a reader of Markdown sees it."""

    def __init__(self, folder):
        _, header, self.text = (folder / "README.md").read_text().split("---\n", 2)
        self.header = yaml.safe_load(header)
        self.tokens = MarkdownIt("commonmark").enable("table").parse(self.text)
        self.blocks = [token.content for token in self.tokens if token.type == "fence"]
        # By heading, the cells of the first table under it.
        self.tables, rows = {}, []
        for before, token in zip(self.tokens, self.tokens[1:], strict=False):
            if before.type == "heading_open":
                heading = token.content
            elif token.type == "table_open":
                self.tables.setdefault(heading, rows := [])
            elif token.type == "tr_open":
                rows.append([])
            elif before.type in ("th_open", "td_open"):
                rows[-1].append("".join(part.content for part in token.children))

    def counts(self, heading):
        """The numbers of a table, by their row's first cell and their column's head."""
        heads, *rows = self.tables[heading]
        cells = ((row[0], head, cell) for row in rows for head, cell in zip(heads, row, strict=True))
        return +Counter({cell[:2]: int(cell[2].replace(",", "")) for cell in cells if re.fullmatch(r"[\d,]+", cell[2])})


@pytest.fixture
def database(tmp_path):
    return open_database(str(tmp_path / "a.db"))


def test_it_opens_with_a_row_and_counts_them_all(first_run):
    card, rows = Card(first_run / "data"), read_rows(first_run / "data")
    facts = dict(zip(*card.tables["One row"], strict=True))
    (shown,) = (row for row in rows if all(row[name] == value for name, value in facts.items()))
    assert card.blocks[:2] == [shown["python_source"], shown["standalone_forward"]]
    assert (shown["split"], shown["ir_forward"] in card.blocks) == ("train", True)
    assert card.counts("Rows") == Counter((row["target"], row["split"]) for row in rows)
    assert card.counts("By domain") == Counter((row["domain"], row["split"]) for row in rows)
    checks = Counter((r["target"], r["checked_on"] or "nothing", r["forward_check"], r["backward_check"]) for r in rows)
    assert {tuple(row[:4]): int(row[4]) for row in card.tables["By check"][1:]} == checks
    lengths = card.counts("Lengths")
    for name in ("python_source", "ir_backward", "standalone_backward"):
        own = [len(row[name]) for row in rows if row[name] is not None]
        assert (lengths[name, "rows"], lengths[name, "longest"]) == (len(own), max(own))
        assert 0.99 < lengths[name, "median"] / np.percentile(own, 50, method="inverted_cdf") <= 1
    on_host = sum(row["checked_on"] == "cuda-on-host" for row in rows)
    assert f"{on_host} rows ran as `cuda-on-host`, and not on a GPU" in card.text


@pytest.mark.parametrize(
    "options", [{}, {"tasks": ("backward", "gradient"), "chat": True, "format": "jsonl", "targets": (CPU,)}]
)
def test_each_line_loads_its_task(stocked, options, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", stocked / "cache")
    monkeypatch.chdir(stocked)
    chosen = ExportOptions(rows=RowFilter(kernel_types=("loop", "mesh", "tile")), **options)
    export(open_database("warpmill.db"), stocked / "DIR", chosen)
    card, loaded = Card(stocked / "DIR"), {}
    exec(next(block for block in card.blocks if "load_dataset" in block), loaded)
    listed = {
        task: count for (task, target), count in card.counts("Tasks").items() if target == chosen.targets[-1].name
    }
    assert len(listed) == (len(chosen.tasks) or 5)
    for task, count in listed.items():
        rows = [row for split in loaded[task].values() for row in split.to_list()]
        assert len(rows) == count
        assert all(row["task"] == task if chosen.tasks else None not in row.values() for row in rows)


@pytest.mark.fast
@pytest.mark.parametrize("tasks", [(), ("forward",)])
def test_what_users_wrote_stays_text(database, tmp_path, tasks, monkeypatch):
    odd = "<img src=x> `` | \\| *a* [b](c)\n---\n# Mine"
    source = '"""\n````\n</details><script>\n---\n# Mine\n"""\n'
    complete(database, job_spec(1, targets=("cpu",), size="small"))
    execute(database, f"UPDATE kernels SET kernel_name = '{odd}', origin = '{odd}', license = '{odd}'")
    execute(database, f"UPDATE kernels SET origin_kind = 'ingested', python_source = '{source}' || python_source")
    execute(database, f"UPDATE checks SET device = '{odd}'")
    # These rows have no IR to take a signature from.
    monkeypatch.setattr("warpmill.prompts.prompt", lambda row, *_: row["python_source"])
    export(database, tmp_path / "out", ExportOptions(tasks=tasks))
    card, shown = Card(tmp_path / "out"), "<img src=x> `` | \\ | *a* [b](c) --- # Mine"
    assert card.blocks[0].startswith(source)
    assert card.tables["One row"][1].count(shown) == 2
    assert (card.tables["Licences"][1], card.tables["By check"][1][1]) == ([shown, "1"], shown)
    html = {token.content.strip() for token in card.tokens if token.type == "html_block"}
    assert all(re.fullmatch(r"(</details>\s*)?(<details><summary><code>\w+</code></summary>)?", each) for each in html)
    assert not any(part.type in ("html_inline", "link_open") for token in card.tokens for part in token.children or ())
    assert re.fullmatch(r"[a-z0-9.-]+", card.header["license_name"])
    assert "synthetic" not in card.header["tags"]


@pytest.mark.fast
def test_the_limits_name_rows_that_were_not_checked_or_failed(database, tmp_path):
    def limits(**wanted):
        export(database, tmp_path / "out", ExportOptions(rows=RowFilter(**wanted)), overwrite=True)
        return Card(tmp_path / "out").text.partition("## Limits")[2]

    complete(database, job_spec(1, size="small"))
    assert not re.search(r"- .*\d+ rows?", limits())
    unchecked = {"forward": "not_run", "backward": "not_run", "level": CheckLevel.NONE, "backend": None}
    complete(database, job_spec(2, seed=1, size="small"), **unchecked)
    complete(database, job_spec(1, seed=3, targets=("cpu",), size="small"), forward="mismatch")
    assert "4 rows did not run at all, and no compiler has seen 4 of them" in limits()
    assert ("failed a check" in limits(), "1 row failed a check" in limits(include_mismatches=True)) == (False, True)


@pytest.mark.fast
def test_the_commands_include_a_recheck_and_the_job_that_it_was_of(database, tmp_path):
    complete(database, job_spec(1, seed=7, size="small"))
    job = complete(database, job_spec(1, size="small"))
    spec = JobSpec(source=Stored(parent_job=job.id), targets=(CUDA,), optimize=True, ptx=True)
    export(database, tmp_path / "out", ExportOptions(rows=RowFilter(job=jobs.open_job(database, spec, 1).id)))
    assert [line.partition("  #")[0] for line in Card(tmp_path / "out").blocks[-1].splitlines()] == [
        "warpmill run --count 1 --size small",
        "warpmill recheck --target cuda --ptx --optimize",
        "warpmill export --out DIR",
    ]


@pytest.mark.fast
def test_lengths_take_no_memory_for_each_text():
    lengths = Lengths()
    for length in range(1, 100_001):
        lengths.add(length)
    assert (len(lengths.counts), lengths.percentile(50), lengths.longest) == (2_800, 50_000, 100_000)
