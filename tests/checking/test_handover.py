"""A chunk uses what its twin left for it, and gives the rows that it would give alone."""

from contextlib import closing
from dataclasses import replace
from functools import partial

import pytest

from tests.support.ledgers import claim, job_spec, stored
from warpmill.checking import checker, oracle
from warpmill.checking.handover import Handover
from warpmill.checking.standalone import step
from warpmill.models import jobs, ledger, tables
from warpmill.models.schema import open_database
from warpmill.system.settings import Settings
from warpmill.worker import pipeline

SPEC = partial(job_spec, 3, size="small", kernel_types=("vector",))


@pytest.fixture(scope="module")
def compilers(compiler):
    shared = pipeline.Compilers(Settings(), None, sandbox=False)
    shared.trusted = compiler
    return shared


@pytest.fixture
def database_url(tmp_path):
    return str(tmp_path / "test.db")


def rows_of(database):
    return {(row["id"], row["target"]): {**row, "job_id": None} for row in stored(database, include_mismatches=True)}


@pytest.fixture(scope="module")
def made_alone(compilers, tmp_path_factory):
    rows = {}
    for target in ("cpu", "cuda"):
        with closing(open_database(str(tmp_path_factory.mktemp(target) / "alone.db"))) as database:
            pipeline.work(database, claim(database, jobs.open_job(database, SPEC(targets=(target,)), 1)), compilers, 60)
            rows |= rows_of(database)
    return rows


def refuse(*_, **__):
    raise AssertionError("the twin has done this")


@pytest.mark.parametrize("first", ["cpu", "cuda"])
def test_the_second_target_makes_nothing_again(database, compilers, made_alone, monkeypatch, first):
    job = jobs.open_job(database, SPEC(), 1)
    claims = {held.target.name: held for held in (claim(database, job), claim(database, job))}
    ledger.release(database, claims["cuda" if first == "cpu" else "cpu"])
    pipeline.work(database, claims[first], compilers, 60)
    monkeypatch.setattr(pipeline, "make_kernels", refuse)
    monkeypatch.setattr(oracle, "build_case", refuse)
    monkeypatch.setattr(step, "_translate", refuse)
    monkeypatch.setattr(checker, "Generate", lambda **_: None)
    pipeline.work(database, claim(database, job), compilers, 60)
    assert all(row["standalone_forward"] for row in made_alone.values())
    assert rows_of(database) == made_alone


def test_what_is_handed_over_is_checked_as_ever(database, compilers):
    job = jobs.open_job(database, SPEC(), 1)
    pipeline.work(database, claim(database, job), compilers, 60)
    with database.transaction() as connection:
        left = Handover.unpacked(connection.execute(tables.handovers.select()).one().handover)
        (first, second, _), made = left.irs, dict(left.translations)
        left.irs[first] = replace(left.irs[first], ir=replace(left.irs[first].ir, prelude="#error"))
        left.translations[second] = made[first]
        connection.execute(tables.handovers.update().values(handover=left.packed()))
    result, _ = pipeline.work(database, claim(database, job), compilers, 60)
    assert [(failure.kernel_id, failure.stage) for failure in result.failures] == [(first, "compile")]
    (kept,) = (each.code for each in result.standalone if each.kernel_id == second)
    assert kept != made[first].translation.code


@pytest.mark.fast
@pytest.mark.parametrize("text", [None, '{"irs": 7}', '{"translator_version": 0, "translations": {}}'])
def test_a_handover_of_another_release_is_passed_over(text):
    assert Handover.unpacked(text) == Handover()
