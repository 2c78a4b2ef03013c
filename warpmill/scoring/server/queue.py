"""The queue between the server's requests and the pool that scores them."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field

from fastapi import HTTPException, Request

from warpmill.errors import UsageError, WarpmillError
from warpmill.scoring.export import Export
from warpmill.scoring.predictions import Prediction, predictions_of
from warpmill.scoring.questions import Rules, Score
from warpmill.scoring.scorer import Pool, score_all
from warpmill.scoring.server.limits import MAX_ANSWERS, too_busy, unavailable
from warpmill.system.logs import without_passwords

log = logging.getLogger(__name__)

# Small requests that had to wait are scored together, up to this many answers. On the fleet that makes one job of them.
_BATCH_ANSWERS = 64
_STOPPING = "the server is stopping"


@dataclass(eq=False)
class _Ticket:
    """One request's answers and their future scores, or an error if the caller goes away or the server stops."""

    answers: list[Prediction]
    future: Future[list[Score]] = field(default_factory=Future)

    def settle(self, outcome: list[Score] | HTTPException) -> None:
        with suppress(InvalidStateError):
            if isinstance(outcome, HTTPException):
                self.future.set_exception(outcome)
            else:
                self.future.set_result(outcome)


class _NobodyWaitsError(Exception):
    """Every caller of a batch has gone away."""


class ScoringQueue:
    """Holds up to `capacity` answers, and scores them first come, first served, `threads` batches at once.

    Its public methods are for the server's event loop, which they never block.
    """

    def __init__(self, export: Export, pool: Pool, rules: Rules, *, capacity: int, threads: int) -> None:
        self.export, self._pool, self._rules, self._capacity = export, pool, rules, capacity
        # The answers that wait or are being scored, and their tickets.
        self.length, self._open = 0, set[_Ticket]()
        self._waiting, self._arrived = deque[_Ticket](), threading.Condition()
        self._closed = False
        for _ in range(threads):
            threading.Thread(target=self._work, daemon=True).start()

    def check(self, answers: Iterable[object]) -> list[Prediction]:
        """Validate the answers, and make sure that the dataset has their rows."""
        try:
            predictions = predictions_of(answers)
        except UsageError as error:
            raise HTTPException(422, str(error)) from None
        for position, prediction in enumerate(predictions):
            if complaint := self.export.lacks(prediction.key):
                raise HTTPException(422, f"answer {position}: {complaint}")
        return predictions

    async def score(self, answers: list[object], request: Request | None = None) -> list[Score]:
        """Score the answers, or raise an `HTTPException`. They are dropped if the request's client goes away."""
        if len(answers) > (most := min(MAX_ANSWERS, self._capacity)):
            raise HTTPException(413, f"{len(answers):,} answers are more than the limit of {most:,} for one request")
        ticket = _Ticket(self.check(answers))
        if self._closed:
            raise unavailable(_STOPPING)
        if self.length + len(answers) > self._capacity:
            raise too_busy(f"the queue holds {self.length:,} answers, and has room for {self._capacity:,}")
        self.length += len(answers)
        self._open.add(ticket)
        with self._arrived:
            self._waiting.append(ticket)
            self._arrived.notify()
        watcher = request and asyncio.create_task(self._drop_when_gone(request, ticket))
        try:
            return await asyncio.wrap_future(ticket.future)
        finally:
            if watcher:
                watcher.cancel()
            self.length -= len(answers)
            self._open.remove(ticket)
            with self._arrived, suppress(ValueError):
                self._waiting.remove(ticket)

    async def _drop_when_gone(self, request: Request, ticket: _Ticket) -> None:
        # The body has been read, so the only message that can still come is the disconnection.
        await request.receive()
        ticket.settle(unavailable("the client has gone"))

    def close(self) -> None:
        """Refuse the requests that are open, and all later ones."""
        self._closed = True
        for ticket in self._open:
            ticket.settle(unavailable(_STOPPING))

    def _work(self) -> None:
        while True:
            self._score_together(self._take_batch())

    def _take_batch(self) -> list[_Ticket]:
        with self._arrived:
            self._arrived.wait_for(lambda: self._waiting)
            batch = [self._waiting.popleft()]
            room = _BATCH_ANSWERS - len(batch[0].answers)
            while self._waiting and (room := room - len(self._waiting[0].answers)) >= 0:
                batch.append(self._waiting.popleft())
            return batch

    def _score_together(self, tickets: list[_Ticket]) -> None:
        def stop_if_unwanted(*_: int) -> None:
            if all(ticket.future.done() for ticket in tickets):
                raise _NobodyWaitsError

        answers = [answer for ticket in tickets for answer in ticket.answers]
        try:
            stop_if_unwanted()
            rows = self.export.rows([answer.key for answer in answers])
            scores = iter(score_all(self._pool, answers, rows, self._rules, stop_if_unwanted))
        except Exception as error:
            if len(tickets) > 1:
                # Score each request alone, so that only the one that caused the error gets it.
                for ticket in tickets:
                    self._score_together([ticket])
            elif not tickets[0].future.done():
                tickets[0].settle(fault_reply(error))
        else:
            for ticket in tickets:
                ticket.settle([next(scores) for _ in ticket.answers])


def fault_reply(error: Exception) -> HTTPException:
    """Log a fault of the machine or of warpmill, and make the error reply. It must never become a reward."""
    if isinstance(error, WarpmillError | OSError):
        log.error("cannot score: %s", error)
        return unavailable(without_passwords(str(error)))
    log.error("cannot score", exc_info=error)
    return HTTPException(500, f"nothing was scored: warpmill failed with a {type(error).__name__}; see its log")
