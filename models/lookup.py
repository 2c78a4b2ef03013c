"""Looking up a chunk's kernels, and what is already stored about them."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from sqlalchemy import ColumnElement, Connection, literal, select, union_all

from warpmill.models.database import Database, among
from warpmill.models.jobs import load_job
from warpmill.models.ptx import lacks_ptx
from warpmill.models.sources import check_parent_job
from warpmill.models.standing import has_latest_launch, is_settled, is_to_be_retested
from warpmill.models.store import artifact_key
from warpmill.models.tables import artifacts, checks, failures, kernels, launches, members, progress, test_cases
from warpmill.models.translations import bases_of
from warpmill.records.fingerprint import Kernel
from warpmill.records.results import Artifact, CheckRequest, Entry, Known, Origin, StoredCases
from warpmill.records.spec import GENERATOR_VERSION, KernelSpec
from warpmill.records.states import OriginKind
from warpmill.records.targets import GPU, Target
from warpmill.records.versions import CHECKER_VERSION


def known(database: Database, ids: Collection[str], request: CheckRequest) -> Known:
    """Find which of these kernels need no more work, and what is stored for the rest."""
    key = artifact_key(request.target)
    wanted = select(kernels.c.id.label("kernel_id"), *(literal(value).label(name) for name, value in key.items()))
    with database.snapshot() as connection:
        # Most kernels are new, at least to the target. They are spared the queries that take long to plan.
        own = select(kernels.c.launch_id).where(among(connection, kernels.c.id, ids))
        if not (launch_ids := connection.scalars(own).all()):
            return Known()
        settled = set[str]()
        if (tried := _tried(connection, key, ids)) or request.mismatches:
            rows = wanted.where(among(connection, kernels.c.id, ids)).subquery()
            settled.update(connection.scalars(select(rows.c.kernel_id).where(is_settled(rows, request))))
        rest = set(ids) - settled
        cases = select(checks.c.kernel_id, *test_cases.c["test_case", "other_cases"]).select_from(
            checks.join(test_cases)
        )
        cases = cases.where(among(connection, checks.c.kernel_id, rest), checks.c.checker_version == CHECKER_VERSION)
        # What a kernel is expected to do can depend on the Warp, as the gradient of a texture does.
        cases = cases.where(has_latest_launch(checks), checks.c.warp_version == key["warp_version"])
        cases = cases.execution_options(binary_results=True)
        captured = select(kernels.c.id, launches.c.launch).join(launches).where(kernels.c.id.in_(rest))
        found = Known(
            settled=settled,
            artifacts=_artifacts(connection, key, rest & tried),
            launches={row.id: row.launch for row in connection.execute(captured)} if any(launch_ids) else {},
            test_cases={key: StoredCases(shown, others or "") for key, shown, others in connection.execute(cases)},
            bases=bases_of(connection, key, tried, request),
            lacking_ptx=_artifacts(connection, key, tried if request.ptx else (), lacks_ptx(artifacts, request)),
        )
        if checked := rest & tried:
            _add_mismatches(connection, found, checked, request)
        return found


def _tried(connection: Connection, key: Mapping[str, str], ids: Collection[str]) -> set[str]:
    """Return those of the kernels that have a row or a failure."""
    parts = (
        select(t.c.kernel_id).filter_by(**key).where(among(connection, t.c.kernel_id, ids))
        for t in (artifacts, failures)
    )
    return set(connection.scalars(union_all(*parts)))


def _artifacts(
    connection: Connection, key: Mapping[str, str], ids: Collection[str], *conditions: ColumnElement[bool]
) -> dict[str, Artifact]:
    if not ids:
        return {}
    query = select(*artifacts.c["kernel_id", "ir_prelude", "ir_forward", "ir_backward"]).filter_by(**key)
    query = query.where(among(connection, artifacts.c.kernel_id, ids), *conditions)
    return {row["kernel_id"]: Artifact(**row) for row in connection.execute(query).mappings()}


def _add_mismatches(connection: Connection, found: Known, ids: Collection[str], request: CheckRequest) -> None:
    """Choose the request for each mismatched kernel: as strong as the check that found it, or the very same."""
    query = select(checks, launches.c.launch).filter_by(**artifact_key(request.target)).outerjoin(launches)
    query = query.where(checks.c.kernel_id.in_(ids), is_to_be_retested(checks, request)).order_by(checks.c.id)
    for mismatch in connection.execute(query):
        kernel_id = mismatch.kernel_id
        found.requests[kernel_id] = replace(request, optimize=request.optimize or mismatch.optimized)
        if request.mismatches:
            found.requests[kernel_id] = replace(found.requests[kernel_id], has_gpu=mismatch.backend == GPU.name)
            found.launches[kernel_id], found.repeats[kernel_id] = mismatch.launch, mismatch.id
            # The faulty machine may have made the test case too.
            found.test_cases.pop(kernel_id, None)


def member_entries(database: Database, job_id: int, target: Target, positions: range) -> list[Entry]:
    """Load the kernels at these positions of a job, without their specs, licences and launches."""
    query = select(kernels).join(members).where(members.c.job_id == job_id, members.c.target == target.name)
    query = query.where(members.c.position.between(positions[0], positions[-1])).order_by(members.c.position)
    with database.snapshot() as connection:
        rows = connection.execute(query).all()
    return [
        Entry(
            kernel=Kernel(
                id=row.id,
                name=row.kernel_name,
                source=row.python_source,
                structure_hash=row.structure_hash,
                features=tuple(row.features.split()),
            ),
            origin=Origin(kind=OriginKind(row.origin_kind), place=row.origin),
        )
        for row in rows
    ]


def lacking_a_domain(database: Database, ids: Collection[str]) -> list[tuple[str, KernelSpec, str]]:
    """Find the kernels that today's generator made before domains were stored. Return each id, spec and shape."""
    query = select(*kernels.c["id", "kernel_type", "seed", "size", "structure_hash"])
    query = query.filter_by(domain=None, origin_kind=OriginKind.GENERATED, generator_version=GENERATOR_VERSION)
    with database.snapshot() as connection:
        rows = connection.execute(query.where(among(connection, kernels.c.id, ids))).all()
    return [(row.id, KernelSpec(row.kernel_type, row.seed, row.size), row.structure_hash) for row in rows]


def count_parents(database: Database, job_id: int) -> tuple[Target, int]:
    """Return one target of a job that can be derived from, and how many kernels the job lists for it."""
    with database.snapshot() as connection:
        target = load_job(connection, job_id).spec.targets[0]
        check_parent_job(connection, job_id)
        total = select(progress.c.total).filter_by(job_id=job_id, target=target.name)
        return target, connection.execute(total).scalar_one()
