"""Having the fleet score a model's answers: each batch is a job of the ledger."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from warpmill.errors import WarpmillError
from warpmill.models import answers as stored
from warpmill.models import jobs
from warpmill.models.database import DatabaseError
from warpmill.models.jobs import JobSpec
from warpmill.models.sources import Answers
from warpmill.models.status import FleetStatus
from warpmill.producer.submit import connect, queue_job, wait_for
from warpmill.producer.summary import warnings
from warpmill.records.states import JobState
from warpmill.records.targets import TARGETS
from warpmill.scoring import wire
from warpmill.scoring.examiner import Rules
from warpmill.scoring.questions import Answer, Grade, Judgement, Question
from warpmill.system.settings import Settings

log = logging.getLogger(__name__)

# A trainer's GPUs stand idle meanwhile.
_POLL_SECONDS = 0.1
_ABANDONED = Judgement(verdict=Grade.NOT_RUN, reason="every worker that took its chunk was lost")


class FleetPool:
    def __init__(self, settings: Settings) -> None:
        self._dispatcher, self._database = connect(settings)
        self._cards: set[str] = set()

    @property
    def device(self) -> str | None:
        """Those that the workers had while CUDA was scored."""
        return None if self._cards <= {"host"} else ", ".join(sorted(self._cards))

    def judge(self, answers: Sequence[Answer], rules: Rules, on_done: Callable[[int], None]) -> dict[Answer, Judgement]:
        # A question's answers stay together, so that few workers have to make its launches.
        texts: dict[Question, str] = {}
        for question in dict.fromkeys(answer.question for answer in answers):
            texts[question] = wire.QUESTION.dump_json((question, rules)).decode()
        order = {question: place for place, question in enumerate(texts)}
        parts: dict[str, list[Answer]] = {}
        for answer in sorted(answers, key=lambda answer: order[answer.question]):
            parts.setdefault(answer.question.target, []).append(answer)
        submitted = {
            target: [stored.Submitted(texts[question], wire.CODE.dump_json(code).decode()) for question, code in part]
            for target, part in parts.items()
        }
        targets = tuple(target for target in TARGETS if target.name in parts)
        found = self._judgements(JobSpec(source=Answers(by_target=submitted), targets=targets), on_done)
        return {
            answer: wire.JUDGEMENT.validate_json(found[target, position]) if (target, position) in found else _ABANDONED
            for target, part in parts.items()
            for position, answer in enumerate(part)
        }

    def _judgements(self, spec: JobSpec, on_done: Callable[[int], None]) -> dict[tuple[str, int], str]:
        job, told = queue_job(self._dispatcher, self._database, spec), set[str]()
        on_gpu = [target.name for target in spec.targets if target.for_gpu]

        def follow(status: FleetStatus) -> None:
            self._cards |= {w.device or "host" for w in status.workers if w.scores and w.target in on_gpu}
            for warning in set(warnings(status)) - told:
                told.add(warning)
                log.warning("warning: %s", warning)
            on_done(status.jobs[0].done + status.jobs[0].failed)

        try:
            if wait_for(self._database, job.id, follow, _POLL_SECONDS).state is JobState.CANCELLED:
                raise WarpmillError(f"job {job.id}, which was scoring these answers, was cancelled")
            return stored.judgements(self._database, job.id)
        finally:
            with suppress(DatabaseError):
                jobs.cancel(self._database, job.id)
                stored.remove(self._database, job.id)

    def close(self) -> None:
        self._database.close()
