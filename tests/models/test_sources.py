import json
from dataclasses import replace

import pytest

from tests.support.commands import read_rows, warpmill
from tests.support.kernels import kernel_source
from tests.support.ledgers import complete, execute, job_spec, stored
from warpmill.dataset.export import export
from warpmill.dataset.options import ExportOptions
from warpmill.kernels.fingerprint import describe
from warpmill.models import jobs, ledger, queueing
from warpmill.models.job_records import JobSpec
from warpmill.models.records import Entry, Origin
from warpmill.models.sources import Derived
from warpmill.models.states import CheckLevel, OriginKind
from warpmill.models.versions import installed_versions
from warpmill.targets import CPU
from warpmill.worker.lease import work


@pytest.mark.parametrize("change", ["generator_version = 99", "kernel_types = 'loop,hologram'", "source = 'dreamt'"])
def test_a_job_of_another_release_breaks_nothing_and_is_left_to_it(database, database_url, tmp_path, change):
    complete(database, job_spec(2))
    waiting = jobs.open_job(database, job_spec(2, 50), None)
    (ticket,) = queueing.plan(database, installed_versions(), lambda: {CPU: 0})
    execute(database, f"UPDATE jobs SET {change}")
    assert ledger.claim(database, ticket.chunk, CPU, installed_versions(), "tester", 60) is None
    assert queueing.plan(database, installed_versions(), lambda: {CPU: 0}) == []
    status = json.loads(warpmill("status", "--json", "--db", database_url).stdout)
    assert [(job["state"], job["total"]) for job in status["jobs"]] == [("done", 4), ("queued", 4)]
    assert f"job {waiting.id} waits for workers of the release that submitted it: unknown" in status["warnings"][0]
    warpmill("export", "--out", "data", "--job", 1, "--db", database_url, cwd=tmp_path)
    assert len(read_rows(tmp_path / "data")) == 4


def test_a_derived_kernel_keeps_its_parent_and_has_a_split_of_its_own(database, compiler, tmp_path):
    first = complete(database, job_spec(1, targets=("cpu",)))
    (parent,) = stored(database)
    origin = Origin(kind=OriginKind.DERIVED, license="MIT", place="lib.py:3", parent_id=parent["id"])
    child = Entry(kernel=describe(kernel_source("x: wp.array[float]", "x[i] = 2.0")), origin=origin)
    spec = JobSpec(source=Derived(count=1, entries=[child], parent_job=first.id), targets=(CPU,))
    job = jobs.open_job(database, replace(spec, level=CheckLevel.NONE), 1)
    assert work(database, ledger.claim_next(database, job.id, "tester", 60, 0), compiler, 60)
    export(database, tmp_path / "data", ExportOptions())
    rows = {row["parent_id"]: (row["split"], row["origin"], row["license"]) for row in read_rows(tmp_path / "data")}
    assert rows[parent["id"]] == ("derived", "lib.py:3", "MIT")
    assert rows[None][1:] == ("generated", "Apache-2.0")
