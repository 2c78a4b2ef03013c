"""Writing kernels, artifacts, checks and failures.

Rows are written in the order of their ids, so that two transactions cannot wait for each other.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import (
    Connection,
    Table,
    and_,
    bindparam,
    delete,
    exists,
    func,
    insert,
    literal,
    or_,
    select,
    union,
    update,
)

from warpmill.models.database import among, insert_rows, overwriting, plan_without_values, storable, upsert
from warpmill.models.ptx import lacks_ptx, store_ptx
from warpmill.models.standing import in_job, is_as_demanding, is_settled, outcome, replaces, with_standing_check
from warpmill.models.tables import (
    ancestors,
    artifacts,
    captures,
    checks,
    failures,
    kernels,
    launches,
    members,
    test_cases,
)
from warpmill.models.translations import drop_stale, lacks_standalone, store_standalone
from warpmill.records.results import Artifact, Check, CheckRequest, Entry, Failure, Results, StoredCases, text_id
from warpmill.records.states import OriginKind, Outcome
from warpmill.records.targets import Target
from warpmill.records.versions import CHECKER_VERSION, installed_versions

_SPEC = ("kernel_type", "seed", "size", "generator_version")
# How a kernel ended on a target: its outcome, and then both verdicts unless it failed.
_Verdicts = tuple[str, ...]
_VERDICTS = (outcome(checks), checks.c.forward_check, checks.c.backward_check)


def artifact_key(target: Target) -> dict[str, str]:
    return {"target": target.name, "warp_version": installed_versions().warp}


def _launch_id(launch: str | None) -> str | None:
    return launch and text_id(launch)


def _cases_id(check: Check) -> str | None:
    return check.test_case and StoredCases(check.test_case, check.other_cases).id


def _insert_missing(connection: Connection, table: Table, rows: Sequence[Mapping[str, object]]) -> None:
    insert_rows(connection, upsert(connection, table).on_conflict_do_nothing(), rows)


def _store_texts(connection: Connection, table: Table, texts: Iterable[tuple[str | None, ...]]) -> None:
    """Store rows of texts that start with their id. Those without one are skipped."""
    if rows := {row[0]: dict(zip(table.c.keys(), row, strict=True)) for row in texts if row[0]}:
        # Asking costs less than compressing and sending what the other target has stored.
        stored = connection.scalars(select(table.c.id).where(among(connection, table.c.id, rows)))
        _insert_missing(connection, table, [rows[key] for key in sorted(rows.keys() - set(stored))])


def store_kernels(connection: Connection, entries: Sequence[Entry]) -> None:
    _store_texts(connection, launches, ((_launch_id(entry.launch), entry.launch) for entry in entries))
    rows = {
        entry.kernel.id: {
            "id": entry.kernel.id,
            "kernel_name": entry.kernel.name,
            "python_source": entry.kernel.source,
            "structure_hash": entry.kernel.structure_hash,
            "features": " ".join(entry.kernel.features),
            "domain": entry.kernel.domain,
            "origin_kind": entry.origin.kind,
            "origin": entry.origin.place,
            "license": entry.origin.license,
            "parent_id": entry.origin.parent_id,
            "launch_id": _launch_id(entry.launch),
            **{name: getattr(entry.origin.spec, name, None) for name in _SPEC},
        }
        for entry in reversed(entries)
    }
    statement = upsert(connection, kernels)
    new, old = statement.excluded, kernels.c
    # When two seeds give one source the lower is kept, whichever came first. A later ingest has the last word.
    preferred = and_(
        new.origin_kind == old.origin_kind, or_(new.seed < old.seed, new.origin_kind == OriginKind.INGESTED)
    )
    provenance: dict[str, object] = {name: new[name] for name in (*_SPEC, "domain", "origin", "parent_id", "launch_id")}
    # An ingest that knows no licence does not make one that was given unknown.
    provenance["license"] = func.coalesce(new.license, old.license)
    statement = statement.on_conflict_do_update(index_elements=["id"], set_=provenance, where=preferred)
    insert_rows(connection, statement, [rows[key] for key in sorted(rows)])
    pairs = sorted({(entry.kernel.id, other) for entry in entries for other in entry.origin.ancestor_ids})
    _insert_missing(connection, ancestors, [{"kernel_id": own, "ancestor_id": other} for own, other in pairs])


def store_domains(connection: Connection, domains: Mapping[str, str]) -> None:
    for kernel_id, domain in sorted(domains.items()):
        connection.execute(update(kernels).filter_by(id=kernel_id, domain=None).values(domain=domain))


def store_captures(connection: Connection, job_id: int, entries: Sequence[Entry]) -> None:
    """Record that these kernels' launches are this job's."""
    rows = [
        {"job_id": job_id, "kernel_id": e.kernel.id, "launch_id": _launch_id(e.launch)} for e in entries if e.launch
    ]
    _insert_missing(connection, captures, rows)


def store_members(connection: Connection, job_id: int, target: Target, start: int, kernel_ids: Sequence[str]) -> None:
    rows = [
        {"job_id": job_id, "target": target.name, "position": position, "kernel_id": kernel_id}
        for position, kernel_id in enumerate(kernel_ids, start)
    ]
    _insert_missing(connection, members, rows)


def enlist_outdated(connection: Connection, job_id: int, request: CheckRequest, of_job: int | None) -> int:
    """Make the kernels that need the check, standalone code or PTX a job's members, and return how many there are.

    Generated kernels come first, so that workers without a sandbox can take those.
    """
    key = artifact_key(request.target)
    rows = union(
        *(select(t.c.kernel_id, t.c.target, t.c.warp_version).filter_by(**key) for t in (artifacts, failures))
    ).subquery()
    position = func.row_number().over(order_by=(kernels.c.origin_kind != OriginKind.GENERATED, rows.c.kernel_id)) - 1
    outdated = select(literal(job_id), rows.c.target, position, rows.c.kernel_id)
    is_due = ~is_settled(rows, request) | lacks_standalone(rows, request) | lacks_ptx(rows, request)
    outdated = outdated.where(kernels.c.id == rows.c.kernel_id, is_due, *in_job(rows, of_job))
    connection.execute(insert(members).from_select(["job_id", "target", "position", "kernel_id"], outdated))
    enlisted = select(func.count()).select_from(members).filter_by(job_id=job_id, target=request.target.name)
    return connection.execute(enlisted).scalar_one()


def count_generated(connection: Connection, job_id: int, target: Target) -> int:
    """Count a job's members that warpmill generated."""
    own = select(func.count()).select_from(members).filter_by(job_id=job_id, target=target.name)
    return connection.execute(own.join(kernels).filter_by(origin_kind=OriginKind.GENERATED)).scalar_one()


@dataclass(frozen=True, kw_only=True)
class Counts:
    outcomes: dict[Outcome, int]
    # Rows that were stored or had failed before, and now have another verdict.
    changed: int


def store_results(connection: Connection, target: Target, kernel_ids: Sequence[str], results: Results) -> Counts:
    """Store a chunk's results, and count its kernels' outcomes afterwards. An earlier check may decide those.

    A row that this transaction adds has no other check, so it is spared the queries that weigh checks against each
    other. Those take Postgres longer to plan than a chunk takes to store.
    """
    key = artifact_key(target)
    plan_without_values(connection)
    new = _store_artifacts(connection, key, results.artifacts)
    others, failed = set(kernel_ids) - new, _failed(connection, key, kernel_ids)
    before = _verdicts(connection, key, others) | failed
    touched = {check.kernel_id for check in results.checks} | {each.kernel_id for each in results.standalone}
    if older := touched - new:
        # Another job may be storing a mismatch at this moment, and neither would see the other's rows.
        own = select(artifacts.c.kernel_id).filter_by(**key).where(among(connection, artifacts.c.kernel_id, older))
        connection.execute(own.order_by(artifacts.c.kernel_id).with_for_update(key_share=True)).all()
        _fill_line_maps(connection, key, [each for each in results.artifacts if each.kernel_id in older])
    after = _store_checks(connection, key, results.checks, failed)
    if older:
        drop_stale(connection, older, target.name)
    if results.standalone:
        store_standalone(connection, key, results.standalone)
        if older:
            drop_stale(connection, older, target.name)
    if results.ptx:
        store_ptx(connection, key, results.ptx)
    if results.failures:
        _store_failures(connection, key, results.failures)
    after |= _verdicts(connection, key, others)
    if failed or results.failures:
        after |= _failed(connection, key, kernel_ids)
    outcomes = Counter(after[kernel_id][0] for kernel_id in kernel_ids)
    changed = sum(after[kernel_id] != verdict for kernel_id, verdict in before.items())
    return Counts(outcomes={kind: outcomes[kind] for kind in Outcome}, changed=changed)


def _store_artifacts(connection: Connection, key: dict[str, str], made: Sequence[Artifact]) -> set[str]:
    """Store those that are not stored yet, and return their kernels' ids."""
    rows = [vars(artifact) | key for artifact in sorted(made, key=lambda artifact: artifact.kernel_id)]
    statement = upsert(connection, artifacts).on_conflict_do_nothing().returning(artifacts.c.kernel_id)
    return {kernel_id for (kernel_id,) in insert_rows(connection, statement, rows)}


def _fill_line_maps(connection: Connection, key: dict[str, str], made: Sequence[Artifact]) -> None:
    """Give rows from before 0.2.0 their line map, now that they are checked again."""
    if rows := [{"own_id": each.kernel_id, "line_map": each.line_map} for each in made if each.line_map]:
        connection.execute(update(artifacts).filter_by(**key, kernel_id=bindparam("own_id"), line_map=None), rows)


def _store_checks(
    connection: Connection, key: dict[str, str], made: Sequence[Check], failed: Collection[str]
) -> dict[str, _Verdicts]:
    """Store the checks, delete what they replace of the `failed` kernels' failures, and return their verdicts."""
    _store_texts(connection, test_cases, ((_cases_id(check), check.test_case, check.other_cases) for check in made))
    rows = [
        vars(check) | key | {"test_case_id": _cases_id(check), "launch_id": _launch_id(check.launch)} for check in made
    ]
    added = insert_rows(connection, insert(checks).returning(checks.c.id, checks.c.kernel_id, *_VERDICTS), rows)
    if rivals := [check.id for check in added if check.kernel_id in failed]:
        own = delete(failures).where(among(connection, failures.c.kernel_id, failed))
        connection.execute(own.where(exists().where(checks.c.id.in_(rivals), replaces(checks, failures))))
    return {check.kernel_id: tuple(check)[-len(_VERDICTS) :] for check in added}


def _store_failures(connection: Connection, key: dict[str, str], made: Sequence[Failure]) -> None:
    rows = [
        {**vars(failure), **key, "checker_version": CHECKER_VERSION, "message": storable(failure.message)}
        for failure in sorted(made, key=lambda failure: failure.kernel_id)
    ]
    statement = upsert(connection, failures)
    new = statement.excluded
    # A failure that is easier to replace must not hide one that is harder.
    is_newer = (failures.c.checker_version < CHECKER_VERSION) & (new.on_gpu | ~failures.c.on_gpu)
    wins = is_newer | is_as_demanding(failures, *new["level", "optimized", "on_gpu"])
    connection.execute(overwriting(statement, wins), rows)


def _verdicts(connection: Connection, key: dict[str, str], ids: Collection[str]) -> dict[str, _Verdicts]:
    """Read the verdicts of the check that stands for each of these kernels that has a row."""
    if not ids:
        return {}
    standing = select(artifacts.c.kernel_id, *_VERDICTS).select_from(with_standing_check(artifacts))
    standing = standing.where(among(connection, artifacts.c.kernel_id, ids))
    standing = standing.where(*(artifacts.c[name] == value for name, value in key.items()))
    return {kernel_id: tuple(verdicts) for kernel_id, *verdicts in connection.execute(standing)}


def _failed(connection: Connection, key: dict[str, str], ids: Collection[str]) -> dict[str, _Verdicts]:
    query = select(failures.c.kernel_id).filter_by(**key).where(among(connection, failures.c.kernel_id, ids))
    return dict.fromkeys(connection.scalars(query), (Outcome.FAILED,))


def has_members(connection: Connection, job_id: int, target: Target, entries: Sequence[Entry]) -> bool:
    """Whether the job lists exactly these kernels, with these launches."""
    query = select(kernels.c.id, kernels.c.launch_id).join(members).filter_by(job_id=job_id, target=target.name)
    stored = connection.execute(query.order_by(members.c.position)).all()
    return stored == [(entry.kernel.id, _launch_id(entry.launch)) for entry in entries]
