"""Choose the questions for a version of `warpmill bench`, write them into the package, and print their hash.

Raise VERSION in warpmill/scoring/bench/questions.py first, and put the printed hash beside it afterwards.

Each kernel gives one question, so that the questions are independent. A question is kept if its own answer passes,
an empty function fails, and neither it nor its answer is longer than --characters.
"""

import random
import re
from contextlib import closing
from dataclasses import asdict
from importlib.metadata import distribution
from itertools import count, cycle, islice, product
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import options
from warpmill import KernelGenerator, KernelSpec, prompts
from warpmill.compiler.isolation import answer_each
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Fault, Generate
from warpmill.dataset.splits import split_of_shape
from warpmill.ingest.collect import collect
from warpmill.ingest.files import source_files
from warpmill.records.fingerprint import Kernel
from warpmill.records.spec import KERNEL_TYPES
from warpmill.records.targets import TARGET_NAMES, target_named
from warpmill.records.versions import installed_versions
from warpmill.scoring.bench.questions import SET_FILE, BenchQuestion, write_set
from warpmill.scoring.bench.results import RULES
from warpmill.scoring.questions import Answer, Question
from warpmill.scoring.scorer import open_pool
from warpmill.system.settings import load_settings

# Those whose examples start no other framework, and need no tile algebra, which takes minutes to compile.
FOLDERS = ("core", "fem", "geometry", "optim")
FRAMEWORKS = ("torch", "cupy", "jax")
FIRST_SEED = 10**12


class Candidate(NamedTuple):
    """A kernel that a question may be about. `origin` and `source` are as in BenchQuestion."""

    kernel: Kernel
    origin: str
    source: dict


def installed(file):
    return Path(str(distribution("warp-lang").locate_file(file)))


def credit(file):
    """The copyright and the licence that the header of one of Warp's files states."""
    header = dict(re.findall(r"^# SPDX-([\w-]+): (.*)$", installed(file).read_text(), re.MULTILINE))
    return {"copyright": header["FileCopyrightText"], "license": header["License-Identifier"]}


def examples(settings):
    """The kernels of Warp's own examples."""
    paths = [path for name in FOLDERS for path in sorted(installed(f"warp/examples/{name}").glob("*.py"))]
    paths = [path for path in paths if not any(f"import {name}" in path.read_text() for name in FRAMEWORKS)]
    files = [file for path in paths for file in source_files(str(path))]
    for place, entry in collect(files, settings, None, 2, lambda *_: None).kernels:
        file = place.rpartition(":")[0]
        yield Candidate(entry.kernel, "real", {"file": file, "name": entry.kernel.name, **credit(file)})


def held_out(kernel_type):
    """Generated kernels whose shapes are in the `test` split."""
    for seed in count(FIRST_SEED):
        spec = KernelSpec(kernel_type, seed, "medium" if seed % 3 == 0 else "small")
        kernel = KernelGenerator().generate(spec)
        if split_of_shape(kernel.structure_hash) == "test":
            yield Candidate(kernel, "generated", asdict(spec))


def row_of(kernel, target, compiler):
    """What prompts and scoring need of a kernel, or None if Warp refuses it."""
    (answer,) = answer_each(compiler, Generate(target=target_named(target)), [kernel.source])
    if isinstance(answer, Fault):
        return None
    return {
        "id": kernel.id,
        "target": target,
        "python_source": kernel.source,
        "ir_prelude": answer.ir.prelude,
        "ir_forward": answer.ir.forward,
        "ir_backward": answer.ir.backward,
        "test_case": None,
        "warp_version": installed_versions().warp,
    }


class Chooser:
    def __init__(self, given, compiler, pool):
        self.given, self.compiler, self.pool = given, compiler, pool
        self.kinds, self.shapes = cycle(product(prompts.WORDINGS[1:], TARGET_NAMES, prompts.IR_TASKS)), set()

    def is_fair(self, question):
        task, row = question.task, question.row
        truth = prompts.answer(row, task)
        if truth is None or max(len(truth), len(question.prompt)) > self.given.characters:
            return False
        function = row["ir_backward" if task == "backward" else "ir_forward"]
        empty = row["ir_prelude"] + function.partition("\n{")[0] + "{}"
        own = Answer(Question.of(row, task), truth)
        idle = Answer(Question.of(row, "backward" if task == "backward" else "forward"), empty)
        judged = self.pool.score([own, idle], RULES, lambda _: None)
        return (judged[own].verdict, judged[idle].verdict) == ("passed", "wrong")

    def choose(self, candidate, kinds):
        """The first fair question about the kernel, or None. Also None if another question has its shape."""
        kernel, origin, source = candidate
        if kernel.structure_hash in self.shapes:
            return None
        for wording, target, task in kinds:
            if row := row_of(kernel, target, self.compiler):
                question = BenchQuestion(origin=origin, source=source, task=task, wording=wording, row=row)
                if self.is_fair(question):
                    self.shapes.add(kernel.structure_hash)
                    return question
        return None

    def real(self, examples):
        for example in examples:
            wording, target, task = next(self.kinds)
            yield self.choose(example, dict.fromkeys([(wording, target, task), (wording, target, "forward")]))

    def generated(self):
        types = [held_out(name) for name in KERNEL_TYPES]
        for turn in count():
            for kernels in random.Random(turn).sample(types, len(types)):
                kind = next(self.kinds)
                yield next(filter(None, (self.choose(each, [kind]) for each in islice(kernels, 4))), None)


def main():
    given, settings = options(__doc__, questions=300, characters=24_000), load_settings()
    if SET_FILE.exists():
        raise SystemExit(f"{SET_FILE.name} exists, and a released set never changes; raise VERSION first")
    real = list(examples(settings))
    pool = open_pool(settings, jobs=2, sandbox=True, fleet=False, device=False)
    with closing(pool), CompilerProcess(settings) as compiler:
        chooser = Chooser(given, compiler, pool)
        chosen = list(filter(None, chooser.real(real)))
        print(f"{len(chosen)} of {len(real)} examples", flush=True)
        chosen += islice(filter(None, chooser.generated()), given.questions - len(chosen))
    random.Random(0).shuffle(chosen)
    print(f"SET_HASH = {write_set(SET_FILE, chosen)!r}")


if __name__ == "__main__":
    main()
