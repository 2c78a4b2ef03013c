import json
import urllib.request

from deploy.local.servers import free_port
from tests.support.commands import SHORT, wait_until
from tests.support.warps import before
from warpmill.models.status import totals
from warpmill.models.workers import Worker, heartbeat
from warpmill.producer.dispatch import TASK, celery_app
from warpmill.records.versions import Versions

SMALL = ("--size", "small", "--target", "cpu", "--check", "none")


def test_a_fleet_gives_the_rows_of_a_local_run_and_never_compiles_them_again(fleet, first_rows):
    workers = [fleet.worker("cpu", lease=30), fleet.worker("gpu", "--log-json", lease=30)]
    submitted = fleet.command("submit", "--count", 20, *SHORT, "--wait")
    assert submitted.stdout == "1\n"
    status = json.loads(fleet.command("status", 1, "--json").stdout)
    # Warp 1.17 cannot compile one of these kernels.
    failed = 2 if before("1.18") else 0
    assert [status[key] for key in ("state", "total", "done", "failed")] == ["done", 40, 40 - failed, failed]
    assert {worker["queue"] for worker in status["workers"]} == {"cpu", "gpu"}
    assert fleet.rows() == [row for row in first_rows if row["seed"] < 20]

    earlier = totals(fleet.database)
    again = fleet.finish(fleet.submit("--count", 20, *SHORT))
    assert (again.job.id, again.done, len(fleet.rows(job=2))) == (2, 40 - failed, 40 - failed)
    for target, counters in totals(fleet.database).items():
        assert counters["codegen_seconds"] == earlier[target]["codegen_seconds"] > 0

    for worker in workers:
        worker.terminate()
    assert [worker.wait(60) for worker in workers] == [0, 0]
    wait_until(lambda: not fleet.leftovers())
    logs = [fleet.log(worker) for worker in workers]
    assert not any(password in log for log in logs for password in (fleet.postgres.password, fleet.redis.password))
    assert any("chunk" in json.loads(line)["message"] for line in logs[1].splitlines() if line.startswith("{"))


def test_a_small_job_overtakes_a_huge_one_which_can_be_cancelled(fleet):
    huge = fleet.submit("--count", 10**8, *SMALL)
    assert "queue cpu has work and no worker" in fleet.command("status").stdout
    assert fleet.redis.client().llen("warpmill:cpu") == 8
    fleet.worker()
    assert fleet.finish(fleet.submit("--count", 5, "--seed", 10**9, *SMALL)).done == 5
    assert fleet.status(huge).state == "running"
    fleet.command("cancel", huge)
    assert json.loads(fleet.command("status", huge, "--json", "--watch").stdout)["state"] == "cancelled"
    assert "cancelled" in fleet.command("status", huge, "--watch").stdout
    wait_until(lambda: fleet.redis.client().llen("warpmill:cpu") == 0)
    done = fleet.status(huge).done
    fleet.command("retry", huge)
    wait_until(lambda: fleet.status(huge).done > done + 64)


def test_status_says_why_a_worker_of_another_version_leaves_a_job(fleet):
    fleet.submit("--count", 1, *SMALL)
    heartbeat(
        fleet.database,
        Worker(
            name="old@host",
            target="cpu",
            slots=1,
            device=None,
            versions=Versions(generator=1, checker=2, warp="1.0.0"),
            queues=("cpu",),
        ),
    )
    assert "old@host has generator 1, checker 2 and Warp 1.0.0" in fleet.command("status").stdout


def test_malformed_messages_are_dropped_and_nothing_in_them_runs(fleet):
    class Payload:
        def __reduce__(self):
            return open, (str(fleet.folder / "executed"), "w")

    with celery_app(fleet.redis.url) as app:
        app.send_task(TASK, kwargs={"chunk": Payload()}, queue="cpu", serializer="pickle")
        app.send_task(TASK, kwargs={"chunk": "1; DROP TABLE jobs"}, queue="cpu")
        app.send_task(TASK, args=[1], queue="cpu")
        app.send_task("os.system", args=[f"touch {fleet.folder}/executed"], queue="cpu")
    for junk in ("not json", "{}", "[1]"):
        fleet.redis.client().lpush("warpmill:cpu", junk)
    worker = fleet.worker()
    assert fleet.finish(fleet.submit("--count", 2, *SMALL), seconds=90).done == 2
    assert worker.poll() is None
    assert fleet.log(worker).count("dropped a malformed message") == 2
    assert not (fleet.folder / "executed").exists()


def test_a_gpu_worker_without_a_gpu_refuses_to_start(fleet):
    fleet.env["CUDA_VISIBLE_DEVICES"] = ""
    refusal = fleet.command("worker", "--queue", "gpu", status=1).stderr
    assert "no GPU" in refusal
    assert "--no-device" in refusal


def test_metrics_follow_the_ledger(fleet):
    fleet.command("run", "--count", 3, *SMALL)
    fleet.submit("--count", 70, "--target", "cuda")
    port = free_port()
    server = fleet.start("metrics", "--port", port)
    wait_until(lambda: "serving" in fleet.log(server))
    lines = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode().splitlines()
    assert 'warpmill_backlog_kernels{queue="gpu"} 70.0' in lines
    assert 'warpmill_rows{outcome="unchecked",target="cpu"} 3.0' in lines
    assert 'warpmill_expired_leases_total{queue="cpu"} 0.0' in lines
    assert 'warpmill_stage_seconds_total{stage="codegen",target="cpu"} 0.0' not in lines
