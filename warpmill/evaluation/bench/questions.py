"""The frozen questions. The package lists where each comes from and its digest, and makes its text again."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

from pydantic import TypeAdapter

from warpmill import prompts
from warpmill.compiler.isolation import answer_each
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Fault, Generate, Generated
from warpmill.errors import WarpmillError
from warpmill.evaluation.export import Row
from warpmill.kernels.fingerprint import Kernel
from warpmill.kernels.generate.generator import KernelGenerator
from warpmill.kernels.spec import KernelSpec
from warpmill.models.versions import installed_versions
from warpmill.targets import TARGETS

# Papers cite these two, so a released list is never changed: add the next version beside it.
VERSION = 1
SET_HASH = "d91ea4a7148b62dd72b485420b2ed43c"


@dataclass(frozen=True, kw_only=True)
class Example:
    """A kernel of Warp's own examples."""

    file: str
    name: str

    @property
    def path(self) -> Path:
        return Path(str(distribution("warp-lang").locate_file(self.file)))


@dataclass(frozen=True, kw_only=True)
class Listed:
    source: KernelSpec | Example
    target: str
    task: str
    wording: int
    digest: str = ""


@dataclass(frozen=True, kw_only=True)
class BenchQuestion:
    listed: Listed
    row: Row

    @property
    def key(self) -> tuple[str, str, str]:
        return self.row["id"], self.listed.target, self.listed.task

    @property
    def prompt(self) -> str:
        return prompts.prompt(self.row, self.listed.task, self.listed.wording)

    @property
    def digest(self) -> str:
        """Of all that a model is asked and judged by."""
        texts = (self.prompt, prompts.answer(self.row, self.listed.task), self.row["python_source"])
        return hash_of([*self.key, *texts])


def hash_of(texts: Iterable[str | None]) -> str:
    return hashlib.sha256(json.dumps(list(texts)).encode()).hexdigest()[:32]


@cache
def listing() -> tuple[Listed, ...]:
    """In a random order, so that the first few are a fair sample."""
    lines = files(__package__).joinpath(f"version{VERSION}.jsonl").read_text().splitlines()
    listed = tuple(map(TypeAdapter(Listed).validate_json, lines))
    if hash_of(each.digest for each in listed) != SET_HASH:
        raise WarpmillError("the benchmark's list of questions has been changed; install warpmill again")
    return listed


def _row(kernel: Kernel, target: str, generated: Generated) -> Row:
    return {
        "id": kernel.id,
        "target": target,
        "python_source": kernel.source,
        "ir_prelude": generated.ir.prelude,
        "ir_forward": generated.ir.forward,
        "ir_backward": generated.ir.backward,
        "test_case": None,
        "warp_version": installed_versions().warp,
    }


def make(
    listed: Sequence[Listed], examples: Mapping[Example, Kernel], compiler: CompilerProcess
) -> list[BenchQuestion | None]:
    """None for one whose example is missing, or that Warp refuses."""
    generator, made = KernelGenerator(), {}
    kernels = {
        each: examples[each.source] if isinstance(each.source, Example) else generator.generate(each.source)
        for each in listed
        if each.source in examples or isinstance(each.source, KernelSpec)
    }
    for target in TARGETS:
        wanted = [each for each in kernels if each.target == target.name]
        answers = answer_each(compiler, Generate(target=target), [kernels[each].source for each in wanted])
        for each, answer in zip(wanted, answers, strict=True):
            if not isinstance(answer, Fault):
                made[each] = BenchQuestion(listed=each, row=_row(kernels[each], each.target, answer))
    return [made.get(each) for each in listed]


def frozen(
    listed: Sequence[Listed], examples: Mapping[Example, Kernel], compiler: CompilerProcess
) -> list[BenchQuestion]:
    questions = []
    for each, question in zip(listed, make(listed, examples, compiler), strict=True):
        if question is None or question.digest != each.digest:
            raise WarpmillError(
                f"the question from {each.source} does not match its hash, so a result would compare with no other; "
                f"install warpmill and Warp again (this is Warp {installed_versions().warp})"
            )
        questions.append(question)
    return questions
