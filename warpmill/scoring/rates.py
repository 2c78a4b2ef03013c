"""Rates over judged answers."""

from collections.abc import Mapping, Sequence
from math import comb, sqrt
from statistics import NormalDist, fmean
from typing import Any

from warpmill.scoring.export import Key, Row
from warpmill.scoring.predictions import Prediction
from warpmill.scoring.questions import Grade, Judgement

_USUAL_KS = (1, 2, 3, 4, 5, 8, 10, 16, 20, 50, 100)
Judged = tuple[Prediction, Judgement]


def pass_at(k: int, answers: int, passed: int) -> float:
    """The chance that k of the answers, drawn without replacement, hold one that passes."""
    return 1.0 - comb(answers - passed, k) / comb(answers, k)


def wilson_interval(passed: int, asked: int) -> tuple[float, float]:
    """Wilson's 95% interval for a rate, which unlike the normal one holds near 0 and 1."""
    z = NormalDist().inv_cdf(0.975)
    middle, spread = passed + z**2 / 2, z * sqrt(passed * (asked - passed) / asked + z**2 / 4)
    return max(0.0, (middle - spread) / (asked + z**2)), min(1.0, (middle + spread) / (asked + z**2))


def _rates(judged: Sequence[Judged]) -> dict[str, Any]:
    by_question: dict[tuple[str, str, str], list[Judgement]] = {}
    for prediction, judgement in judged:
        by_question.setdefault(prediction.question, []).append(judgement)
    scored = [
        answers
        for answers in by_question.values()
        if all(answer.scored and answer.verdict is not Grade.NOT_RUN for answer in answers)
    ]
    counts = [(len(answers), sum(answer.verdict is Grade.PASSED for answer in answers)) for answers in scored]
    fewest = min((answers for answers, _ in counts), default=0)
    ks = sorted(k for k in {*_USUAL_KS, fewest} if 0 < k <= fewest)
    at_k = {str(k): fmean(pass_at(k, *count) for count in counts) for k in ks}
    # An answer to a question that does not exist was never put to a compiler.
    tried = [judgement for _, judgement in judged if judgement.compiled or judgement.verdict is not Grade.NOT_RUN]
    return {
        "answers": len(judged),
        "questions": len(by_question),
        "unscored_questions": len(by_question) - len(scored),
        "compile_rate": fmean(judgement.compiled for judgement in tried) if tried else 0.0,
        "pass_at_1": at_k.get("1", 0.0),
        "pass_at_k": at_k,
        "exact_match": fmean(judgement.exact for judgement in tried) if tried else 0.0,
    }


def scores(
    predictions: Sequence[Prediction],
    rows: Mapping[Key, Row],
    judgements: Sequence[Judgement],
    relatives: Mapping[str, int],
) -> dict[str, Any]:
    judged = list(zip(predictions, judgements, strict=True))
    document = _rates(judged)
    document["questions_with_relatives"] = len({p.question for p in predictions if relatives.get(p.id)})
    document["questions_in_train"] = len({p.question for p in predictions if rows[p.key].get("split") == "train"})
    for name, column in (("task", "task"), ("target", "target"), ("type", "kernel_type"), ("size", "size")):
        groups: dict[str, list[Judged]] = {}
        for prediction, judgement in judged:
            facts = {**rows[prediction.key], "task": prediction.task}
            groups.setdefault(facts.get(column) or ("derived" if facts.get("parent_id") else "real"), []).append(
                (prediction, judgement)
            )
        document[f"by_{name}"] = {key: _rates(groups[key]) for key in sorted(groups)}
    document["results"] = [
        {"line": p.line, "id": p.id, "target": p.target, "task": p.task}
        | {"verdict": j.verdict, "reason": j.reason, "compiled": j.compiled, "exact_match": j.exact}
        | {"reward": j.reward if j.scored else None, "relatives": relatives.get(p.id, 0)}
        for p, j in judged
    ]
    return document
