"""Pass rates, and the report that `eval` prints."""

from collections.abc import Mapping, Sequence
from math import comb, sqrt
from statistics import NormalDist, fmean
from typing import Any

from warpmill.records.states import Verdict
from warpmill.scoring.predictions import Prediction
from warpmill.scoring.questions import Key, Row, Score

_USUAL_KS = (1, 2, 3, 4, 5, 8, 10, 16, 20, 50, 100)
Judged = tuple[Prediction, Score]


def pass_at(k: int, answers: int, passed: int) -> float:
    """Compute pass@k: the chance that at least one of k answers, drawn without replacement, passes."""
    return 1.0 - comb(answers - passed, k) / comb(answers, k)


def wilson_interval(passed: int, asked: int) -> tuple[float, float]:
    """Compute Wilson's 95% interval for a rate. Unlike the normal interval, it stays valid near 0 and 1."""
    z = NormalDist().inv_cdf(0.975)
    middle, spread = passed + z**2 / 2, z * sqrt(passed * (asked - passed) / asked + z**2 / 4)
    return max(0.0, (middle - spread) / (asked + z**2)), min(1.0, (middle + spread) / (asked + z**2))


def _rates(judged: Sequence[Judged]) -> dict[str, Any]:
    by_question: dict[tuple[str, str, str], list[Score]] = {}
    for prediction, score in judged:
        by_question.setdefault(prediction.question, []).append(score)
    scored = [
        answers
        for answers in by_question.values()
        if all(answer.scored and answer.verdict is not Verdict.NOT_RUN for answer in answers)
    ]
    counts = [(len(answers), sum(answer.verdict is Verdict.PASSED for answer in answers)) for answers in scored]
    fewest = min((answers for answers, _ in counts), default=0)
    ks = sorted(k for k in {*_USUAL_KS, fewest} if 0 < k <= fewest)
    at_k = {str(k): fmean(pass_at(k, *count) for count in counts) for k in ks}
    # An answer to a question that does not exist was never put to a compiler.
    tried = [score for _, score in judged if score.compiled or score.verdict is not Verdict.NOT_RUN]
    return {
        "answers": len(judged),
        "questions": len(by_question),
        "unscored_questions": len(by_question) - len(scored),
        "compile_rate": fmean(score.compiled for score in tried) if tried else 0.0,
        "pass_at_1": at_k.get("1", 0.0),
        "pass_at_k": at_k,
        "exact_match": fmean(score.exact for score in tried) if tried else 0.0,
    }


def report(
    predictions: Sequence[Prediction], rows: Mapping[Key, Row], scores: Sequence[Score], relatives: Mapping[str, int]
) -> dict[str, Any]:
    """Build the document that `eval --json` prints: the rates overall and for each group, and every answer's score."""
    judged = list(zip(predictions, scores, strict=True))
    document = _rates(judged)
    document["questions_with_relatives"] = len({p.question for p in predictions if relatives.get(p.id)})
    document["questions_in_train"] = len({p.question for p in predictions if rows[p.key].get("split") == "train"})
    for name, column in (("task", "task"), ("target", "target"), ("type", "kernel_type"), ("size", "size")):
        groups: dict[str, list[Judged]] = {}
        for prediction, score in judged:
            facts = {**rows[prediction.key], "task": prediction.task}
            group = facts.get(column) or ("derived" if facts.get("parent_id") else "real")
            groups.setdefault(group, []).append((prediction, score))
        document[f"by_{name}"] = {key: _rates(groups[key]) for key in sorted(groups)}
    document["results"] = [
        {"line": p.line, "id": p.id, "target": p.target, "task": p.task}
        | {"verdict": s.verdict, "reason": s.reason, "compiled": s.compiled, "exact_match": s.exact}
        | {"reward": s.reward if s.scored else None, "relatives": relatives.get(p.id, 0)}
        for p, s in judged
    ]
    return document
