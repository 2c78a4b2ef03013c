"""Checks apart from the IR, sources and turns of jobs, parents and captured launches of kernels, answers to score.

Rows are moved by the database itself, or a page at a time, so memory does not grow with their number.
"""

import hashlib
import zlib
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_KEY = ["kernel_id", "target", "warp_version"]
_LEVEL = "CASE stage WHEN 'run' THEN 'run' WHEN 'compile' THEN 'compile' ELSE 'none' END"
_MOMENTS = {"queued": "queued_at", "running": "lease_ends_at", "done": "finished_at"}


def upgrade() -> None:
    _jobs()
    _chunks()
    _kernels()
    _checks()
    _artifacts()
    _compress_tighter()
    _turns()
    no = (sa.Boolean(), "FALSE")
    _add_required("failures", checker_version=(sa.Integer(), "1"), level=(sa.Text(), _LEVEL), optimized=no, on_gpu=no)
    _add_required("workers", checker_version=(sa.Integer(), "1"), scores=no)
    _scoring()


def _on_sqlite() -> bool:
    return op.get_bind().dialect.name == "sqlite"


def _add_required(table: str, **columns: tuple[Any, str]) -> None:
    """Each with its type, and the SQL for its value in the rows that exist."""
    for name, (type_, _) in columns.items():
        op.add_column(table, sa.Column(name, type_))
    op.execute(f"UPDATE {table} SET {', '.join(f'{name} = {value}' for name, (_, value) in columns.items())}")
    with op.batch_alter_table(table) as batch:
        for name in columns:
            batch.alter_column(name, nullable=False)


def _jobs() -> None:
    _add_required("progress", total=(sa.BigInteger(), '(SELECT "count" FROM jobs WHERE jobs.id = progress.job_id)'))
    op.add_column("progress", sa.Column("changed", sa.BigInteger(), server_default=sa.text("0"), nullable=False))
    source = "CASE kernel_types WHEN '' THEN 'ingested' ELSE 'generated' END"
    _add_required(
        "jobs", source=(sa.Text(), source), optimize=(sa.Boolean(), "FALSE"), checker_version=(sa.Integer(), "1")
    )
    of_generator = ("seed", "kernel_types", "size", "generator_version")
    with op.batch_alter_table("jobs") as batch:
        batch.add_column(sa.Column("parent_job", _ID))
        batch.create_foreign_key("job_has_parent", "jobs", ["parent_job"], ["id"])
        for name in ("count", *of_generator):
            batch.alter_column(name, nullable=True)
    op.execute(f"UPDATE jobs SET {', '.join(f'{name} = NULL' for name in of_generator)} WHERE source = 'ingested'")


def _chunks() -> None:
    op.drop_index("chunks_by_state", "chunks")
    for state, name in _MOMENTS.items():
        op.add_column("chunks", sa.Column(name, sa.Double()))
        op.execute(f"UPDATE chunks SET {name} = moment WHERE state = '{state}'")
    op.drop_column("chunks", "moment")
    op.create_index("chunks_by_state", "chunks", ["state", "finished_at"])


def _turns() -> None:
    _add_required("jobs", retried=(sa.Boolean(), "FALSE"), priority=(sa.Integer(), "0"))
    op.add_column("progress", sa.Column("waiting_since", sa.Double()))
    opened = "SELECT created_at FROM jobs WHERE id = job_id AND NOT cancelled"
    op.execute(f"UPDATE progress SET waiting_since = ({opened}) WHERE remaining > 0")
    for name, table, columns, rows in (
        ("open_progress", "progress", ["target"], sa.text("waiting_since IS NOT NULL")),
        ("pending_chunks", "chunks", ["job_id", "target"], sa.text("state = 'pending'")),
    ):
        op.create_index(name, table, columns, sqlite_where=rows, postgresql_where=rows)


def _compress_tighter() -> None:
    """New rows take a quarter less room under pglz than under lz4. Postgres 13 has no choice."""
    if not _on_sqlite() and op.get_bind().scalar(sa.text("SELECT current_setting('default_toast_compression', TRUE)")):
        op.execute("ALTER TABLE kernels ALTER python_source SET COMPRESSION pglz")
        for column in ("ir_prelude", "ir_forward", "ir_backward"):
            op.execute(f"ALTER TABLE artifacts ALTER {column} SET COMPRESSION pglz")


def _kernels() -> None:
    op.create_table(
        "launches", sa.Column("id", sa.Text(), primary_key=True), sa.Column("launch", sa.Text(), nullable=False)
    )
    with op.batch_alter_table("kernels") as batch:
        batch.add_column(sa.Column("origin_kind", sa.Text()))
        batch.add_column(sa.Column("parent_id", sa.Text()))
        batch.add_column(sa.Column("launch_id", sa.Text()))
        batch.alter_column("origin", nullable=True)
    op.execute(
        "UPDATE kernels SET origin = NULLIF(origin, 'generated'),"
        " origin_kind = CASE origin WHEN 'generated' THEN 'generated' ELSE 'ingested' END"
    )
    with op.batch_alter_table("kernels") as batch:
        batch.alter_column("origin_kind", nullable=False)
        batch.create_foreign_key("kernel_has_parent", "kernels", ["parent_id"], ["id"])
        batch.create_foreign_key("kernel_has_launch", "launches", ["launch_id"], ["id"])
        batch.create_check_constraint("derived_from_parent", "(origin_kind = 'derived') = (parent_id IS NOT NULL)")


def _test_case_id() -> str:
    """SQL for the id of a sample's test case."""
    if not _on_sqlite():
        return "left(encode(sha256(convert_to(test_case, 'UTF8')), 'hex'), 32)"
    sqlite: Any = op.get_bind().connection.driver_connection
    sqlite.create_function("digest", 1, lambda text: text and hashlib.sha256(text.encode()).hexdigest()[:32])
    return "digest(test_case)"


def _test_cases(case_id: str) -> None:
    op.create_table(
        "test_cases",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("test_case", sa.LargeBinary(), nullable=False),
    )
    old = sa.text(f"SELECT {case_id}, test_case FROM samples WHERE test_case IS NOT NULL")
    new = sa.text("INSERT INTO test_cases VALUES (:id, :deflated) ON CONFLICT DO NOTHING")
    for page in op.get_bind().execute(old.execution_options(yield_per=500)).partitions(500):
        op.get_bind().execute(new, [{"id": key, "deflated": zlib.compress(text.encode())} for key, text in page])


def _checks() -> None:
    op.create_table(
        "checks",
        sa.Column("id", _ID, primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in _KEY),
        sa.Column("checker_version", sa.Integer(), nullable=False),
        sa.Column("level", sa.Text(), nullable=False),
        sa.Column("backend", sa.Text()),
        sa.Column("device", sa.Text()),
        sa.Column("arch", sa.Integer()),
        sa.Column("compiler", sa.Text()),
        sa.Column("optimized", sa.Boolean(), nullable=False),
        sa.Column("decisive", sa.Boolean(), nullable=False),
        sa.Column("forward_check", sa.Text(), nullable=False),
        sa.Column("backward_check", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text()),
        sa.Column("mismatch", sa.JSON()),
        sa.Column("coverage", sa.Double()),
        sa.Column("test_case_id", sa.Text()),
        sa.Column("launch_id", sa.Text()),
        sa.CheckConstraint("forward_check IN ('passed', 'mismatch', 'not_run')", name="known_forward_check"),
        sa.CheckConstraint(
            "backward_check IN ('passed', 'mismatch', 'not_run', 'no_backward')", name="known_backward_check"
        ),
        sa.CheckConstraint(
            "forward_check = 'not_run' OR (decisive AND backend IS NOT NULL AND test_case_id IS NOT NULL)",
            name="verdict_has_evidence",
        ),
    )
    case_id = _test_case_id()
    _test_cases(case_id)
    # Efforts 0 to 3 were none, compile, run, and run on a GPU. Only a GPU is known to have optimized.
    op.execute(f"""
        INSERT INTO checks (
            kernel_id, target, warp_version, checker_version, level, backend, device, arch, optimized, decisive,
            forward_check, backward_check, detail, test_case_id
        )
        SELECT
            kernel_id, target, warp_version, 1,
            CASE effort WHEN 0 THEN 'none' WHEN 1 THEN 'compile' ELSE 'run' END,
            CASE WHEN effort = 0 THEN NULL WHEN effort = 3 THEN 'gpu' WHEN target = 'cpu' THEN 'cpu'
                WHEN effort = 1 THEN 'ptx' ELSE 'cuda-on-host' END,
            CASE effort WHEN 3 THEN checked_on END, arch, effort = 3,
            forward_check <> 'not_run' OR COALESCE(substr(detail, 1, 13) = 'the reference', FALSE),
            forward_check, backward_check, detail, {case_id}
        FROM samples
    """)
    op.create_index("checks_by_artifact", "checks", _KEY)


def _artifacts() -> None:
    """The IR is nearly all of a database, and Postgres leaves it where it lies."""
    op.rename_table("samples", "artifacts")
    with op.batch_alter_table("artifacts") as batch:
        for name in ("known_forward_check", "known_backward_check", "backward_check_fits_ir", "verdict_has_evidence"):
            batch.drop_constraint(name, type_="check")
        for name in (
            "effort",
            "outcome",
            "compiled",
            "forward_check",
            "backward_check",
            "checked_on",
            "arch",
            "detail",
            "test_case",
        ):
            batch.drop_column(name)
    # Only now, since Postgres would keep a note in memory for each row that it had yet to hold against them.
    with op.batch_alter_table("checks") as batch:
        batch.create_foreign_key("check_has_artifact", "artifacts", _KEY, _KEY)
        batch.create_foreign_key("check_has_test_case", "test_cases", ["test_case_id"], ["id"])
        batch.create_foreign_key("check_has_launch", "launches", ["launch_id"], ["id"])


def _scoring() -> None:
    op.create_table(
        "questions",
        sa.Column("job_id", _ID, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("target", sa.Text(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("question", sa.Text(), nullable=False),
    )
    op.create_table(
        "answers",
        sa.Column("job_id", _ID, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("target", sa.Text(), primary_key=True),
        sa.Column("position", sa.BigInteger(), primary_key=True),
        sa.Column("question_number", sa.Integer(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("judgement", sa.Text()),
    )
