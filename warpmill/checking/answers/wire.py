"""Questions and judgements as JSON, for the ledger."""

from pydantic import TypeAdapter

from warpmill.checking.answers.examiner import Rules
from warpmill.checking.answers.question import Judgement, Question

QUESTION = TypeAdapter(tuple[Question, Rules])
# Postgres would refuse the NUL that a model can write.
CODE = TypeAdapter(str)
JUDGEMENT = TypeAdapter(Judgement)
