"""A private Postgres and a private Redis, each on a free loopback port and with a password of its own."""

import os
import pwd
import secrets
import signal
import socket
import subprocess
import time
from pathlib import Path
from typing import Any, Self

import psycopg
import redis

from deploy.local.programs import program


def free_port() -> int:
    """Below the range from which clients get their ports, so that none takes it while its server restarts."""
    while True:
        with socket.socket() as probe:
            port = 15_000 + secrets.randbelow(15_000)
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


class Server:
    _STOP = signal.SIGTERM

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        # Also if the folder was there before: the password is in it, and for Redis in its configuration too.
        folder.chmod(0o700)
        self.folder, self.port = folder, free_port()
        self._password_file = folder / "password"
        if not self._password_file.exists():
            self._password_file.write_text(secrets.token_hex(12))
        self.password = self._password_file.read_text()
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _spawn(self, **options: Any) -> subprocess.Popen[bytes]:
        raise NotImplementedError

    def _answers(self) -> bool:
        raise NotImplementedError

    def start(self) -> None:
        log = self.folder / "log"
        with log.open("ab") as output:
            # A session of its own, so that Ctrl-C stops the workers first and the servers after them.
            self.process = self._spawn(stdout=output, stderr=output, cwd=self.folder, start_new_session=True)
        deadline = time.monotonic() + 60
        while not self._answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{type(self).__name__} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.05)

    def send(self, number: int) -> None:
        assert self.process is not None
        self.process.send_signal(number)

    def stop(self, number: int | None = None) -> None:
        if self.process is not None:
            self.send(signal.SIGCONT)
            self.send(number or self._STOP)
            self.process.wait(60)
            self.process = None


class Postgres(Server):
    _STOP = signal.SIGINT

    def url(self, name: str = "postgres") -> str:
        return f"postgresql://warpmill:{self.password}@127.0.0.1:{self.port}/{name}"

    def _spawn(self, **options: Any) -> subprocess.Popen[bytes]:
        if os.geteuid() == 0:
            # Postgres refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.folder, self._password_file):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        if not (self.folder / "data" / "PG_VERSION").exists():
            access = ["-U", "warpmill", "--pwfile", "password", "--auth", "scram-sha-256"]
            created = subprocess.run(
                [program("initdb"), "-D", "data", "-E", "UTF8", "--locale=C", "--no-sync", *access],
                check=False,
                **options,
            )
            if created.returncode:
                raise RuntimeError(f"initdb failed:\n{(self.folder / 'log').read_text()[-2000:]}")
        listen = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return subprocess.Popen([program("postgres"), "-D", "data", *listen], **options)

    def _answers(self) -> bool:
        try:
            psycopg.connect(self.url(), connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self) -> str:
        name = f"db_{secrets.token_hex(6)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class Redis(Server):
    """Keeps nothing on disk: the ledger sends lost messages again."""

    @property
    def url(self) -> str:
        return f"redis://:{self.password}@127.0.0.1:{self.port}/0"

    def _spawn(self, **options: Any) -> subprocess.Popen[bytes]:
        config = self.folder / "redis.conf"
        config.write_text(
            f'bind 127.0.0.1\nport {self.port}\nrequirepass {self.password}\nsave ""\nmaxmemory-policy noeviction\n'
        )
        return subprocess.Popen([program("redis-server"), "./redis.conf"], **options)

    def client(self) -> redis.Redis:
        return redis.Redis.from_url(self.url, socket_timeout=5)

    def _answers(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
