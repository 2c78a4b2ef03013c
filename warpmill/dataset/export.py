"""Streaming one snapshot of the stored rows into a dataset folder.

This process holds the snapshot, chooses the rows and writes the files. A pool reads their texts and encodes them.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from warpmill.dataset.budget import Cutoffs, Sampler
from warpmill.dataset.card import Tally, render_card
from warpmill.dataset.commands import job_command
from warpmill.dataset.folder import CARD, digest_of_shards, staging
from warpmill.dataset.options import ExportOptions
from warpmill.dataset.pages import Page, PageMaker, paged
from warpmill.dataset.shards import SplitWriter
from warpmill.dataset.splits import is_left_out
from warpmill.dataset.succession import Successor
from warpmill.dataset.tokens import token_counter
from warpmill.errors import UsageError, WarpmillError
from warpmill.models.database import Database
from warpmill.models.rows import Reader, Row, reading
from warpmill.records.targets import Target
from warpmill.system.processes import PoolMap, forked_pool
from warpmill.system.scratch import Scratch
from warpmill.system.settings import load_settings

_MAX_COMMANDS = 50


def _commands(reader: Reader, options: ExportOptions) -> list[str]:
    commands = (job_command(job.spec) for job in reader.jobs(options.rows.job))
    made = dict.fromkeys(filter(None, commands))
    more = [f"# and {len(made) - _MAX_COMMANDS} more jobs"] if len(made) > _MAX_COMMANDS else []
    return [*list(made)[:_MAX_COMMANDS], *more, f"warpmill export --out DIR{options.flags}"]


class _Exporter:
    def __init__(
        self, reader: Reader, map_: PoolMap[PageMaker], options: ExportOptions, on_progress: Callable[[int, int], None]
    ) -> None:
        self._reader, self._map, self._options, self._on_progress = reader, map_, options, on_progress
        self._seen, self._features, self._like_real = 0, set[str](), Counter[str]()
        self._most = reader.at_most(options.targets, options.rows) * (2 if options.token_budget else 1)

    def _heads(self, target: Target) -> Iterator[Row]:
        self._like_real[target.name] = 0
        for head in self._reader.heads((target,), self._options.rows):
            if is_left_out(head, self._options.hold_out):
                self._like_real[target.name] += 1
            else:
                yield head

    def _pages(self, target: Target, cutoffs: Callable[[], Cutoffs]) -> Iterator[Page]:
        options = self._options
        for heads in paged(self._heads(target), options.max_per_structure is not None):
            self._seen += len(heads)
            self._on_progress(self._seen, self._most)
            if options.hold_out:
                self._features.update(name for head in heads for name in head["features"].split())
            yield Page(heads, cutoffs())

    def _sampler(self, budget: int) -> Sampler:
        sampler = Sampler(budget)
        for target in self._options.targets:
            for candidates in self._map(PageMaker.candidates, self._pages(target, sampler.so_far)):
                for candidate in candidates:
                    sampler.add(candidate)
        return sampler

    def write(self, folder: Path) -> Tally:
        options, tally, sample = self._options, Tally(), Cutoffs()
        if options.token_budget:
            sample, tally.left_out = self._sampler(options.token_budget).sample()
        for target in options.targets:
            with SplitWriter(folder / target.name, options.format, options.shard_mb << 20) as writer:
                for page in self._map(PageMaker.encode, self._pages(target, lambda: sample)):
                    tally.merge(page.tally)
                    writer.add(page.by_split)
        tally.like_real = self._like_real.total()
        if not tally.rows:
            raise WarpmillError("no stored row fits, so nothing was exported; see `warpmill status` and the filters")
        if unused := sorted(set(options.hold_out) - self._features):
            raise UsageError(f"no exported kernel has the feature {unused[0]!r}; see the `features` column")
        digests = {target.name: digest_of_shards(folder / target.name) for target in options.targets}
        card = render_card(tally, options, _commands(self._reader, options), digests)
        (folder / CARD).write_text(card, encoding="utf-8")
        return tally


def export(
    database: Database,
    folder: Path,
    options: ExportOptions,
    overwrite: bool = False,
    on_progress: Callable[[int, int], None] = lambda *_: None,
    processes: int = 1,
) -> Tally:
    """`on_progress` is told how many rows have been read, and of how many at most. A budget reads each twice."""
    count_tokens = token_counter(options.tokenizer) if options.tokenizer else None
    # A connection must not cross a fork.
    database.close()
    with (
        closing(Scratch(load_settings().scratch_dir)) as scratch,
        forked_pool(PageMaker(database, options, count_tokens, scratch.path), processes) as map_,
        reading(database) as reader,
        staging(folder, Successor.of_stored(reader, options), overwrite, database.file) as partial,
    ):
        return _Exporter(reader, map_, options, on_progress).write(partial)
