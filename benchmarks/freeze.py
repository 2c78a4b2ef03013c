"""Choose the questions for a version of `warpmill bench`, and print their hash.

Each kernel gives one question, so that the questions are independent. A question is kept if its own answer passes,
an empty function fails, and neither it nor its answer is longer than --characters.
"""

import json
import random
from contextlib import closing
from dataclasses import asdict, replace
from itertools import count, cycle, islice, product
from pathlib import Path

from benchmarks.common import options
from warpmill import KernelGenerator, KernelSpec, prompts
from warpmill.checking.answers.question import Answer, Question
from warpmill.cli.bench import lift_examples
from warpmill.compiler.process import CompilerProcess
from warpmill.dataset.splits import split_of_shape
from warpmill.evaluation.bench import questions
from warpmill.evaluation.bench.results import RULES
from warpmill.evaluation.judging import open_pool
from warpmill.kernels.generate.policies.versions import NEWEST_VERSION, VERSIONS
from warpmill.settings import load_settings
from warpmill.targets import TARGET_NAMES

# Those whose examples start no other framework, and need no tile algebra, which takes minutes to compile.
FOLDERS = ("core", "fem", "geometry", "optim")
FRAMEWORKS = ("torch", "cupy", "jax")
FIRST_SEED = 10**12


def held_out_specs(kernel_type):
    for seed in count(FIRST_SEED):
        spec = KernelSpec(kernel_type, seed, "medium" if seed % 3 == 0 else "small")
        if split_of_shape(KernelGenerator().generate(spec).structure_hash) == "test":
            yield spec


class Chooser:
    def __init__(self, given, examples, compiler, pool):
        self.given, self.examples, self.compiler, self.pool = given, examples, compiler, pool
        self.kinds, self.shapes = cycle(product(prompts.WORDINGS[1:], TARGET_NAMES, prompts.TASKS)), set()

    def is_fair(self, question):
        task, row = question.listed.task, question.row
        truth = prompts.answer(row, task)
        if truth is None or max(len(truth), len(question.prompt)) > self.given.characters:
            return False
        function = row["ir_backward" if task == "backward" else "ir_forward"]
        empty = row["ir_prelude"] + function.partition("\n{")[0] + "{}"
        own = Answer(Question.of(row, task), truth)
        idle = Answer(Question.of(row, "backward" if task == "backward" else "forward"), empty)
        judged = self.pool.judge([own, idle], RULES, lambda _: None)
        return (judged[own].verdict, judged[idle].verdict) == ("passed", "wrong")

    def choose(self, sources, kinds):
        """The first fair question of a shape that none has yet."""
        for source, (wording, target, task) in product(sources, kinds):
            shape = (self.examples.get(source) or KernelGenerator().generate(source)).structure_hash
            listed = questions.Listed(source=source, target=target, task=task, wording=wording)
            (question,) = [None] if shape in self.shapes else questions.make([listed], self.examples, self.compiler)
            if question and self.is_fair(question):
                self.shapes.add(shape)
                return replace(listed, digest=question.digest)
        return None

    def real(self):
        for example in self.examples:
            wording, target, task = next(self.kinds)
            yield self.choose([example], dict.fromkeys([(wording, target, task), (wording, target, "forward")]))

    def generated(self):
        types = [held_out_specs(name) for name in VERSIONS[NEWEST_VERSION].policies]
        for turn in count():
            for specs in random.Random(turn).sample(types, len(types)):
                kind = next(self.kinds)
                yield next(filter(None, (self.choose([spec], [kind]) for spec in islice(specs, 4))), None)


def main():
    given, settings = options(__doc__, questions=300, characters=24_000), load_settings()
    folders = [questions.Example(file=f"warp/examples/{name}", name="").path for name in FOLDERS]
    paths = [path for folder in folders for path in sorted(folder.glob("*.py"))]
    paths = [path for path in paths if not any(f"import {name}" in path.read_text() for name in FRAMEWORKS)]
    examples = lift_examples(paths, settings, 2)
    pool = open_pool(settings, jobs=2, sandbox=True, fleet=False, device=False)
    with closing(pool), CompilerProcess(settings) as compiler:
        chooser = Chooser(given, examples, compiler, pool)
        chosen = list(filter(None, chooser.real()))
        print(f"{len(chosen)} of {len(examples)} examples", flush=True)
        chosen += islice(filter(None, chooser.generated()), given.questions - len(chosen))
    random.Random(0).shuffle(chosen)
    listing = Path(questions.__file__).with_name(f"version{questions.VERSION}.jsonl")
    with listing.open("x") as file:
        file.writelines(json.dumps(asdict(each)) + "\n" for each in chosen)
    print(f"SET_HASH = {questions.hash_of(each.digest for each in chosen)!r}")


if __name__ == "__main__":
    main()
