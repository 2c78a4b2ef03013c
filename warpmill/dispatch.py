"""From the ledger to Redis.

A message only says that a chunk may be waiting. Any sweep sends it again if it is lost, and a doubled one fails its
claim, so nothing here has to be reliable.
"""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from celery import Celery
from kombu.exceptions import KombuError
from redis.backoff import NoBackoff
from redis.retry import Retry

from warpmill.errors import UsageError, WarpmillError
from warpmill.models import queueing
from warpmill.models.database import Database
from warpmill.models.versions import installed_versions
from warpmill.settings import masked
from warpmill.targets import QUEUES, Queue

TASK = "warpmill.chunk"
_SOCKET_TIMEOUT = 5.0


class BrokerError(WarpmillError):
    """Redis could not be reached, or refused."""


def celery_app(broker_url: str) -> Any:
    app = Celery("warpmill", set_as_current=False)
    timeouts = {"socket_timeout": _SOCKET_TIMEOUT, "socket_connect_timeout": _SOCKET_TIMEOUT, "socket_keepalive": True}
    app.conf.update(
        # Named for reading and writing too, because `broker_url` yields to a CELERY_BROKER_URL in the environment.
        broker_url=broker_url,
        broker_read_url=broker_url,
        broker_write_url=broker_url,
        broker_transport_options=timeouts,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_publish_retry=False,
        # The ledger recovers lost work, so a message is acknowledged as it is taken, and only taken by a free process.
        task_acks_late=False,
        worker_prefetch_multiplier=1,
        worker_disable_prefetch=True,
        worker_send_task_events=True,
        worker_proc_alive_timeout=60.0,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
    )
    if broker_url.startswith("rediss:") and "ssl_cert_reqs" not in broker_url:
        # Left to itself, Celery would accept any certificate.
        app.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
    return app


class Dispatcher:
    def __init__(self, broker_url: str) -> None:
        self._url, self._app = broker_url, celery_app(broker_url)
        try:
            self._redis = redis.Redis.from_url(
                broker_url,
                socket_timeout=_SOCKET_TIMEOUT,
                socket_connect_timeout=_SOCKET_TIMEOUT,
                retry=Retry(NoBackoff(), 1),
            )
        except ValueError:
            raise UsageError(f"bad broker URL {masked(broker_url)}") from None

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, KombuError, OSError) as error:
            raise BrokerError(f"broker {masked(self._url)}: {masked(str(error))}") from None

    def queue_lengths(self) -> dict[Queue, int]:
        with self._talking():
            pipeline = self._redis.pipeline()
            for queue in QUEUES:
                pipeline.llen(queue.name)
            return dict(zip(QUEUES, pipeline.execute(), strict=True))

    def sweep(self, database: Database) -> int:
        """Recover expired leases and lost messages, and top the queues up. Returns how many messages were sent."""
        tickets = queueing.plan(database, installed_versions(), self.queue_lengths)
        if tickets:
            with self._talking(), self._app.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
                for ticket in tickets:
                    seeds = f"{ticket.seeds[0]}-{ticket.seeds[-1]}"
                    # In order of interest, since Flower shows only the start.
                    message = {
                        "seeds": seeds,
                        "target": ticket.queue.target.name,
                        "job": ticket.job,
                        "chunk": ticket.chunk,
                    }
                    self._app.send_task(TASK, kwargs=message, queue=ticket.queue.name, connection=connection)
        return len(tickets)
