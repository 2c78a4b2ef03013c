"""The benchmark's frozen sets of questions. The package stores each with its full text, prompts included."""

import hashlib
import json
import lzma
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from warpmill import prompts
from warpmill.errors import UsageError, WarpmillError
from warpmill.scoring.other_warps import why_not_with_this_warp
from warpmill.scoring.questions import Row

# Each set's version and hash. Papers cite them, so a released set is never changed: benchmarks/freeze.py adds the next.
SET_HASHES = {
    1: "d91ea4a7148b62dd72b485420b2ed43c",
    2: "2659d94b6df59c1f9cbec85ac91eebdb",
}
KEY_NAMES = ("id", "target", "task")


@dataclass(frozen=True, kw_only=True)
class BenchQuestion:
    # "generated", or "real" for a kernel of Warp's own examples.
    origin: str
    # The spec of a generated kernel. For a real one: its file, name, copyright and licence.
    source: dict[str, Any]
    task: str
    wording: int
    prompt: str
    # What scoring needs of the kernel, as in a row of an export.
    row: Row

    @property
    def key(self) -> tuple[str, str, str]:
        return self.row["id"], self.row["target"], self.task

    @property
    def named_key(self) -> dict[str, str]:
        return dict(zip(KEY_NAMES, self.key, strict=True))


class QuestionSet(NamedTuple):
    version: int
    hash: str
    # Their order is random, so that the first few are a fair sample.
    questions: tuple[BenchQuestion, ...]


def hash_of(texts: Iterable[str | None]) -> str:
    return hashlib.sha256(json.dumps(list(texts)).encode()).hexdigest()[:32]


def _hashed_texts(question: BenchQuestion, version: int) -> list[str | None]:
    if version > 1:
        return [json.dumps(asdict(question), sort_keys=True)]
    # The first set's hash is of each question's key, prompt, right answer and kernel alone.
    source = question.row["python_source"]
    answer = source if question.task == "python" else prompts.answer(question.row, question.task)
    return [*question.key, question.prompt, answer, source]


def _hash_of_set(questions: Iterable[BenchQuestion], version: int) -> str:
    return hash_of(hash_of(_hashed_texts(question, version)) for question in questions)


def set_file(version: int) -> Path:
    return Path(__file__).with_name(f"version{version}.jsonl.xz")


def write_set(path: Path, version: int, questions: Sequence[BenchQuestion]) -> str:
    """Write the questions to a new file, as compressed JSON lines, and return the set's hash."""
    with lzma.open(path, "xt", encoding="utf-8") as file:
        file.writelines(json.dumps(asdict(question)) + "\n" for question in questions)
    return _hash_of_set(questions, version)


def read_set(path: Path, version: int, set_hash: str) -> QuestionSet:
    """Read the questions that `write_set` wrote, and refuse them unless their texts give this hash."""
    try:
        with lzma.open(path, "rt", encoding="utf-8") as file:
            questions = tuple(BenchQuestion(**json.loads(line)) for line in file)
    except (OSError, EOFError, lzma.LZMAError, ValueError, TypeError) as error:
        raise WarpmillError(f"cannot read the benchmark's questions ({error}); install warpmill again") from None
    if _hash_of_set(questions, version) != set_hash:
        raise WarpmillError("the benchmark's questions do not match their hash; install warpmill again")
    return QuestionSet(version, set_hash, questions)


def require_their_warp(questions: Iterable[BenchQuestion]) -> None:
    """Refuse a Warp that cannot judge every question, since those would count as failed whatever the model says."""
    for question in questions:
        if reason := why_not_with_this_warp(question.task, question.row["warp_version"]):
            raise WarpmillError(f"the benchmark cannot be scored here: {reason}")


@cache
def frozen_set(version: int | None = None) -> QuestionSet:
    """Load the set of this version, or the newest."""
    version = max(SET_HASHES) if version is None else version
    if version not in SET_HASHES:
        raise UsageError(f"unknown set {version}; choose from {', '.join(map(str, SET_HASHES))}")
    return read_set(set_file(version), version, SET_HASHES[version])
