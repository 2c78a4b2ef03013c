"""Short forms of the faults. benchmarks/chaos.py is the long random mix."""

import random
import subprocess

import pytest

from tests.support.commands import SHORT, wait_until
from tests.support.faults import FAULTS, Chaos
from tests.support.fleet import running_fleet
from tests.support.kernels import generated
from tests.support.ledgers import job_spec
from tests.support.warps import before
from warpmill.models import jobs
from warpmill.models.status import totals
from warpmill.producer.dispatch import Dispatcher
from warpmill.producer.submit import queue_job

# Two chunks.
COUNT = 18
SELECTION = ("--count", COUNT, *SHORT, "--target", "cpu")
SPEC = job_spec(COUNT, targets=("cpu",), size=SHORT[1])


@pytest.fixture
def quiet_rows(first_rows):
    rows = [row for row in first_rows if row["target"] == "cpu" and row["seed"] < COUNT]
    # Only Warp 1.17 cannot compile them all. With any other, no kernel may fail.
    assert len(rows) == COUNT or before("1.18")
    return rows


def in_mid_chunk(fleet, job):
    compiling = any("compiler.child.server" in command for command, _ in fleet.processes().values())
    return compiling and fleet.status(job).running


@pytest.mark.parametrize("fault", FAULTS)
def test_a_job_ends_with_the_quiet_rows_after(fault, tmp_path, postgres, quiet_rows):
    with running_fleet(tmp_path, None if "postgres" in fault else postgres) as fleet:
        job = queue_job(Dispatcher(fleet.redis.url), fleet.database, SPEC).id
        chaos = Chaos(fleet, random.Random(0))
        wait_until(lambda: in_mid_chunk(fleet, job))
        if fault == "freeze_worker":
            # Someone must be awake to take the chunk over.
            bystander = fleet.worker()
            wait_until(lambda: "is ready" in fleet.log(bystander) and in_mid_chunk(fleet, job))
        getattr(chaos, fault)()
        assert fleet.finish(job).failed == COUNT - len(quiet_rows)
        assert fleet.rows() == quiet_rows
        expired = totals(fleet.database)["cpu"]["expired_leases"]
        if fault in ("kill_worker", "kill_pool_child"):
            assert expired > 0
        if fault in ("terminate_worker", "kill_compile_process"):
            assert expired == 0
        assert chaos.workers["cpu"].poll() is None
        for process in fleet.started:
            process.terminate()
        wait_until(lambda: not fleet.leftovers(), 60)


def test_a_producer_killed_after_its_commit_loses_nothing(fleet, quiet_rows):
    # What such a producer leaves behind: a job, and no message.
    job = jobs.open_job(fleet.database, SPEC, None)
    producer = fleet.start("submit", *SELECTION, "--wait")
    wait_until(lambda: fleet.log(producer))
    producer.kill()
    fleet.redis.client().flushall()
    fleet.worker()
    assert fleet.submit(*SELECTION) == job.id
    fleet.finish(job.id)
    assert fleet.rows() == quiet_rows


# Makes two kernels fatal to whichever compile process imports them.
POISON = """
import ctypes, os, sys
def poison(event, args):
    if event == "compile" and "warpmill_kernel_" in str(args[1]):
        if args[0] == open(os.environ["SEGFAULTS"], "rb").read():
            ctypes.string_at(0)
        while args[0] == open(os.environ["HANGS"], "rb").read():
            pass
sys.addaudithook(poison)
"""


def test_a_kernel_that_always_crashes_or_hangs_fails_alone_and_can_be_retried(fleet):
    kernels = generated(6)
    (fleet.folder / "site").mkdir()
    (fleet.folder / "site" / "sitecustomize.py").write_text(POISON)
    marks = {"SEGFAULTS": fleet.folder / "segfaults", "HANGS": fleet.folder / "hangs"}
    for path, kernel in zip(marks.values(), kernels[2:4], strict=True):
        path.write_text(kernel.source)
    fleet.worker(PYTHONPATH=fleet.folder / "site", WARPMILL_KERNEL_TIMEOUT=5, **marks)
    job = fleet.submit("--count", 6, "--target", "cpu", "--check", "none")
    status = fleet.finish(job)
    assert (status.done, status.failed, len(fleet.rows())) == (4, 2, 4)
    listed = fleet.command("failures", job).stdout
    assert all(
        text in listed for text in ("crashed with SIGSEGV", "no answer in 5 seconds", kernels[2].id, kernels[3].id)
    )
    for path in marks.values():
        path.write_text("")
    fleet.command("retry", job)
    assert (fleet.finish(job).done, fleet.command("failures").stdout) == (6, "no failures\n")


def test_a_full_disk_is_waited_out(fleet, quiet_rows):
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=400m", "none", fleet.scratch], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk takes root")
    try:
        worker, job = fleet.worker(), fleet.submit(*SELECTION)
        wait_until(lambda: in_mid_chunk(fleet, job))
        subprocess.run(["dd", "if=/dev/zero", f"of={fleet.scratch}/filler", "bs=1M"], capture_output=True)
        wait_until(lambda: "are free in" in fleet.log(worker))
        (fleet.scratch / "filler").unlink()
        assert fleet.finish(job).failed == COUNT - len(quiet_rows)
        assert fleet.rows() == quiet_rows
    finally:
        fleet.close()
        subprocess.run(["umount", "-l", fleet.scratch], check=True)
