"""The part of an export that pool processes do, a page at a time: from the heads of rows to encoded records."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from warpmill.dataset import columns
from warpmill.dataset.budget import Candidate, Cutoffs
from warpmill.dataset.card import Tally
from warpmill.dataset.options import ExportOptions
from warpmill.dataset.records import Record, records
from warpmill.dataset.shards import FORMATS, Parked
from warpmill.dataset.splits import split_of
from warpmill.models.database import Database
from warpmill.models.rows import Row, reading

_ROWS = 250


@dataclass(frozen=True)
class Page:
    heads: list[Row]
    cutoffs: Cutoffs


@dataclass(frozen=True)
class EncodedPage:
    by_split: dict[str, Parked]
    tally: Tally


def paged(heads: Iterable[Row], whole_shapes: bool) -> Iterator[list[Row]]:
    """Pages depend on the rows alone, and the bytes of an export on its pages."""
    page: list[Row] = []
    for head in heads:
        if len(page) >= _ROWS and not (whole_shapes and head["structure_hash"] == page[-1]["structure_hash"]):
            yield page
            page = []
        page.append(head)
    if page:
        yield page


def _to_row(stored: Row, held_out: tuple[str, ...]) -> Row:
    return stored | {
        "split": split_of(stored, held_out),
        "features": stored["features"].split(),
        "origin": stored["origin"] or stored["origin_kind"],
    }


@dataclass(frozen=True)
class PageMaker:
    database: Database
    options: ExportOptions
    count_tokens: Callable[[str], int] | None
    scratch: Path

    def _records(self, heads: list[Row], sample: Cutoffs | None) -> Iterator[Record]:
        # All at once, so that no transaction waits while tokens are counted.
        with reading(self.database) as reader:
            rows = [_to_row(stored, self.options.hold_out) for stored in reader.with_texts(heads)]
        return records(rows, self.options, self.count_tokens, sample)

    def candidates(self, page: Page) -> list[Candidate]:
        return [Candidate.of(record, page.cutoffs) for record in self._records(page.heads, None)]

    def encode(self, page: Page) -> EncodedPage:
        tally, by_split = Tally(), defaultdict(list)
        for record in self._records(page.heads, page.cutoffs):
            by_split[record.part.split].append(record.columns())
            tally.add(record)
        encode, schema = FORMATS[self.options.format].encode, columns.schema(self.options.columns)
        return EncodedPage({split: encode(rows, schema).park(self.scratch) for split, rows in by_split.items()}, tally)
