"""Serving Prometheus figures, which are read from the ledger at each scrape."""

import logging
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from warpmill.errors import WarpmillError
from warpmill.models.database import Database, DatabaseError
from warpmill.models.status import queue_status, totals
from warpmill.producer.summary import workers_on
from warpmill.records.states import Outcome, Step
from warpmill.records.targets import QUEUES, TARGETS

log = logging.getLogger(__name__)


class LedgerCollector(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[Metric]:
        try:
            figures = self._figures()
        except DatabaseError as error:
            log.warning("%s", error)
            figures = []
        yield GaugeMetricFamily("warpmill_database_up", "Whether the ledger could be read", value=bool(figures))
        yield from figures

    def _figures(self) -> list[Metric]:
        status, counters = queue_status(self._database), totals(self._database)
        backlog = GaugeMetricFamily("warpmill_backlog_kernels", "Kernels that wait or run", labels=["queue"])
        workers = GaugeMetricFamily("warpmill_workers", "Workers that consume the queue", labels=["queue"])
        # A gauge, because `retry` takes failures back.
        rows = GaugeMetricFamily("warpmill_rows", "Kernels that jobs have finished", labels=["target", "outcome"])
        seconds = CounterMetricFamily("warpmill_stage_seconds", "Workers' time", labels=["target", "stage"])
        expired = CounterMetricFamily("warpmill_expired_leases", "Chunks taken back from workers", labels=["queue"])
        for each in QUEUES:
            workers.add_metric([each.name], len(workers_on(status, each)))
        for target, queue in ((target.name, target.queue) for target in TARGETS):
            backlog.add_metric([queue], status.backlog[target])
            expired.add_metric([queue], counters[target]["expired_leases"])
            for outcome in Outcome:
                rows.add_metric([target, outcome], counters[target][outcome])
            for step in Step:
                seconds.add_metric([target, step], counters[target][f"{step}_seconds"])
        aside = sum(len(worker.cards_set_aside) for worker in status.workers)
        cards = GaugeMetricFamily("warpmill_cards_set_aside", "GPUs that live workers have set aside", value=aside)
        return [backlog, workers, rows, seconds, expired, cards]


def serve_metrics(database: Database, address: str, port: int) -> None:
    registry = CollectorRegistry()
    registry.register(LedgerCollector(database))
    try:
        _, thread = start_http_server(port, address, registry)
    except OSError as error:
        raise WarpmillError(f"cannot listen on {address}:{port}: {error.strerror}") from None
    log.info("serving metrics at http://%s:%d/metrics", address, port)
    thread.join()
