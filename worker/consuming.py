"""Reading from Celery what a worker takes on at this moment, which an operator can change from Flower."""

from dataclasses import replace
from typing import Any

from celery.bootsteps import RUN
from celery.worker import state

from warpmill.models.workers import Worker
from warpmill.records.targets import QUEUES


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
