"""Which check stands for a row, and which rows `recheck` takes up."""

from dataclasses import replace

import pytest

from tests.support.ledgers import claim, complete, execute, job_spec, result_of, stored, translated
from warpmill.generate.generator import KernelGenerator
from warpmill.models import jobs, ledger, lookup
from warpmill.models.jobs import JobSpec
from warpmill.models.sources import Captured, Stored
from warpmill.models.status import job_status
from warpmill.records.program import PROGRAM_ROLE
from warpmill.records.results import CheckRequest, Entry, Origin
from warpmill.records.spec import specs_for
from warpmill.records.states import CheckLevel, OriginKind
from warpmill.records.targets import CPU, CUDA
from warpmill.records.versions import CHECKER_VERSION

DECLINED = {"forward": "not_run", "backward": "not_run"}
UNFIT = DECLINED | {"decisive": False}
COMPILED = UNFIT | {"level": CheckLevel.COMPILE, "backend": "ptx"}
HOST = {"backend": "cuda-on-host"}
OPTIMIZED = HOST | {"optimized": True}
GPU = {"backend": "gpu", "device": "card", "optimized": True}
WRONG = {"backward": "mismatch"}
OLD = {"checker_version": CHECKER_VERSION - 1}
NO_STANDALONE_FORM = {"code": None}


def cuda(seed=0):
    return job_spec(1, seed, targets=("cuda",), size="small")


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        (HOST, COMPILED),
        (GPU, HOST),
        (GPU, OPTIMIZED),
        (OPTIMIZED, HOST),
        (HOST | WRONG, GPU),
        (GPU | WRONG, HOST),
        (HOST, GPU | DECLINED),
        (GPU | WRONG | OLD, HOST),
        (GPU | WRONG | OLD, OPTIMIZED | DECLINED),
        (GPU, GPU | WRONG | OLD),
        (GPU | OLD, HOST),
        (OPTIMIZED | WRONG | OLD, HOST),
        (OPTIMIZED, OPTIMIZED | WRONG | OLD),
        (HOST | {"forward": "mismatch", "backward": "not_run"}, GPU | WRONG | OLD),
        (HOST | WRONG, GPU | OLD),
        (HOST | DECLINED, HOST | WRONG | OLD),
        (HOST | WRONG | OLD, COMPILED),
        (GPU | OLD, HOST | UNFIT),
        (HOST | UNFIT | OLD, COMPILED),
    ],
)
def test_the_same_check_stands_whichever_came_first(database, winner, loser):
    for seed, order in enumerate(((winner | {"detail": "wins"}, loser), (loser, winner | {"detail": "wins"}))):
        for verdict in order:
            complete(database, cuda(seed), **verdict)
    assert [row["detail"] for row in stored(database, include_mismatches=True)] == ["wins", "wins"]


def test_a_job_counts_the_check_that_stands_and_not_its_own(database):
    complete(database, cuda(), **HOST | WRONG)
    status = job_status(database, complete(database, cuda(), **GPU).id)
    assert (status.outcomes["mismatched"], status.outcomes["passed"], status.changed) == (1, 0, 0)


def test_a_row_falls_with_the_other_targets_mismatch_unless_as_new_a_checker_passed_it(database):
    complete(database, job_spec(3, targets=("cpu",), size="small"), **WRONG)
    for seed, verdict in enumerate((COMPILED, HOST, HOST | OLD)):
        complete(database, cuda(seed), **verdict)
    assert [(row["target"], row["seed"]) for row in stored(database)] == [("cuda", 1)]
    assert len(stored(database, include_mismatches=True)) == 6


def test_both_targets_share_one_test_case(database):
    complete(database, job_spec(1))
    assert (execute(database, "SELECT count(*) FROM test_cases"), len(stored(database))) == ([(1,)], 2)


ROWS = [HOST, OPTIMIZED, GPU, COMPILED, HOST | WRONG, GPU | OLD, HOST | WRONG | OLD, HOST | UNFIT]


@pytest.mark.parametrize(
    ("optimize", "has_gpu", "seeds"),
    [(False, False, [3, 5, 6]), (True, False, [0, 3, 5, 6, 7]), (False, True, [0, 1, 3, 5, 6, 7])],
)
def test_a_recheck_takes_the_rows_whose_check_is_older_or_weaker(database, optimize, has_gpu, seeds):
    for seed, verdict in enumerate(ROWS):
        complete(database, cuda(seed), NO_STANDALONE_FORM, **verdict)
    job = jobs.open_job(database, JobSpec(source=Stored(has_gpu=has_gpu), optimize=optimize), 1)
    assert sorted(row["seed"] for row in stored(database, job=job.id, include_mismatches=True)) == seeds
    assert job_status(database, job.id).remaining == {"cpu": 0, "cuda": len(seeds)}


def test_a_recheck_goes_on_where_it_stopped_and_counts_each_change_once(database):
    first = complete(database, job_spec(20, targets=("cpu",), size="small"), **WRONG | OLD)
    complete(database, cuda(), **OLD)
    entries = {entry.kernel.id: entry for entry in lookup.member_entries(database, first.id, CPU, range(20))}
    spec = JobSpec(source=Stored(parent_job=first.id))
    job, ids = jobs.open_job(database, spec, 1), sorted(entries)
    while held := claim(database, job):
        assert jobs.open_job(database, spec, 1) == job
        result = translated(result_of([entries[ids[position]] for position in held.positions]), NO_STANDALONE_FORM)
        assert ledger.finish(database, held, replace(result, entries=[]))
    status = job_status(database, job.id)
    assert (status.total, status.changed, status.outcomes["passed"]) == (20, 20, 20)
    assert job_status(database, jobs.open_job(database, spec, 1).id).total == 0


@pytest.mark.parametrize(
    ("mismatch", "mismatches", "has_gpu", "then"),
    [
        (HOST, True, True, (False, False)),
        (OPTIMIZED, True, False, (False, True)),
        (GPU, True, True, (True, True)),
        (GPU, True, False, None),
        (OPTIMIZED | OLD, False, False, (False, True)),
        (HOST | OLD, False, True, (True, False)),
    ],
)
def test_a_mismatch_is_checked_again_in_a_way_that_could_show_it(database, mismatch, mismatches, has_gpu, then):
    complete(database, cuda(), **mismatch | WRONG)
    (row,) = stored(database, include_mismatches=True)
    known = lookup.known(database, [row["id"]], CheckRequest(target=CUDA, has_gpu=has_gpu, mismatches=mismatches))
    assert [(request.on_gpu, request.optimize) for request in known.requests.values()] == [then] * bool(then)
    assert (bool(known.settled), bool(known.repeats)) == (not then, bool(then) and mismatches)


def test_a_repeat_clears_only_the_mismatch_that_it_repeated_and_only_by_a_verdict(database):
    def outcome_after(**verdict):
        complete(database, cuda(), **verdict)
        return [(row["outcome"], row["checked_on"]) for row in stored(database, include_mismatches=True)]

    outcome_after(**HOST | WRONG)
    assert outcome_after(**GPU | WRONG) == [("mismatched", "card")]
    assert outcome_after(**GPU, repeat_of=2) == [("mismatched", "cuda-on-host")]
    assert outcome_after(**HOST | DECLINED, repeat_of=1) == [("mismatched", "cuda-on-host")]
    assert outcome_after(**HOST, repeat_of=1) == [("passed", "card")]


def test_a_programs_fault_stands_only_while_its_capture_is_the_latest_and_a_kernels_fault_stays(database):
    kernel = KernelGenerator().generate(next(iter(specs_for([0], None, "small"))))

    def capture(launch, **verdict):
        entries = [Entry(kernel=kernel, origin=Origin(kind=OriginKind.INGESTED), launch=launch)]
        job = jobs.open_job(database, JobSpec(source=Captured(count=1, entries=entries), targets=(CPU,)), 1)
        is_checked = not lookup.known(database, [kernel.id], CheckRequest(target=CPU)).settled
        result = result_of(entries, launch=launch, **verdict)
        ledger.finish(database, claim(database, job), replace(result, entries=[], checks=result.checks * is_checked))
        return is_checked, *(row["outcome"] for row in stored(database, include_mismatches=True))

    assert capture("racing", **WRONG, mismatch={"role": PROGRAM_ROLE}) == (True, "mismatched")
    assert capture("racing") == (False, "mismatched")
    assert capture("mended") == (True, "passed")
    assert capture("racing") == (False, "mismatched")
    assert capture("revealing", **WRONG, mismatch={"role": "gradient"}) == (True, "mismatched")
    assert capture("mild") == (True, "mismatched")
