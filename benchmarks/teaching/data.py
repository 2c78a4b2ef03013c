"""The training sets and the questions, made with warpmill's own commands."""

import random

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.commands import read_rows, warpmill

CPU = ("--target", "cpu")
SIZES = "small:3,medium"
# Far from the training seeds, although the split alone keeps their shapes apart.
QUESTION_SEED = 10**9
# One shape in twenty is in the test split, and some of those are too long or cannot be run.
SEEDS_A_QUESTION = 25


def tokens(row):
    return row["prompt_tokens"] + row["completion_tokens"] + 1


def shuffled(rows):
    return random.Random(0).sample(sorted(rows, key=lambda row: row["id"]), len(rows))


def within(budget, rows):
    """As many as fill the budget. They come round again if there are too few."""
    taken, rows = [], shuffled(rows)
    while rows and (budget := budget - tokens(row := rows[len(taken) % len(rows)])) >= 0:
        taken.append(row)
    return taken


class Maker:
    """Each source of kernels has a database, so a step that was stopped goes on, and one that is done costs little."""

    def __init__(self, given):
        self.given, self.work = given, given.work

    def run(self, name, *args):
        print(f"{name}: warpmill", *args, flush=True)
        warpmill(*args, "--db", self.work / f"{name}.db", timeout=None)

    def tasks(self, name, split, *flags):
        """The rows of a split that fit the context, with a token to spare for the end."""
        out, limit = self.work / f"{name}-tasks", ("--max-tokens", self.given.context - 1)
        task = ("--task", "forward", "--tokenizer", self.given.model, *limit, *CPU, "--overwrite")
        self.run(name, "export", "--out", out, *task, *flags)
        return [row for path in out.glob(f"cpu/{split}-*.parquet") for row in pq.read_table(path).to_pylist()]

    def generate(self, name, count, *flags):
        self.run(name, "run", "--size", SIZES, "--count", count, *CPU, *flags)

    def generated(self):
        self.generate("v2", self.given.kernels, "--check", "none")
        return self.tasks("v2", "train")

    def derived(self):
        self.run("derived", "ingest", self.given.parents, *CPU, "--check", "none")
        self.run("derived", "run", "--derive", 1, "--count", self.given.derived, *CPU, "--check", "none")
        self.run("derived", "export", "--out", self.work / "derived", *CPU, "--overwrite")
        return self.tasks("derived", "derived")

    def held_out(self):
        name, count = "held-out-v2", SEEDS_A_QUESTION * self.given.questions
        self.generate(name, count, "--seed", QUESTION_SEED, "--check", "none")
        self.run(name, "export", "--out", self.work / name, *CPU, "--overwrite")
        return shuffled(self.tasks(name, "test"))[: self.given.questions]

    def real(self):
        """Those that can be run, but for any that has the shape of a kernel that training rows came from."""
        self.run("real", "ingest", *self.given.libraries.split(","), *CPU, "--no-device")
        self.run("real", "export", "--out", self.work / "real", *CPU, "--min-check", "forward", "--overwrite")
        taught = {row["structure_hash"] for row in read_rows(self.work / "derived")}
        unseen = {row["id"] for row in read_rows(self.work / "real") if row["structure_hash"] not in taught}
        fitting = [row for row in self.tasks("real", "real", "--min-check", "forward") if row["id"] in unseen]
        print(f"{len(fitting)} of {len(unseen)} real kernels fit the context", flush=True)
        return fitting

    def write(self, name, rows):
        pq.write_table(pa.Table.from_pylist(rows), self.work / f"{name}.parquet", compression="zstd")
        distinct = len({row["id"] for row in rows})
        print(f"{name}: {len(rows):,} rows, {distinct:,} distinct, {sum(map(tokens, rows)):,} tokens", flush=True)


def make(given):
    given.work.mkdir(parents=True, exist_ok=True)
    maker, budget = Maker(given), given.tokens
    generated, derived = maker.generated(), maker.derived()
    borrowed = within(min(budget // 2, sum(map(tokens, derived))), derived)
    maker.write("train-v2", within(budget, generated))
    maker.write("train-v2-derived", borrowed + within(budget - sum(map(tokens, borrowed)), generated))
    sets = {"held-out-v2": maker.held_out(), "real": maker.real()}
    maker.write("questions", [row | {"set": name} for name, rows in sets.items() for row in rows])
