"""Counts tokens, and draws a random sample of an export that fits a budget of them.

The sample has the same share of every part (target, split and task). Each kernel gets a random rank, and each part
takes its rows in that order. A part stops at its first row that does not fit, since skipping it for a shorter one would
favour short rows.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from warpmill.dataset.records import Part, Record, draw
from warpmill.dataset.splits import SPLITS
from warpmill.errors import UsageError, WarpmillError
from warpmill.system.text import read_json_text


def token_counter(name_or_path: str) -> Callable[[str], int]:
    """Load a tokenizer from a file, a folder or the Hugging Face Hub, and return a function that counts tokens."""
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise WarpmillError('--tokenizer needs the `tokens` extra: pip install ".[tokens]" in the checkout') from None
    path = Path(name_or_path).expanduser()
    file = path / "tokenizer.json" if path.is_dir() else path
    is_path = path.exists() or path.is_absolute() or name_or_path.startswith(".") or path.suffix == ".json"
    if is_path and not file.exists():
        raise UsageError(f"there is no tokenizer at {file}")
    try:
        if file.exists():
            tokenizer = Tokenizer.from_str(read_json_text(file))
        else:
            tokenizer = Tokenizer.from_pretrained(name_or_path)
    except Exception as error:
        # The library raises plain Exception.
        reason = str(error).strip().partition("\n")[0]
        raise WarpmillError(f"cannot load the tokenizer {name_or_path}: {reason}") from None
    # Some tokenizers come set to cut or pad, which would falsify the count. Release 1.0 changed how that is undone.
    if hasattr(tokenizer, "compile"):
        tokenizer.truncation = tokenizer.padding = None
        tokenizer = tokenizer.compile()
    else:
        tokenizer.no_truncation()
        tokenizer.no_padding()
    return lambda text: len(tokenizer.encode(text).ids)


def _rank(record: Record) -> int:
    return draw("budget", record.row["id"], record.row["warp_version"])


@dataclass(frozen=True)
class Cutoffs:
    """A sample, given as the last rank that it takes of each part. It takes all of a part that is not listed."""

    ranks: dict[Part, int] = field(default_factory=dict)

    def __contains__(self, record: object) -> bool:
        return isinstance(record, Record) and (
            record.part not in self.ranks or _rank(record) <= self.ranks[record.part]
        )


class Candidate(NamedTuple):
    """What the sampler needs to know of a record."""

    part: Part
    rank: int
    # None if its rank is already past the cutoff, so that counting would be wasted.
    tokens: int | None

    @classmethod
    def of(cls, record: Record, cutoffs: Cutoffs) -> "Candidate":
        return cls(record.part, _rank(record), record.tokens if record in cutoffs else None)


class _Shortlist:
    """A part's first rows by rank, as many as the budget could take. Later rows are neither tokenized nor kept."""

    def __init__(self, budget: int) -> None:
        self.rows = 0
        self._budget, self._tokens = budget, 0
        # A heap of (-rank, tokens), so that the last row is on top.
        self._last_first: list[tuple[int, int]] = []

    @property
    def cutoff(self) -> int | None:
        """The last rank that could be taken. It only falls, so a stale one has too many rows counted, never too few."""
        return -self._last_first[0][0] if self._tokens > self._budget else None

    def add(self, rank: int, tokens: int | None) -> None:
        self.rows += 1
        if tokens is not None:
            heapq.heappush(self._last_first, (-rank, tokens))
            self._tokens += tokens
            while self._tokens - self._last_first[0][1] > self._budget:
                self._tokens -= heapq.heappop(self._last_first)[1]

    def in_order(self) -> Iterator[tuple[float, int, int]]:
        """Yield for each row the share of the part that comes before it, its rank and its tokens."""
        for before, (negated, tokens) in enumerate(sorted(self._last_first, reverse=True)):
            yield before / self.rows, -negated, tokens


class Sampler:
    """Draws the sample in one pass over the candidates."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._shortlists: dict[Part, _Shortlist] = defaultdict(lambda: _Shortlist(budget))

    def add(self, candidate: Candidate) -> None:
        self._shortlists[candidate.part].add(candidate.rank, candidate.tokens)

    def so_far(self) -> Cutoffs:
        """Return the cutoffs beyond which no record can still enter the sample."""
        ranks = {part: shortlist.cutoff for part, shortlist in self._shortlists.items()}
        return Cutoffs({part: rank for part, rank in ranks.items() if rank is not None})

    def sample(self) -> tuple[Cutoffs, list[Part]]:
        """Return the sample, and the parts for which the budget has no room."""
        turns = sorted(
            (share, SPLITS.index(part.split), part, rank, tokens)
            for part, shortlist in self._shortlists.items()
            for share, rank, tokens in shortlist.in_order()
        )
        left, taken, refused = self._budget, dict[Part, int](), dict[Part, int]()
        for _, _, part, rank, tokens in turns:
            if part in refused or tokens > left:
                refused.setdefault(part, tokens)
            else:
                left -= tokens
                taken[part] = rank
        if refused and not taken:
            least = sum(refused.values())
            raise UsageError(
                f"--token-budget {self._budget} is too small: a row of each target, split and task takes {least}"
            )
        left_out = sorted(refused.keys() - taken.keys())
        return Cutoffs(taken | dict.fromkeys(left_out, -1)), left_out
