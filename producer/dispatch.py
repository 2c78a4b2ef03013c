"""Publishing the ledger's chunks to Redis.

A message only says that a chunk may be waiting. Any sweep sends it again if it is lost, and a doubled one fails its
claim, so nothing here has to be reliable.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from celery import Celery
from kombu.exceptions import KombuError
from redis.backoff import NoBackoff
from redis.exceptions import AskError, ClusterCrossSlotError, ClusterDownError, ResponseError
from redis.retry import Retry

from warpmill.errors import WarpmillError
from warpmill.models.database import Database
from warpmill.producer import scheduler
from warpmill.producer.broker import KEY_PREFIX, Broker
from warpmill.records.targets import QUEUES, Queue
from warpmill.records.versions import installed_versions

TASK = "warpmill.chunk"
_NO_CLUSTER = "this is a Redis Cluster, which warpmill cannot use; give it a Redis with `cluster-enabled no`"


class BrokerError(WarpmillError):
    """Redis could not be reached, or refused."""


def _is_from_cluster(error: Exception) -> bool:
    """Whether only a cluster gives this error. Asking with INFO would need a right that a restricted user lacks."""
    refused_database = isinstance(error, ResponseError) and "cluster mode" in str(error)
    return refused_database or isinstance(error, AskError | ClusterCrossSlotError | ClusterDownError)


def celery_app(broker_url: str) -> Any:
    app, broker = Celery("warpmill", set_as_current=False), Broker(broker_url)
    app.conf.update(
        # Named for reading and writing too, because `broker_url` yields to a CELERY_BROKER_URL in the environment.
        broker_url=broker.plain_url,
        broker_read_url=broker.plain_url,
        broker_write_url=broker.plain_url,
        broker_use_ssl=broker.tls or False,
        broker_transport_options=broker.transport_options,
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
    return app


class Dispatcher:
    def __init__(self, broker_url: str) -> None:
        broker = Broker(broker_url)
        self.label, self._app = broker.label, celery_app(broker_url)
        self._redis = redis.Redis(**broker.redis_arguments, retry=Retry(NoBackoff(), 1))

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, KombuError, OSError, UnicodeError) as error:
            cause = _NO_CLUSTER if _is_from_cluster(error) else error
            raise BrokerError(f"broker {self.label}: {cause}") from None

    def queue_lengths(self) -> dict[Queue, int]:
        """Count each queue's messages, in one transaction. A Redis Cluster always refuses that, and is found out."""
        with self._talking():
            pipeline = self._redis.pipeline()
            for queue in QUEUES:
                pipeline.llen(KEY_PREFIX + queue.name)
            return dict(zip(QUEUES, pipeline.execute(), strict=True))

    def require_access(self) -> None:
        """Raise an error unless we may use the queues and the channels. Celery would only reconnect for ever."""
        self.queue_lengths()
        database = self._redis.connection_pool.connection_kwargs["db"]
        with self._talking(), self._redis.pubsub() as listener:
            listener.psubscribe(*(f"{KEY_PREFIX}/{database}.{name}" for name in ("celery.pidbox", "celeryev/*")))
            try:
                listener.get_message(timeout=5)
            except redis.exceptions.NoPermissionError:
                raise BrokerError(
                    f"broker {self.label}: the user may not use Celery's channels; add &* to its ACL"
                ) from None

    def sweep(self, database: Database, wait: bool = False) -> None:
        """Recover expired leases and lost messages, and top the queues up. With `wait`, do so after any other sweep."""
        if tickets := scheduler.plan(database, installed_versions(), self.queue_lengths, wait):
            with self._talking(), self._app.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
                for chunk, job, queue, seeds in tickets:
                    # In order of interest, since Flower shows only the start.
                    message = {
                        "seeds": f"{seeds[0]}-{seeds[-1]}",
                        "target": str(queue.target),
                        "job": job,
                        "chunk": chunk,
                    }
                    self._app.send_task(TASK, kwargs=message, queue=queue.name, connection=connection)
