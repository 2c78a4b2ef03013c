"""Streams one snapshot of the stored rows into a dataset folder.

This process holds the snapshot, chooses the rows and writes the files. A pool reads their texts and encodes them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from warpmill.dataset.budget import Candidate, Cutoffs, Sampler, token_counter
from warpmill.dataset.card import render_card
from warpmill.dataset.commands import job_commands
from warpmill.dataset.counts import ExportCounts
from warpmill.dataset.folder import CARD, PlannedExport, digest_of_shards, staging
from warpmill.dataset.options import ExportOptions
from warpmill.dataset.records import columns_for, count_changing_arrays, count_lacking, records
from warpmill.dataset.shards import EncodedRows, SplitWriter, encode
from warpmill.dataset.splits import BENCH, is_left_out, may_be_of_any_domain
from warpmill.errors import UsageError, WarpmillError
from warpmill.generate.policies.domains import DOMAIN_NAMES
from warpmill.models.database import Database
from warpmill.models.rows import Reader, Row, reading
from warpmill.records.layout import FORWARD_ONLY
from warpmill.records.targets import Target
from warpmill.system.processes import PoolMap, forked_pool
from warpmill.system.scratch import Scratch
from warpmill.system.settings import load_settings

_PAGE_ROWS = 250


class _Page(NamedTuple):
    """One task for the pool: some heads, which are rows without their long texts, and the sample to keep of them."""

    heads: list[Row]
    cutoffs: Cutoffs


class _EncodedPage(NamedTuple):
    """A page's records by split: those of the dataset itself, and those that are written only for scoring."""

    listed: dict[str, EncodedRows]
    for_scoring: dict[str, EncodedRows]
    counts: ExportCounts


def _paged(heads: Iterable[Row], whole_shapes: bool) -> Iterator[list[Row]]:
    """Group the heads into pages. An export's bytes depend on its pages, so these must depend on the rows alone."""
    page: list[Row] = []
    for head in heads:
        if len(page) >= _PAGE_ROWS and not (whole_shapes and head["structure_hash"] == page[-1]["structure_hash"]):
            yield page
            page = []
        page.append(head)
    if page:
        yield page


@dataclass(frozen=True)
class _PageWorker:
    """The work of a pool process: read a page's texts, and count or encode its records."""

    database: Database
    options: ExportOptions
    count_tokens: Callable[[str], int] | None
    scratch: Path

    def _rows(self, page: _Page) -> list[Row]:
        # Read them all first, so that no transaction stays open while tokens are counted.
        with reading(self.database) as reader:
            return list(reader.with_texts(page.heads))

    def candidates(self, page: _Page) -> list[Candidate]:
        every = records(self._rows(page), self.options, self.count_tokens)
        return [Candidate.of(record, page.cutoffs) for record in every]

    def _encoded(self, by_split: dict[str, list[Row]]) -> dict[str, EncodedRows]:
        schema = pa.schema([(name, column.type) for name, column in columns_for(self.options).items()])
        return {split: encode(rows, self.options.format, schema, self.scratch) for split, rows in by_split.items()}

    def encode(self, page: _Page) -> _EncodedPage:
        rows = self._rows(page)
        tasks = self.options.tasks
        counts = ExportCounts(lacking=count_lacking(rows, tasks), changing_arrays=count_changing_arrays(rows, tasks))
        listed, for_scoring = defaultdict[str, list[Row]](list), defaultdict[str, list[Row]](list)
        for record in records(rows, self.options, self.count_tokens, page.cutoffs):
            by_split = for_scoring if self.options.is_for_scoring_only(record.row) else listed
            by_split[record.part.split].append(record.values())
            counts.add(record)
        return _EncodedPage(self._encoded(listed), self._encoded(for_scoring), counts)


class _Exporter:
    """The work of the main process: hand out pages, and write the shards and the card."""

    def __init__(
        self,
        reader: Reader,
        map_: PoolMap[_PageWorker],
        options: ExportOptions,
        on_progress: Callable[[int, int], None],
    ) -> None:
        self._reader, self._map, self._options, self._on_progress = reader, map_, options, on_progress
        # How many rows have been read, and the features and domains that they have.
        self._seen, self._names = 0, set[str]()
        self._most = reader.at_most(options.targets, options.rows) * (2 if options.token_budget else 1)

    def _heads(self, target: Target, counts: ExportCounts) -> Iterator[Row]:
        """Yield the heads of the rows to export, and count the others."""
        options, needs_domain = self._options, bool(self._options.held_out_domains)
        for head in self._reader.heads((target,), options.rows_to_read):
            if is_left_out(head, options.hold_out):
                counts.like_real += not options.is_for_scoring_only(head)
            elif needs_domain and may_be_of_any_domain(head, options.hold_out):
                counts.without_domain += not options.is_for_scoring_only(head)
            elif options.is_no_fair_question(head):
                counts.partly_reached += 1
            else:
                yield head

    def _pages(self, target: Target, cutoffs: Callable[[], Cutoffs], counts: ExportCounts) -> Iterator[_Page]:
        options = self._options
        for heads in _paged(self._heads(target, counts), options.max_per_structure is not None):
            self._seen += len(heads)
            self._on_progress(self._seen, self._most)
            if options.hold_out:
                self._names.update(name for head in heads for name in (head["domain"], *head["features"].split()))
            yield _Page(heads, cutoffs())

    def _sampler(self, budget: int) -> Sampler:
        sampler = Sampler(budget)
        for target in self._options.targets:
            for candidates in self._map(_PageWorker.candidates, self._pages(target, sampler.so_far, ExportCounts())):
                for candidate in candidates:
                    sampler.add(candidate)
        return sampler

    def _check_hold_out(self, counts: ExportCounts) -> None:
        """Raise if rows were read, but none has one of the names to hold out."""
        unused = sorted(set(self._options.hold_out) - self._names - {BENCH})
        if not unused or not (self._seen or counts.without_domain):
            return
        if unused[0] in DOMAIN_NAMES:
            advice = "; `warpmill recheck` gives older rows their domain" if counts.without_domain else ""
            raise UsageError(f"no exported kernel is of the domain {unused[0]!r}{advice}")
        raise UsageError(
            f"{unused[0]!r:.40} is no domain, and not in the `features` of any exported kernel. "
            f"The domains are {', '.join(DOMAIN_NAMES)}"
        )

    def write(self, folder: Path) -> ExportCounts:
        options, counts, sample = self._options, ExportCounts(), Cutoffs()
        if options.token_budget:
            sample, counts.left_out = self._sampler(options.token_budget).sample()
        for target in options.targets:
            with (
                SplitWriter(folder / target.name, options.format, options.shard_mb << 20) as listed,
                SplitWriter(folder / FORWARD_ONLY / target.name, options.format, options.shard_mb << 20) as for_scoring,
            ):
                for page in self._map(_PageWorker.encode, self._pages(target, lambda: sample, counts)):
                    counts.merge(page.counts)
                    listed.add(page.listed)
                    for_scoring.add(page.for_scoring)
        self._check_hold_out(counts)
        if not (counts.rows or counts.for_scoring):
            advice = "see `warpmill status` and the filters"
            if counts.partly_reached:
                advice += f". The checks of {counts.partly_reached:,} rows miss a branch: --min-coverage 0 keeps them"
            if counts.changing_arrays:
                advice += f". In {counts.changing_arrays:,} rows Warp's backward pass changes an array"
            if counts.lacking:
                advice += (
                    f". {max(counts.lacking.values()):,} rows lack the standalone code: "
                    "`warpmill recheck` adds it to older rows, and `warpmill failures --not-run` says why one has none"
                )
            raise WarpmillError(f"no stored row fits, so nothing was exported; {advice}")
        digests = {target.name: digest_of_shards(folder / target.name) for target in options.targets}
        card = render_card(counts, options, job_commands(self._reader, options.rows.job), digests)
        (folder / CARD).write_text(card, encoding="utf-8")
        return counts


def export(
    database: Database,
    folder: Path,
    options: ExportOptions,
    overwrite: bool = False,
    on_progress: Callable[[int, int], None] = lambda *_: None,
    processes: int = 1,
) -> ExportCounts:
    """Write the dataset folder and return what it holds.

    `on_progress` gets the number of rows read and an upper bound on it. With a token budget each row is read twice.
    """
    count_tokens = token_counter(options.tokenizer) if options.tokenizer else None
    # A connection must not cross a fork.
    database.close()
    with (
        closing(Scratch(load_settings().scratch_dir)) as scratch,
        forked_pool(_PageWorker(database, options, count_tokens, scratch.path), processes) as map_,
        reading(database) as reader,
        staging(folder, PlannedExport.of_stored(reader, options), overwrite, database.file) as partial,
    ):
        return _Exporter(reader, map_, options, on_progress).write(partial)
