"""Writes each row that the report shows as JSON, in a bounded size."""

import base64
import gzip
import json
from collections.abc import Mapping
from typing import Any

from warpmill.dataset.cases import is_private, shown_detail
from warpmill.dataset.report.choice import Kind
from warpmill.dataset.report.listings import Listing
from warpmill.models.rows import Row

_MOST_PACKED_BYTES = 40_000
_LONGEST_TEXT = 150_000
_LONGEST_NAME, _LONGEST_NOTE = 100, 1_000


def clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}… ({len(text) - longest:,} more characters)"


def _cut(listing: Listing, longest: int) -> dict[str, Any]:
    """Cut a listing's two texts to so many characters each. `cut` counts those that are then missing."""
    prelude, text = listing.prelude[:longest], listing.text[:longest]
    return {
        "prelude": prelude,
        "text": text,
        "statements": listing.statements[: text.count("\n") + 1],
        "cut": len(listing.prelude) + len(listing.text) - len(prelude) - len(text),
    }


def _packed(listings: Mapping[str, Listing]) -> str:
    """Compress a row's code, which makes room for five times as many rows. Cut it short until it fits."""
    longest = _LONGEST_TEXT
    while True:
        text = json.dumps({name: _cut(listing, longest) for name, listing in listings.items()}, separators=(",", ":"))
        packed = base64.b64encode(gzip.compress(text.encode(), mtime=0))
        if len(packed) <= _MOST_PACKED_BYTES:
            return packed.decode()
        longest //= 2


def _values(row: Row) -> dict[str, str] | None:
    """Return a mismatch's first wrong number: where it is, what Warp's code gave, and what the reference did."""
    mismatch = row["mismatch"] or {}
    if not mismatch.get("array"):
        return None
    array = mismatch["array"] + ".grad" * (mismatch["role"] == "gradient")
    values = {
        "where": f"{array}{mismatch['index'] or ''}",
        "got": mismatch["got"],
        "expected": mismatch["expected"],
    }
    return {name: clipped(text, _LONGEST_NAME) for name, text in values.items()}


def sample_of(row: Row, listings: Mapping[str, Listing], captured_inputs: bool) -> dict[str, Any]:
    """Return what the page's script gets of a row."""
    # A failed translation may quote the values of any of the kernel's checks.
    may_quote_a_program = is_private(row, captured_inputs) or (row["launch_id"] and not captured_inputs)
    notes = {
        "origin": row["origin"],
        "detail": shown_detail(row, captured_inputs),
        "no_standalone": None if may_quote_a_program else row["standalone_detail"],
    }
    return {
        **Kind.of(row)._asdict(),
        **{name: row[name] for name in ("id", "forward_check", "backward_check")},
        **{name: clipped(row[name] or "", _LONGEST_NAME) for name in ("kernel_name", "checked_on")},
        **{name: clipped(text or "", _LONGEST_NOTE) for name, text in notes.items()},
        "values": None if is_private(row, captured_inputs) else _values(row),
        "code": _packed(listings),
    }
