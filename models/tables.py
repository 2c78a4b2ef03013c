"""The schema. A change here needs a migration; a test compares the two."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)

metadata = MetaData()

# How a kernel ended on a target. The first three are stored rows.
OUTCOMES = ("passed", "unchecked", "mismatched", "failed")
STAGES = ("generate", "codegen", "reference", "build")
# SQLite numbers rows by itself only for a plain INTEGER.
_Id = BigInteger().with_variant(Integer, "sqlite")


def _required(name: str, type_: Any, *more: Any, **options: Any) -> Column[Any]:
    return Column(name, type_, *more, nullable=False, **options)


def _counter(name: str, type_: Any = BigInteger) -> Column[Any]:
    return _required(name, type_, server_default=text("0"))


# Times are seconds since 1970 on the database's clock.
jobs = Table(
    "jobs",
    metadata,
    Column("id", _Id, primary_key=True),
    _required("created_at", Double),
    _required("fleet", Boolean),
    _required("cancelled", Boolean),
    _required("count", BigInteger),
    _required("seed", BigInteger),
    _required("kernel_types", Text),
    _required("size", Text),
    _required("targets", Text),
    _required("arch", Integer),
    _required("check_level", Text),
    _required("chunk_size", Integer),
    _required("generator_version", Integer),
    _required("warp_version", Text),
)

# One row for each target of a job. Chunks are cut as they are needed, so a job of any size starts as these rows.
progress = Table(
    "progress",
    metadata,
    Column("job_id", _Id, ForeignKey("jobs.id"), primary_key=True),
    Column("target", Text, primary_key=True),
    _counter("cut"),
    _required("remaining", BigInteger),
    *(_counter(outcome) for outcome in OUTCOMES),
    _counter("expired_leases"),
    *(_counter(f"{stage}_seconds", Double) for stage in STAGES),
    CheckConstraint("remaining >= 0", name="never_finished_twice"),
)

chunks = Table(
    "chunks",
    metadata,
    Column("id", _Id, primary_key=True),
    _required("job_id", _Id),
    _required("target", Text),
    _required("start", BigInteger),
    _required("count", Integer),
    _required("state", Text),
    _counter("attempt", Integer),
    _counter("expired_leases", Integer),
    # When it was published, when its lease ends, or when it finished, as the state is queued, running or done.
    Column("moment", Double),
    Column("worker", Text),
    *(_counter(outcome, Integer) for outcome in OUTCOMES),
    ForeignKeyConstraint(["job_id", "target"], ["progress.job_id", "progress.target"]),
    UniqueConstraint("job_id", "target", "start", name="one_chunk_a_range"),
    CheckConstraint("state IN ('pending', 'queued', 'running', 'done', 'abandoned')", name="known_state"),
    Index("chunks_by_state", "state", "moment"),
)

kernels = Table(
    "kernels",
    metadata,
    Column("id", Text, primary_key=True),
    _required("kernel_name", Text),
    _required("python_source", Text),
    _required("structure_hash", Text),
    # Separated by spaces.
    _required("features", Text),
    _required("origin", Text),
    Column("license", Text),
    # These four are null for an ingested kernel.
    Column("kernel_type", Text),
    Column("seed", BigInteger),
    Column("size", Text),
    Column("generator_version", Integer),
    Index("kernels_by_shape", "structure_hash", "id"),
)

# Which kernel each position of a job gave. An ingest job has these from its start.
members = Table(
    "members",
    metadata,
    Column("job_id", _Id, ForeignKey("jobs.id"), primary_key=True),
    Column("target", Text, primary_key=True),
    Column("position", BigInteger, primary_key=True),
    _required("kernel_id", Text, ForeignKey("kernels.id")),
    Index("members_by_kernel", "kernel_id"),
)

samples = Table(
    "samples",
    metadata,
    Column("kernel_id", Text, ForeignKey("kernels.id"), primary_key=True),
    Column("target", Text, primary_key=True),
    Column("warp_version", Text, primary_key=True),
    # The strongest check that was tried: see records.Effort.
    _required("effort", Integer),
    _required("outcome", Text),
    _required("compiled", Boolean),
    _required("forward_check", Text),
    _required("backward_check", Text),
    Column("checked_on", Text),
    Column("arch", Integer),
    # A mismatch's two values, or why a check was not run.
    Column("detail", Text),
    _required("ir_prelude", Text),
    _required("ir_forward", Text),
    Column("ir_backward", Text),
    Column("test_case", Text),
    CheckConstraint("forward_check IN ('passed', 'mismatch', 'not_run')", name="known_forward_check"),
    CheckConstraint("backward_check IN ('passed', 'mismatch', 'not_run', 'no_backward')", name="known_backward_check"),
    CheckConstraint("(backward_check = 'no_backward') = (ir_backward IS NULL)", name="backward_check_fits_ir"),
    CheckConstraint(
        "forward_check = 'not_run' OR (compiled AND checked_on IS NOT NULL AND test_case IS NOT NULL)",
        name="verdict_has_evidence",
    ),
)

failures = Table(
    "failures",
    metadata,
    Column("kernel_id", Text, ForeignKey("kernels.id"), primary_key=True),
    Column("target", Text, primary_key=True),
    Column("warp_version", Text, primary_key=True),
    _required("stage", Text),
    _required("message", Text),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    _required("target", Text),
    _required("slots", Integer),
    Column("device", Text),
    _required("generator_version", Integer),
    _required("warp_version", Text),
    _required("seen_at", Double),
)
