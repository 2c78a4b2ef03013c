"""The thread in every worker that sends its heartbeat and keeps the queues fed, so that no extra service is needed."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import wait
from typing import Any

from celery.bootsteps import RUN
from celery.worker import state

from warpmill.errors import WarpmillError
from warpmill.models.database import Database
from warpmill.models.queueing import may_need_sweep
from warpmill.models.workers import Worker, heartbeat, sign_off
from warpmill.producer.dispatch import BrokerError, Dispatcher
from warpmill.producer.scheduler import low_queues
from warpmill.records.targets import QUEUES
from warpmill.system.scratch import remove_abandoned
from warpmill.system.settings import Settings

log = logging.getLogger(__name__)

# Touched at every turn, whether or not the servers answer. Health checks look at its age.
ALIVE_FILE = "warpmill-worker-alive"
# Seconds between a worker's heartbeats.
_PAUSE_FOR_EACH_WORKER, _LONGEST_PAUSE = 2.0, 6.0
_PAUSE_IN_TROUBLE = 1.0


def as_it_is_now(worker: Worker, controller: Any) -> Worker:
    """Return the worker with the queues that Celery's `controller` consumes, and the size of its pool.

    It consumes none while it reconnects to the broker or shuts down.
    """
    consumer = controller.consumer
    tasks = consumer.task_consumer
    # These two hold an exit status, which may be 0.
    stopping = state.should_stop is not None or state.should_terminate is not None
    if stopping or consumer.blueprint.state != RUN or consumer.connection is None or tasks is None:
        return replace(worker, queues=())
    queues = tuple(queue.name for queue in QUEUES if tasks.consuming_from(queue.name))
    return replace(worker, queues=queues, slots=controller.pool.num_processes)


class Sweeper(threading.Thread):
    """Looks for a cause to sweep at every heartbeat, and whenever it is woken."""

    def __init__(self, settings: Settings, name: str, describe: Callable[[], Worker]) -> None:
        super().__init__(name="sweeper", daemon=True)
        self._settings, self._worker_name, self._describe, self._over = settings, name, describe, False
        # Pool processes inherit it. Unlike a shared Event, it has no lock that a killed one could keep.
        self._alarm = os.eventfd(0)
        self._workers: list[Worker] = []
        self._next_beat = self._last_sweep = time.monotonic()

    def wake(self) -> None:
        """Have the thread look now. A process that was forked from the worker may call this too."""
        os.eventfd_write(self._alarm, 1)

    def run(self) -> None:
        database, dispatcher = Database(self._settings.database_url), Dispatcher(self._settings.broker)
        trouble = ""
        while self._wait():
            with suppress(OSError):
                (self._settings.scratch_dir / ALIVE_FILE).touch()
            try:
                self._look(database, dispatcher)
            except Exception as error:
                # Whatever went wrong, the fleet stalls if this thread ends.
                if str(error) != trouble:
                    log.warning("%s; trying again", error, exc_info=not isinstance(error, WarpmillError))
                trouble, self._next_beat = str(error), time.monotonic() + _PAUSE_IN_TROUBLE
                continue
            if trouble:
                log.info("the database and the broker answer again")
            trouble = ""
        with suppress(WarpmillError):
            sign_off(database, self._worker_name)
        database.close()

    def _wait(self) -> bool:
        """Sleep until a heartbeat is due or the thread is woken. Return False if it is to end."""
        if wait([self._alarm], max(0.0, self._next_beat - time.monotonic())):
            os.eventfd_read(self._alarm)
        return not self._over

    def _look(self, database: Database, dispatcher: Dispatcher) -> None:
        """Send the heartbeat if it is due, and sweep if there is cause."""
        try:
            lengths = dispatcher.queue_lengths()
        except BrokerError:
            # Celery can take long to notice a broker that has fallen silent.
            heartbeat(database, replace(self._describe(), queues=()))
            raise
        own, is_beat_due = self._describe(), time.monotonic() >= self._next_beat
        if is_beat_due:
            self._workers = heartbeat(database, own)
            self._next_beat = time.monotonic() + self._pause()
        low = low_queues(self._workers, lengths)
        # Between heartbeats, the database is asked only for the sake of this worker's own queues.
        if (is_beat_due or any(map(own.serves, low))) and may_need_sweep(database, low):
            self._last_sweep = time.monotonic()
            dispatcher.sweep(database)

    def _pause(self) -> float:
        """Choose a longer pause the more workers share the looking, and the longer there has been nothing to do."""
        quiet = time.monotonic() - self._last_sweep
        return min(max(_PAUSE_FOR_EACH_WORKER * len(self._workers), quiet / 4), _LONGEST_PAUSE)

    def stop(self) -> None:
        self._over = True
        self.wake()
        if self.is_alive():
            self.join(timeout=10.0)
        remove_abandoned(self._settings.scratch_dir)
