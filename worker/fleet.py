"""The Celery worker."""

import logging
import os
import socket
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import billiard.pool
from celery import signals
from celery.exceptions import SecurityWarning
from celery.utils.log import current_process_index

from warpmill.compiler.cards import CardError
from warpmill.compiler.devices import prove_card
from warpmill.compiler.protocol import Gpu
from warpmill.compiler.sandbox.entry import require_sandbox, why_no_sandbox
from warpmill.models.schema import open_database
from warpmill.models.workers import Worker
from warpmill.producer.dispatch import TASK, Dispatcher, celery_app
from warpmill.records.targets import QUEUES, Target
from warpmill.records.versions import installed_versions
from warpmill.system.settings import Settings
from warpmill.worker.cards import CardKeeper, Cards
from warpmill.worker.sweeper import Sweeper, as_it_is_now
from warpmill.worker.task import ChunkTask, TaskFailedError

log = logging.getLogger(__name__)

# Between Celery's own heartbeats, which only Flower reads.
_FLOWER_SECONDS = 5.0


def _why_no_sandbox(settings: Settings, gpu: int | None, scores: bool) -> str | None:
    """Say why this worker has no sandbox. A card that works may still be out of the sandbox's reach."""
    if (reason := why_no_sandbox()) or gpu is None:
        return reason
    try:
        prove_card(settings, gpu, sandboxed=True)
    except CardError as error:
        if scores:
            raise CardError(f"a worker scores only in the sandbox, and there {error}") from None
        return f"in the sandbox, {error}"
    return None


def _consume(consumer: Any, queue: str, wanted: bool) -> None:
    """In Celery's own thread: start or stop consuming a queue."""
    try:
        (consumer.add_task_queue if wanted else consumer.cancel_task_queue)(queue)
    except Exception as error:
        # Celery notes the choice before it uses the broker, and keeps to it when it reconnects.
        log.warning("the change to queue %s waits for the broker: %s", queue, error)


def run_worker(
    settings: Settings, target: Target, slots: int, gpus: Mapping[int, Gpu], lease: float, scores: bool
) -> int:
    """Work until SIGTERM or Ctrl-C, finish the chunks in hand, and return the exit status."""
    if scores:
        require_sandbox("A worker scores only in the sandbox")
    # Fail now on a wrong address. Once started, a worker waits out any outage.
    Dispatcher(settings.broker).require_access()
    open_database(settings.database_url).close()

    cards = Cards(settings, list(gpus))
    for error in cards.prove_all():
        log.error("%s. It is set aside until a sound kernel passes on it", error)
    if reason := _why_no_sandbox(settings, cards.card_for(0), scores):
        log.warning("%s. This worker takes only kernels that warpmill generated", reason)
    queue = target.queue
    name = f"{queue}-{os.getpid()}@{socket.gethostname()}"
    device = ", ".join(gpu.name for gpu in gpus.values()) or None
    versions = installed_versions()
    own = Worker(
        name=name,
        target=target.name,
        slots=slots,
        device=device,
        versions=versions,
        scores=scores,
        sandbox=reason is None,
        queues=(),
    )
    queues = [each.name for each in QUEUES if own.is_for(each)]
    app = celery_app(settings.broker)

    def describe() -> Worker:
        return replace(as_it_is_now(own, worker), cards_set_aside=tuple(cards.set_aside))

    def take_work(wanted: bool) -> None:
        for each in queues:
            worker.consumer.call_soon(_consume, worker.consumer, each, wanted)

    sweeper, keeper = Sweeper(settings, name, describe), CardKeeper(cards, take_work)
    task = ChunkTask(settings, target, gpus, cards, lease, own, on_finished=sweeper.wake)

    def chunk(*args: Any, **kwargs: Any) -> dict[str, Any]:
        return task.run(args, kwargs)

    def ready(**_: Any) -> None:
        log.info(
            "worker %s is ready: %d processes on queue %s, GPU: %s", name, slots, " and ".join(queues), device or "none"
        )
        sweeper.start()
        if gpus:
            keeper.start()

    app.task(name=TASK, typing=False, throws=(TaskFailedError,))(chunk)
    # With a receiver here, Celery leaves the logging set-up alone.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_process_init.connect(lambda **_: task.start(current_process_index(base=0) or 0), weak=False)
    signals.worker_process_shutdown.connect(lambda **_: task.stop(), weak=False)
    signals.worker_ready.connect(ready, weak=False)
    # At shutdown a pool process can wait 30 seconds for word that its last result was read. The ledger has it already.
    billiard.pool.GUARANTEE_MESSAGE_CONSUMPTION_RETRY_LIMIT = 10
    # Celery's warning about root concerns pickle, and only JSON is accepted here.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    options = {"without_gossip": True, "without_mingle": True, "quiet": True, "pool": "prefork"}
    worker = app.Worker(hostname=name, queues=queues, concurrency=slots, heartbeat_interval=_FLOWER_SECONDS, **options)
    # Celery exits on any error that it does not know, such as a message that is not JSON. Reconnect instead.
    worker.consumer.channel_errors += (Exception,)
    try:
        worker.start()
    finally:
        keeper.stop()
        sweeper.stop()
    return int(worker.exitcode or 0)
