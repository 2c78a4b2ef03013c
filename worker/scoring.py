"""From a claimed chunk of a model's answers to their judgements."""

from collections import Counter

from warpmill.models import answers, ledger
from warpmill.models.database import Database
from warpmill.models.ledger import Claim
from warpmill.records.states import Outcome
from warpmill.scoring import wire
from warpmill.scoring.examiner import Examiner
from warpmill.scoring.protocol import Limits
from warpmill.scoring.questions import Grade
from warpmill.system.settings import Settings
from warpmill.worker.lease import holding, retried

_OUTCOMES = {Grade.PASSED: Outcome.PASSED, Grade.NOT_RUN: Outcome.UNCHECKED}


def limits_of(settings: Settings) -> Limits:
    """A worker holds the fleet's passwords, so it never scores without the sandbox."""
    return Limits(sandboxed=True, memory_mb=settings.memory_limit_mb, scratch_dir=settings.scratch_dir)


def score(database: Database, claim: Claim, examiner: Examiner, lease: float) -> Counter[Grade] | None:
    """None if the chunk had passed to another worker by the time it was done."""

    judged = {}
    with holding(database, claim, lease):
        for position, given in answers.load(database, claim.job.id, claim.target.name, claim.positions).items():
            question, rules = wire.QUESTION.validate_json(given.question)
            judged[position] = examiner.judge(question, wire.CODE.validate_json(given.code), rules)
    texts = {position: wire.JUDGEMENT.dump_json(judgement).decode() for position, judgement in judged.items()}
    verdicts = [judgement.verdict for judgement in judged.values()]
    outcomes = Counter(_OUTCOMES.get(verdict, Outcome.MISMATCHED) for verdict in verdicts)
    return (
        Counter(verdicts) if retried(claim, lambda: ledger.finish_scoring(database, claim, texts, outcomes)) else None
    )
