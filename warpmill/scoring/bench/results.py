"""Scoring a transcript. Every question counts, whatever became of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from warpmill.records.versions import installed_versions
from warpmill.scoring.bench.questions import SET_HASH, VERSION, BenchQuestion, frozen_questions
from warpmill.scoring.bench.server import Sampling
from warpmill.scoring.bench.transcript import Transcript
from warpmill.scoring.examiner import Rules
from warpmill.scoring.judging import Pool, Progress, judge_all
from warpmill.scoring.predictions import prediction_of
from warpmill.scoring.questions import Grade
from warpmill.scoring.rates import wilson_interval

RULES = Rules(seed=0, seconds=30)
UNANSWERED = "unanswered"
GROUPS = ("task", "target", "origin")
Result = dict[str, Any]


def _results(questions: Sequence[BenchQuestion], transcript: Transcript, pool: Pool, update: Progress) -> list[Result]:
    results = []
    for question in questions:
        reply = transcript.reply_to(question)
        results.append(
            dict(zip(("id", "target", "task"), question.key, strict=True))
            | {"origin": question.origin}
            | {"verdict": UNANSWERED, "reason": "the server gave no answer", "compiled": False}
            | (reply._asdict() if reply else {"truncated": False})
        )
    answered = [result for result in results if "completion" in result]
    rows = {question.key[:2]: question.row for question in questions}
    judgements = judge_all(pool, [prediction_of(result, 0) for result in answered], rows, RULES, update)
    for result, judgement in zip(answered, judgements, strict=True):
        result.update(verdict=judgement.verdict, reason=judgement.reason, compiled=judgement.compiled)
        del result["completion"]
    return results


def _rates(results: Sequence[Result]) -> dict[str, Any]:
    asked, verdicts = len(results), Counter(result["verdict"] for result in results)
    return {
        "questions": asked,
        "passed": verdicts[Grade.PASSED],
        "unanswered": verdicts[UNANSWERED],
        "not_run": verdicts[Grade.NOT_RUN],
        "truncated": sum(result["truncated"] for result in results),
        "compile_rate": sum(result["compiled"] for result in results) / asked,
        "pass_at_1": verdicts[Grade.PASSED] / asked,
        "confidence_interval": wilson_interval(verdicts[Grade.PASSED], asked),
    }


def report(
    questions: Sequence[BenchQuestion], sampling: Sampling, transcript: Transcript, pool: Pool, update: Progress
) -> dict[str, Any]:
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
