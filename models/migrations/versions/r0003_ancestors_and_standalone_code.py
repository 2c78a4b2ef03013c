"""Ancestors of derived kernels, the launches of each capture, repeated checks, sandboxes, standalone code and PTX.

No table of sources, IR or checks is copied, so the upgrade needs little time and disk.
"""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_KEY = ["kernel_id", "target", "warp_version"]
# A derived kernel borrows code only from kernels that lie at most this far from its parent in the parent's job.
_FARTHEST_RELATIVE = 8


def upgrade() -> None:
    _jobs()
    _workers()
    _handovers()
    _captures()
    _ancestors()
    _indexes_for_deleting()
    op.add_column("checks", sa.Column("repeat_of", _ID))
    op.add_column("test_cases", sa.Column("other_cases", sa.LargeBinary()))
    op.add_column("kernels", sa.Column("domain", sa.Text()))
    op.add_column("artifacts", sa.Column("line_map", sa.Text()))
    _beside_artifacts(
        "standalone",
        sa.Column("checker_version", sa.Integer(), nullable=False),
        sa.Column("translator_version", sa.Integer(), nullable=False),
        sa.Column("test_case_id", sa.Text(), nullable=False),
        sa.Column("on_gpu", sa.Boolean(), nullable=False),
        *(sa.Column(name, sa.Text()) for name in ("prelude", "forward", "backward", "detail")),
        sa.Column("failed", sa.Boolean(), nullable=False),
    )
    _beside_artifacts(
        "ptx",
        sa.Column("arch", sa.Integer(), nullable=False),
        sa.Column("ptx", sa.LargeBinary()),
        sa.Column("registers", sa.Integer()),
        sa.Column("detail", sa.Text()),
    )


def _kernel(name: str, **options: Any) -> sa.Column[str]:
    return sa.Column(name, sa.Text(), sa.ForeignKey("kernels.id"), **options)


def _jobs() -> None:
    on_sqlite = op.get_bind().dialect.name == "sqlite"
    rebuilt = {"sqlite_autoincrement": True}
    with op.batch_alter_table("jobs", recreate="always" if on_sqlite else "never", table_kwargs=rebuilt) as batch:
        batch.add_column(sa.Column("mismatches", sa.Boolean()))
        batch.add_column(sa.Column("ptx", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.execute("UPDATE jobs SET mismatches = FALSE WHERE source = 'stored'")
    op.add_column("progress", sa.Column("trusted", sa.BigInteger(), server_default=sa.text("0"), nullable=False))
    for name in ("standalone_seconds", "ptx_seconds"):
        op.add_column("progress", sa.Column(name, sa.Double(), server_default=sa.text("0"), nullable=False))
    op.execute("UPDATE progress SET trusted = total WHERE job_id IN (SELECT id FROM jobs WHERE source = 'generated')")


def _workers() -> None:
    # Heartbeats are seconds old at most, and the workers that sent them were stopped for the upgrade.
    op.execute("DELETE FROM workers")
    with op.batch_alter_table("workers") as batch:
        batch.add_column(sa.Column("queues", sa.Text(), server_default="", nullable=False))
        batch.add_column(sa.Column("sandbox", sa.Boolean(), server_default=sa.false(), nullable=False))
        batch.add_column(sa.Column("cards_set_aside", sa.Text()))


def _handovers() -> None:
    op.create_table(
        "handovers",
        sa.Column("job_id", _ID, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("target", sa.Text(), primary_key=True),
        sa.Column("start", sa.BigInteger(), primary_key=True),
        sa.Column("handover", sa.LargeBinary(), nullable=False),
    )


def _captures() -> None:
    """Only each kernel's latest launch can be traced to its job, which is the latest capture of that kernel."""
    op.create_table(
        "captures",
        sa.Column("job_id", _ID, sa.ForeignKey("jobs.id"), primary_key=True),
        _kernel("kernel_id", primary_key=True),
        sa.Column("launch_id", sa.Text(), sa.ForeignKey("launches.id"), nullable=False),
    )
    op.execute("""
        INSERT INTO captures (job_id, kernel_id, launch_id)
        SELECT max(jobs.id), kernels.id, kernels.launch_id
        FROM jobs JOIN members ON members.job_id = jobs.id JOIN kernels ON kernels.id = members.kernel_id
        WHERE jobs.source = 'captured' AND kernels.launch_id IS NOT NULL
        GROUP BY kernels.id, kernels.launch_id
    """)


def _ancestors() -> None:
    op.create_table("ancestors", _kernel("kernel_id", primary_key=True), _kernel("ancestor_id", primary_key=True))
    op.execute("INSERT INTO ancestors SELECT id, parent_id FROM kernels WHERE parent_id IS NOT NULL")
    connection = op.get_bind()
    deriving = connection.execute(sa.text("SELECT id, parent_job FROM jobs WHERE source = 'derived'")).all()
    for job, parent_job in deriving:
        _add_donors(connection, job, parent_job)


def _add_donors(connection: sa.Connection, job: int, parent_job: int) -> None:
    """Add the kernels that gave code besides the parent. Schema 0002 names them only in `origin`, by file and line."""
    of_job = "FROM members JOIN kernels ON kernels.id = kernel_id WHERE job_id = :job"
    listed = sa.text(f"SELECT DISTINCT position, id, origin {of_job} ORDER BY position")
    parents = connection.execute(listed, {"job": parent_job}).all()
    positions = {parent.id: parent.position for parent in parents}
    derived = sa.text(f"SELECT DISTINCT id, parent_id, origin {of_job} AND origin LIKE '%; %'")
    for page in connection.execute(derived.execution_options(yield_per=1000), {"job": job}).partitions():
        rows = []
        for kernel in (kernel for kernel in page if kernel.parent_id in positions):
            position, by_place = positions[kernel.parent_id], defaultdict(list)
            relatives = parents[max(0, position - _FARTHEST_RELATIVE) : position + _FARTHEST_RELATIVE + 1]
            for relative in relatives:
                by_place[relative.origin].append(relative)
            # A later ingest may have moved a donor. Then any relative may be it, and all their licences apply.
            donors = (donor for place in kernel.origin.split("; ")[1:] for donor in by_place[place] or relatives)
            rows += [{"kernel": kernel.id, "ancestor": donor.id} for donor in donors]
        if rows:
            connection.execute(
                sa.text("INSERT INTO ancestors VALUES (:kernel, :ancestor) ON CONFLICT DO NOTHING"), rows
            )


def _indexes_for_deleting() -> None:
    for table, column in (
        ("checks", "test_case_id"),
        ("checks", "launch_id"),
        ("kernels", "launch_id"),
        ("kernels", "parent_id"),
        ("ancestors", "ancestor_id"),
        ("captures", "kernel_id"),
    ):
        filled = sa.text(f"{column} IS NOT NULL")
        op.create_index(f"{table}_by_{column}", table, [column], sqlite_where=filled, postgresql_where=filled)


def _beside_artifacts(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        name,
        *(sa.Column(key, sa.Text(), primary_key=True) for key in _KEY),
        *columns,
        sa.ForeignKeyConstraint(_KEY, [f"artifacts.{key}" for key in _KEY], name=f"{name}_has_artifact"),
    )
