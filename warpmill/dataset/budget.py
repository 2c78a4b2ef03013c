"""A random sample of an export that fits a number of tokens, with the same share of every target, split and task.

Kernels are put in one random order, and each part takes its rows from the front. A part ends at its first row that
does not fit: to pass over it for a shorter one would favour short rows.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from warpmill.dataset.records import Part, Record, draw
from warpmill.dataset.splits import SPLITS
from warpmill.errors import UsageError


def _place(record: Record) -> int:
    return draw("budget", record.row["id"], record.row["warp_version"])


@dataclass(frozen=True)
class Cutoffs:
    """The last place that is taken of each part. Of a part that is not named, all are."""

    places: dict[Part, int] = field(default_factory=dict)

    def __contains__(self, record: object) -> bool:
        return isinstance(record, Record) and (
            record.part not in self.places or _place(record) <= self.places[record.part]
        )


class Candidate(NamedTuple):
    part: Part
    place: int
    # None if it is too far behind to be worth counting.
    tokens: int | None

    @classmethod
    def of(cls, record: Record, cutoffs: Cutoffs) -> "Candidate":
        return cls(record.part, _place(record), record.tokens if record in cutoffs else None)


class _Front:
    """A part's first rows, as many as could be taken. Those behind are never tokenized, and take no memory."""

    def __init__(self, budget: int) -> None:
        self.rows = 0
        self._budget, self._tokens = budget, 0
        # A heap of negated places, each with its tokens.
        self._last_first: list[tuple[int, int]] = []

    @property
    def cutoff(self) -> int | None:
        """It only ever moves forward, so one that is out of date lets too many be counted, never too few."""
        return -self._last_first[0][0] if self._tokens > self._budget else None

    def add(self, place: int, tokens: int | None) -> None:
        self.rows += 1
        if tokens is not None:
            heapq.heappush(self._last_first, (-place, tokens))
            self._tokens += tokens
            while self._tokens - self._last_first[0][1] > self._budget:
                self._tokens -= heapq.heappop(self._last_first)[1]

    def turns(self) -> Iterator[tuple[float, int, int]]:
        """For each row: the share of the part that is before it, its place and its tokens."""
        for before, (negated, tokens) in enumerate(sorted(self._last_first, reverse=True)):
            yield before / self.rows, -negated, tokens


class Sampler:
    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._fronts: dict[Part, _Front] = defaultdict(lambda: _Front(budget))

    def add(self, candidate: Candidate) -> None:
        self._fronts[candidate.part].add(candidate.place, candidate.tokens)

    def so_far(self) -> Cutoffs:
        return Cutoffs({part: front.cutoff for part, front in self._fronts.items() if front.cutoff is not None})

    def sample(self) -> tuple[Cutoffs, list[Part]]:
        """With the parts that it has no room for."""
        turns = sorted(
            (share, SPLITS.index(part.split), part, place, tokens)
            for part, front in self._fronts.items()
            for share, place, tokens in front.turns()
        )
        left, taken, refused = self._budget, dict[Part, int](), dict[Part, int]()
        for _, _, part, place, tokens in turns:
            if part in refused or tokens > left:
                refused.setdefault(part, tokens)
            else:
                left -= tokens
                taken[part] = place
        if refused and not taken:
            least = sum(refused.values())
            raise UsageError(
                f"--token-budget {self._budget} is too small: a row of each target, split and task takes {least}"
            )
        left_out = sorted(refused.keys() - taken.keys())
        return Cutoffs(taken | dict.fromkeys(left_out, -1)), left_out
