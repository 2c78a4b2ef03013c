"""Questions and judgements as JSON, for the ledger."""

from pydantic import TypeAdapter

from warpmill.scoring.examiner import Rules
from warpmill.scoring.questions import Judgement, Question

QUESTION = TypeAdapter(tuple[Question, Rules])
# Postgres would refuse the NUL that a model can write.
CODE = TypeAdapter(str)
JUDGEMENT = TypeAdapter(Judgement)
