"""Starting `warpmill serve`, and calling it."""

import json
import re
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import NamedTuple

from websockets.sync.client import connect

from tests.support.commands import WARPMILL, environment, processes_marked, wait_until


class Reply(NamedTuple):
    status: int
    body: dict
    headers: dict


class Client:
    def __init__(self, port, token=None):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def send(self, path, body=None, **headers):
        """Send a request, and return the connection without waiting. A body that is no dict is sent as it is."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=300)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, self.headers | headers)
        return connection

    def call(self, path, body=None, **headers):
        return reply_on(self.send(path, body, **headers))

    def queued(self):
        return self.call("/health").body["queued"]

    def socket(self, **options):
        return connect(f"ws://127.0.0.1:{self.port}/ws", additional_headers=self.headers, proxy=None, **options)


def reply_on(connection):
    with closing(connection):
        reply = connection.getresponse()
        return Reply(reply.status, json.load(reply), reply.headers)


def port_in(log):
    """Wait for a server's log to say that it is serving, and return the port."""
    found = wait_until(lambda: re.search(r"serving .* at http://127\.0\.0\.1:(\d+)|error:.*|Traceback", log()))
    assert found[1], log()
    return int(found[1])


class Served(Client):
    def __init__(self, folder, dataset, *options, token=None):
        self.scratch, self._log, self._mark = folder / "scratch", folder / "log", f"{folder};"
        env = environment(WARPMILL_SCRATCH_DIR=self.scratch, WARPMILL_SERVE_TOKEN=token or "", SERVE_MARK=self._mark)
        command = ["serve", "--dataset", dataset, "--port", 0, "--jobs", 1, "--no-device", *options]
        with self._log.open("w") as log:
            self.process = subprocess.Popen([*WARPMILL, *map(str, command)], env=env, stdout=log, stderr=log)
        super().__init__(port_in(self.log), token)

    def log(self):
        return self._log.read_text()

    def processes(self):
        """Its processes, and its sandboxes, which have another environment but live in its scratch folder."""
        return processes_marked(f"SERVE_MARK={self._mark}") | processes_marked(f"HOME={self.scratch}")


@contextmanager
def served(folder, dataset, *options, token=None):
    folder.mkdir(exist_ok=True)
    server = Served(folder, dataset, *options, token=token)
    try:
        yield server
    finally:
        server.process.terminate()
        server.process.wait()
