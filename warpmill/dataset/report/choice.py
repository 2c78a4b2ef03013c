"""Chooses the rows that the report shows, so that each filter finds some however large the database is."""

from collections import Counter, defaultdict
from itertools import combinations, zip_longest
from typing import NamedTuple

from warpmill.dataset.records import draw
from warpmill.dataset.splits import split_of
from warpmill.models.rows import Row
from warpmill.records.states import Verdict

# In the order in which the page lists rows.
MISMATCHES = ("forward mismatch", "backward mismatch")
VERDICTS = (*MISMATCHES, "passed", "passed forward", "not run")


def _verdict(row: Row) -> str:
    forward, backward = row["forward_check"], row["backward_check"]
    if Verdict.MISMATCH in (forward, backward):
        return "forward mismatch" if forward == Verdict.MISMATCH else "backward mismatch"
    if forward != Verdict.PASSED:
        return "not run"
    return "passed forward" if backward == Verdict.NOT_RUN else "passed"


class Kind(NamedTuple):
    """What the page's filters know of a row."""

    verdict: str
    type: str
    domain: str
    target: str

    @classmethod
    def of(cls, row: Row) -> "Kind":
        return cls(_verdict(row), row["kernel_type"] or split_of(row), row["domain"] or "none", row["target"])


class _Pool:
    """Keeps the first rows of each kind: at least one, and fewer of each as more kinds turn up."""

    def __init__(self, size: int) -> None:
        self.rows: dict[Kind, list[Row]] = defaultdict(list)
        self._size, self._most_of_a_kind = size, size

    def add(self, kind: Kind, row: Row) -> None:
        if len(self.rows[kind]) >= self._most_of_a_kind:
            return
        self.rows[kind].append(row)
        # Cut only while enough rows would remain.
        while (fewer := self._most_of_a_kind - 1) and sum(
            min(len(rows), fewer) for rows in self.rows.values()
        ) >= self._size:
            self._most_of_a_kind = fewer
            for rows in self.rows.values():
                del rows[fewer:]

    def in_turns(self) -> list[Row]:
        """List one row of each kind, then a second of each, and so on."""
        turns = zip_longest(*(self.rows[kind] for kind in _most_varied_first(list(self.rows))))
        return [row for turn in turns for row in turn if row]


def _covering(kinds: list[Kind], filters: int) -> list[Kind]:
    """Pick kinds until each setting of so many filters that any of them matches has a match."""
    seen, picked = set[tuple[tuple[int, str], ...]](), []
    for kind in sorted(kinds, key=lambda kind: draw(*kind)):
        if not seen.issuperset(settings := list(combinations(enumerate(kind), filters))):
            seen.update(settings)
            picked.append(kind)
    return picked


def _most_varied_first(kinds: list[Kind]) -> list[Kind]:
    picked = (kind for filters in range(1, len(Kind._fields) + 1) for kind in _covering(kinds, filters))
    return list(dict.fromkeys(picked))


class Chooser:
    """Sees every row once, and keeps only about as many as are wanted."""

    def __init__(self, limit: int) -> None:
        self.counts = Counter[Kind]()
        self._limit, self._mismatches, self._others = limit, _Pool(limit), _Pool(limit)

    def add(self, row: Row) -> None:
        kind = Kind.of(row)
        self.counts[kind] += 1
        (self._mismatches if kind.verdict in MISMATCHES else self._others).add(kind, row)

    def chosen(self) -> list[Row]:
        """List the rows, those first that the page can least do without.

        A mismatch leads, and a row for each value of each filter follows. Mismatches then get every other place.
        """
        mismatches, kept = self._mismatches.in_turns(), self._mismatches.rows | self._others.rows
        covering = (kept[kind][0] for kind in _covering(list(kept), 1))
        rest = (row for pair in zip_longest(mismatches, self._others.in_turns()) for row in pair if row)
        unique = {(row["id"], row["target"]): row for row in (*mismatches[:1], *covering, *rest)}
        return list(unique.values())[: self._limit]
