"""Made-up results, for testing the ledger without a compiler."""

from dataclasses import replace

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import CheckConstraint, func, insert, inspect, select, text

from warpmill.models import compression, jobs, ledger, schema, tables
from warpmill.models.jobs import JobSpec
from warpmill.models.rows import RowFilter, reading
from warpmill.models.sources import Generated
from warpmill.records.results import Artifact, Basis, Check, ChunkResult, StandaloneResult
from warpmill.records.states import CheckLevel
from warpmill.records.targets import TARGETS, target_named
from warpmill.worker.pipeline import make_kernels


def job_spec(count, seed=0, targets=("cpu", "cuda"), **source):
    return JobSpec(source=Generated(count=count, seed=seed, **source), targets=tuple(map(target_named, targets)))


def check(kernel_id, forward="passed", backward="passed", **fields):
    usual = {
        "level": CheckLevel.RUN,
        "backend": "cpu",
        "decisive": True,
        "test_case": None if forward == "not_run" else "{}",
    }
    return Check(kernel_id=kernel_id, forward_check=forward, backward_check=backward, **usual | fields)


def result_of(entries, **verdict):
    ids = [entry.kernel.id for entry in entries]
    artifacts = [Artifact(kernel_id=one, ir_prelude="", ir_forward="forward", ir_backward="backward") for one in ids]
    return ChunkResult(
        kernel_ids=ids, entries=entries, artifacts=artifacts, checks=[check(one, **verdict) for one in ids]
    )


def translated(result, translation):
    """Add a translation with these fields for each check that passed, as the pipeline would."""
    bases = {check.kernel_id: Basis.of(check) for check in result.checks if translation and Basis.of(check)}
    return replace(result, standalone=[StandaloneResult(kernel_id=k, basis=b, **translation) for k, b in bases.items()])


def result_for(claim, **verdict):
    return result_of(make_kernels(None, claim), **verdict)


def claim(database, job, lease=60):
    return ledger.claim_next(database, job.id, "tester", lease)


def complete(database, spec, translation=None, **verdict):
    job = jobs.open_job(database, spec, processes=1)
    while held := claim(database, job):
        assert ledger.finish(database, held, translated(result_for(held, **verdict), translation))
    return job


def stored(database, **wanted):
    with reading(database) as reader:
        return list(reader.rows(TARGETS, RowFilter(**wanted)))


def execute(database, statement):
    with database.transaction() as connection:
        result = connection.exec_driver_sql(statement)
        return result.all() if result.returns_rows else None


def copy_job(database, job_id, times):
    """With its progress and chunks, under the ids that come next."""
    with database.transaction() as connection:
        first = connection.scalar(select(func.max(tables.jobs.c.id))) + 1
        for table, key in ((tables.jobs, "id"), (tables.progress, "job_id"), (tables.chunks, "job_id")):
            rows = connection.execute(select(table).where(table.c[key] == job_id)).mappings().all()
            rows = [{name: value for name, value in row.items() if name != "id"} for row in rows]
            keys = [{} if key == "id" else {key: first + n} for n in range(times)]
            if rows:
                connection.execute(insert(table), [row | each for each in keys for row in rows])


def assert_schema_is_declared(database):
    with database.snapshot() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert (context.get_current_revision(), compare_metadata(context, tables.metadata)) == (
            schema.REVISIONS[-1],
            [],
        )
        for table in tables.metadata.tables.values():
            declared = {rule.name for rule in table.constraints if isinstance(rule, CheckConstraint)}
            assert {rule["name"] for rule in inspect(connection).get_check_constraints(table.name)} == declared
        if not database.file:
            assert_compression_is_chosen(connection)


def assert_compression_is_chosen(connection):
    """Alembic does not compare this. The test servers have lz4."""
    query = "SELECT attrelid::regclass || '.' || attname FROM pg_attribute JOIN pg_class ON oid = attrelid"
    query += " WHERE relkind = 'r' AND NOT attisdropped"
    for condition, columns in (
        ("attcompression = 'l'", compression.LONG_TEXTS),
        ("attstorage = 'e'", compression.COMPRESSED_ALREADY),
    ):
        assert set(connection.scalars(text(f"{query} AND {condition}"))) == set(map(str, columns))
