"""Counts what an export holds, for its card and for the command's summary."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, fields
from typing import NamedTuple

from warpmill import prompts
from warpmill.dataset.lengths import Lengths
from warpmill.dataset.options import is_partly_reached
from warpmill.dataset.records import TASK_COLUMNS, Part, Record, lacks_answer
from warpmill.records.states import Verdict

# In characters: long enough to do something, and short enough for one screen.
_BEST_EXAMPLE_SOURCE = 600


class Example(NamedTuple):
    """The record that opens the card. It is the one of the lowest rank, so it depends on the rows alone."""

    rank: tuple[int | str, ...]
    facts: dict[str, str | None]
    texts: dict[str, str]


def _rank_as_example(record: Record) -> tuple[int | str, ...]:
    row = record.row
    return (
        # A card is read more widely than its rows, so it should not give away a test.
        row["split"] != "train",
        row["forward_check"] != Verdict.PASSED,
        row["backward_check"] != Verdict.PASSED,
        row["standalone_backward"] is None,
        row["target"] != "cuda",
        abs(len(row["python_source"]) - _BEST_EXAMPLE_SOURCE),
        row["id"],
        prompts.TASKS.index(record.task) if record.task else 0,
    )


@dataclass(kw_only=True)
class ExportCounts:
    """Each part of an export counts its own records, and `merge` adds those up."""

    parts: Counter[Part] = field(default_factory=Counter)
    tokens: Counter[Part] = field(default_factory=Counter)
    # By task and target: the records of that task, or the plain rows that have its answer.
    tasks: Counter[tuple[str, str]] = field(default_factory=Counter)
    # By domain, which is empty for a row without one, and split.
    domains: Counter[tuple[str, str]] = field(default_factory=Counter)
    # By target, where the row ran, and its two verdicts.
    checks: Counter[tuple[str, str, str, str]] = field(default_factory=Counter)
    licenses: Counter[str] = field(default_factory=Counter)
    warp_versions: Counter[str] = field(default_factory=Counter)
    generator_versions: Counter[int] = field(default_factory=Counter)
    # For each of `Record.texts`, by task and name.
    lengths: dict[tuple[str, str], Lengths] = field(default_factory=lambda: defaultdict(Lengths))
    example: Example | None = None
    # The records whose IR no compiler has seen, and those whose check missed a part of their kernel.
    not_compiled: int = 0
    partly_checked: int = 0
    # The records of a task export that come from forward-only rows. They are among `parts`.
    forward_only: int = 0

    # The rest count what is in no split. First, the forward-only rows of a plain export.
    for_scoring: int = 0
    # The parts that are missing because the token budget had no room for any of their rows.
    left_out: list[Part] = field(default_factory=list)
    # Rows that were kept out of `train` because a real kernel has their shape.
    like_real: int = 0
    # Rows that were left out because a domain is held out, and theirs is not stored.
    without_domain: int = 0
    # Rows that were left out of the tasks because their launches miss a part of their kernel.
    partly_reached: int = 0
    # Rows that were left out of the task `backward` because their backward pass changes an array.
    changing_arrays: int = 0
    # For each task on standalone code, the rows that are left out of it because they lack that code.
    lacking: Counter[str] = field(default_factory=Counter)

    @property
    def rows(self) -> Counter[tuple[str, str]]:
        """The records by target and split."""
        rows = Counter[tuple[str, str]]()
        for part, count in self.parts.items():
            rows[part.target, part.split] += count
        return rows

    def add(self, record: Record) -> None:
        row = record.row
        self.licenses[row["license"] or "unknown"] += 1
        self.warp_versions[row["warp_version"]] += 1
        if row["generator_version"]:
            self.generator_versions[row["generator_version"]] += 1
        if record.options.is_for_scoring_only(row):
            self.for_scoring += 1
            return
        self.parts[record.part] += 1
        self.tokens[record.part] += record.tokens
        for task in (record.task,) if record.task else TASK_COLUMNS:
            self.tasks[task, row["target"]] += not lacks_answer(row, task)
        self.domains[row["domain"] or "", row["split"]] += 1
        self.checks[row["target"], row["checked_on"] or "", row["forward_check"], row["backward_check"]] += 1
        self.not_compiled += not row["compiled"]
        self.partly_checked += is_partly_reached(row)
        self.forward_only += bool(row["forward_only"])
        for name, text in record.texts.items():
            self.lengths[record.task, name].add(len(text))
        rank = _rank_as_example(record)
        if self.example is None or rank < self.example.rank:
            names = ("kernel_name", "id", "target", "split", "domain", "origin", "forward_check", "backward_check")
            facts = {"task": record.task} | {name: row[name] for name in names}
            self.example = Example(rank, facts, record.texts)

    def merge(self, other: "ExportCounts") -> None:
        for name in (each.name for each in fields(self)):
            if isinstance(own := getattr(self, name), Counter):
                own.update(getattr(other, name))
            elif isinstance(own, int):
                setattr(self, name, own + getattr(other, name))
        for key, lengths in other.lengths.items():
            self.lengths[key].merge(lengths)
        self.example = min(filter(None, (self.example, other.example)), key=lambda each: each.rank, default=None)
