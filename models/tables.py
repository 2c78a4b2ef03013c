"""The schema. A change here needs a migration; a test compares it with each released database, once upgraded."""

import zlib
from typing import Any

import zstandard
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Dialect,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
    literal_column,
    text,
)

from warpmill.records.states import Outcome, Step

metadata = MetaData()

# SQLite numbers rows by itself only for a plain INTEGER.
_Id = BigInteger().with_variant(Integer, "sqlite")


class _Names(TypeDecorator[tuple[str, ...]]):
    """A tuple of names, stored with commas between them."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: tuple[str, ...] | None, dialect: Dialect) -> str | None:
        return None if value is None else ",".join(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> tuple[str, ...] | None:
        return None if value is None else tuple(filter(None, value.split(",")))


class _Deflated(TypeDecorator[str]):
    """Text stored in zlib's format, which packs digits tighter than Postgres can."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else zlib.compress(value.encode())

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else zlib.decompress(value).decode()


class _Zstandard(TypeDecorator[str]):
    """Text stored in Zstandard's format. It finds the repeats in a long text that are too far apart for zlib."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else zstandard.compress(value.encode(), level=9)

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else zstandard.decompress(value).decode()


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
    # Whether it has been retried, after which it tries the kernels that have failed.
    _required("retried", Boolean),
    _required("priority", Integer),
    _required("targets", _Names),
    _required("arch", Integer),
    _required("check_level", Text),
    _required("optimize", Boolean),
    _required("ptx", Boolean, server_default=false()),
    _required("chunk_size", Integer),
    # The oldest checker that may do the job.
    _required("checker_version", Integer),
    _required("warp_version", Text),
    # A name in sources.SOURCES. The rest are that source's fields, and null where it has none.
    _required("source", Text),
    Column("count", BigInteger),
    Column("seed", BigInteger),
    Column("kernel_types", _Names),
    Column("size", Text),
    Column("generator_version", Integer),
    Column("parent_job", _Id, ForeignKey("jobs.id", name="job_has_parent")),
    Column("mismatches", Boolean),
    # So that a deleted job's id is never given to another.
    sqlite_autoincrement=True,
)

# One row for each target of a job. Chunks are cut as they are needed, so a job of any size starts as these rows.
progress = Table(
    "progress",
    metadata,
    Column("job_id", _Id, ForeignKey("jobs.id"), primary_key=True),
    Column("target", Text, primary_key=True),
    _required("total", BigInteger),
    # How many positions, from the first, hold kernels that warpmill generated. The rest need the sandbox.
    _counter("trusted"),
    _counter("cut"),
    _required("remaining", BigInteger),
    # When it last had a turn. Null once it is done or cancelled, which takes it out of the index.
    Column("waiting_since", Double),
    *(_counter(outcome.value) for outcome in Outcome),
    _counter("changed"),
    _counter("expired_leases"),
    *(_counter(f"{step}_seconds", Double) for step in Step),
    CheckConstraint("remaining >= 0", name="never_finished_twice"),
)
IS_OPEN = progress.c.waiting_since.is_not(None)
Index("open_progress", progress.c.target, sqlite_where=IS_OPEN, postgresql_where=IS_OPEN)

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
    Column("queued_at", Double),
    Column("lease_ends_at", Double),
    Column("finished_at", Double),
    Column("worker", Text),
    *(_counter(outcome.value, Integer) for outcome in Outcome),
    ForeignKeyConstraint(["job_id", "target"], ["progress.job_id", "progress.target"]),
    UniqueConstraint("job_id", "target", "start", name="one_chunk_a_range"),
    CheckConstraint("state IN ('pending', 'queued', 'running', 'done', 'abandoned')", name="known_state"),
    Index("chunks_by_state", "state", "finished_at"),
)
# With a bound parameter, a database would not see that the partial index fits.
IS_PENDING = chunks.c.state == literal_column("'pending'")
Index("pending_chunks", chunks.c.job_id, chunks.c.target, sqlite_where=IS_PENDING, postgresql_where=IS_PENDING)
# For a subquery beside `progress`: whether a chunk is a pending one of that job and target.
IS_PENDING_IN_PROGRESS = (chunks.c.job_id == progress.c.job_id) & (chunks.c.target == progress.c.target) & IS_PENDING
# Whether a chunk, joined to its progress, may be done without the sandbox.
IS_TRUSTED = chunks.c.start < progress.c.trusted

# What a finished chunk left for its twin, which has this target and start. It is deleted when the twin finishes.
handovers = Table(
    "handovers",
    metadata,
    Column("job_id", _Id, ForeignKey("jobs.id"), primary_key=True),
    Column("target", Text, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    _required("handover", _Zstandard),
)

# What a program launched a kernel with, cut down: a test case's `dim` and `args`, and a records.program.Usage. Either
# part may be missing. The id is a hash of the text.
launches = Table("launches", metadata, Column("id", Text, primary_key=True), _required("launch", Text))

kernels = Table(
    "kernels",
    metadata,
    Column("id", Text, primary_key=True),
    _required("kernel_name", Text),
    _required("python_source", Text),
    _required("structure_hash", Text),
    # Separated by spaces.
    _required("features", Text),
    _required("origin_kind", Text),
    # Where someone wrote the kernel or its ancestors.
    Column("origin", Text),
    Column("parent_id", Text, ForeignKey("kernels.id", name="kernel_has_parent")),
    # Null for a derived kernel from schema 0003 on: its licence is read from its ancestors.
    Column("license", Text),
    # What its checks are to start from, if it was last captured with its arguments.
    Column("launch_id", Text, ForeignKey("launches.id", name="kernel_has_launch")),
    # These four are a generated kernel's spec. A derived one has a seed and a version.
    Column("kernel_type", Text),
    Column("seed", BigInteger),
    Column("size", Text),
    Column("generator_version", Integer),
    Column("domain", Text),
    CheckConstraint("(origin_kind = 'derived') = (parent_id IS NOT NULL)", name="derived_from_parent"),
    Index("kernels_by_shape", "structure_hash", "id"),
)

# The kernels whose code a derived kernel has: its parent, and any relatives that it borrowed from.
ancestors = Table(
    "ancestors",
    metadata,
    Column("kernel_id", Text, ForeignKey("kernels.id"), primary_key=True),
    Column("ancestor_id", Text, ForeignKey("kernels.id"), primary_key=True),
)

# Which job captured which launch, so that deleting a job deletes its launches.
captures = Table(
    "captures",
    metadata,
    Column("job_id", _Id, ForeignKey("jobs.id"), primary_key=True),
    Column("kernel_id", Text, ForeignKey("kernels.id"), primary_key=True),
    _required("launch_id", Text, ForeignKey("launches.id")),
)

# Which kernel each position of a job gave. A job whose kernels exist already has these from its start.
members = Table(
    "members",
    metadata,
    Column("job_id", _Id, ForeignKey("jobs.id"), primary_key=True),
    Column("target", Text, primary_key=True),
    Column("position", BigInteger, primary_key=True),
    _required("kernel_id", Text, ForeignKey("kernels.id")),
    Index("members_by_kernel", "kernel_id"),
)

# What Warp generated. It is written once, with its first check, and the IR is never changed.
artifacts = Table(
    "artifacts",
    metadata,
    Column("kernel_id", Text, ForeignKey("kernels.id"), primary_key=True),
    Column("target", Text, primary_key=True),
    Column("warp_version", Text, primary_key=True),
    _required("ir_prelude", Text),
    _required("ir_forward", Text),
    Column("ir_backward", Text),
    # A records.line_map.LineMap, packed. Null for a row from before schema 0003, until it is checked again.
    Column("line_map", Text),
)


def _beside_artifacts(name: str, *columns: Column[Any]) -> Table:
    """Declare a table that has at most one row for each artifact."""
    key = artifacts.primary_key.columns.keys()
    link = ForeignKeyConstraint(key, list(artifacts.primary_key), name=f"{name}_has_artifact")
    return Table(name, metadata, *(Column(part, Text, primary_key=True) for part in key), *columns, link)


# A kernel as code that needs no Warp. A text is null unless it was run and passed, and `detail` then says why.
standalone = _beside_artifacts(
    "standalone",
    _required("checker_version", Integer),
    _required("translator_version", Integer),
    # The test cases that it faced, which a check of the row has too. translations.py deletes it when they change.
    _required("test_case_id", Text),
    # Whether it was checked with a card as well as on the host.
    _required("on_gpu", Boolean),
    *(Column(name, Text) for name in ("prelude", "forward", "backward", "detail")),
    # Whether a translation was made and was wrong, which is warpmill's fault and not the kernel's.
    _required("failed", Boolean),
)

# What Warp's compiler makes of a `cuda` artifact. If it makes nothing, `detail` says why.
ptx = _beside_artifacts(
    "ptx", _required("arch", Integer), Column("ptx", _Deflated), Column("registers", Integer), Column("detail", Text)
)

# The id is a hash of the texts, so both targets' checks share one row.
test_cases = Table(
    "test_cases",
    metadata,
    Column("id", Text, primary_key=True),
    _required("test_case", _Deflated),
    # The check's other launches, packed, so that the other target need not build them again.
    Column("other_cases", _Zstandard),
)

# A check is never changed. standing.py says which of an artifact's checks counts.
checks = Table(
    "checks",
    metadata,
    Column("id", _Id, primary_key=True),
    _required("kernel_id", Text),
    _required("target", Text),
    _required("warp_version", Text),
    _required("checker_version", Integer),
    _required("level", Text),
    # The last that the check came to, and the GPU's name if there was one.
    Column("backend", Text),
    Column("device", Text),
    Column("arch", Integer),
    # Those that took the code, in words. Null for checker 1, which had only Warp's own.
    Column("compiler", Text),
    # Whether it is known to have been compiled at Warp's default level.
    _required("optimized", Boolean),
    # Whether the verdicts are the checker's own word: it ran the kernel, or found that it cannot judge it.
    _required("decisive", Boolean),
    _required("forward_check", Text),
    _required("backward_check", Text),
    # A mismatch in words, or why a check was not run.
    Column("detail", Text),
    # The fields of reference.compare.Mismatch. Checker 1 kept only the words.
    Column("mismatch", JSON(none_as_null=True)),
    Column("coverage", Double),
    Column("test_case_id", Text, ForeignKey("test_cases.id", name="check_has_test_case")),
    # The kernel's launch at the time.
    Column("launch_id", Text, ForeignKey("launches.id", name="check_has_launch")),
    # The check whose mismatch `recheck --mismatches` tried to repeat with this one.
    Column("repeat_of", _Id),
    ForeignKeyConstraint(
        ["kernel_id", "target", "warp_version"],
        ["artifacts.kernel_id", "artifacts.target", "artifacts.warp_version"],
        name="check_has_artifact",
    ),
    CheckConstraint("forward_check IN ('passed', 'mismatch', 'not_run')", name="known_forward_check"),
    CheckConstraint("backward_check IN ('passed', 'mismatch', 'not_run', 'no_backward')", name="known_backward_check"),
    CheckConstraint(
        "forward_check = 'not_run' OR (decisive AND backend IS NOT NULL AND test_case_id IS NOT NULL)",
        name="verdict_has_evidence",
    ),
    Index("checks_by_artifact", "kernel_id", "target", "warp_version"),
)

failures = Table(
    "failures",
    metadata,
    Column("kernel_id", Text, ForeignKey("kernels.id"), primary_key=True),
    Column("target", Text, primary_key=True),
    Column("warp_version", Text, primary_key=True),
    _required("checker_version", Integer),
    # What a success must come up to, to take its place.
    _required("level", Text),
    _required("optimized", Boolean),
    _required("on_gpu", Boolean),
    _required("stage", Text),
    _required("message", Text),
)

# These two hold JSON, and only while a scorer waits for the fleet.
questions = Table(
    "questions",
    metadata,
    Column("job_id", _Id, ForeignKey("jobs.id"), primary_key=True),
    Column("target", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    _required("question", Text),
)

answers = Table(
    "answers",
    metadata,
    Column("job_id", _Id, ForeignKey("jobs.id"), primary_key=True),
    Column("target", Text, primary_key=True),
    Column("position", BigInteger, primary_key=True),
    _required("question_number", Integer),
    _required("code", Text),
    Column("judgement", Text),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    _required("target", Text),
    _required("slots", Integer),
    Column("device", Text),
    _required("scores", Boolean),
    # The queues that it consumes at this moment.
    _required("queues", _Names, server_default=""),
    _required("sandbox", Boolean, server_default=false()),
    Column("cards_set_aside", _Names),
    _required("generator_version", Integer),
    _required("checker_version", Integer),
    _required("warp_version", Text),
    _required("seen_at", Double),
)

# Without these, deleting one row would read the whole of each table that may refer to it.
for _column in (
    *checks.c["test_case_id", "launch_id"],
    *kernels.c["launch_id", "parent_id"],
    ancestors.c.ancestor_id,
    captures.c.kernel_id,
):
    _filled = _column.is_not(None)
    Index(f"{_column.table}_by_{_column.name}", _column, sqlite_where=_filled, postgresql_where=_filled)
