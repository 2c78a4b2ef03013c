"""The records that a row gives in an export: itself, or a prompt and its answer for each task."""

import hashlib
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from warpmill import prompts
from warpmill.dataset.cases import shown_check
from warpmill.dataset.options import ExportOptions
from warpmill.models.rows import Row


class Part(NamedTuple):
    """Of an export. Plain rows have no task."""

    target: str
    split: str
    task: str = ""

    def __str__(self) -> str:
        return "/".join(filter(None, self))


def draw(*keys: str) -> int:
    """A random number that the keys decide, on any machine."""
    return int.from_bytes(hashlib.sha256("/".join(keys).encode()).digest()[:8])


@dataclass
class Record:
    """Counting tokens is most of an export's time, so it waits until a count is asked for."""

    row: Row
    task: str
    options: ExportOptions
    count_tokens: Callable[[str], int] | None

    @property
    def part(self) -> Part:
        return Part(self.row["target"], self.row["split"], self.task)

    @cached_property
    def _wording(self) -> int:
        if self.options.wording is not None:
            return self.options.wording
        return draw("wording", self.row["id"], self.row["target"], self.task) % len(prompts.WORDINGS)

    @cached_property
    def _texts(self) -> tuple[str, ...]:
        if self.task:
            return prompts.prompt(self.row, self.task, self._wording), prompts.answer(self.row, self.task) or ""
        return tuple(self.row[name] or "" for name in ("python_source", "ir_prelude", "ir_forward", "ir_backward"))

    @cached_property
    def tokens(self) -> int:
        """0 without a tokenizer."""
        return self.count_tokens("".join(self._texts)) if self.count_tokens else 0

    def columns(self) -> Row:
        if not self.task:
            row = self.row | shown_check(self.row, self.options.captured_inputs)
            return {name: row[name] for name in self.options.columns}
        prompt, answer = self._texts
        messages = [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]
        prompt_tokens = self.count_tokens(prompt) if self.count_tokens else None
        return {
            "id": self.row["id"],
            "target": self.row["target"],
            "task": self.task,
            **({"messages": messages} if self.options.chat else {"prompt": prompt, "completion": answer}),
            "kernel_type": self.row["kernel_type"],
            "size": self.row["size"],
            "wording": self._wording,
            "prompt_tokens": prompt_tokens,
            # As a trainer counts them: what the answer adds to the prompt.
            "completion_tokens": None if prompt_tokens is None else self.tokens - prompt_tokens,
        }


def records(
    rows: Iterable[Row],
    options: ExportOptions,
    count_tokens: Callable[[str], int] | None,
    sample: Container[Record] | None = None,
) -> Iterator[Record]:
    """Those within the limits on length and on a shape's kernels. Each shape's rows must come together."""
    shape, taken = "", dict[str, int]()
    for row in rows:
        if row["structure_hash"] != shape:
            shape, taken = row["structure_hash"], dict.fromkeys(options.tasks or ("",), 0)
        for task in taken:
            if taken[task] == options.max_per_structure or (task == "backward" and row["ir_backward"] is None):
                continue
            record = Record(row, task, options, count_tokens)
            wanted = sample is None or record in sample
            # One that is not wanted still takes a place among its shape's, as it did when the sample was drawn.
            if not wanted and options.max_per_structure is None:
                continue
            if options.max_tokens is None or record.tokens <= options.max_tokens:
                taken[task] += 1
                if wanted:
                    yield record
