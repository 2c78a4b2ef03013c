"""Sharing answers among this machine's slots."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue

from warpmill.compiler.protocol import Gpu, MachineError
from warpmill.scoring.examiner import Rules
from warpmill.scoring.protocol import Limits
from warpmill.scoring.questions import Answer, Judgement, Question
from warpmill.scoring.slot import Slot


class _Backlog:
    """A question's launches cost as much as several answers, so slots share a question only at the end."""

    def __init__(self, answers: Sequence[Answer]) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[Question, deque[Answer]] = {}
        for answer in answers:
            self._waiting.setdefault(answer.question, deque()).append(answer)
        self._untouched = deque(self._waiting)

    def take(self, known: Question | None) -> Answer | None:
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
    """Several threads may call it at once. A slot starts when it is first needed."""

    def __init__(self, limits: Limits, gpu: tuple[int, Gpu] | None, jobs: int) -> None:
        self.device = gpu and gpu[1].name
        self._slots = [Slot(limits, gpu) for _ in range(jobs)]
        self._idle, self._returned = list(self._slots), threading.Condition()

    @contextmanager
    def _borrowed(self, question: Question) -> Iterator[Slot]:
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

    def judge(self, answers: Sequence[Answer], rules: Rules, on_done: Callable[[int], None]) -> dict[Answer, Judgement]:
        backlog, done = _Backlog(answers), SimpleQueue[tuple[Answer, Judgement] | BaseException]()

        def feed() -> None:
            try:
                with self._borrowed(answers[0].question) as slot:
                    while answer := backlog.take(slot.last_question):
                        done.put((answer, self._twice(slot, answer, rules)))
            except BaseException as error:
                done.put(error)

        judged: dict[Answer, Judgement] = {}
        threads = ThreadPoolExecutor(len(self._slots))
        try:
            for _ in range(min(len(answers), len(self._slots))):
                threads.submit(feed)
            while len(judged) < len(answers):
                if isinstance(outcome := done.get(), BaseException):
                    raise outcome
                judged[outcome[0]] = outcome[1]
                on_done(len(judged))
        finally:
            backlog.drop()
            threads.shutdown(wait=len(judged) == len(answers))
        return judged

    def _twice(self, slot: Slot, answer: Answer, rules: Rules) -> Judgement:
        """One lost process should not end a night's training."""
        try:
            return slot.judge(*answer, rules)
        except MachineError:
            if not self._slots:
                raise
            return slot.judge(*answer, rules)

    def close(self) -> None:
        slots, self._slots = self._slots, []
        for slot in slots:
            slot.close()
