"""A failure belongs to a kernel, which jobs may share. Only a success takes it away."""

import pytest

from tests.support.ledgers import claim, complete, execute, job_spec, result_for, stored
from warpmill.models import jobs, ledger, lookup
from warpmill.models.rows import reading
from warpmill.models.status import job_status
from warpmill.records.results import CheckRequest, Failure
from warpmill.records.targets import CUDA

ONE = job_spec(1, targets=("cuda",), size="small")
NOT_RUN = {"forward": "not_run", "backward": "not_run", "decisive": False}
HOST, GPU = {"backend": "cuda-on-host"}, {"backend": "gpu", "optimized": True}
COMPILED, GENERATED = NOT_RUN | {"level": "compile"}, NOT_RUN | {"level": "none", "backend": None}


def fail(database, message="broken", **how):
    job = jobs.open_job(database, ONE, 1)
    held = claim(database, job)
    result = result_for(held)
    result.failures.append(Failure(kernel_id=result.checks.pop().kernel_id, stage="run", message=message, **how))
    ledger.finish(database, held, result)
    return job.id, result.kernel_ids


def failures(database, job=None):
    with reading(database) as reader:
        return [problem.message for problem in reader.problems(job)]


def test_a_retry_changes_only_its_own_job(database):
    unchecked = complete(database, ONE, **GENERATED).id
    (first, ids), (second, _) = fail(database), fail(database)
    before = job_status(database, second)
    assert [jobs.retry(database, job)[1] for job in (unchecked, first)] == [0, 1]
    assert (failures(database, second), stored(database), job_status(database, second)) == (["broken"], [], before)
    settled = [lookup.known(database, ids, CheckRequest(target=CUDA, retry=retry)).settled for retry in (False, True)]
    assert settled == [set(ids), set()]
    assert fail(database, "still broken")[0] == first
    assert failures(database, second) == ["still broken"]


@pytest.mark.parametrize(
    ("failure", "too_weak", "enough"),
    [
        ({"level": "compile"}, GENERATED, COMPILED),
        ({"level": "run"}, COMPILED, HOST),
        ({"level": "run", "optimized": True}, HOST, HOST | {"optimized": True}),
        ({"level": "run", "on_gpu": True}, HOST | {"optimized": True}, GPU),
    ],
)
def test_a_failure_stays_until_a_success_gets_past_it(database, failure, too_weak, enough):
    fail(database, **failure)
    fail(database, "an easier one", level="none")
    assert job_status(database, complete(database, ONE, **too_weak).id).failed == 1
    assert (failures(database), stored(database)) == (["broken"], [])
    complete(database, ONE, **enough)
    assert (failures(database), len(stored(database))) == ([], 1)


def test_a_newer_checker_on_the_host_does_not_replace_a_failure_on_a_card(database):
    _, ids = fail(database, on_gpu=True)
    execute(database, "UPDATE failures SET checker_version = 1")
    assert lookup.known(database, ids, CheckRequest(target=CUDA)).settled == set(ids)
    fail(database, "on the host")
    complete(database, ONE, **HOST)
    assert (failures(database), stored(database)) == (["broken"], [])
    complete(database, ONE, **GPU)
    assert (failures(database), len(stored(database))) == ([], 1)
