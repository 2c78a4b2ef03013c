"""The servers that a team already has, and shares."""

import json
import re
import urllib.request

import psycopg
import pytest
from celery import Celery

from deploy.local.servers import Redis
from tests.support.commands import wait_until, warpmill
from tests.support.fleet import private, running_fleet
from tests.support.ledgers import complete, execute, job_spec, stored
from tests.support.servers import PGBOUNCER, ClusterRedis, GuardedRedis, PgBouncer
from warpmill.models.database import SWEEP_LOCK, Database, lock
from warpmill.models.schema import open_database
from warpmill.producer.dispatch import BrokerError, Dispatcher

QUICK = ("--count", 40, "--size", "small", "--target", "cpu", "--check", "none")


@pytest.fixture
def bouncer(postgres):
    if PGBOUNCER is None:
        pytest.skip("no PgBouncer was found; on Debian: apt-get install pgbouncer")
    with private(PgBouncer, postgres) as server:
        yield server


def test_a_fleet_works_through_pgbouncer_and_a_guarded_redis(tmp_path, bouncer):
    with running_fleet(tmp_path, bouncer, GuardedRedis) as fleet:
        address, worker = fleet.flower(), fleet.worker(slots=2)

        def flower(path):
            return urllib.request.urlopen(f"{address}/{path}").read().decode()

        assert fleet.finish(fleet.submit(*QUICK), 90).done == len(fleet.rows()) == 40
        assert wait_until(lambda: json.loads(flower("workers?json=1"))["data"])[0]["status"]
        fleet.submit("--count", 1, "--target", "cuda")
        assert wait_until(lambda: re.search(r"gpu</td>\s*<td[^>]*>1<", flower("broker")), 30)
        assert fleet.redis.client().acl_log() == []
        logs = "".join(map(fleet.log, fleet.started))
        assert fleet.redis.password not in logs + flower("broker")
        assert (worker.poll(), "ERROR" in logs, "WARNING" in fleet.log(worker)) == (None, False, False), logs
        untrusted = warpmill(
            "submit", "--count", 1, "--broker", fleet.redis.url.partition("?")[0], env=fleet.env, status=1
        )
        assert "certificate verify failed" in untrusted.stderr
        fleet.redis.client().execute_command("ACL SETUSER mill resetchannels")
        assert "add &* to its ACL" in fleet.command("worker", "--queue", "cpu", status=1).stderr


def test_the_sweeps_lock_holds_through_pgbouncer_and_ends_with_its_transaction(bouncer):
    url = bouncer.new_database()
    first, second = Database(url), Database(url)
    for holder, rival in [(first, second), (second, first)] * 4:
        with holder.transaction() as holding, rival.transaction() as waiting:
            assert (lock(holding, SWEEP_LOCK, wait=False), lock(waiting, SWEEP_LOCK, wait=False)) == (True, False)


def test_another_applications_tasks_on_queues_of_the_same_names_survive(fleet):
    with Celery("other", broker=fleet.redis.url, set_as_current=False) as other:
        for queue in ("cpu", "gpu", "cpu"):
            other.send_task("other.resize", queue=queue)
    client = fleet.redis.client()
    theirs = {key: client.dump(key) for key in client.scan_iter()}
    fleet.worker()
    assert fleet.finish(fleet.submit(*QUICK)).done == 40
    assert (client.llen("cpu"), client.llen("gpu")) == (2, 1)
    assert {key: client.dump(key) for key in client.scan_iter() if not key.startswith(b"warpmill:")} == theirs


def database_in(postgres, encoding):
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE in_{encoding} ENCODING '{encoding}' TEMPLATE template0")
    return postgres.url(f"in_{encoding}")


def test_sql_ascii_keeps_any_text(postgres):
    database = open_database(database_in(postgres, "sql_ascii"))
    complete(database, job_spec(1))
    execute(database, "UPDATE kernels SET python_source = '# Δx ≤ 1'")
    assert [row["python_source"] for row in stored(database)] == ["# Δx ≤ 1"] * 2


def test_latin1_is_refused_by_name(postgres):
    assert "LATIN1" in warpmill("run", "--count", 1, "--db", database_in(postgres, "latin1"), status=1).stderr


def test_redis_cluster_is_refused_by_name(tmp_path):
    with private(ClusterRedis) as cluster:
        restricted = cluster.url.replace("//:", "//mill:")
        for command, url in [
            (("worker", "--queue", "cpu"), cluster.url),
            (("submit", "--count", 1), restricted),
            (("flower",), restricted.removesuffix("0") + "3"),
        ]:
            (line,) = warpmill(*command, "--broker", url, cwd=tmp_path, status=1, timeout=60).stderr.splitlines()
            assert ("is a Redis Cluster" in line, cluster.password in line) == (True, False)
        # A cluster that is ready for work gives other errors. This is the call that `doctor` makes.
        cluster.client().execute_command("CLUSTER", "ADDSLOTS", *range(16384))
        wait_until(lambda: b"cluster_state:ok" in cluster.client().execute_command("CLUSTER", "INFO"))
        with pytest.raises(BrokerError, match="is a Redis Cluster"):
            Dispatcher(restricted).require_access()


def test_a_local_servers_password_is_private_even_in_a_folder_that_was_there(tmp_path):
    tmp_path.chmod(0o755)
    Redis(tmp_path)
    assert tmp_path.stat().st_mode & 0o077 == 0
