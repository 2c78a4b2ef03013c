"""Pass rates. Only questions that cannot be run are left out of them, and no answer can make a question so."""

from collections.abc import Collection
from dataclasses import dataclass
from math import comb, sqrt
from statistics import NormalDist, fmean
from typing import Any

from warpmill.records.states import Verdict
from warpmill.scoring.questions import Score

_USUAL_KS = (1, 2, 3, 4, 5, 8, 10, 16, 20, 50, 100)


def pass_at(k: int, answers: int, passed: int) -> float:
    """Compute pass@k: the chance that at least one of k answers, drawn without replacement, passes."""
    return 1.0 - comb(answers - passed, k) / comb(answers, k)


def wilson_interval(passed: int, asked: int) -> tuple[float, float]:
    """Compute Wilson's 95% interval for a rate. Unlike the normal interval, it stays valid near 0 and 1."""
    z = NormalDist().inv_cdf(0.975)
    middle, spread = passed + z**2 / 2, z * sqrt(passed * (asked - passed) / asked + z**2 / 4)
    return max(0.0, (middle - spread) / (asked + z**2)), min(1.0, (middle + spread) / (asked + z**2))


@dataclass(slots=True)
class Tally:
    """The counts of one question's answers."""

    answers: int = 0
    passed: int = 0
    compiled: int = 0
    exact: int = 0
    # One scored answer shows that the question can be run, and then every answer that did not pass has failed.
    can_be_run: bool = False

    def add(self, score: Score) -> None:
        self.answers += 1
        self.passed += score.verdict is Verdict.PASSED
        self.compiled += score.compiled
        self.exact += score.exact
        self.can_be_run |= score.scored


def rates(questions: Collection[Tally]) -> dict[str, Any]:
    """Compute the rates over all the answers to the questions that can be run."""
    counted = [question for question in questions if question.can_be_run]
    answers = sum(question.answers for question in counted)
    fewest = min((question.answers for question in counted), default=0)
    ks = sorted(k for k in {*_USUAL_KS, fewest} if 0 < k <= fewest)
    at_k = {str(k): fmean(pass_at(k, question.answers, question.passed) for question in counted) for k in ks}
    return {
        "answers": sum(question.answers for question in questions),
        "questions": len(questions),
        "unscored_questions": len(questions) - len(counted),
        "compile_rate": sum(question.compiled for question in counted) / answers if answers else 0.0,
        "pass_at_1": at_k.get("1", 0.0),
        "pass_at_k": at_k,
        "exact_match": sum(question.exact for question in counted) / answers if answers else 0.0,
    }
