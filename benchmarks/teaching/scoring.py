"""Each model's answers, compiled and run. Their verdicts are left in `verdicts-*.jsonl`, to be read."""

import json
from collections import defaultdict

from benchmarks.common import print_table
from warpmill import Scorer
from warpmill.scoring.rates import wilson_interval


def judged(given, name):
    """By set of questions, without those that cannot be run."""
    by_set = defaultdict(list)
    for answer in map(json.loads, (given.work / f"answers-{name}.jsonl").read_text().splitlines()):
        by_set[answer["set"]].append(answer)
    with (given.work / f"verdicts-{name}.jsonl").open("w") as out:
        for questions, answers in sorted(by_set.items()):
            with Scorer(given.work / questions, device=False) as scorer:
                judgements = scorer.score(answers)
            for answer, judgement in zip(answers, judgements, strict=True):
                print(json.dumps(answer | {"verdict": judgement.verdict, "reason": judgement.reason}), file=out)
            yield questions, [judgement for judgement in judgements if judgement.scored]


def score(given, sets):
    rows = []
    for name in sets:
        facts = json.loads((given.work / f"training-{name}.json").read_text())
        print(name, "read {tokens:,} tokens in {rows:,} rows, in {seconds:.0f} s on {device}".format(**facts))
        for questions, judgements in judged(given, name):
            count, passed = len(judgements), sum(judgement.verdict == "passed" for judgement in judgements)
            compiled, exact = sum(j.compiled for j in judgements), sum(j.exact for j in judgements)
            interval = "{:.0%} to {:.0%}".format(*wilson_interval(passed, count))
            rows.append((name, questions, count, *(f"{n / count:.0%}" for n in (compiled, exact, passed)), interval))
    print()
    print_table(("trained on", "questions", "asked", "compiled", "exact", "passed", "95% interval"), rows)
