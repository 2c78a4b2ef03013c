"""The thread in every worker that sends its heartbeat and keeps the queues fed, so that no extra service is needed."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from celery.bootsteps import RUN
from celery.worker import state

from warpmill.errors import WarpmillError
from warpmill.models.database import Database
from warpmill.models.workers import Worker, heartbeat, sign_off
from warpmill.producer.dispatch import BrokerError, Dispatcher
from warpmill.records.targets import QUEUES
from warpmill.system.scratch import remove_abandoned
from warpmill.system.settings import Settings

log = logging.getLogger(__name__)

# Touched at every turn, whether or not the servers answer. Health checks look at its age.
ALIVE_FILE = "warpmill-worker-alive"
# However many workers there are, they share about this many sweeps a second, within the two bounds below.
_SWEEPS_A_SECOND = 2.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 6.0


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
    def __init__(self, settings: Settings, name: str, describe: Callable[[], Worker]) -> None:
        super().__init__(name="sweeper", daemon=True)
        self._settings, self._worker_name, self._describe, self._over = settings, name, describe, threading.Event()

    def run(self) -> None:
        database, dispatcher = Database(self._settings.database_url), Dispatcher(self._settings.broker)
        pause, trouble = 0.0, ""
        while not self._over.wait(pause):
            pause = 1.0
            with suppress(OSError):
                (self._settings.scratch_dir / ALIVE_FILE).touch()
            try:
                alive = self._beat(database, dispatcher)
                dispatcher.sweep(database)
            except Exception as error:
                # Whatever went wrong, the fleet stalls if this thread ends.
                if str(error) != trouble:
                    log.warning("%s; trying again", error, exc_info=not isinstance(error, WarpmillError))
                trouble = str(error)
                continue
            if trouble:
                log.info("the database and the broker answer again")
            pause, trouble = min(max(alive / _SWEEPS_A_SECOND, _SHORTEST_PAUSE), _LONGEST_PAUSE), ""
        with suppress(WarpmillError):
            sign_off(database, self._worker_name)
        database.close()

    def _beat(self, database: Database, dispatcher: Dispatcher) -> int:
        """Record what the worker consumes now, and return how many workers are alive."""
        try:
            # Celery can take long to notice a broker that has fallen silent.
            dispatcher.queue_lengths()
        except BrokerError:
            heartbeat(database, replace(self._describe(), queues=()))
            raise
        return heartbeat(database, self._describe())

    def stop(self) -> None:
        self._over.set()
        if self.is_alive():
            self.join(timeout=10.0)
        remove_abandoned(self._settings.scratch_dir)
