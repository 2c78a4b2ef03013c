"""Writing kernels, samples and failures, and looking up what is stored already.

Rows are written in the order of their ids, so that two transactions cannot wait for each other.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, and_, case, or_, select

from warpmill.kernels.fingerprint import Kernel
from warpmill.models.database import Database, upsert
from warpmill.models.records import GENERATED, ChunkResult, Claim, Effort, Entry
from warpmill.models.tables import failures, kernels, members, samples

_RANKS = {"unchecked": 0, "passed": 1, "mismatched": 2}


def store_kernels(connection: Connection, entries: Sequence[Entry]) -> None:
    rows = {
        entry.kernel.id: {
            "id": entry.kernel.id,
            "kernel_name": entry.kernel.name,
            "python_source": entry.kernel.source,
            "structure_hash": entry.kernel.structure_hash,
            "features": " ".join(entry.kernel.features),
            "origin": entry.origin,
            "license": entry.license,
            **{name: getattr(entry.spec, name, None) for name in ("kernel_type", "seed", "size", "generator_version")},
        }
        for entry in reversed(entries)
    }
    if not rows:
        return
    statement = upsert(connection, kernels)
    new, old = statement.excluded, kernels.c
    # When two seeds give one source the lower is kept, whichever came first. Ingesting again updates the origin.
    preferred = or_(new.seed < old.seed, and_(new.origin != GENERATED, old.origin != GENERATED))
    provenance = {name: new[name] for name in ("kernel_type", "seed", "size", "generator_version", "origin", "license")}
    statement = statement.on_conflict_do_update(index_elements=["id"], set_=provenance, where=preferred)
    connection.execute(statement, [rows[key] for key in sorted(rows)])


def store_members(connection: Connection, job_id: int, target: str, start: int, entries: Sequence[Entry]) -> None:
    rows = [
        {"job_id": job_id, "target": target, "position": position, "kernel_id": entry.kernel.id}
        for position, entry in enumerate(entries, start)
    ]
    if rows:
        connection.execute(upsert(connection, members).on_conflict_do_nothing(), rows)


def store_result(connection: Connection, claim: Claim, result: ChunkResult) -> None:
    store_kernels(connection, result.entries)
    store_members(connection, claim.job.id, claim.target, claim.start, result.entries)
    key = {"target": claim.target, "warp_version": claim.job.versions.warp}
    if result.samples:
        rows = [
            {**vars(sample), **key, "effort": int(sample.effort), "outcome": sample.outcome}
            for sample in sorted(result.samples, key=lambda sample: sample.kernel_id)
        ]
        statement = upsert(connection, samples)
        new, old = statement.excluded, samples.c
        # A verdict outranks none, and a mismatch outranks every pass, wherever either was found. Then effort decides.
        new_rank, old_rank = (case(_RANKS, value=row.outcome) for row in (new, old))
        stronger = and_(new_rank == old_rank, new.effort > old.effort, old.outcome != "mismatched")
        better = or_(new_rank > old_rank, stronger)
        changes = {column.name: new[column.name] for column in samples.c if not column.primary_key}
        replace = statement.on_conflict_do_update(index_elements=list(samples.primary_key), set_=changes, where=better)
        connection.execute(replace, rows)
    if result.failures:
        # Postgres cannot hold a NUL, and a crashing compiler may print anything.
        rows = [
            {**fault._asdict(), **key, "message": fault.message.replace("\0", "")} for fault in sorted(result.failures)
        ]
        connection.execute(upsert(connection, failures).on_conflict_do_nothing(), rows)


@dataclass(frozen=True)
class Known:
    # The outcomes of the kernels that need no more work.
    settled: dict[str, str]
    # Test cases that were made for the other target or for a weaker check.
    cases: dict[str, str]


def known(database: Database, claim: Claim, ids: Collection[str], effort: Effort) -> Known:
    settled, cases, warp = {}, {}, claim.job.versions.warp
    columns = (samples.c.kernel_id, samples.c.target, samples.c.effort, samples.c.outcome, samples.c.test_case)
    with database.snapshot() as connection:
        for row in connection.execute(
            select(*columns).where(samples.c.kernel_id.in_(ids), samples.c.warp_version == warp)
        ):
            if row.target == claim.target and (row.effort >= effort or row.outcome == "mismatched"):
                settled[row.kernel_id] = row.outcome
            elif row.test_case is not None:
                cases[row.kernel_id] = row.test_case
        failed = select(failures.c.kernel_id).where(
            failures.c.kernel_id.in_(ids), failures.c.target == claim.target, failures.c.warp_version == warp
        )
        return Known(settled | dict.fromkeys(connection.scalars(failed), "failed"), cases)


def ingested_entries(database: Database, claim: Claim) -> list[Entry]:
    in_chunk = members.c.position.between(claim.start, claim.start + claim.count - 1)
    query = select(kernels).join(members).where(members.c.job_id == claim.job.id, members.c.target == claim.target)
    with database.snapshot() as connection:
        rows = connection.execute(query.where(in_chunk).order_by(members.c.position)).all()
    return [
        Entry(
            Kernel(
                id=row.id,
                name=row.kernel_name,
                source=row.python_source,
                structure_hash=row.structure_hash,
                features=tuple(row.features.split()),
            ),
            None,
            row.origin,
            row.license,
        )
        for row in rows
    ]
