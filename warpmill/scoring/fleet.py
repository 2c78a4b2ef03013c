"""Scoring answers on the fleet. Each batch becomes a job, which is removed once its scores have been read."""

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
from warpmill.records.states import JobState, Verdict
from warpmill.records.targets import TARGETS
from warpmill.scoring.questions import CODE_JSON, QUESTION_JSON, SCORE_JSON, Answer, Question, Rules, Score
from warpmill.system.settings import Settings

log = logging.getLogger(__name__)

# Short, because a trainer's GPUs stand idle while it waits.
_POLL_SECONDS = 0.1
_ABANDONED = Score(Verdict.NOT_RUN, "every worker that took its chunk was lost")


class FleetPool:
    def __init__(self, settings: Settings) -> None:
        self._dispatcher, self._database = connect(settings)
        self._cards: set[str] = set()

    @property
    def device(self) -> str | None:
        """The cards that the workers had while CUDA was scored, or None if they had none."""
        return None if self._cards <= {"host"} else ", ".join(sorted(self._cards))

    def score(self, answers: Sequence[Answer], rules: Rules, on_done: Callable[[int], None]) -> dict[Answer, Score]:
        by_question: dict[Question, list[Answer]] = {}
        for answer in answers:
            by_question.setdefault(answer.question, []).append(answer)
        # A question's answers stay together, so that few workers have to build its trials.
        parts: dict[str, list[Answer]] = {}
        submitted: dict[str, list[stored.Submitted]] = {}
        for question, group in by_question.items():
            text = QUESTION_JSON.dump_json((question, rules)).decode()
            parts.setdefault(question.target, []).extend(group)
            codes = (CODE_JSON.dump_json(answer.code).decode() for answer in group)
            submitted.setdefault(question.target, []).extend(stored.Submitted(text, code) for code in codes)
        targets = tuple(target for target in TARGETS if target.name in parts)
        found = self._run_job(JobSpec(source=Answers(by_target=submitted), targets=targets), on_done)
        return {
            answer: SCORE_JSON.validate_json(found[target, position]) if (target, position) in found else _ABANDONED
            for target, part in parts.items()
            for position, answer in enumerate(part)
        }

    def _run_job(self, spec: JobSpec, on_done: Callable[[int], None]) -> dict[tuple[str, int], str]:
        """Submit the job and wait for it. Return each score as JSON, by its target and position."""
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
