"""Which line of a kernel's Python each line of its IR came from."""

import json
from dataclasses import dataclass
from itertools import chain, groupby, repeat
from typing import Self

Lines = tuple[int | None, ...]


def _runs(lines: Lines) -> list[tuple[int | None, int]]:
    return [(line, len(list(run))) for line, run in groupby(lines)]


def _lines(runs: list[tuple[int | None, int]]) -> Lines:
    return tuple(chain.from_iterable(repeat(line, count) for line, count in runs))


@dataclass(frozen=True)
class LineMap:
    """For each line of a function, the number of its line in the source, from 1, or None for Warp's scaffolding."""

    forward: Lines
    backward: Lines | None

    def packed(self) -> str:
        """Write it as it is stored: JSON, with each run of equal numbers as the number and the run's length."""
        return json.dumps([_runs(self.forward), self.backward and _runs(self.backward)], separators=(",", ":"))

    @classmethod
    def unpacked(cls, text: str) -> Self:
        forward, backward = json.loads(text)
        return cls(_lines(forward), backward and _lines(backward))

    def fits(self, source: str, forward: str, backward: str | None) -> bool:
        """Whether it has an entry for each line of these functions, and names only lines of the source."""
        named = {*self.forward, *(self.backward or ())}
        lengths = (len(self.forward), len(self.backward or ()))
        return lengths == (forward.count("\n"), (backward or "").count("\n")) and all(
            line is None or 0 < line <= source.count("\n") + 1 for line in named
        )
