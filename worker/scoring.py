"""Scoring a claimed chunk of a model's answers, and storing the scores."""

from collections import Counter

from warpmill.models import answers, ledger
from warpmill.models.database import Database
from warpmill.models.ledger import Claim
from warpmill.records.states import Outcome, Verdict
from warpmill.scoring.judge import score_answer
from warpmill.scoring.protocol import Limits
from warpmill.scoring.questions import CODE_JSON, QUESTION_JSON, SCORE_JSON
from warpmill.scoring.runner import Runner
from warpmill.system.settings import Settings
from warpmill.worker.lease import holding, retried

_OUTCOMES = {Verdict.PASSED: Outcome.PASSED, Verdict.NOT_RUN: Outcome.UNCHECKED}


def limits_of(settings: Settings) -> Limits:
    """Return a worker's limits. It holds the fleet's passwords, so it never scores without the sandbox."""
    return Limits(sandboxed=True, memory_mb=settings.memory_limit_mb, scratch_dir=settings.scratch_dir)


def score(database: Database, claim: Claim, runner: Runner, lease: float) -> Counter[Verdict] | None:
    """Score the chunk and count its verdicts. Return None if it passed to another worker in the meantime."""
    scores = {}
    with holding(database, claim, lease):
        for position, given in answers.load(database, claim.job.id, claim.target.name, claim.positions).items():
            question, rules = QUESTION_JSON.validate_json(given.question)
            scores[position] = score_answer(runner, question, CODE_JSON.validate_json(given.code), rules)
    texts = {position: SCORE_JSON.dump_json(each).decode() for position, each in scores.items()}
    verdicts = [each.verdict for each in scores.values()]
    outcomes = Counter(_OUTCOMES.get(verdict, Outcome.MISMATCHED) for verdict in verdicts)
    stored = retried(claim, lambda: ledger.finish_scoring(database, claim, texts, outcomes))
    return Counter(verdicts) if stored else None
