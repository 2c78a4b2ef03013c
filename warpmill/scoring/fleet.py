"""Scoring answers on the fleet. Each batch becomes a job, which is removed once its scores have been read."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from warpmill.compiler.protocol import MachineError
from warpmill.errors import WarpmillError
from warpmill.models import answers as stored
from warpmill.models import jobs
from warpmill.models.database import DatabaseError
from warpmill.models.jobs import JobSpec
from warpmill.models.sources import Answers
from warpmill.models.status import FleetStatus, fleet_status
from warpmill.producer.submit import connect, queue_job
from warpmill.producer.summary import warnings
from warpmill.records.states import JobState, Verdict
from warpmill.records.targets import TARGETS
from warpmill.scoring.pool import ClosedError
from warpmill.scoring.questions import CODE_JSON, QUESTION_JSON, SCORE_JSON, Answer, Question, Rules, Score
from warpmill.system.settings import Settings

log = logging.getLogger(__name__)

# Short, because a trainer's GPUs stand idle while it waits.
_POLL_SECONDS = 0.1
# How long closing waits for the jobs under way to be withdrawn.
_CLOSING_SECONDS = 5.0
_KILLS_WORKERS = Score(
    Verdict.CRASHED, "every worker that took it was lost, and none that took the dataset's own answer"
)


class FleetPool:
    """Has the workers that were started with `--score` score answers. Several threads may call it at once."""

    def __init__(self, settings: Settings) -> None:
        self._dispatcher, self._database = connect(settings)
        self._cards: set[str] = set()
        self._closed = threading.Event()
        self._open_jobs, self._job_ended = 0, threading.Condition()

    @property
    def device(self) -> str | None:
        """The cards that the workers had while CUDA was scored, or None if they had none."""
        return None if self._cards <= {"host"} else ", ".join(sorted(self._cards))

    def score(self, answers: Sequence[Answer], rules: Rules, on_done: Callable[[int], None]) -> dict[Answer, Score]:
        """Score answers that are all different, and call `on_done` with the count so far, several times a second."""
        scores = self._submit(answers, rules, on_done)
        # If a chunk loses its worker too often, all of its answers are given up. Try each of those on its own.
        for answer in answers:
            if answer not in scores:
                scores[answer] = self._score_alone(answer, rules, lambda _: on_done(len(scores)))
        return scores

    def _score_alone(self, answer: Answer, rules: Rules, on_done: Callable[[int], None]) -> Score:
        """Score an answer whose workers were all lost. It is blamed only if the dataset's own answer gets through."""
        if score := self._submit([answer], rules, on_done).get(answer):
            return score
        own = Answer(answer.question, answer.question.truth or "")
        if score := self._submit([own], rules, on_done).get(own):
            return replace(_KILLS_WORKERS, scored=score.scored)
        raise MachineError("the fleet loses every worker, even with the dataset's own answer; see the workers' logs")

    def _submit(self, answers: Sequence[Answer], rules: Rules, on_done: Callable[[int], None]) -> dict[Answer, Score]:
        """Score the answers as one job. Those in a chunk that the ledger gave up are missing from the result."""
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
            answer: SCORE_JSON.validate_json(found[target, position])
            for target, part in parts.items()
            for position, answer in enumerate(part)
            if (target, position) in found
        }

    @contextmanager
    def _queued(self, spec: JobSpec) -> Iterator[int]:
        """Queue the job and give its id. Afterwards, withdraw what is left of it."""
        with self._job_ended:
            if self._closed.is_set():
                raise ClosedError
            self._open_jobs += 1
        try:
            job = queue_job(self._dispatcher, self._database, spec)
            try:
                yield job.id
            finally:
                with suppress(DatabaseError):
                    jobs.cancel(self._database, job.id)
                    stored.remove(self._database, job.id)
        finally:
            with self._job_ended:
                self._open_jobs -= 1
                self._job_ended.notify_all()

    def _watch(self, job_id: int) -> Iterator[FleetStatus]:
        """Yield the job's status again and again, through any outage of the database, until the pool is closed."""
        while not self._closed.wait(_POLL_SECONDS):
            with suppress(DatabaseError):
                yield fleet_status(self._database, job_id)

    def _run_job(self, spec: JobSpec, on_done: Callable[[int], None]) -> dict[tuple[str, int], str]:
        """Submit the job and wait for it. Return each score as JSON, by its target and position."""
        on_gpu, logged = [target.name for target in spec.targets if target.for_gpu], set[str]()
        with self._queued(spec) as job_id:
            for status in self._watch(job_id):
                self._cards |= {w.device or "host" for w in status.workers if w.scores and w.target in on_gpu}
                for warning in set(warnings(status)) - logged:
                    logged.add(warning)
                    log.warning("warning: %s", warning)
                on_done(status.jobs[0].done)
                if status.jobs[0].state is JobState.CANCELLED:
                    raise WarpmillError(f"job {job_id}, which was scoring these answers, was cancelled")
                if status.jobs[0].state.is_over:
                    return stored.judgements(self._database, job_id)
        raise ClosedError

    def close(self) -> None:
        """Disconnect. Calls that are under way withdraw their jobs, and raise `ClosedError`."""
        with self._job_ended:
            self._closed.set()
            self._job_ended.wait_for(lambda: not self._open_jobs, _CLOSING_SECONDS)
        self._database.close()
