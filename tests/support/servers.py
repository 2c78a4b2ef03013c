"""Servers as a team has set them up for itself."""

import os
import pwd
import shutil
import signal
import socket
import subprocess

import redis

from deploy.local.programs import program
from deploy.local.servers import Postgres, Redis, Server, free_port
from warpmill.producer.broker import KEY_PREFIX

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


class PgBouncer(Server):
    """In transaction mode. Its few connections take turns, so that nothing can rely on getting the same one."""

    _STOP = signal.SIGKILL

    def __init__(self, folder, postgres):
        super().__init__(folder)
        self._postgres = postgres

    def new_database(self):
        return self._postgres.new_database().replace(f":{self._postgres.port}/", f":{self.port}/")

    def _spawn(self, **options):
        (self.folder / "users").write_text(f'"warpmill" "{self._postgres.password}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        if os.geteuid() == 0:
            options["user"] = pwd.getpwnam("nobody").pw_uid
            os.chown(self.folder, options["user"], -1)
        return subprocess.Popen([PGBOUNCER, "pgbouncer.ini"], **options)

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Standby(Postgres):
    """A streaming replica of another Postgres."""

    def __init__(self, folder, primary):
        super().__init__(folder)
        self.password = primary.password
        copy = [program("pg_basebackup"), "-D", folder / "data", "-R", "--no-sync", "--checkpoint=fast"]
        subprocess.run([*copy, "-d", primary.url()], check=True)
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", "nobody", folder], check=True)


class ClusterRedis(Redis):
    """One node of a Redis Cluster, with a restricted user `mill` beside the default one."""

    def _spawn(self, **options):
        (self.folder / "redis.conf").write_text(
            f'bind 127.0.0.1\nport {self.port}\nsave ""\ncluster-enabled yes\ncluster-port {free_port()}\n'
            f"user default on >{self.password} ~* &* +@all\n"
            f"user mill on >{self.password} ~{KEY_PREFIX}* &* +@all -@dangerous\n"
        )
        return subprocess.Popen([program("redis-server"), "./redis.conf"], **options)


class GuardedRedis(Redis):
    """TLS alone, with a certificate of its own, and a user who may touch nothing but warpmill's keys."""

    @property
    def url(self):
        options = f"ssl_ca_certs={self.folder / 'cert.pem'}&socket_timeout=7&health_check_interval=10&client_name=mill"
        return f"rediss://mill:{self.password}%40%2F@127.0.0.1:{self.port}/3?{options}"

    def _spawn(self, **options):
        certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
        names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(["openssl", *certificate.split(), *names.split()], check=True, **options)
        (self.folder / "redis.conf").write_text(
            f'bind 127.0.0.1\nport 0\ntls-port {self.port}\nsave ""\n'
            "tls-cert-file cert.pem\ntls-key-file key.pem\ntls-auth-clients no\n"
            f"user default on >{self.password} ~* &* +@all\n"
            f"user mill on >{self.password}@/ ~{KEY_PREFIX}* &* +@all -@dangerous\n"
        )
        return subprocess.Popen([program("redis-server"), "./redis.conf"], **options)

    def client(self):
        return redis.Redis("127.0.0.1", self.port, 3, self.password, ssl=True, ssl_ca_certs=self.folder / "cert.pem")
