"""Submitting a job to the fleet, and waiting for it."""

import time
from collections.abc import Callable
from contextlib import suppress

from warpmill.models import jobs
from warpmill.models.database import Database, DatabaseError
from warpmill.models.jobs import Job, JobSpec
from warpmill.models.schema import open_database
from warpmill.models.status import FleetStatus, JobStatus, fleet_status
from warpmill.producer.dispatch import BrokerError, Dispatcher
from warpmill.system.settings import Settings

# Seconds between looks at a job. They grow, so that a short job ends promptly and a long one costs little to follow.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 2.0


def connect(settings: Settings) -> tuple[Dispatcher, Database]:
    dispatcher = Dispatcher(settings.broker)
    dispatcher.queue_lengths()
    return dispatcher, open_database(settings.database_url)


def queue_job(dispatcher: Dispatcher, database: Database, spec: JobSpec, priority: int | None = None) -> Job:
    """Open a fleet job and try to publish its first chunks. If that fails, any worker's sweep will publish them."""
    job = jobs.open_job(database, spec, processes=None, priority=priority)
    with suppress(BrokerError, DatabaseError):
        # A sweep that is under way may have missed the job.
        dispatcher.sweep(database, wait=True)
    return job


def wait_for(database: Database, job_id: int, on_status: Callable[[FleetStatus], None]) -> JobStatus:
    """Wait until the job is done or cancelled, through any outage of the database."""
    pause = _FIRST_PAUSE
    while True:
        with suppress(DatabaseError):
            status = fleet_status(database, job_id)
            on_status(status)
            if status.jobs[0].state.is_over:
                return status.jobs[0]
        time.sleep(pause)
        pause = min(1.05 * pause, _LONGEST_PAUSE)
