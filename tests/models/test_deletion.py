"""Deleting a job takes all that is its own, and nothing else."""

import json
from dataclasses import replace

import pytest

from tests.support.commands import warpmill
from tests.support.kernels import kernel_source
from tests.support.ledgers import claim, complete, execute, job_spec, result_for, result_of, stored
from warpmill.errors import WarpmillError
from warpmill.models import jobs, ledger
from warpmill.models.deletion import delete_job
from warpmill.models.jobs import JobSpec
from warpmill.models.sources import Captured, Derived, Ingested, Stored
from warpmill.models.tables import metadata
from warpmill.records.fingerprint import describe
from warpmill.records.results import Entry, Origin
from warpmill.records.states import OriginKind
from warpmill.records.targets import CPU
from warpmill.worker.pipeline import make_kernels

KERNEL = describe(kernel_source("x: wp.array[float], y: wp.array[float]", "y[i] = wp.sin(x[i]) + x[i]"))


def take_in(database, source, launch=None, checked=True):
    entry = Entry(kernel=KERNEL, origin=Origin(kind=OriginKind.INGESTED, place="lib.py:1"), launch=launch)
    job = jobs.open_job(database, JobSpec(source=source(count=1, entries=[entry]), targets=(CPU,)), 1)
    result = result_of([entry], launch=launch, test_case=json.dumps({"of": launch}))
    ledger.finish(database, claim(database, job), replace(result, entries=[], checks=result.checks * checked))
    return job.id


def filled_tables(database):
    return [name for name in metadata.tables if execute(database, f"SELECT 1 FROM {name} LIMIT 1")]


def test_kernels_go_with_the_last_job_that_made_them(database, monkeypatch):
    monkeypatch.setattr("warpmill.models.deletion._PAGE", 4)
    old = {"checker_version": 1}
    first, second = (complete(database, job_spec(6, seed, size="small"), **old).id for seed in (0, 4))
    rechecks = [jobs.open_job(database, JobSpec(source=Stored(parent_job=job)), 1).id for job in (None, first)]
    assert delete_job(database, first).kernels == 4
    assert sorted(row["seed"] for row in stored(database)) == sorted([*range(4, 10)] * 2)
    assert execute(database, "SELECT id FROM jobs ORDER BY id") == [(second,), (rechecks[0],)]
    assert delete_job(database, rechecks[0]).kernels == 0
    assert delete_job(database, second).kernels == 6
    assert filled_tables(database) == []
    assert complete(database, job_spec(1)).id > max(rechecks)


def test_a_capture_takes_its_launch_from_a_kernel_that_stays(database):
    def state():
        (row,) = stored(database)
        return row["test_case"], execute(database, "SELECT launch FROM launches ORDER BY launch")

    ingest = take_in(database, Ingested)
    first, second = take_in(database, Captured, "first"), take_in(database, Captured, "second")
    assert state() == ('{"of": "second"}', [("first",), ("second",)])
    assert delete_job(database, second) == (0, 1)
    assert state() == ('{"of": "first"}', [("first",)])
    assert delete_job(database, ingest) == (0, 0)
    # This job needed no check of its own, so the row has only the capture's.
    take_in(database, Ingested, checked=False)
    execute(database, "DELETE FROM checks WHERE launch_id IS NULL")
    delete_job(database, first)
    assert state() == (None, [])
    assert stored(database)[0]["forward_check"] == "not_run"


def test_a_chunk_that_ran_meanwhile_is_done_again(database):
    first = complete(database, job_spec(1))
    again, doomed = (jobs.open_job(database, job_spec(count), 1) for count in (2, 3))
    held = [claim(database, job) for job in (again, doomed)]
    for job in (first, doomed):
        delete_job(database, job.id)
    assert [ledger.finish(database, each, result_for(each)) for each in held] == [None, None]
    assert claim(database, again).positions == held[0].positions


def test_derived_kernels_are_deleted_before_their_parents(database):
    parent = take_in(database, Ingested)
    job = jobs.open_job(database, JobSpec(source=Derived(count=2, parent_job=parent), targets=(CPU,)), 1)
    held = claim(database, job)
    ledger.finish(database, held, result_of(make_kernels(database, held)))
    with pytest.raises(WarpmillError, match=f"job {job.id} was derived from job {parent}"):
        delete_job(database, parent)
    delete_job(database, job.id)
    assert [row["id"] for row in stored(database)] == [KERNEL.id]
    delete_job(database, parent)
    assert filled_tables(database) == []


def test_nothing_is_deleted_without_a_yes(stocked):
    assert "Delete job 1 (100 generated kernels)" in warpmill("delete", 1, cwd=stocked, status=1).stderr
    assert "there is no job 2" in warpmill("delete", 2, "--yes", cwd=stocked, status=1).stderr
    assert "with 100 kernels" in warpmill("delete", 1, "--yes", cwd=stocked).stdout
