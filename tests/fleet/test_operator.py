"""What an operator sees of a worker in Flower, `status` and the metrics."""

import base64
import json
import os
import re
import signal
import urllib.request
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

import pytest

from deploy.local.servers import free_port
from tests.support.commands import wait_until
from tests.support.kernels import generated
from tests.support.ledgers import execute, job_spec
from warpmill.models import jobs
from warpmill.models.schema import open_database
from warpmill.models.status import fleet_status
from warpmill.models.workers import Worker, heartbeat
from warpmill.producer import scheduler
from warpmill.producer.dispatch import TASK, celery_app
from warpmill.producer.summary import document
from warpmill.records.states import CheckLevel
from warpmill.records.targets import QUEUES
from warpmill.records.versions import installed_versions

LOGIN = "ops:word"
# While a file of that name holds a kernel's source, compiling the kernel fails or waits.
TRAPS = """
import os, pathlib, sys, time
def holds(name, source):
    return pathlib.Path(os.environ["TRAPS"], name).read_bytes() == source
def trap(event, args):
    if event == "compile" and "warpmill_kernel_" in str(args[1]):
        if holds("fails", args[0]):
            raise ValueError("trapped")
        while holds("waits", args[0]):
            pathlib.Path(os.environ["TRAPS"], f"waiting.{os.getpid()}").touch()
            time.sleep(0.05)
sys.addaudithook(trap)
"""


class Watched:
    def __init__(self, fleet):
        self.fleet, self.metrics_port, self._seed = fleet, free_port(), 0
        for name, text in (("sitecustomize.py", TRAPS), ("fails", ""), ("waits", "")):
            (fleet.folder / name).write_text(text)
        self.address = fleet.flower(WARPMILL_FLOWER_AUTH=LOGIN)
        urls = ("--db", fleet.url, f"--broker={fleet.redis.url}")
        self.worker = fleet.worker("cpu", *urls, lease=60, PYTHONPATH=fleet.folder, TRAPS=fleet.folder)
        metrics = fleet.start("metrics", "--port", self.metrics_port)
        wait_until(lambda: "serving" in fleet.log(metrics) and self.status()["workers"])
        self.name = self.status()["workers"][0]["name"]

    def flower(self, path, **form):
        headers = {"Authorization": f"Basic {base64.b64encode(LOGIN.encode()).decode()}"}
        request = urllib.request.Request(f"{self.address}/{path}", urlencode(form).encode() or None, headers)
        return urllib.request.urlopen(request).read().decode()

    def control(self, action, **form):
        self.flower(f"api/worker/{action}/{self.name}", **form)

    def ended(self, **wanted):
        """Wait for a task with these arguments to end, and return its row in Flower's list."""
        listing = {"draw": 1, "start": 0, "length": 500, "order[0][column]": 0, "columns[0][data]": "received"}

        def rows():
            tasks = json.loads(self.flower(f"tasks/datatable?{urlencode(listing)}"))["data"]
            return [task for task in tasks if task["result"] and repr(wanted)[1:-1] in task["kwargs"]]

        return wait_until(rows, 60)[0]

    def status(self):
        return document(fleet_status(self.fleet.database), one_job=False)

    def workers_metric(self):
        text = urllib.request.urlopen(f"http://127.0.0.1:{self.metrics_port}/metrics").read().decode()
        return float(re.search(r'warpmill_workers{queue="cpu"} (.*)', text)[1])

    def open_job(self, count):
        spec = job_spec(count, self._seed, targets=("cpu",), size="small")
        self._seed += count
        return jobs.open_job(self.fleet.database, replace(spec, level=CheckLevel.NONE), None).id

    @contextmanager
    def trapping(self, name):
        """Trap the first kernel of the next job."""
        (self.fleet.folder / name).write_text(generated(1, first=self._seed, size="small")[0].source)
        try:
            yield
        finally:
            (self.fleet.folder / name).write_text("")


@contextmanager
def in_mid_chunk(watched):
    """Yield a new job and the id of its compiler process, once that waits in the trap.

    A chunk is running before its compiler process has a request, and one that is killed while idle is just replaced.
    """
    for mark in watched.fleet.folder.glob("waiting.*"):
        mark.unlink()
    with watched.trapping("waits"):
        job = watched.open_job(1)
        (mark,) = wait_until(lambda: list(watched.fleet.folder.glob("waiting.*")))
        yield job, int(mark.suffix[1:])


def flower_shows_how_each_task_ended(watched):
    fleet = watched.fleet
    stored = watched.ended(job=watched.open_job(2))
    with watched.trapping("fails"):
        failed = watched.ended(job=watched.open_job(2))
    with in_mid_chunk(watched) as (overtaken, _):
        execute(fleet.database, "UPDATE chunks SET state = 'pending' WHERE state = 'running'")
    lease_lost = watched.ended(job=overtaken)
    fleet.finish(overtaken)
    with in_mid_chunk(watched) as (interrupted, compiler):
        os.kill(compiler, signal.SIGKILL)
        handed_back = watched.ended(job=interrupted)
    fleet.finish(interrupted)
    with celery_app(fleet.redis.url) as app:
        app.send_task(TASK, kwargs={"chunk": 1, "job": -1, "target": "cpu", "seeds": "0-1"}, queue="cpu")
        app.send_task(TASK, kwargs={"job": -2}, queue="cpu")
    for task, state, start in [
        (stored, "SUCCESS", "{'passed': 0, 'unchecked': 2"),
        (failed, "FAILURE", "1 of 2 kernels failed"),
        (lease_lost, "RETRY", "lease lost"),
        (handed_back, "RETRY", "handed back: "),
        (watched.ended(job=-1), "RETRY", "not claimed"),
        (watched.ended(job=-2), "FAILURE", "malformed message"),
    ]:
        assert (task["state"], task["result"][: len(start)], task["retries"]) == (state, start, 0)
    (counters,) = json.loads(watched.flower("workers?json=1"))["data"]
    assert [counters[f"task-{event}"] for event in ("received", "succeeded", "failed", "retried")] == [8, 3, 2, 3]
    assert "Traceback" not in fleet.log(watched.worker)


def no_password_can_be_read(watched):
    fleet = watched.fleet
    lines = [Path(f"/proc/{pid}/cmdline").read_text() for pid in fleet.family(watched.worker.pid)]
    given = "".join(f"{word}\0" for word in watched.worker.args)
    pages = watched.flower(f"worker/{watched.name}") + watched.flower("api/tasks")
    for password in (fleet.postgres.password, fleet.redis.password):
        given = given.replace(password, "*" * len(password))
        assert password not in "".join(lines) + pages + fleet.log(watched.worker)
    assert lines[:2] == [given, given]


def a_cancelled_consumer_does_not_count_until_it_is_added_again(watched):
    fleet = watched.fleet
    watched.control("queue/cancel-consumer", queue="cpu")
    wait_until(lambda: watched.status()["workers"][0]["consuming"] == [], 30)
    assert watched.status()["queues"]["cpu"]["workers"] == watched.workers_metric() == 0
    warning = f"warning: worker {watched.name} is there but has stopped consuming cpu; "
    waiting = fleet.start("submit", "--count", 1, "--target", "cpu", "--size", "small", "--check", "none", "--wait")
    assert warning in fleet.command("status").stdout
    wait_until(lambda: "queue cpu has work and no worker" in fleet.log(waiting))
    assert warning in fleet.log(waiting)
    watched.control("queue/add-consumer", queue="cpu")
    assert waiting.wait(60) == 0
    wait_until(lambda: watched.workers_metric() == 1, 30)
    assert watched.status()["warnings"] == []


def a_queue_that_the_worker_cannot_work_on_is_not_served(watched):
    watched.control("queue/add-consumer", queue="gpu")
    (warning,) = wait_until(lambda: watched.status()["warnings"], 30)
    assert ("consumes gpu" in warning, watched.status()["queues"]["gpu"]["workers"]) == (True, 0)
    watched.control("queue/cancel-consumer", queue="gpu")
    wait_until(lambda: not watched.status()["warnings"], 30)


def the_size_of_the_pool_is_followed(watched):
    watched.control("pool/shrink", n=1)
    (warning,) = wait_until(lambda: watched.status()["warnings"], 30)
    assert ("has no processes" in warning, watched.workers_metric()) == (True, 0)
    watched.control("pool/grow", n=2)
    wait_until(lambda: watched.status()["workers"][0]["concurrency"] == 2, 30)
    assert watched.fleet.finish(watched.open_job(1), 60).done == 1


def a_worker_without_its_broker_does_not_count(watched):
    watched.fleet.redis.stop()
    wait_until(lambda: "has lost the broker" in "".join(watched.status()["warnings"]), 30)
    assert watched.workers_metric() == 0
    watched.fleet.redis.start()
    wait_until(lambda: watched.workers_metric() == 1, 60)


def a_worker_that_is_shutting_down_does_not_count(watched):
    with in_mid_chunk(watched) as (job, _):
        watched.worker.terminate()
        wait_until(lambda: "is shutting down" in "".join(watched.status()["warnings"]), 30)
        assert watched.workers_metric() == 0
    assert (watched.worker.wait(60), watched.fleet.status(job).done, watched.status()["workers"]) == (0, 1, [])


def test_an_operator_sees_what_a_worker_really_does(fleet):
    """One test in steps, so that the worker and Flower start only once."""
    watched = Watched(fleet)
    flower_shows_how_each_task_ended(watched)
    no_password_can_be_read(watched)
    a_cancelled_consumer_does_not_count_until_it_is_added_again(watched)
    a_queue_that_the_worker_cannot_work_on_is_not_served(watched)
    the_size_of_the_pool_is_followed(watched)
    a_worker_without_its_broker_does_not_count(watched)
    a_worker_that_is_shutting_down_does_not_count(watched)


@pytest.mark.parametrize(("queues", "messages"), [(("cpu", "cpu-score"), 20), (("cpu-score",), 8)])
def test_the_scheduler_counts_only_the_processes_that_consume_a_queue(tmp_path, queues, messages):
    database, versions = open_database(str(tmp_path / "warpmill.db")), installed_versions()
    jobs.open_job(database, job_spec(10**6, targets=("cpu",)), None)
    heartbeat(
        database, Worker(name="w", target="cpu", slots=10, device=None, versions=versions, scores=True, queues=queues)
    )
    assert len(scheduler.plan(database, versions, lambda: dict.fromkeys(QUEUES, 0))) == messages
