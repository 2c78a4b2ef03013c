"""The training sets and the questions, made with warpmill's own commands."""

import random
import sys
from collections import defaultdict
from itertools import cycle

from benchmarks.teaching.settings import TASKS, read_lines, write_lines
from tests.support.commands import read_rows, warpmill

# The wording that asks for code which computes the same, and not for the very text that Warp generates.
WORDING = 1


def tokens(row):
    """Count a row's prompt, its completion and the end token."""
    return row["prompt_tokens"] + row["completion_tokens"] + 1


def within(budget, rows):
    """Take rows from the front until the budget is full. They come round again if there are too few."""
    taken = []
    for row in cycle(rows):
        if (budget := budget - tokens(row)) < 0:
            break
        taken.append(row)
    return taken


def training_sets(budget, kernels):
    """Give each task the same kernels and the same budget. The task with the shorter rows reads them more often."""
    count = min(len(kernels), *(len(within(budget, [kernel[task] for kernel in kernels])) for task in TASKS))
    return {task: within(budget, [kernel[task] for kernel in kernels[:count]]) for task in TASKS}


class Maker:
    """Each source of kernels has a database, so a step that was stopped goes on, and one that is done costs little."""

    def __init__(self, work, settings):
        self.work, self.settings = work, settings

    def run(self, name, *args):
        print(f"{name}: warpmill", *args[:12], flush=True)
        warpmill(*args, "--target", self.settings.target, "--db", self.work / f"{name}.db", timeout=None)

    def export(self, name, folder, *flags):
        self.run(name, "export", "--out", self.work / folder, "--format", "jsonl", "--overwrite", *flags)

    def fitting(self, name, tasks, splits, *flags):
        """List, in a random order, these splits' kernels whose tasks all fit the context. Each is rows by task."""
        counted = ("--tokenizer", self.settings.model, "--max-tokens", self.settings.context - 1)
        self.export(name, f"{name}-tasks", "--task", ",".join(tasks), "--wording", WORDING, *counted, *flags)
        by_kernel = defaultdict(dict)
        for split in splits:
            for path in (self.work / f"{name}-tasks").glob(f"*/{split}-*.jsonl"):
                for row in read_lines(path):
                    by_kernel[row["id"]][row["task"]] = row
        whole = [rows for _, rows in sorted(by_kernel.items()) if len(rows) == len(tasks)]
        return random.Random(0).sample(whole, len(whole))

    def checked(self, name, *splits):
        """List the kernels whose IR and standalone code both passed, and export the rows that answers are scored by."""
        self.export(name, name, "--min-check", "forward")
        return self.fitting(name, TASKS, splits, "--min-check", "forward")

    def generated(self):
        """Return the kernels to train on, and the held-out ones, whose shapes the export keeps apart from those."""
        self.run("generated", "run", "--count", self.settings.kernels, "--size", self.settings.sizes)
        held_out = self.checked("generated", "test", "validation")
        return self.fitting("generated", TASKS, ["train"], "--min-check", "forward"), held_out

    def real(self):
        """Take in the libraries unchecked, and check only the kernels that are short enough to be asked."""
        self.run("libraries", "ingest", *self.settings.libraries.split(","), "--check", "none")
        self.export("libraries", "libraries")
        sources = {row["id"]: row["python_source"] for row in read_rows(self.work / "libraries")}
        short = [rows["forward"]["id"] for rows in self.fitting("libraries", ["forward"], ["real"])]
        print(f"{len(short)} of {len(sources)} real kernels fit the context", flush=True)
        folder = self.work / "real_kernels"
        folder.mkdir(exist_ok=True)
        # Some will have no test case or no standalone code.
        for kernel_id in short[: 2 * self.settings.real_questions]:
            (folder / f"kernel_{kernel_id}.py").write_text(sources[kernel_id])
        self.run("real", "ingest", folder)
        return self.checked("real", "real")


def make(work, settings):
    if (work / "questions.jsonl").exists():
        return
    maker = Maker(work, settings)
    real, (training, held_out) = maker.real(), maker.generated()
    if not (training and held_out and real):
        found = f"{len(training)} to train on, {len(held_out)} held out and {len(real)} real ones"
        sys.exit(f"too few kernels fit, {found}: raise --kernels or --context, in another --work")
    # The two sources have a database each, so the export cannot keep a real kernel's shape out of `train` by itself.
    exported = [
        row for name in ("generated", "real") for part in ("", "forward-only") for row in read_rows(work / name / part)
    ]
    shape_of = {row["id"]: row["structure_hash"] for row in exported}
    asked = {"generated": held_out[: settings.questions], "real": real[: settings.real_questions]}
    shapes = {shape_of[rows["forward"]["id"]] for kernels in asked.values() for rows in kernels}
    training = [rows for rows in training if shape_of[rows["forward"]["id"]] not in shapes]
    for task, rows in training_sets(settings.tokens, training).items():
        write_lines(work / f"train-{task}.jsonl", rows)
        distinct = len({row["id"] for row in rows})
        print(f"{task}: {len(rows):,} rows of {distinct:,} kernels, {sum(map(tokens, rows)):,} tokens", flush=True)
    questions = [rows[task] | {"set": name} for name, kernels in asked.items() for rows in kernels for task in TASKS]
    write_lines(work / "questions.jsonl", questions)
