"""The benchmark's frozen questions, which the package stores with their full text."""

import hashlib
import json
import lzma
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from warpmill import prompts
from warpmill.errors import WarpmillError
from warpmill.scoring.questions import Row

# Papers cite these two, so a released set is never changed: add the next version beside it.
VERSION = 1
SET_HASH = "d91ea4a7148b62dd72b485420b2ed43c"
SET_FILE = Path(__file__).with_name(f"version{VERSION}.jsonl.xz")
KEY_NAMES = ("id", "target", "task")


@dataclass(frozen=True, kw_only=True)
class BenchQuestion:
    # "generated", or "real" for a kernel of Warp's own examples.
    origin: str
    # The spec of a generated kernel. For a real one: its file, name, copyright and licence.
    source: dict[str, Any]
    task: str
    wording: int
    # The kernel's source and IR, as in a row of an export.
    row: Row

    @property
    def key(self) -> tuple[str, str, str]:
        return self.row["id"], self.row["target"], self.task

    @property
    def named_key(self) -> dict[str, str]:
        return dict(zip(KEY_NAMES, self.key, strict=True))

    @property
    def prompt(self) -> str:
        return prompts.prompt(self.row, self.task, self.wording)

    @property
    def digest(self) -> str:
        """A hash of the question's key, its prompt, its right answer and the kernel that answers are compared with."""
        return hash_of([*self.key, self.prompt, prompts.answer(self.row, self.task), self.row["python_source"]])


def hash_of(texts: Iterable[str | None]) -> str:
    return hashlib.sha256(json.dumps(list(texts)).encode()).hexdigest()[:32]


def write_set(path: Path, questions: Sequence[BenchQuestion]) -> str:
    """Write the questions to a new file, as compressed JSON lines, and return the set's hash."""
    with lzma.open(path, "xt", encoding="utf-8") as file:
        file.writelines(json.dumps(asdict(question)) + "\n" for question in questions)
    return hash_of(question.digest for question in questions)


def read_set(path: Path, set_hash: str) -> tuple[BenchQuestion, ...]:
    """Read the questions that `write_set` wrote, and refuse them unless their texts give this hash."""
    try:
        with lzma.open(path, "rt", encoding="utf-8") as file:
            questions = tuple(BenchQuestion(**json.loads(line)) for line in file)
    except (OSError, EOFError, lzma.LZMAError, ValueError, TypeError) as error:
        raise WarpmillError(f"cannot read the benchmark's questions ({error}); install warpmill again") from None
    if hash_of(question.digest for question in questions) != set_hash:
        raise WarpmillError("the benchmark's questions do not match their hash; install warpmill again")
    return questions


@cache
def frozen_questions() -> tuple[BenchQuestion, ...]:
    """Load the current set. Its order is random, so that the first few questions are a fair sample."""
    return read_set(SET_FILE, SET_HASH)
