"""Commands that run the fleet's long-lived processes."""

import os
import signal
import sys
from typing import Annotated, Literal

import typer
from typer import Option

from warpmill.cli import options as o
from warpmill.errors import UsageError
from warpmill.records.targets import TARGETS
from warpmill.system.usage import cores

Address = Annotated[str, Option(help="Where to listen.")]
Port = Annotated[int, Option(min=1, max=65535, help="The port.")]
LogJson = Annotated[bool, Option("--log-json", help="Log one JSON object a line.")]


def worker(
    queue: Annotated[Literal["cpu", "gpu"], Option(help="`cpu` makes C++ rows and `gpu` makes CUDA rows.")],
    concurrency: o.Jobs = None,
    device: o.Device = None,
    no_device: o.NoDevice = False,
    lease: Annotated[
        float,
        Option(
            metavar="SECONDS",
            min=1,
            max=86400,
            callback=o.a_number,
            help="How long a chunk waits for a worker that fell silent.",
        ),
    ] = 60.0,
    score: Annotated[bool, Option("--score", help="Score models' answers too, in the sandbox.")] = False,
    optimize: o.Optimize = False,
    log_json: LogJson = False,
    db: o.Db = None,
    broker: o.Broker = None,
) -> None:
    """Run a Celery worker. On SIGTERM it finishes its chunks and exits."""
    target = next(target for target in TARGETS if target.queue == queue)
    if not target.for_gpu and device is not None:
        raise UsageError("--device is for --queue gpu")
    settings = o.settings_from(db, broker, optimize=optimize, log_json=log_json)
    from warpmill.checking.warp_trial import require_working_warp

    require_working_warp(settings)
    gpus = o.gpus_from(settings, device, no_device or not target.for_gpu, required=True)
    from warpmill.system.logs import start_logging
    from warpmill.worker.fleet import run_worker

    start_logging(settings.log_json)
    slots = concurrency or max(cores(), len(gpus))
    raise typer.Exit(run_worker(settings, target, slots, gpus, lease, score))


def _end_at_once_on_sigterm() -> None:
    """For a server that has nothing to finish, and threads that may be waiting for a frozen Redis."""
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))


def flower(
    address: Address = "127.0.0.1",
    port: Port = 5555,
    log_json: LogJson = False,
    db: Annotated[str | None, Option(hidden=True)] = None,
    broker: o.Broker = None,
) -> None:
    """Serve Flower, to watch workers, queues and tasks.

    To listen beyond loopback it needs a login: WARPMILL_FLOWER_AUTH=USER:PASSWORD.
    """
    _end_at_once_on_sigterm()
    from warpmill.producer.flower import serve_flower
    from warpmill.system.logs import start_logging

    settings = o.settings_from(db, broker, log_json=log_json)
    start_logging(settings.log_json)
    serve_flower(settings, address, port)


def metrics(
    address: Address = "127.0.0.1",
    port: Port = 9464,
    log_json: LogJson = False,
    db: o.Db = None,
    broker: o.UnusedBroker = None,
) -> None:
    """Serve Prometheus figures: backlog, rows, time by stage, expired leases."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    from warpmill.producer.metrics import serve_metrics
    from warpmill.system.logs import start_logging

    start_logging(o.settings_from(db, log_json=log_json).log_json)
    serve_metrics(o.existing_database(db), address, port)
