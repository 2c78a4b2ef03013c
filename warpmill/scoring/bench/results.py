"""Scoring the replies. The rates are over all questions, so an answer that is not run counts as failed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from warpmill.records.states import Verdict
from warpmill.records.versions import installed_versions
from warpmill.scoring.bench.asking import Sampling
from warpmill.scoring.bench.questions import BenchQuestion, QuestionSet
from warpmill.scoring.bench.responses import Reply
from warpmill.scoring.predictions import prediction_of
from warpmill.scoring.questions import Rules
from warpmill.scoring.rates import wilson_interval
from warpmill.scoring.scorer import Pool, Progress, score_all

RULES = Rules(seed=0, seconds=30, needs_full_coverage=False)
GROUPS = ("task", "target", "origin")
Result = dict[str, Any]
Answered = Sequence[tuple[BenchQuestion, Reply]]


def _results(answered: Answered, pool: Pool, update: Progress) -> list[Result]:
    predictions = [prediction_of(question.named_key | reply._asdict(), 0) for question, reply in answered]
    rows = {question.key[:2]: question.row for question, _ in answered}
    return [
        question.named_key
        | {"origin": question.origin, "truncated": reply.truncated}
        | {"verdict": score.verdict, "reason": score.reason, "compiled": score.compiled, "scored": score.scored}
        for (question, reply), score in zip(answered, score_all(pool, predictions, rows, RULES, update), strict=True)
    ]


def _rates(results: Sequence[Result]) -> dict[str, Any]:
    asked, verdicts = len(results), Counter(result["verdict"] for result in results)
    return {
        "questions": asked,
        "passed": verdicts[Verdict.PASSED],
        # A documented key. It is always 0, since a run with an unanswered question gives no result.
        "unanswered": 0,
        "not_run": verdicts[Verdict.NOT_RUN],
        "unscored_questions": sum(not result["scored"] for result in results),
        "truncated": sum(result["truncated"] for result in results),
        "compile_rate": sum(result["compiled"] for result in results) / asked,
        "pass_at_1": verdicts[Verdict.PASSED] / asked,
        "confidence_interval": wilson_interval(verdicts[Verdict.PASSED], asked),
    }


def report(asked: QuestionSet, answered: Answered, sampling: Sampling, pool: Pool, update: Progress) -> dict[str, Any]:
    """Score the replies, and build the document that `bench --json` prints."""
    results = _results(answered, pool, update)
    document = {
        "set_version": asked.version,
        "set_hash": asked.hash,
        "whole_set": len(answered) == len(asked.questions),
        **asdict(sampling),
        "device": pool.device or "cpu",
        "warpmill_version": version("warpmill"),
        "warp_version": installed_versions().warp,
        **_rates(results),
    }
    for group in GROUPS:
        names = sorted({result[group] for result in results})
        document[f"by_{group}"] = {name: _rates([each for each in results if each[group] == name]) for name in names}
    return document | {"results": results}
