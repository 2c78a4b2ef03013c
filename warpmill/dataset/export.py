"""Streaming one snapshot of the stored rows into a dataset folder."""

from collections.abc import Callable, Iterator
from pathlib import Path

from warpmill import prompts
from warpmill.dataset import columns
from warpmill.dataset.card import Tally, render_card
from warpmill.dataset.folder import CARD, staging
from warpmill.dataset.options import ExportOptions
from warpmill.dataset.shards import Shards
from warpmill.dataset.splits import SPLITS, split_of
from warpmill.dataset.tokens import token_counter
from warpmill.errors import UsageError, WarpmillError
from warpmill.models.database import Database
from warpmill.models.rows import Reader, Row, reading

_MAX_COMMANDS = 50


def to_row(stored: Row, held_out: tuple[str, ...] = ()) -> Row:
    derived = {
        "split": split_of(stored, held_out),
        "features": stored["features"].split(),
        "check_detail": stored["detail"],
        "origin": stored["origin"] or stored["origin_kind"],
    }
    return {name: derived[name] if name in derived else stored[name] for name in columns.ROW}


def _in_form(row: Row, options: ExportOptions) -> tuple[Row, str] | None:
    """The record to write and the text whose tokens count, or None if the row has no answer for the task."""
    if options.task is None:
        return row, "".join(row[name] or "" for name in ("python_source", "ir_prelude", "ir_forward", "ir_backward"))
    answer = prompts.answer(row, options.task)
    if answer is None:
        return None
    keys, prompt = {"id": row["id"], "target": row["target"], "task": options.task}, prompts.prompt(row, options.task)
    if options.chat:
        messages = [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]
        return {**keys, "messages": messages}, prompt + answer
    return {**keys, "prompt": prompt, "completion": answer}, prompt + answer


def _selected(
    stored: Iterator[Row], options: ExportOptions, count_tokens: Callable[[str], int] | None, tick: Callable[[], None]
) -> Iterator[tuple[Row, Row]]:
    shape, taken = "", 0
    for found in stored:
        tick()
        if found["structure_hash"] != shape:
            shape, taken = found["structure_hash"], 0
        row = to_row(found, options.hold_out)
        formed = None if taken == options.max_per_structure else _in_form(row, options)
        if formed is None or (count_tokens and options.max_tokens and count_tokens(formed[1]) > options.max_tokens):
            continue
        taken += 1
        yield row, formed[0]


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
    """`on_progress` is told how many stored rows have been read, and of how many."""
    count_tokens = token_counter(options.tokenizer) if options.tokenizer else None
    form = columns.ROW if options.task is None else columns.CHAT if options.chat else columns.PROMPT_COMPLETION
    tally, seen = Tally(), 0
    with reading(database) as reader:
        job = None if options.rows.job is None else reader.jobs(options.rows.job)[0]
        request = options.request(job.spec, reader.listed_ids(job)) if job else options.request(None)
        total = reader.count(options.targets, options.rows)

        def tick() -> None:
            nonlocal seen
            seen += 1
            on_progress(seen, total)

        with staging(folder, request, overwrite) as partial:
            for target in options.targets:
                layout = (options.format, columns.schema(form), options.shard_mb << 20)
                shards = {split: Shards(partial / target.name, split, *layout) for split in SPLITS}
                for row, record in _selected(reader.rows((target,), options.rows), options, count_tokens, tick):
                    shards[row["split"]].add(record)
                    tally.add(row)
                for split in shards.values():
                    split.close()
            if not tally.rows:
                raise WarpmillError(
                    "no stored row fits, so nothing was exported; see `warpmill status` and the filters"
                )
            if unused := sorted(set(options.hold_out) - tally.features):
                raise UsageError(f"no exported kernel has the feature {unused[0]!r}; see the `features` column")
            card = render_card(tally, options, form, _commands(reader, options))
            (partial / CARD).write_text(card, encoding="utf-8")
    return tally
