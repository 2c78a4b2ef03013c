"""Which rows get standalone code, which of two results is kept, and when it is dropped."""

from dataclasses import replace

import pytest

from tests.support.ledgers import claim, complete, execute, job_spec, result_of, translated
from warpmill.cli.display import summary
from warpmill.generate.generator import KernelGenerator
from warpmill.models import jobs, ledger, lookup
from warpmill.models.deletion import delete_job
from warpmill.models.jobs import JobSpec
from warpmill.models.problems import group_by_cause
from warpmill.models.rows import reading
from warpmill.models.sources import Captured, Stored
from warpmill.models.status import job_status, standalone_counts
from warpmill.records.results import CheckRequest, Entry, Origin
from warpmill.records.spec import specs_for
from warpmill.records.standalone import StandaloneCode
from warpmill.records.states import OriginKind
from warpmill.records.targets import CPU, CUDA

HOST, GPU = {"backend": "cuda-on-host"}, {"backend": "gpu", "device": "card", "optimized": True}
WRONG = {"forward": "mismatch", "backward": "not_run"}
FAILED = {"code": None, "detail": "forward: it is wrong: y[0] is 1.0", "failed": True}


def passed(forward):
    return {"code": StandaloneCode(prelude="", forward=forward, backward=None)}


def store(database, check, translation=None, seed=0):
    return complete(database, job_spec(1, seed, targets=("cuda",), size="small"), translation, **check)


def texts(database):
    return [text for (text,) in execute(database, "SELECT forward FROM standalone")]


def rechecked(database, **options):
    job = jobs.open_job(database, JobSpec(source=Stored(**options), targets=(CUDA,)), 1)
    total = job_status(database, job.id).total
    ids = [entry.kernel.id for entry in lookup.member_entries(database, job.id, CUDA, range(total + 1))]
    delete_job(database, job.id)
    return sorted(seed for key, seed in execute(database, "SELECT id, seed FROM kernels") if key in ids)


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        ((GPU, FAILED), (HOST, passed("host")), [None]),
        ((GPU, passed("card")), (HOST, FAILED), ["card"]),
        ((HOST, passed("host")), (GPU, FAILED), [None]),
        ((HOST, passed("host")), (HOST | {"backward": "mismatch"}, None), ["host"]),
        ((HOST, passed("host")), (GPU | WRONG, None), []),
        ((GPU | WRONG, None), (HOST, passed("host")), []),
        ((HOST | {"checker_version": 2}, passed("old")), (HOST | {"test_case": "[]"}, None), []),
        ((GPU | {"checker_version": 2}, None), (HOST | {"test_case": "[]"}, passed("host")), ["host"]),
    ],
)
def test_a_text_is_kept_only_while_its_evidence_stands(database, first, second, kept):
    store(database, *first)
    store(database, *second)
    assert texts(database) == kept


def test_a_recheck_takes_the_rows_whose_code_is_missing_or_older(database):
    rows = [(HOST, passed("")), (HOST, None), (HOST, FAILED), (HOST | WRONG, None), (GPU, passed("")), (GPU, None)]
    for seed, row in enumerate(rows):
        store(database, *row, seed=seed)
    assert rechecked(database) == [1, 5]
    assert rechecked(database, mismatches=True) == [2, 3]
    ids = [key for (key,) in execute(database, "SELECT id FROM kernels ORDER BY seed")]
    known = lookup.known(database, ids, CheckRequest(target=CUDA))
    assert known.settled == set(ids)
    assert {ids.index(key): basis.on_gpu for key, basis in known.bases.items()} == {1: False, 5: True}
    execute(database, "UPDATE standalone SET translator_version = translator_version - 1")
    assert rechecked(database) == [0, 1, 2, 5]
    assert rechecked(database, has_gpu=True) == [0, 1, 2, 4, 5]


def test_a_newer_translator_is_not_overwritten(database):
    store(database, HOST, passed("newer"))
    execute(database, "UPDATE standalone SET translator_version = translator_version + 1")
    store(database, HOST, passed("older"))
    assert (texts(database), rechecked(database)) == (["newer"], [])


def test_a_text_goes_with_its_capture(database):
    kernel = KernelGenerator().generate(next(iter(specs_for([0], None, "small"))))

    def capture(launch, translation):
        entries = [Entry(kernel=kernel, origin=Origin(kind=OriginKind.INGESTED), launch=launch)]
        job = jobs.open_job(database, JobSpec(source=Captured(count=1, entries=entries), targets=(CPU,)), 1)
        result = translated(result_of(entries, launch=launch, test_case=launch), translation)
        ledger.finish(database, claim(database, job), replace(result, entries=[]))
        return job.id, texts(database)

    assert capture("one", passed("one")) == (1, ["one"])
    assert capture("two", None) == (2, [])
    assert capture("three", passed("three")) == (3, ["three"])
    delete_job(database, 3)
    assert texts(database) == []


def test_a_failed_translation_is_listed_and_does_not_count_against_its_kernel(database):
    job = store(database, HOST, FAILED)
    store(database, HOST, {"code": None, "detail": "it uses a mesh"}, seed=1)
    store(database, HOST, seed=2)
    status = job_status(database, job.id)
    assert summary(status, standalone=standalone_counts(database, job)).splitlines() == [
        "job 1 done: 1 kernel-targets, 1 passed, 0 not run, 0 mismatched, 0 failed",
        "0 with standalone code, 0 with its gradient; translations that failed: 1",
        "see `warpmill failures 1`",
    ]
    with reading(database) as reader:
        assert list(reader.problems()) == []
        (failed,) = group_by_cause(reader.standalone_problems())
        lacks = {problem.message[:22] for problem in reader.standalone_problems(not_run=True)}
    assert (failed.stage, failed.cause) == ("failed translation", "forward: it is wrong")
    assert failed.examples[0].endswith("y[0] is 1.0")
    assert lacks == {"forward: it is wrong: ", "it uses a mesh", "it has not been transl"}
    delete_job(database, job.id)
    assert execute(database, "SELECT detail FROM standalone") == [("it uses a mesh",)]
