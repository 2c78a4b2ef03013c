"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_LONG_TEXTS = {"kernels": ("python_source",), "samples": ("ir_prelude", "ir_forward", "ir_backward", "test_case")}


def upgrade() -> None:
    op.create_table(
        "jobs",
        sa.Column("id", _ID, nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("fleet", sa.Boolean(), nullable=False),
        sa.Column("cancelled", sa.Boolean(), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.Column("seed", sa.BigInteger(), nullable=False),
        sa.Column("kernel_types", sa.Text(), nullable=False),
        sa.Column("size", sa.Text(), nullable=False),
        sa.Column("targets", sa.Text(), nullable=False),
        sa.Column("arch", sa.Integer(), nullable=False),
        sa.Column("check_level", sa.Text(), nullable=False),
        sa.Column("chunk_size", sa.Integer(), nullable=False),
        sa.Column("generator_version", sa.Integer(), nullable=False),
        sa.Column("warp_version", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "kernels",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("kernel_name", sa.Text(), nullable=False),
        sa.Column("python_source", sa.Text(), nullable=False),
        sa.Column("structure_hash", sa.Text(), nullable=False),
        sa.Column("features", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("license", sa.Text(), nullable=True),
        sa.Column("kernel_type", sa.Text(), nullable=True),
        sa.Column("seed", sa.BigInteger(), nullable=True),
        sa.Column("size", sa.Text(), nullable=True),
        sa.Column("generator_version", sa.Integer(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("kernels_by_shape", "kernels", ["structure_hash", "id"], unique=False)
    op.create_table(
        "workers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("slots", sa.Integer(), nullable=False),
        sa.Column("device", sa.Text(), nullable=True),
        sa.Column("generator_version", sa.Integer(), nullable=False),
        sa.Column("warp_version", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "failures",
        sa.Column("kernel_id", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("warp_version", sa.Text(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["kernel_id"],
            ["kernels.id"],
        ),
        sa.PrimaryKeyConstraint("kernel_id", "target", "warp_version"),
    )
    op.create_table(
        "members",
        sa.Column("job_id", _ID, nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("kernel_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"],
            ["jobs.id"],
        ),
        sa.ForeignKeyConstraint(
            ["kernel_id"],
            ["kernels.id"],
        ),
        sa.PrimaryKeyConstraint("job_id", "target", "position"),
    )
    op.create_index("members_by_kernel", "members", ["kernel_id"], unique=False)
    op.create_table(
        "progress",
        sa.Column("job_id", _ID, nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("cut", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("remaining", sa.BigInteger(), nullable=False),
        sa.Column("passed", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("unchecked", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("mismatched", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("failed", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("expired_leases", sa.BigInteger(), server_default=sa.text("0"), nullable=False),
        sa.Column("generate_seconds", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.Column("codegen_seconds", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.Column("reference_seconds", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.Column("build_seconds", sa.Double(), server_default=sa.text("0"), nullable=False),
        sa.CheckConstraint("remaining >= 0", name="never_finished_twice"),
        sa.ForeignKeyConstraint(
            ["job_id"],
            ["jobs.id"],
        ),
        sa.PrimaryKeyConstraint("job_id", "target"),
    )
    op.create_table(
        "samples",
        sa.Column("kernel_id", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("warp_version", sa.Text(), nullable=False),
        sa.Column("effort", sa.Integer(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("compiled", sa.Boolean(), nullable=False),
        sa.Column("forward_check", sa.Text(), nullable=False),
        sa.Column("backward_check", sa.Text(), nullable=False),
        sa.Column("checked_on", sa.Text(), nullable=True),
        sa.Column("arch", sa.Integer(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("ir_prelude", sa.Text(), nullable=False),
        sa.Column("ir_forward", sa.Text(), nullable=False),
        sa.Column("ir_backward", sa.Text(), nullable=True),
        sa.Column("test_case", sa.Text(), nullable=True),
        sa.CheckConstraint("(backward_check = 'no_backward') = (ir_backward IS NULL)", name="backward_check_fits_ir"),
        sa.CheckConstraint(
            "backward_check IN ('passed', 'mismatch', 'not_run', 'no_backward')", name="known_backward_check"
        ),
        sa.CheckConstraint(
            "forward_check = 'not_run' OR (compiled AND checked_on IS NOT NULL AND test_case IS NOT NULL)",
            name="verdict_has_evidence",
        ),
        sa.CheckConstraint("forward_check IN ('passed', 'mismatch', 'not_run')", name="known_forward_check"),
        sa.ForeignKeyConstraint(
            ["kernel_id"],
            ["kernels.id"],
        ),
        sa.PrimaryKeyConstraint("kernel_id", "target", "warp_version"),
    )
    op.create_table(
        "chunks",
        sa.Column("id", _ID, nullable=False),
        sa.Column("job_id", _ID, nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("count", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempt", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("expired_leases", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("moment", sa.Double(), nullable=True),
        sa.Column("worker", sa.Text(), nullable=True),
        sa.Column("passed", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("unchecked", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("mismatched", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("failed", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.CheckConstraint("state IN ('pending', 'queued', 'running', 'done', 'abandoned')", name="known_state"),
        sa.ForeignKeyConstraint(
            ["job_id", "target"],
            ["progress.job_id", "progress.target"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("job_id", "target", "start", name="one_chunk_a_range"),
    )
    op.create_index("chunks_by_state", "chunks", ["state", "moment"], unique=False)
    _compress_with_lz4()


def _compress_with_lz4() -> None:
    """It stores twice as fast as the default, but not every build of Postgres has it."""
    connection = op.get_bind()
    offered = "SELECT 1 FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)"
    if connection.dialect.name == "postgresql" and connection.scalar(sa.text(offered)):
        for table, columns in _LONG_TEXTS.items():
            for column in columns:
                op.execute(f"ALTER TABLE {table} ALTER COLUMN {column} SET COMPRESSION lz4")
