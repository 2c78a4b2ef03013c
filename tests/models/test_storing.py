"""Storing a chunk's rows together, and at little cost to Postgres."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from sqlalchemy import event, select

from tests.support.commands import wait_until
from tests.support.ledgers import claim, complete, execute, job_spec, result_for, result_of, stored, translated
from warpmill.models import compression, jobs, ledger, lookup, store, tables
from warpmill.models import database as connecting
from warpmill.models.database import Database
from warpmill.models.schema import open_database
from warpmill.records.results import Ptx, PtxResult
from warpmill.records.standalone import StandaloneCode
from warpmill.records.states import Outcome
from warpmill.records.targets import CPU

on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
TRANSLATION = {"code": StandaloneCode(prelude="", forward="forward", backward=None)}
AWKWARD = ["NULL", "", None, '{"a", b}\\', " Δx\n'%s' "]


def claimed(database, count, seed=0, target="cpu"):
    return claim(database, jobs.open_job(database, job_spec(count, seed, targets=(target,), size="small"), 1))


def test_any_text_survives_in_its_own_row_over_several_statements(database, monkeypatch):
    monkeypatch.setattr(connecting, "_ROWS_A_STATEMENT", 2)
    held = claimed(database, len(AWKWARD))
    result = result_for(held)
    for place, text in enumerate(AWKWARD):
        result.artifacts[place] = replace(result.artifacts[place], ir_backward=text)
        mismatch = None if text is None else {"role": text, "index": [place]}
        result.checks[place] = replace(result.checks[place], mismatch=mismatch, test_case=f"[{text}]")
        made = None if text is None else Ptx(text=text, registers=place)
        result.ptx.append(PtxResult(kernel_id=result.kernel_ids[place], arch=90, ptx=made))
    ledger.finish(database, held, result)
    query = select(tables.artifacts.c.ir_backward, tables.checks.c.mismatch, tables.test_cases.c.test_case)
    query = query.select_from(tables.artifacts.join(tables.checks).join(tables.test_cases)).order_by(tables.checks.c.id)
    with database.snapshot() as connection:
        found = connection.execute(query).all()
    assert found == [(text, each.mismatch, each.test_case) for text, each in zip(AWKWARD, result.checks, strict=True)]
    assert {row["id"]: row["ptx"] for row in stored(database, include_mismatches=True)} == dict(
        zip(result.kernel_ids, AWKWARD, strict=True)
    )


@on_postgres
def test_new_rows_take_as_many_statements_as_one_and_none_that_weighs_checks(database):
    def statements(count, seed, target):
        held, sent = claimed(database, count, seed, target), []
        result = translated(result_for(held, test_case=str(seed)), TRANSLATION)

        def note(connection, cursor, statement, parameters, context, many):
            sent.extend([statement] * (len(parameters) if many else 1))

        event.listen(database._engine, "before_cursor_execute", note)
        lookup.known(database, result.kernel_ids, held.job.spec.request(held.target))
        assert ledger.finish(database, held, result).outcomes[Outcome.PASSED] == count
        event.remove(database._engine, "before_cursor_execute", note)
        # Only the rules for which check stands read that column.
        assert not any(".repeat_of" in statement for statement in sent)
        return len(sent)

    for target in ("cpu", "cuda"):
        assert statements(1, 0, target) == statements(8, 1, target)


@on_postgres
def test_a_row_that_another_job_adds_at_the_same_moment_is_not_taken_for_new(database, database_url):
    entries = result_for(claimed(database, 1)).entries
    wrong, right = result_of(entries, forward="mismatch"), translated(result_of(entries), TRANSLATION)
    with database.transaction() as connection:
        store.store_kernels(connection, entries)

    def store_the_right_one():
        with closing(Database(database_url)) as own, own.transaction() as connection:
            return store.store_results(connection, CPU, right.kernel_ids, right)

    with ThreadPoolExecutor() as threads, database.transaction() as connection:
        store.store_results(connection, CPU, wrong.kernel_ids, wrong)
        later = threads.submit(store_the_right_one)
        blocked = "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        wait_until(lambda: connection.exec_driver_sql(blocked).first())
    assert later.result().outcomes[Outcome.MISMATCHED] == 1
    assert execute(database, "SELECT * FROM standalone") == []


@pytest.mark.parametrize("has_lz4", [True, False])
def test_long_texts_are_compressed_with_lz4_if_the_server_has_it(postgres, monkeypatch, has_lz4):
    if not has_lz4:
        monkeypatch.setattr(compression, "_has_lz4", lambda _: False)
    with closing(open_database(postgres.new_database())) as database:
        complete(database, job_spec(1, targets=("cpu",), size="small"))
        execute(database, "UPDATE artifacts SET ir_forward = repeat('var_0 = 1;', 1000)")
        assert execute(database, "SELECT pg_column_compression(ir_forward) FROM artifacts") == [
            ("lz4" if has_lz4 else "pglz",)
        ]
        assert stored(database)[0]["ir_forward"] == "var_0 = 1;" * 1000
