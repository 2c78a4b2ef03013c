"""Scoring a transcript. The rates are over all questions, so one that is unanswered or not run counts as failed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from warpmill.records.states import Verdict
from warpmill.records.versions import installed_versions
from warpmill.scoring.bench.asking import Sampling, Transcript
from warpmill.scoring.bench.questions import SET_HASH, VERSION, BenchQuestion, frozen_questions
from warpmill.scoring.predictions import prediction_of
from warpmill.scoring.questions import Rules
from warpmill.scoring.rates import wilson_interval
from warpmill.scoring.scorer import Pool, Progress, score_all

RULES = Rules(seed=0, seconds=30, needs_full_coverage=False)
UNANSWERED = "unanswered"
GROUPS = ("task", "target", "origin")
Result = dict[str, Any]


def _results(questions: Sequence[BenchQuestion], transcript: Transcript, pool: Pool, update: Progress) -> list[Result]:
    results = []
    for question in questions:
        reply = transcript.reply_to(question)
        results.append(
            question.named_key
            | {"origin": question.origin}
            | {"verdict": UNANSWERED, "reason": "the server gave no answer", "compiled": False}
            | (reply._asdict() if reply else {"truncated": False})
        )
    answered = [result for result in results if "completion" in result]
    rows = {question.key[:2]: question.row for question in questions}
    scores = score_all(pool, [prediction_of(result, 0) for result in answered], rows, RULES, update)
    for result, score in zip(answered, scores, strict=True):
        result.update(verdict=score.verdict, reason=score.reason, compiled=score.compiled)
        del result["completion"]
    return results


def _rates(results: Sequence[Result]) -> dict[str, Any]:
    asked, verdicts = len(results), Counter(result["verdict"] for result in results)
    return {
        "questions": asked,
        "passed": verdicts[Verdict.PASSED],
        "unanswered": verdicts[UNANSWERED],
        "not_run": verdicts[Verdict.NOT_RUN],
        "truncated": sum(result["truncated"] for result in results),
        "compile_rate": sum(result["compiled"] for result in results) / asked,
        "pass_at_1": verdicts[Verdict.PASSED] / asked,
        "confidence_interval": wilson_interval(verdicts[Verdict.PASSED], asked),
    }


def report(
    questions: Sequence[BenchQuestion], sampling: Sampling, transcript: Transcript, pool: Pool, update: Progress
) -> dict[str, Any]:
    """Score the replies, and build the document that `bench --json` prints."""
    results = _results(questions, transcript, pool, update)
    document = {
        "set_version": VERSION,
        "set_hash": SET_HASH,
        "whole_set": len(questions) == len(frozen_questions()),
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
