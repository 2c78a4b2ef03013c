"""A random sample of an export that fits a number of tokens, with the same share of every target, split and task.

Kernels are put in one random order, and each part takes its rows from the front. A part ends at its first row that
does not fit: to pass over it for a shorter one would favour short rows.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator

from warpmill.dataset.records import Part, Record, draw
from warpmill.dataset.splits import SPLITS
from warpmill.errors import UsageError


def _place(record: Record) -> int:
    return draw("budget", record.row["id"], record.row["warp_version"])


class _Front:
    """A part's first rows, as many as could be taken. Those behind are never tokenized, and take no memory."""

    def __init__(self, budget: int) -> None:
        self.rows = 0
        self._budget, self._tokens = budget, 0
        # A heap of negated places, each with its tokens.
        self._last_first: list[tuple[int, int]] = []

    def add(self, record: Record) -> None:
        self.rows += 1
        heap, place = self._last_first, _place(record)
        if self._tokens > self._budget and place > -heap[0][0]:
            return
        heapq.heappush(heap, (-place, record.tokens))
        self._tokens += record.tokens
        while self._tokens - heap[0][1] > self._budget:
            self._tokens -= heapq.heappop(heap)[1]

    def turns(self) -> Iterator[tuple[float, int, int]]:
        """For each row: the share of the part that is before it, its place and its tokens."""
        for before, (negated, tokens) in enumerate(sorted(self._last_first, reverse=True)):
            yield before / self.rows, -negated, tokens


class Sample:
    def __init__(self, records: Iterable[Record], budget: int) -> None:
        fronts: dict[Part, _Front] = defaultdict(lambda: _Front(budget))
        for record in records:
            fronts[record.part].add(record)
        turns = sorted(
            (share, SPLITS.index(part.split), part, place, tokens)
            for part, front in fronts.items()
            for share, place, tokens in front.turns()
        )
        self._last_places: dict[Part, int] = {}
        left, refused = budget, dict[Part, int]()
        for _, _, part, place, tokens in turns:
            if part in refused or tokens > left:
                refused.setdefault(part, tokens)
            else:
                left -= tokens
                self._last_places[part] = place
        self.left_out = sorted(fronts.keys() - self._last_places.keys())
        if fronts and not self._last_places:
            least = sum(refused.values())
            raise UsageError(
                f"--token-budget {budget} is too small: a row of each target, split and task takes {least}"
            )

    def __contains__(self, record: object) -> bool:
        return isinstance(record, Record) and _place(record) <= self._last_places.get(record.part, -1)
