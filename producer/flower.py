"""Serving Flower for warpmill's queues. Left to itself it would listen on every interface, with no login."""

import logging
from typing import Any

from flower.app import Flower
from flower.options import default_options
from flower.urls import settings as flower_settings
from flower.views import BaseHandler

from warpmill.errors import UsageError, WarpmillError
from warpmill.producer.dispatch import Dispatcher, celery_app
from warpmill.records.targets import TARGETS
from warpmill.system.settings import Settings, is_loopback

log = logging.getLogger(__name__)

# Flower keeps about 4 KB for each.
_TASKS_KEPT = 10_000
_FORGET_WORKERS_SECONDS = 600


def _with_reason_as_result(task: Any) -> Any:
    """Show why a task failed or was retried in the list's Result column, since there is no room for another."""
    task.result = task.result or task.exception
    return task


def serve_flower(settings: Settings, address: str, port: int) -> None:
    login = settings.flower_auth
    if login is not None and not all(login.partition(":")):
        raise UsageError("WARPMILL_FLOWER_AUTH must have the form USER:PASSWORD")
    if login is None and not is_loopback(address):
        raise UsageError(f"Flower can stop workers, so to listen on {address} set WARPMILL_FLOWER_AUTH=USER:PASSWORD")
    Dispatcher(settings.broker).require_access()
    options = default_options
    options.address, options.port, options.basic_auth = address, port, [login] if login else []
    options.max_tasks, options.purge_offline_workers = _TASKS_KEPT, _FORGET_WORKERS_SECONDS
    options.tasks_columns = "name,state,kwargs,result,received,runtime,worker"
    options.format_task = _with_reason_as_result
    flower = Flower(capp=celery_app(settings.broker), options=options, **flower_settings)
    # Flower would hide a queue that no worker consumes, which is just when its length matters.
    BaseHandler.get_active_queue_names = lambda _: [target.queue for target in TARGETS]
    try:
        flower.start_http_server()
    except OSError as error:
        raise WarpmillError(f"cannot listen on {address}:{port}: {error.strerror}") from None
    log.info("serving Flower at http://%s:%d", address, port)
    flower.start()
