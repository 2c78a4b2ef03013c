"""Scoring answers on this machine, in a pool of processes. Threads would not do: the reference holds the GIL."""

import math
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from queue import SimpleQueue

from warpmill.compiler.protocol import Gpu, MachineError
from warpmill.errors import WarpmillError
from warpmill.scoring.judge import score_answer
from warpmill.scoring.protocol import Limits
from warpmill.scoring.questions import Answer, Question, Rules, Score
from warpmill.scoring.runner import Runner
from warpmill.system.processes import Child, ChildEndedError, serve


class ClosedError(WarpmillError):
    """The scorer was closed before it had scored these answers."""

    def __init__(self, message: str = "the scorer is closed") -> None:
        super().__init__(message)


class _Slot:
    """One process of the pool, which runs `main`. It is started when it is first needed, and again if it has died."""

    def __init__(self, limits: Limits, gpu: tuple[int, Gpu] | None) -> None:
        self._setup = limits, gpu
        self._child: Child | None = None
        # Another thread may close the pool at any moment, and no process may start after that.
        self._lock, self._retired = threading.Lock(), False
        # The process has this question's trials ready.
        self.last_question: Question | None = None

    def _running(self) -> Child:
        with self._lock:
            if self._retired:
                raise ClosedError
            if self._child is None or self._child.exit_code() is not None:
                self._child = Child.spawn(__name__, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
                self._child.connection.send(self._setup)
            return self._child

    def score(self, answer: Answer, rules: Rules) -> Score:
        """Score the answer. After an error, try once more: one lost process should not end a night's training."""
        with suppress(Exception):
            return self._try_once(answer, rules)
        return self._try_once(answer, rules)

    def _try_once(self, answer: Answer, rules: Rules) -> Score:
        """Have the process score the answer. After any error it is stopped, so that the next try gets a new one."""
        try:
            child = self._running()
            self.last_question = answer.question
            score: Score = child.call(*answer, rules)
        except Exception as error:
            self.stop()
            if isinstance(error, ChildEndedError):
                raise MachineError("a process of the scorer was killed; is the machine short of memory?") from None
            raise
        return score

    def stop(self, for_good: bool = False) -> None:
        with self._lock:
            self._retired |= for_good
            child, self._child = self._child, None
            if child is not None:
                # Not killed, so that it can end its sandboxes and remove their files.
                child.signal(signal.SIGTERM)
                child.exit_code(math.inf)


class _Backlog:
    """The answers that wait for a slot.

    Each slot builds a question's trials for itself, which is costly. So two slots work on one question only when no
    untouched question is left.
    """

    def __init__(self, answers: Sequence[Answer]) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[Question, deque[Answer]] = {}
        for answer in answers:
            self._waiting.setdefault(answer.question, deque()).append(answer)
        self._untouched = deque(self._waiting)

    def take(self, known: Question | None) -> Answer | None:
        """Take an answer to the slot's last question, or else to a new one, or else to the one with most answers."""
        with self._lock:
            while known not in self._waiting and self._untouched:
                known = self._untouched.popleft()
            if known is None or known not in self._waiting:
                known = max(self._waiting, key=lambda question: len(self._waiting[question]), default=None)
            if known is None:
                return None
            answer = self._waiting[known].popleft()
            if not self._waiting[known]:
                del self._waiting[known]
            return answer

    def drop(self) -> None:
        with self._lock:
            self._waiting.clear()


class LocalPool:
    """Shares answers among `jobs` processes. Several threads may call it at once."""

    def __init__(self, limits: Limits, gpu: tuple[int, Gpu] | None, jobs: int) -> None:
        self.device = gpu and gpu[1].name
        self._slots = [_Slot(limits, gpu) for _ in range(jobs)]
        self._idle, self._returned = list(self._slots), threading.Condition()

    @contextmanager
    def _borrowed(self, question: Question) -> Iterator[_Slot]:
        """Wait for an idle slot. Prefer one that knows the question, and then one that is running."""
        with self._returned:
            self._returned.wait_for(lambda: self._idle)
            slot = max(self._idle, key=lambda idle: (idle.last_question == question, idle.last_question is not None))
            self._idle.remove(slot)
        try:
            yield slot
        finally:
            with self._returned:
                self._idle.append(slot)
                self._returned.notify()

    def score(self, answers: Sequence[Answer], rules: Rules, on_done: Callable[[int], None]) -> dict[Answer, Score]:
        """Score answers that are all different, and call `on_done` with the count so far after each."""
        backlog, done = _Backlog(answers), SimpleQueue[tuple[Answer, Score] | BaseException]()

        def feed() -> None:
            try:
                with self._borrowed(answers[0].question) as slot:
                    while answer := backlog.take(slot.last_question):
                        done.put((answer, slot.score(answer, rules)))
            except BaseException as error:
                done.put(error)

        scores: dict[Answer, Score] = {}
        threads = ThreadPoolExecutor(len(self._slots))
        try:
            for _ in range(min(len(answers), len(self._slots))):
                threads.submit(feed)
            while len(scores) < len(answers):
                if isinstance(result := done.get(), BaseException):
                    raise result
                scores[result[0]] = result[1]
                on_done(len(scores))
        finally:
            backlog.drop()
            threads.shutdown(wait=len(scores) == len(answers))
        return scores

    def close(self) -> None:
        """End the processes. Calls that are under way raise `ClosedError`."""
        for slot in self._slots:
            slot.stop(for_good=True)


def main(descriptor: str) -> None:
    """Be a process of the pool: score answers until the parent says to stop, or is gone."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    connection = Connection(int(descriptor))
    with suppress(EOFError, ConnectionError), closing(Runner(*connection.recv())) as runner:
        serve(connection, partial(score_answer, runner))


if __name__ == "__main__":
    main(*sys.argv[1:])
