import dataclasses
from collections import Counter

import pytest
from sqlalchemy.exc import IntegrityError

from tests.support.ledgers import claim, complete, job_spec, result_for, result_of, stored
from warpmill.models import jobs, ledger, queueing
from warpmill.models.rows import reading
from warpmill.models.status import duplicates, job_status
from warpmill.producer import scheduler
from warpmill.records.results import Failure
from warpmill.records.targets import CPU, Queue
from warpmill.records.versions import installed_versions


def small(count, seed=0):
    return job_spec(count, seed, size="small", targets=("cpu",))


FEW = small(3)
OURS = installed_versions()


def plan(database, waiting=0, versions=OURS):
    return scheduler.plan(database, versions, lambda: {Queue(CPU): waiting})


def take(database, ticket, lease=60, versions=OURS):
    return ledger.claim(database, ticket.chunk, CPU, versions, "tester", lease)


def test_a_doubled_message_fails_its_claim(database):
    jobs.open_job(database, FEW, None)
    (ticket,) = plan(database)
    held = take(database, ticket)
    assert take(database, ticket) is None
    assert ledger.finish(database, held, result_for(held))
    assert take(database, ticket) is None
    assert not ledger.finish(database, held, result_for(held))
    assert job_status(database, ticket.job).done == len(stored(database)) == 3


def test_a_worker_that_outlived_its_lease_stores_nothing(database):
    jobs.open_job(database, FEW, None)
    stale = take(database, plan(database)[0], lease=-1)
    fresh = take(database, plan(database)[0])
    assert not ledger.renew(database, stale, 60)
    assert not ledger.finish(database, stale, result_for(stale))
    assert stored(database) == []
    assert ledger.finish(database, fresh, result_for(fresh))


def test_results_and_completion_are_one_transaction(database):
    job = jobs.open_job(database, FEW, 1)
    held = claim(database, job)
    result = result_for(held)
    result.checks[-1] = dataclasses.replace(result.checks[-1], test_case=None)
    with pytest.raises(IntegrityError, match="verdict_has_evidence"):
        ledger.finish(database, held, result)
    assert (stored(database), job_status(database, job.id).done) == ([], 0)
    assert ledger.finish(database, held, result_for(held))


def test_a_chunk_that_outlasts_many_workers_is_given_up_until_a_retry(database):
    job = jobs.open_job(database, FEW, None)
    for _ in range(ledger.MAX_EXPIRED_LEASES):
        take(database, plan(database)[0], lease=-1)
    assert plan(database) == []
    assert (job_status(database, job.id).state, job_status(database, job.id).failed) == ("done", 3)
    with reading(database) as reader:
        assert [(problem.stage, problem.kernels) for problem in reader.problems(job.id)] == [("fleet", 3)]
    assert jobs.retry(database, job.id)[1] == 3
    assert take(database, plan(database)[0]) is not None


def test_handing_a_chunk_back_never_counts_against_it(database):
    job = jobs.open_job(database, FEW, None)
    for _ in range(2 * ledger.MAX_EXPIRED_LEASES):
        ledger.release(database, take(database, plan(database)[0]))
    assert job_status(database, job.id).failed == 0


def test_only_lost_messages_are_sent_again(database, monkeypatch):
    jobs.open_job(database, small(40), None)
    sent = plan(database)
    assert plan(database) == []
    monkeypatch.setattr(queueing, "_GRACE_SECONDS", -1)
    assert plan(database, waiting=len(sent)) == []
    assert plan(database, waiting=1) == sent[:-1]


def test_a_huge_job_is_cut_as_needed_and_shares_the_queue(database):
    huge = jobs.open_job(database, small(10**8), None)
    first = plan(database)
    little = jobs.open_job(database, small(40), None)
    for ticket in first[:4]:
        take(database, ticket)
    assert Counter(ticket.job for ticket in first) == {huge.id: 8}
    assert [ticket.job for ticket in plan(database, waiting=4)] == [huge.id, little.id] * 2


def test_other_versions_neither_publish_nor_claim(database):
    jobs.open_job(database, FEW, None)
    for other in (dataclasses.replace(OURS, **older) for older in ({"generator": 0}, {"checker": 1}, {"warp": "0.1"})):
        assert plan(database, versions=other) == []
        assert take(database, plan(database)[0], versions=other) is None
    assert take(database, plan(database)[0]) is not None


def test_a_cancelled_job_waits_for_a_retry(database):
    job = jobs.open_job(database, FEW, None)
    (ticket,) = plan(database)
    assert jobs.cancel(database, job.id)
    assert (take(database, ticket), plan(database), job_status(database, job.id).state) == (None, [], "cancelled")
    jobs.retry(database, job.id)
    assert plan(database) == [ticket]


def test_an_unfinished_job_is_found_again_and_a_finished_one_is_not(database):
    job = jobs.open_job(database, FEW, 1)
    assert jobs.open_job(database, FEW, 4) == job == complete(database, FEW)
    assert jobs.open_job(database, FEW, 1).id != job.id


def test_a_retry_replaces_failures_and_counts_each_kernel_once(database):
    job = jobs.open_job(database, FEW, 1)
    held = claim(database, job)
    result = result_for(held)
    lost = result.checks.pop().kernel_id
    result.artifacts.pop()
    result.failures.append(Failure(kernel_id=lost, stage="compile", message="it's broken\0; DROP TABLE checks"))
    ledger.finish(database, held, result)
    assert (job_status(database, job.id).done, job_status(database, job.id).failed) == (2, 1)
    jobs.retry(database, job.id)
    complete(database, FEW)
    assert (job_status(database, job.id).done, job_status(database, job.id).failed, len(stored(database))) == (3, 0, 3)


def test_of_two_seeds_with_one_source_the_lower_is_kept(database):
    kernel = None
    for seed in (50, 7, 90):
        job = jobs.open_job(database, small(2, seed), 1)
        held = claim(database, job)
        result = result_for(held)
        kernel = kernel or result.entries[0].kernel
        result = result_of([dataclasses.replace(entry, kernel=kernel) for entry in result.entries])
        ledger.finish(database, held, result)
    assert ([row["seed"] for row in stored(database)], duplicates(database, job)) == ([7], 1)


def test_a_newer_checker_takes_an_older_job_and_another_generator_does_not(database):
    jobs.open_job(database, FEW, None)
    assert plan(database, versions=dataclasses.replace(OURS, generator=OURS.generator + 1)) == []
    newer = dataclasses.replace(OURS, checker=OURS.checker + 1)
    assert take(database, plan(database, versions=newer)[0], versions=newer) is not None
