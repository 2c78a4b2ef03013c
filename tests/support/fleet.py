"""Real workers on real servers."""

import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from deploy.local.servers import Postgres, Redis, free_port
from tests.support.commands import WARPMILL, environment, processes_marked, read_rows, wait_until, warpmill
from warpmill.dataset.export import export
from warpmill.dataset.options import ExportOptions
from warpmill.models.rows import RowFilter
from warpmill.models.schema import open_database
from warpmill.models.status import fleet_status


@contextmanager
def private(server, *more):
    # Not under pytest's folders, which Postgres cannot enter when it runs as `nobody`.
    with tempfile.TemporaryDirectory(prefix="warpmill-server-") as folder, server(Path(folder), *more) as running:
        yield running


class Fleet:
    def __init__(self, folder, postgres, redis):
        self.folder, self.postgres, self.redis = folder, postgres, redis
        self.url, self.scratch = postgres.new_database(), folder / "scratch"
        self.scratch.mkdir(parents=True)
        self.env = environment(
            WARPMILL_DATABASE_URL=self.url,
            WARPMILL_BROKER_URL=redis.url,
            WARPMILL_SCRATCH_DIR=self.scratch,
            # Passed on to every descendant, which is how they are found.
            FLEET_MARK=f"{folder};",
        )
        self.started = []
        self._database = None

    @property
    def database(self):
        self._database = self._database or open_database(self.url)
        return self._database

    def command(self, *args, status=0):
        return warpmill(*args, cwd=self.folder, env=self.env, status=status)

    def start(self, *args, **more):
        with (self.folder / f"process-{len(self.started)}.log").open("w") as log:
            env = self.env | {key: str(value) for key, value in more.items()}
            process = subprocess.Popen([*WARPMILL, *map(str, args)], cwd=self.folder, env=env, stdout=log, stderr=log)
        self.started.append(process)
        return process

    def worker(self, queue="cpu", *options, slots=1, lease=4, device=False, **more):
        host = ["--no-device"] if queue == "gpu" and not device else []
        return self.start("worker", "--queue", queue, "--concurrency", slots, "--lease", lease, *host, *options, **more)

    def flower(self, **settings):
        port = free_port()
        flower = self.start("flower", "--port", port, **settings)
        wait_until(lambda: "serving" in self.log(flower))
        return f"http://127.0.0.1:{port}"

    def log(self, process):
        return (self.folder / f"process-{self.started.index(process)}.log").read_text()

    def submit(self, *args):
        return int(self.command("submit", *args).stdout)

    def status(self, job):
        return fleet_status(self.database, job).jobs[0]

    def finish(self, job, seconds=300):
        wait_until(lambda: self.status(job).state == "done", seconds)
        return self.status(job)

    def rows(self, job=None):
        options = ExportOptions(rows=RowFilter(job=job, include_mismatches=True))
        export(self.database, self.folder / "exported", options, overwrite=True)
        return read_rows(self.folder / "exported")

    def processes(self):
        return processes_marked(f"FLEET_MARK={self.folder};")

    def children(self, pid):
        return [child for child, (_, parent) in self.processes().items() if parent == pid]

    def family(self, pid):
        return [pid, *(member for child in self.children(pid) for member in self.family(child))]

    def leftovers(self):
        return [*self.processes().values(), *self.scratch.glob("warpmill-scratch-*")]

    def close(self):
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for process in self.started:
            process.wait()
        if self._database:
            self._database.close()


@contextmanager
def running_fleet(folder, postgres=None, broker=Redis):
    with private(Postgres) if postgres is None else nullcontext(postgres) as database_server, private(broker) as redis:
        fleet = Fleet(folder, database_server, redis)
        try:
            yield fleet
        finally:
            fleet.close()
