"""What several launches of a kernel reach together: its statements, and the sides of its conditions."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import NamedTuple

from warpmill.reference.case import Case
from warpmill.reference.language.module import Module


class Missed(NamedTuple):
    """What no launch reaches, as in `Case.unreached` and `Case.untaken`."""

    lines: set[int]
    sides: set[tuple[int, int, bool]]


def missed_by(cases: Sequence[Case]) -> Missed:
    lines = set.intersection(*(set(case.unreached) for case in cases))
    return Missed(lines, set.intersection(*(set(case.untaken) for case in cases)))


def coverage_of(module: Module, cases: Sequence[Case]) -> float | None:
    """Return the share of the statements and sides that some launch reaches, or None if that was not recorded."""
    if cases[0].coverage is None:
        return None
    lines, sides = missed_by(cases)
    missed = len(sides) + sum(statement.lineno in lines for statement in module.statements)
    return 1 - missed / (len(module.statements) + len(module.sides))


def describe_missed(cases: Sequence[Case]) -> str:
    """Say what no launch reaches, or return an empty string."""
    lines, sides = missed_by(cases)
    one_sided = {line for line, _, _ in sides} - lines
    parts = {"not reached": lines, "a condition went only one way": one_sided}
    return "; ".join(f"{words}: {_lines(numbers)}" for words, numbers in parts.items() if numbers)


def _lines(numbers: Collection[int]) -> str:
    """Write line numbers as ranges, such as "lines 3-5, 9"."""
    runs = ([line for _, line in run] for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]))
    ranges = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"{'line' if len(numbers) == 1 else 'lines'} {ranges}"
