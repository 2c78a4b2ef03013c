"""Streaming one snapshot of the stored rows into a dataset folder."""

from collections.abc import Callable, Iterator
from pathlib import Path

from warpmill.dataset import columns
from warpmill.dataset.budget import Sample
from warpmill.dataset.card import Tally, render_card
from warpmill.dataset.folder import CARD, staging
from warpmill.dataset.options import ExportOptions
from warpmill.dataset.records import records
from warpmill.dataset.shards import Shards
from warpmill.dataset.splits import SPLITS, split_of
from warpmill.dataset.tokens import token_counter
from warpmill.errors import UsageError, WarpmillError
from warpmill.models.database import Database
from warpmill.models.rows import Reader, Row, reading
from warpmill.targets import Target

_MAX_COMMANDS = 50


def to_row(stored: Row, held_out: tuple[str, ...] = ()) -> Row:
    derived = {
        "split": split_of(stored, held_out),
        "features": stored["features"].split(),
        "check_detail": stored["detail"],
        "origin": stored["origin"] or stored["origin_kind"],
    }
    return {name: derived[name] if name in derived else stored[name] for name in columns.ROW}


def _commands(reader: Reader, options: ExportOptions) -> list[str]:
    commands = (job.spec.source.command(job.spec.flags) for job in reader.jobs(options.rows.job))
    made = dict.fromkeys(filter(None, commands))
    more = [f"# and {len(made) - _MAX_COMMANDS} more jobs"] if len(made) > _MAX_COMMANDS else []
    return [*list(made)[:_MAX_COMMANDS], *more, f"warpmill export --out DIR{options.flags}"]


def export(
    database: Database,
    folder: Path,
    options: ExportOptions,
    overwrite: bool = False,
    on_progress: Callable[[int, int], None] = lambda *_: None,
) -> Tally:
    """`on_progress` is told how many stored rows have been read, and of how many. A budget reads each twice."""
    count_tokens = token_counter(options.tokenizer) if options.tokenizer else None
    form = columns.ROW if not options.tasks else columns.CHAT if options.chat else columns.PROMPT_COMPLETION
    tally, seen, features = Tally(), 0, set[str]()
    with reading(database) as reader:
        job = None if options.rows.job is None else reader.jobs(options.rows.job)[0]
        request = options.request(job.spec, reader.listed_ids(job)) if job else options.request(None)
        total = reader.count(options.targets, options.rows) * (2 if options.token_budget else 1)

        def rows(target: Target) -> Iterator[Row]:
            nonlocal seen
            for stored in reader.rows((target,), options.rows):
                seen += 1
                on_progress(seen, total)
                features.update(stored["features"].split())
                yield to_row(stored, options.hold_out)

        with staging(folder, request, overwrite) as partial:
            sample = None
            if options.token_budget:
                every = (
                    record for target in options.targets for record in records(rows(target), options, count_tokens)
                )
                sample = Sample(every, options.token_budget)
                tally.left_out = sample.left_out
            for target in options.targets:
                layout = (options.format, columns.schema(form), options.shard_mb << 20)
                shards = {split: Shards(partial / target.name, split, *layout) for split in SPLITS}
                for record in records(rows(target), options, count_tokens, sample):
                    shards[record.part.split].add(record.columns())
                    tally.add(record)
                for split in shards.values():
                    split.close()
            if not tally.rows:
                raise WarpmillError(
                    "no stored row fits, so nothing was exported; see `warpmill status` and the filters"
                )
            if unused := sorted(set(options.hold_out) - features):
                raise UsageError(f"no exported kernel has the feature {unused[0]!r}; see the `features` column")
            card = render_card(tally, options, form, _commands(reader, options))
            (partial / CARD).write_text(card, encoding="utf-8")
    return tally
