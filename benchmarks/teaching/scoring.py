"""Runs each learner's answers, and writes the tables to `results.md`, and the failures to `failures-*.md`."""

import sys
from collections import Counter
from contextlib import redirect_stdout
from math import comb
from statistics import fmean

from benchmarks.common import print_table
from benchmarks.teaching.settings import LEARNERS, TASKS, read_lines, write_lines
from warpmill import Scorer
from warpmill.scoring.rates import wilson_interval

SETS = ("generated", "real")


def judged(work, learner, questions):
    """Return the learner's answers to one set of questions, each with its score. They are run only once."""
    path = work / f"verdicts-{learner.name}-{questions}.jsonl"
    if not path.exists():
        answers = [row for row in read_lines(work / f"answers-{learner.name}.jsonl") if row["set"] == questions]
        with Scorer(work / questions, device=False) as scorer:
            scores = scorer.score(answers)
        write_lines(path, [answer | vars(score) for answer, score in zip(answers, scores, strict=True)])
    return read_lines(path)


def rate(count, asked):
    low, high = wilson_interval(count, asked) if asked else (0, 1)
    return f"{count} ({count / max(1, asked):.0%}; {low:.0%} to {high:.0%})"


def sign_test(wins, losses):
    """Return the chance of a split at least this uneven, if each side were as likely to win (McNemar's exact test)."""
    return min(1.0, 2 * sum(comb(wins + losses, n) for n in range(min(wins, losses) + 1)) / 2 ** (wins + losses))


def print_training(work):
    rows = []
    for task in TASKS:
        (facts,) = read_lines(work / f"training-{task}.json")
        kernels = len({row["id"] for row in read_lines(work / f"train-{task}.jsonl")})
        counts = (f"{count:,}" for count in (kernels, facts["rows"], facts["tokens"], facts["completion_tokens"]))
        rows.append((task, *counts, f"{facts['loss']:.3f}", f"{facts['seconds'] / 60:.0f} on {facts['device']}"))
    print_table(("task", "kernels", "rows", "tokens", "in completions", "last loss", "minutes"), rows)


def print_rates(results):
    rows = []
    for (name, questions), answers in results.items():
        compiled, passed = sum(row["compiled"] for row in answers), sum(row["verdict"] == "passed" for row in answers)
        reward = f"{fmean([row['reward'] for row in answers] or [0]):.2f}"
        cut_off = sum(row["ending"] != "finished" for row in answers)
        rows.append(
            (name, questions, len(answers), rate(compiled, len(answers)), rate(passed, len(answers)), reward, cut_off)
        )
    print_table(("model", "questions", "asked", "compiled (95% interval)", "passed", "mean reward", "cut off"), rows)


def print_pairs(results):
    """Compare the two trained models kernel by kernel, which is sharper than comparing their intervals."""
    rows = []
    for questions in SETS:
        ir, standalone = (
            {row["id"] for row in results[task, questions] if row["verdict"] == "passed"} for task in TASKS
        )
        only = len(ir - standalone), len(standalone - ir)
        rows.append((questions, len(ir & standalone), *only, f"{sign_test(*only):.2g}"))
    print_table(("questions", "both passed", *(f"only `{task}`" for task in TASKS), "p, by McNemar's test"), rows)


def write_failures(path, answers, asked):
    failed = sorted((row for row in answers if row["verdict"] != "passed"), key=lambda row: -row["reward"])
    kinds = Counter(f"{row['set']}, {row['verdict']}, {row['ending']}" for row in failed)
    parts = ["# Failures, the nearest misses first\n", *(f"- {kind}: {count}" for kind, count in sorted(kinds.items()))]
    for row in failed:
        question = asked[row["id"], row["task"]]
        parts.append(f"\n## {row['set']} {row['id']}: {row['verdict']}, {row['ending']}\n\n{row['reason']}")
        texts = {
            "Prompt": question["prompt"],
            "Its answer": row["completion"],
            "A right answer": question["completion"],
        }
        parts += (f"\n{title}:\n\n`````\n{text.rstrip()}\n`````" for title, text in texts.items())
    path.write_text("\n".join(parts) + "\n")


def score(work):
    asked = {(row["id"], row["task"]): row for row in read_lines(work / "questions.jsonl")}
    if not asked or any(
        len(read_lines(work / f"answers-{each.name}.jsonl")) < len(asked) / len(TASKS) for each in LEARNERS
    ):
        sys.exit(f"{work} lacks some answers: the stages `data` and `learn` come first")
    results = {(each.name, questions): judged(work, each, questions) for questions in SETS for each in LEARNERS}
    # Every model is rated on the same kernels: those that can be run for both tasks.
    unscored = {row["id"] for answers in results.values() for row in answers if not row["scored"]}
    results = {key: [row for row in answers if row["id"] not in unscored] for key, answers in results.items()}
    for each in LEARNERS:
        answers = [row for questions in SETS for row in results[each.name, questions]]
        write_failures(work / f"failures-{each.name}.md", answers, asked)
    with (work / "results.md").open("w") as out, redirect_stdout(out):
        print_training(work)
        print_rates(results)
        print_pairs(results)
        print(f"{len(unscored)} kernels could not be run, and are left out.")
    print(f"\n{(work / 'results.md').read_text()}The failures are in {work}/failures-*.md.")
