"""What makes a worker sweep. test_faults.py shows that it recovers."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psycopg

from tests.support.commands import wait_until
from tests.support.ledgers import execute, job_spec
from warpmill.models import jobs
from warpmill.models.database import SWEEP_LOCK
from warpmill.models.workers import Worker
from warpmill.producer.dispatch import Dispatcher
from warpmill.producer.submit import queue_job
from warpmill.records.states import CheckLevel
from warpmill.records.versions import installed_versions
from warpmill.system.settings import Settings
from warpmill.worker import sweeper

SPEC = replace(job_spec(20, targets=("cpu",), size="small"), level=CheckLevel.NONE)
WITH_ONE_HEARTBEAT = """
from warpmill.cli.main import main
from warpmill.worker import sweeper
sweeper._PAUSE_FOR_EACH_WORKER = sweeper._LONGEST_PAUSE = 3600
main()
"""


def test_an_idle_worker_does_not_sweep_until_there_is_a_job(fleet, monkeypatch):
    database, beats, sweeps = fleet.database, [], []
    own = Worker(name="w", target="cpu", slots=1, device=None, versions=installed_versions(), queues=("cpu",))
    monkeypatch.setattr(sweeper, "_LONGEST_PAUSE", 0.02)
    monkeypatch.setattr(Dispatcher, "sweep", lambda *_: sweeps.append(True))
    settings = Settings(database_url=fleet.url, broker_url=fleet.redis.url, scratch_dir=fleet.scratch)
    thread = sweeper.Sweeper(settings, own.name, lambda: beats.append(True) or own)
    thread.start()
    try:
        wait_until(lambda: len(beats) > 3)
        assert not sweeps
        jobs.open_job(database, SPEC, None)
        wait_until(lambda: sweeps)
    finally:
        thread.stop()


def test_finished_chunks_keep_the_queue_fed_between_heartbeats(fleet):
    job = jobs.open_job(fleet.database, SPEC, None)
    # So that there are more chunks than a queue holds.
    execute(fleet.database, "UPDATE jobs SET chunk_size = 1")
    command = [sys.executable, "-P", "-c", WITH_ONE_HEARTBEAT, "worker", "--queue", "cpu", "--concurrency", "1"]
    fleet.started.append(subprocess.Popen(command, env=fleet.env))
    assert fleet.finish(job.id).done == 20


def test_a_job_that_is_submitted_during_a_sweep_is_published_after_it(fleet):
    with ThreadPoolExecutor() as threads, psycopg.connect(fleet.url) as rival:
        rival.execute("SELECT pg_advisory_xact_lock(%s)", [SWEEP_LOCK])
        submitted = threads.submit(queue_job, Dispatcher(fleet.redis.url), fleet.database, SPEC)
        waiting = "SELECT 1 FROM pg_locks JOIN pg_database ON oid = database AND datname = current_database()"
        wait_until(lambda: submitted.done() or rival.execute(f"{waiting} WHERE NOT granted").fetchone())
    assert (submitted.result().id, fleet.redis.client().llen("warpmill:cpu")) == (1, 2)
