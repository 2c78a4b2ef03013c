import json

from tests.support.commands import wait_until
from tests.support.ledgers import execute

# It reads the environment of whichever process generates its code.
NOSY = """import warp as wp


@wp.kernel
def nosy(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = wp.sin(x[i]) + wp.static(float(len(__import__("os").environ.get("ONLY_ON_WORKERS", "")) * 1111))
"""
CPU = ("--target", "cpu")


def test_foreign_kernels_wait_for_a_worker_with_a_sandbox_and_see_nothing_of_it(sandbox, fleet, without_landlock):
    (fleet.folder / "nosy.py").write_text(NOSY)
    bare = fleet.worker(lease=30, ONLY_ON_WORKERS="hunter2", **without_landlock)
    fleet.command("ingest", "nosy.py", *CPU, "--check", "none", "--submit")
    fleet.command("submit", "--derive", 1, "--count", 2, *CPU, "--check", "none")
    assert fleet.finish(fleet.submit("--count", 3, "--size", "small", *CPU, "--check", "none")).done == 3
    status = json.loads(fleet.command("status", "--json").stdout)
    assert [job["done"] for job in status["jobs"]] == [0, 0, 3]
    assert [worker["sandbox"] for worker in status["workers"]] == [False]
    assert (
        "every worker on queue cpu has no sandbox, and leaves to others the kernels of job 1" in status["warnings"][0]
    )

    confined = fleet.worker(lease=30, ONLY_ON_WORKERS="hunter2")
    assert [fleet.finish(job).done for job in (1, 2)] == [1, 2]
    assert execute(fleet.database, "SELECT count(*) FROM artifacts WHERE strpos(ir_forward, '7777') > 0") == [(0,)]
    confined.terminate()
    assert confined.wait(60) == 0

    # Of a recheck, the worker without a sandbox does the generated kernels and no others.
    recheck = int(fleet.command("recheck", *CPU, "--submit").stdout)
    wait_until(lambda: fleet.status(recheck).done == 3)
    assert fleet.finish(fleet.submit("--count", 1, "--seed", 9, *CPU, "--check", "none")).done == 1
    assert {row["origin"] for row in fleet.rows() if row["compiled"]} == {"generated"}
    assert bare.poll() is None

    fleet.env |= without_landlock
    assert "--no-sandbox" in fleet.command("recheck", *CPU, status=1).stderr
    assert "done: 4 kernel-targets" in fleet.command("recheck", *CPU, "--no-sandbox", "--jobs", 1).stdout
