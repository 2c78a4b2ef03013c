import json
from dataclasses import replace

import pytest

from tests.support.commands import read_rows, warpmill
from tests.support.kernels import kernel_source
from tests.support.ledgers import complete, execute, job_spec, stored
from warpmill.models import jobs, ledger
from warpmill.models.jobs import JobSpec
from warpmill.models.sources import Ingested
from warpmill.producer import scheduler
from warpmill.records.fingerprint import describe
from warpmill.records.results import Entry, Origin
from warpmill.records.states import CheckLevel, OriginKind
from warpmill.records.targets import CPU, Queue
from warpmill.records.versions import installed_versions
from warpmill.system.settings import Settings
from warpmill.worker.pipeline import Compilers, work


@pytest.mark.parametrize("change", ["generator_version = 99", "kernel_types = 'loop,hologram'", "source = 'dreamt'"])
def test_a_job_of_another_release_breaks_nothing_and_is_left_to_it(database, database_url, tmp_path, change):
    complete(database, job_spec(2))
    waiting = jobs.open_job(database, job_spec(2, 50), None)
    (ticket,) = scheduler.plan(database, installed_versions(), lambda: {Queue(CPU): 0})
    execute(database, f"UPDATE jobs SET {change}")
    assert ledger.claim(database, ticket.chunk, CPU, installed_versions(), "tester", 60) is None
    assert scheduler.plan(database, installed_versions(), lambda: {Queue(CPU): 0}) == []
    status = json.loads(warpmill("status", "--json", "--db", database_url).stdout)
    assert [(job["state"], job["total"]) for job in status["jobs"]] == [("done", 4), ("queued", 4)]
    assert f"job {waiting.id} waits for workers of the release that submitted it: unknown" in status["warnings"][0]
    warpmill("export", "--out", "data", "--job", 1, "--db", database_url, cwd=tmp_path)
    assert len(read_rows(tmp_path / "data")) == 4


def listed(*values, launch=None):
    origin = Origin(kind=OriginKind.INGESTED, license=None, place="lib.py:3")
    kernels = [describe(kernel_source("x: wp.array[float]", f"x[i] = {value}")) for value in values]
    entries = [Entry(kernel=kernel, origin=origin, launch=launch) for kernel in kernels]
    return JobSpec(source=Ingested(count=len(entries), entries=entries), targets=(CPU,))


def test_an_unfinished_ingest_goes_on_if_its_kernels_are_the_same_and_retry_ends_it(database, database_url):
    spec = replace(listed(1.0, 2.0), level=CheckLevel.NONE)
    first = jobs.open_job(database, spec, 1)
    assert jobs.open_job(database, spec, 1).id == first.id
    assert jobs.open_job(database, replace(spec, source=listed(1.0, 3.0).source), 1).id != first.id
    jobs.cancel(database, first.id)
    assert f"job {first.id} done: 2 kernel-targets" in warpmill("retry", first.id, "--db", database_url).stdout


def test_a_kernel_is_checked_again_on_each_new_launch_and_shows_the_latest(database, request):
    compilers = Compilers(Settings(), None, sandbox=False)
    request.addfinalizer(compilers.close)

    def checked_on(launch):
        job = jobs.open_job(database, listed(1.0, launch=launch and json.dumps(launch)), 1)
        assert work(database, ledger.claim_next(database, job.id, "tester", 60), compilers, 60)
        (row,) = stored(database)
        return json.loads(row["test_case"])["args"]["x"]

    searched = checked_on(None)
    for x in ([5.0], [6.0, 7.0], [5.0]):
        assert checked_on({"dim": [len(x)], "args": {"x": x}}) == x
    # One that goes out of bounds is never run.
    assert checked_on({"dim": [9], "args": {"x": [5.0]}}) == checked_on(None) == searched
