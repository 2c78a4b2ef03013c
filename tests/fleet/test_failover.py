"""Postgres with several hosts, and after a failover."""

import urllib.request

import psycopg
import pytest

from deploy.local.servers import Postgres, free_port
from tests.support.commands import read_rows, wait_until
from tests.support.fleet import private, running_fleet
from tests.support.servers import Standby
from warpmill.errors import UsageError
from warpmill.models import jobs
from warpmill.models.database import Database
from warpmill.models.postgres import parameters_from
from warpmill.models.schema import open_database
from warpmill.models.status import fleet_status

QUICK = ("--size", "small", "--target", "cpu", "--check", "none")


@pytest.mark.parametrize(
    ("rest", "hosts", "chosen"),
    [
        ("h1:5432,h2:5433/db", "h1:5432,h2:5433", "read-write"),
        ("h1,h2/db?target_session_attrs=standby", "h1,h2", "standby"),
        ("[::1]:1,[::2]/db", "[::1]:1,[::2]", "read-write"),
        ("/db?host=h1,::2&port=7", "h1:7,[::2]:7", "read-write"),
        ("/db?host=h1:1&host=h2:2", "h1:1,h2:2", "read-write"),
        ("h1/db?options=-csearch_path=ours", "h1", None),
    ],
)
def test_the_writable_one_of_several_hosts_is_chosen_by_default(rest, hosts, chosen):
    url = f"postgresql://u:hunter%402 %@{rest}"
    assert Database(url).label == f"postgresql://u@{hosts}/db"
    assert [parameters_from(url).get(name) for name in ("password", "target_session_attrs")] == ["hunter@2 %", chosen]


@pytest.mark.parametrize("rest", ["u:a@hunter@h1,h2/d", "u:1/hunter@h1,h2/d", "u:hunter@h1,[::2/d", "h/d?hunter=1"])
def test_a_url_that_cannot_be_read_is_not_quoted(rest):
    with pytest.raises(UsageError, match="bad database URL") as refusal:
        Database(f"postgresql://{rest}")
    assert "hunter" not in str(refusal.value)


def ask(server, statement):
    with psycopg.connect(server.url(), autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.description and cursor.fetchone()[0]


def test_everything_goes_on_when_the_old_primary_stays_up_read_only(tmp_path):
    with private(Postgres) as old, private(Standby, old) as new, running_fleet(tmp_path, old) as fleet:
        on_old, on_new = fleet.url, fleet.url.replace(f":{old.port}/", f":{new.port}/")
        # The standby comes first, so it must be passed over.
        both = on_old.replace("@", f"@127.0.0.1:{new.port},")
        fleet.env["WARPMILL_DATABASE_URL"], database, port = both, open_database(both), free_port()
        worker, metrics = fleet.worker(), fleet.start("metrics", "--port", port)
        # This gives the worker's pool process a connection to the old primary.
        fleet.finish(fleet.submit("--count", 2, *QUICK))
        worker_pool = fleet.children(worker.pid)
        local = fleet.start("run", "--count", 10**6, "--seed", 1000, "--jobs", 1, *QUICK)
        wait_until(lambda: len(fleet_status(database).jobs) == 2)
        waiting = fleet.start("submit", "--count", 1, *QUICK, "--target", "cuda", "--wait")
        wait_until(lambda: "no worker" in fleet.log(waiting))
        watching = fleet.start("status", 3, "--watch")
        wait_until(lambda: "queued" in fleet.log(watching) and "serving" in fleet.log(metrics))

        def scraped():
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()

        assert 'warpmill_backlog_kernels{queue="gpu"} 1.0' in scraped()

        # Connections to the old primary stay open, and reading through them gives no error.
        ask(old, "ALTER SYSTEM SET default_transaction_read_only = on")
        ask(old, "SELECT pg_reload_conf()")
        wait_until(lambda: all("trying again" in fleet.log(process) for process in (worker, local)), 60)
        written = ask(old, "SELECT pg_current_wal_lsn()")
        wait_until(lambda: ask(new, f"SELECT pg_last_wal_replay_lsn() >= '{written}'"))
        fleet.command("export", "--job", 1, "--out", "replica", "--jobs", 1, "--db", on_new)
        assert len(read_rows(tmp_path / "replica")) == 2
        before = fleet.status(2).done

        assert ask(new, "SELECT pg_promote()")
        wait_until(lambda: fleet_status(database, 2).jobs[0].done > before, 60)
        for job in (2, 3):
            jobs.cancel(database, job)
        assert [process.wait(60) for process in (local, waiting, watching)] == [1, 1, 0]
        assert "job 2 cancelled" in fleet.log(local)
        assert 'warpmill_backlog_kernels{queue="gpu"} 0.0' in scraped()
        assert fleet.start("submit", "--count", 2, "--seed", 2, *QUICK, "--wait").wait(60) == 0
        assert fleet.children(worker.pid) == worker_pool
        logs = "".join(map(fleet.log, fleet.started))
        assert (old.password in logs, "Traceback" in logs) == (False, False), logs
        database.close()
