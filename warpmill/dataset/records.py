"""An export's records and their columns. A stored row gives one record, or one prompt and answer for each task."""

import hashlib
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from warpmill import prompts
from warpmill.checking.oracle import changes_an_array
from warpmill.dataset.cases import shown_check
from warpmill.dataset.forward_only import without_gradient
from warpmill.dataset.options import ExportOptions
from warpmill.dataset.splits import split_of
from warpmill.models.rows import Row
from warpmill.records.line_map import LineMap


class Column(NamedTuple):
    type: pa.DataType
    meaning: str


_TEXT = pa.string()
_LINES = pa.list_(pa.int32())
_MESSAGES = pa.list_(pa.struct([("role", _TEXT), ("content", _TEXT)]))

# A new column is an entry here, and a key of the stored row or of `_exported_row`.
_ROW = {
    "id": Column(_TEXT, "hash of the source; the same for both targets"),
    "kernel_name": Column(_TEXT, "the kernel's name"),
    "python_source": Column(_TEXT, "a whole module that imports and runs alone"),
    "target": Column(_TEXT, "`cpu` or `cuda`"),
    "ir_forward": Column(_TEXT, "the whole `*_kernel_forward` definition"),
    "ir_backward": Column(_TEXT, "the whole `*_kernel_backward` definition, or null if Warp emits none"),
    "ir_prelude": Column(_TEXT, "the structs and helper functions that those two need"),
    "compiled": Column(pa.bool_(), "whether a compiler accepted the IR"),
    "forward_check": Column(_TEXT, "`passed`, `mismatch` or `not_run`"),
    "backward_check": Column(_TEXT, "`passed`, `mismatch`, `not_run` or `no_backward`"),
    "checked_on": Column(_TEXT, "`cpu`, `cuda-on-host`, a GPU's name, or null"),
    "check_detail": Column(_TEXT, "a mismatch's two values, or why a check was not run; and other notes on it"),
    "test_case": Column(_TEXT, "JSON: the launch, its inputs and what it must give; null if not run"),
    "kernel_type": Column(_TEXT, "the generator's type; null for any other kernel, like `size`"),
    "seed": Column(pa.int64(), "the seed of a generated or derived kernel, or null"),
    "size": Column(_TEXT, "`small`, `medium`, `large` or `huge`"),
    "generator_version": Column(pa.int32(), "the version that generated or derived it, or null"),
    "warp_version": Column(_TEXT, "the Warp that generated the IR"),
    "arch": Column(pa.int32(), "the SM version that CUDA was compiled for; null for `cpu`"),
    "structure_hash": Column(_TEXT, "hash of the source with names and literals erased"),
    "split": Column(_TEXT, "`train`, `validation`, `test`, `real` or `derived`"),
    "features": Column(pa.list_(_TEXT), "the builtins, types and constructs used"),
    "origin": Column(
        _TEXT, "`generated`, or the package, version, file and line of a real kernel, or of each ancestor"
    ),
    "license": Column(_TEXT, "the licence of the Python source; null if unknown"),
    "checker_version": Column(pa.int32(), "the version of the checker that gave the verdicts"),
    "coverage": Column(
        pa.float64(), "the share of the kernel that the check's launches reach; null if not run or not known"
    ),
    "parent_id": Column(_TEXT, "the kernel that this one was derived from, or null"),
    "standalone_prelude": Column(_TEXT, "the includes, math types and functions that `standalone_forward` uses"),
    "standalone_forward": Column(_TEXT, "the kernel as CUDA or C++ without Warp; null unless it was run and passed"),
    "standalone_backward": Column(_TEXT, "its gradient, which compiles after those two; null unless that passed too"),
    "line_map": Column(
        pa.struct([("forward", _LINES), ("backward", _LINES)]),
        "for each line of `ir_forward` and `ir_backward`, the line of `python_source` that it came from, or null",
    ),
    "domain": Column(_TEXT, "the generator's domain, such as `rigid bodies`; null for any other kernel"),
    "ptx": Column(_TEXT, "what Warp's compiler makes of a `cuda` row's IR at its default level; null without `--ptx`"),
    "registers": Column(pa.int32(), "the registers of one thread of the forward kernel, where there is PTX"),
}

_KEYS = {name: _ROW[name] for name in ("id", "target")} | {
    "task": Column(_TEXT, "`forward`, `backward`, `python`, `standalone` or `gradient`")
}
_FOR_MIXING = {name: _ROW[name] for name in ("kernel_type", "size")} | {
    "wording": Column(pa.int32(), "which wording the prompt has"),
    "prompt_tokens": Column(pa.int32(), "the question's tokens; null if no tokenizer was given"),
    "completion_tokens": Column(pa.int32(), "the tokens that the answer adds; null if no tokenizer was given"),
}
_PROMPT_COMPLETION = {"prompt": Column(_TEXT, "the question"), "completion": Column(_TEXT, "the answer")}
_CHAT = {"messages": Column(_MESSAGES, "the question from `user` and the answer from `assistant`")}
# For each task, the columns of a plain row that it needs. The last holds the answer.
TASK_COLUMNS = {
    "forward": ("python_source", "ir_prelude", "ir_forward"),
    "backward": ("python_source", "ir_prelude", "ir_backward"),
    "python": ("ir_prelude", "ir_forward", "python_source"),
    "standalone": ("python_source", "standalone_prelude", "standalone_forward"),
    "gradient": ("standalone_prelude", "standalone_forward", "standalone_backward"),
}
_CODE = ("python_source", "standalone_prelude", "standalone_forward", "standalone_backward")
_IR = ("ir_prelude", "ir_forward", "ir_backward")


def columns_for(options: ExportOptions) -> dict[str, Column]:
    """Return the columns that an export with these options has."""
    if not options.tasks:
        return _ROW
    return _KEYS | (_CHAT if options.chat else _PROMPT_COMPLETION) | _FOR_MIXING


class Part(NamedTuple):
    """The records of one target, split and task. Plain rows have no task."""

    target: str
    split: str
    task: str = ""

    def __str__(self) -> str:
        return "/".join(filter(None, self))


def draw(*keys: str) -> int:
    """Return a pseudo-random number that depends only on the keys, so that it is the same on any machine."""
    return int.from_bytes(hashlib.sha256("/".join(keys).encode()).digest()[:8])


@dataclass
class Record:
    """One record of an export. Its tokens are counted only when asked for, since that is most of an export's time."""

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
    def texts(self) -> dict[str, str]:
        """Its prompt and completion or, for a plain row, its columns of code that are not null."""
        if not self.task:
            return {name: self.row[name] for name in (*_CODE, *_IR) if self.row.get(name) is not None}
        prompt, completion = prompts.prompt(self.row, self.task, self._wording), prompts.answer(self.row, self.task)
        return {"prompt": prompt, "completion": completion or ""}

    @cached_property
    def tokens(self) -> int:
        """The number of tokens in its prompt and completion, or its source and IR. It is 0 without a tokenizer."""
        names = _PROMPT_COMPLETION if self.task else ("python_source", *_IR)
        return self.count_tokens("".join(self.texts.get(name, "") for name in names)) if self.count_tokens else 0

    def values(self) -> Row:
        """Return the value of each column."""
        if not self.task:
            row = self.row | shown_check(self.row, self.options.captured_inputs)
            row["line_map"] = row["line_map"] and vars(LineMap.unpacked(row["line_map"]))
            return {name: row[name] for name in _ROW}
        prompt, answer = self.texts.values()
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
            # Count what the answer adds to the prompt, as a trainer does.
            "completion_tokens": None if prompt_tokens is None else self.tokens - prompt_tokens,
        }


def _exported_row(stored: Row, held_out: tuple[str, ...]) -> Row:
    return stored | {
        "split": split_of(stored, held_out),
        "features": stored["features"].split(),
        "origin": stored["origin"] or stored["origin_kind"],
    }


def lacks_answer(row: Row, task: str) -> bool:
    return row[TASK_COLUMNS[task][-1]] is None


def _is_left_out_of(row: Row, task: str) -> bool:
    """Tell whether a task must do without the row: it has no answer, or one that breaks the prompt's own rules."""
    return lacks_answer(row, task) or (task == "backward" and changes_an_array(row["detail"]))


def count_lacking(rows: Iterable[Row], tasks: Iterable[str]) -> Counter[str]:
    """Count, for each task on standalone code, the rows that are left out of it because they lack that code."""
    wanted = [task for task in tasks if task in prompts.STANDALONE_TASKS]
    return Counter(task for row in rows for task in wanted if lacks_answer(row, task))


def count_changing_arrays(rows: Iterable[Row], tasks: Container[str]) -> int:
    """Count the rows that are left out of the task `backward` only because their backward pass changes an array."""
    return sum(changes_an_array(row["detail"]) and not row["forward_only"] for row in rows if "backward" in tasks)


def records(
    rows: Iterable[Row],
    options: ExportOptions,
    count_tokens: Callable[[str], int] | None,
    sample: Container[Record] | None = None,
) -> Iterator[Record]:
    """Yield the records within --max-tokens, --max-per-structure and `sample`. `rows` must be grouped by shape."""
    shape, taken = "", Counter[tuple[str, bool]]()
    for stored in rows:
        usable = without_gradient(stored) if stored["forward_only"] else stored
        if usable is None:
            continue
        row = _exported_row(usable, options.hold_out)
        if row["structure_hash"] != shape:
            shape, taken = row["structure_hash"], Counter()
        for task in options.tasks or ("",):
            # A row outside the splits must not take the place of one in them.
            group = task, options.is_for_scoring_only(row)
            if taken[group] == options.max_per_structure or (task and _is_left_out_of(row, task)):
                continue
            record = Record(row, task, options, count_tokens)
            wanted = sample is None or record in sample
            # A record outside the sample still counts toward its shape's limit, as it did when the sample was drawn.
            if not wanted and options.max_per_structure is None:
                continue
            if options.max_tokens is None or record.tokens <= options.max_tokens:
                taken[group] += 1
                if wanted:
                    yield record
