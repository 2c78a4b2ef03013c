"""What a pool process of a Celery worker does with a message."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from celery.exceptions import Retry
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from warpmill.compiler.protocol import Gpu
from warpmill.errors import WarpmillError
from warpmill.models import ledger
from warpmill.models.database import Database
from warpmill.models.ledger import Claim
from warpmill.models.workers import Worker
from warpmill.records.states import Outcome
from warpmill.records.targets import Target
from warpmill.scoring.runner import Runner
from warpmill.system.logs import without_passwords
from warpmill.system.settings import Settings
from warpmill.worker.cards import Cards
from warpmill.worker.lease import holder_name
from warpmill.worker.pipeline import Compilers, work
from warpmill.worker.scoring import limits_of, score

log = logging.getLogger(__name__)

# A process whose machine is at fault sits out, for longer each time, so that others get the work.
_LONGEST_PAUSE = 20.0
_LEASE_LOST = "lease lost: the chunk passed to another worker"


class _ShownError(Exception):
    """Celery sends Flower an exception's repr, so that is the plain message here."""

    def __repr__(self) -> str:
        return str(self)


class TaskFailedError(_ShownError):
    """Flower shows the task as failed. Celery must be told to expect it, or it logs a traceback."""


class _NothingStoredError(_ShownError):
    """The task stored nothing, and says why."""


def _retry(reason: str) -> Exception:
    """Make the exception that has Flower show a task as retried. Unlike `Task.retry`, it publishes no message."""
    retry: Exception = Retry(exc=_NothingStoredError(without_passwords(reason)))
    return retry


class Message(BaseModel):
    """A task's message. Only `chunk` is acted on; the rest is for people who watch Flower."""

    model_config = ConfigDict(strict=True, extra="forbid")

    chunk: int = Field(gt=0, lt=2**63)
    job: int
    target: str = Field(pattern=r"^\w+$")
    seeds: str = Field(pattern=r"^\d+-\d+$")


class ChunkTask:
    """The Celery task. It is made before the pool forks, and each pool process then calls `start`."""

    def __init__(
        self,
        settings: Settings,
        target: Target,
        gpus: Mapping[int, Gpu],
        cards: Cards,
        lease: float,
        worker: Worker,
        on_finished: Callable[[], None],
    ) -> None:
        self._settings, self._target, self._gpus, self._cards = settings, target, gpus, cards
        self._lease, self._worker, self._on_finished, self._pause = lease, worker, on_finished, 0.0

    def start(self, place: int) -> None:
        self._database, self._place = Database(self._settings.database_url), place
        self._use(self._cards.card_for(place))

    def _use(self, gpu: int | None) -> None:
        self._gpu, self._compilers = gpu, Compilers(self._settings, gpu)
        self._runner = Runner(limits_of(self._settings), None if gpu is None else (gpu, self._gpus[gpu]))

    def _end_processes(self) -> None:
        self._compilers.close()
        self._runner.close()

    def stop(self) -> None:
        self._end_processes()
        self._database.close()

    def run(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Work on the message's chunk, and tell Celery, and so Flower, how that went.

        Returns a summary if every kernel was stored or every answer judged, whatever the verdicts. Raises
        `TaskFailedError` if a kernel failed or the message is malformed, and `Retry` if this task stored nothing.
        """
        try:
            message = Message.model_validate(args or kwargs)
        except ValidationError as error:
            log.warning("dropped a malformed message: %s", error.errors(include_input=False)[0]["msg"])
            raise TaskFailedError("malformed message") from None
        chunk = f"chunk {message.chunk} of job {message.job}, {message.target} seeds {message.seeds}"
        try:
            summary = self._work(message)
        except _NothingStoredError as reason:
            self._pause = 0.0
            log.info("%s: %s", chunk, reason)
            raise _retry(str(reason)) from None
        except WarpmillError as error:
            self._pause = min(_LONGEST_PAUSE, 2 * self._pause or 0.5)
            log.error("chunk %d is left for another try: %s", message.chunk, error)
            time.sleep(self._pause)
            raise _retry(f"handed back: {error}") from None
        self._pause = 0.0
        # Not for a chunk that it left to others, which a sweep would only send straight back.
        self._on_finished()
        log.info("%s: %s", chunk, summary)
        if failed := summary.get(Outcome.FAILED):
            total = sum(summary[outcome] for outcome in Outcome)
            raise TaskFailedError(f"{failed} of {total} kernels failed: {summary}")
        return summary

    def _work(self, message: Message) -> dict[str, Any]:
        if (gpu := self._cards.card_for(self._place)) != self._gpu:
            self._end_processes()
            self._use(gpu)
        self._compilers.trusted.check_disk()
        worker = self._worker
        claim = ledger.claim(
            self._database,
            message.chunk,
            self._target,
            worker.versions,
            holder_name(),
            self._lease,
            worker.scores,
            worker.sandbox,
        )
        if claim is None:
            raise _NothingStoredError("not claimed: taken, done, cancelled, or for other workers")
        with self._cards.counting_failures(gpu):
            return self._do(claim)

    def _do(self, claim: Claim) -> dict[str, Any]:
        if claim.job.is_scoring:
            verdicts = score(self._database, claim, self._runner, self._lease)
            if verdicts is None:
                raise _NothingStoredError(_LEASE_LOST)
            return {verdict.value: count for verdict, count in verdicts.items()}
        finished = work(self._database, claim, self._compilers, self._lease)
        if finished is None:
            raise _NothingStoredError(_LEASE_LOST)
        result, counts = finished
        outcomes = {outcome.value: count for outcome, count in counts.outcomes.items()}
        return {**outcomes, "new": len(result.checks), "seconds": round(sum(result.seconds.values()), 1)}
