"""What a pool process of a Celery worker does with a message."""

import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from warpmill.checking.answers.examiner import Examiner
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Gpu
from warpmill.errors import WarpmillError
from warpmill.models import ledger
from warpmill.models.database import Database
from warpmill.models.versions import installed_versions
from warpmill.settings import Settings
from warpmill.targets import Target
from warpmill.worker.lease import holder_name, work
from warpmill.worker.scoring import confines_of, score

log = logging.getLogger(__name__)

# A process whose machine is at fault sits out, for longer each time, so that others get the work.
_LONGEST_PAUSE = 20.0
_OVERTAKEN = {"skipped": "the lease ran out, and the chunk passed to another worker"}


class Message(BaseModel):
    """Only `chunk` is acted on. The rest is for people who watch, and the ledger overrules it."""

    model_config = ConfigDict(strict=True, extra="forbid")

    chunk: int = Field(gt=0, lt=2**63)
    job: int
    target: str = Field(pattern=r"^\w+$")
    seeds: str = Field(pattern=r"^\d+-\d+$")


class ChunkTask:
    """Made before the pool forks. Each pool process then opens a connection and a compiler process of its own."""

    def __init__(self, settings: Settings, target: Target, gpus: Mapping[int, Gpu], lease: float, scores: bool) -> None:
        self._settings, self._target, self._gpus, self._lease = settings, target, list(gpus.items()), lease
        self._scores, self._pause = scores, 0.0

    def start(self, place: int) -> None:
        self._database = Database(self._settings.database_url)
        gpu = self._gpus[place % len(self._gpus)] if self._gpus else None
        self._compiler = CompilerProcess(self._settings, gpu[0] if gpu else None)
        self._examiner = Examiner(confines_of(self._settings), gpu)

    def stop(self) -> None:
        self._compiler.close()
        self._examiner.close()
        self._database.close()

    def run(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The result is what Flower shows."""
        try:
            message = Message.model_validate(args or kwargs)
        except ValidationError as error:
            log.warning("dropped a malformed message: %s", error.errors(include_input=False)[0]["msg"])
            return {"skipped": "malformed message"}
        try:
            summary = self._work(message)
        except WarpmillError as error:
            self._pause = min(_LONGEST_PAUSE, 2 * self._pause or 0.5)
            log.error("chunk %d is left for another try: %s", message.chunk, error)
            time.sleep(self._pause)
            return {"handed_back": str(error)}
        self._pause = 0.0
        log.info(
            "chunk %d of job %d, %s seeds %s: %s", message.chunk, message.job, message.target, message.seeds, summary
        )
        return summary

    def _work(self, message: Message) -> dict[str, Any]:
        self._compiler.check_disk()
        claim = ledger.claim(
            self._database, message.chunk, self._target, installed_versions(), holder_name(), self._lease, self._scores
        )
        if claim is None:
            return {"skipped": "taken, done, cancelled, or for another version"}
        if claim.job.is_scoring:
            verdicts = score(self._database, claim, self._examiner, self._lease)
            return _OVERTAKEN if verdicts is None else {verdict.value: count for verdict, count in verdicts.items()}
        finished = work(self._database, claim, self._compiler, self._lease)
        if finished is None:
            return _OVERTAKEN
        result, counts = finished
        outcomes = {outcome.value: count for outcome, count in counts.outcomes.items()}
        return {**outcomes, "new": len(result.checks), "seconds": round(sum(result.seconds.values()), 1)}
