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
                scores = scorer.score(answers)
            for answer, score in zip(answers, scores, strict=True):
                print(json.dumps(answer | {"verdict": score.verdict, "reason": score.reason}), file=out)
            yield questions, [score for score in scores if score.scored]


def score(given, sets):
    rows = []
    for name in sets:
        facts = json.loads((given.work / f"training-{name}.json").read_text())
        print(name, "read {tokens:,} tokens in {rows:,} rows, in {seconds:.0f} s on {device}".format(**facts))
        for questions, scores in judged(given, name):
            count, passed = len(scores), sum(score.verdict == "passed" for score in scores)
            compiled, exact = sum(s.compiled for s in scores), sum(s.exact for s in scores)
            interval = "{:.0%} to {:.0%}".format(*wilson_interval(passed, count))
            rows.append((name, questions, count, *(f"{n / count:.0%}" for n in (compiled, exact, passed)), interval))
    print()
    print_table(("trained on", "questions", "asked", "compiled", "exact", "passed", "95% interval"), rows)
