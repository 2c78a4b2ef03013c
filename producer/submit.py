"""Queueing a job, queueing it again, and waiting for it."""

import time
from collections.abc import Callable
from contextlib import suppress

from warpmill.dispatch import BrokerError, Dispatcher
from warpmill.models import jobs
from warpmill.models.database import Database, DatabaseError
from warpmill.models.job_records import Job, JobSpec
from warpmill.models.schema import open_database
from warpmill.models.status import FleetStatus, JobStatus, fleet_status
from warpmill.settings import Settings


def submit(settings: Settings, spec: JobSpec) -> tuple[Database, Job]:
    """The job exists once its one transaction commits. From then on any worker's sweep can publish it."""
    dispatcher = Dispatcher(settings.broker)
    dispatcher.queue_lengths()
    database = open_database(settings.database_url)
    job = jobs.open_job(database, spec, processes=None)
    with suppress(BrokerError, DatabaseError):
        dispatcher.sweep(database)
    return database, job


def wait_for(database: Database, job_id: int, on_status: Callable[[FleetStatus], None]) -> JobStatus:
    """Until the job is done or cancelled, through any outage of the database."""
    while True:
        with suppress(DatabaseError):
            status = fleet_status(database, job_id)
            on_status(status)
            if status.jobs[0].state.is_over:
                return status.jobs[0]
        time.sleep(0.5)
