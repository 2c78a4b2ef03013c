"""From a claimed chunk to its results. The Celery task and the local pool both come here."""

from collections import defaultdict
from dataclasses import replace

from warpmill.checking.checker import check_kernels
from warpmill.models import lookup
from warpmill.models.database import Database
from warpmill.models.job_records import Claim
from warpmill.records.fingerprint import Kernel
from warpmill.records.results import CheckRequest, ChunkResult
from warpmill.records.states import OriginKind, Step
from warpmill.worker.compilers import Compilers


def process_chunk(database: Database, claim: Claim, compilers: Compilers) -> ChunkResult:
    """Make a chunk's kernels and check them. Those that are stored with a check as new and as strong are skipped."""
    spec, result, trusted = claim.job.spec, ChunkResult(), compilers.trusted
    optimize = spec.optimize or trusted.settings.optimize
    request = replace(
        spec.request(claim.target), optimize=optimize, has_gpu=trusted.gpu is not None, retry=claim.job.retried
    )
    with result.timing(Step.GENERATE):
        result.entries = entries = spec.source.make(database, claim.positions)
        if not entries:
            with database.snapshot() as connection:
                entries = lookup.member_entries(connection, claim.job.id, claim.target, claim.positions)
    result.kernel_ids = [entry.kernel.id for entry in entries]
    known = lookup.known(database, result.kernel_ids, request)

    batches = defaultdict[tuple[bool, CheckRequest], list[Kernel]](list)
    for entry in {entry.kernel.id: entry for entry in entries if entry.kernel.id not in known.settled}.values():
        is_generated = entry.origin.kind is OriginKind.GENERATED
        batches[is_generated, known.requests.get(entry.kernel.id, request)].append(entry.kernel)
    for (is_generated, wanted), kernels in batches.items():
        compiler = trusted if is_generated else compilers.for_foreign_code(claim.job.id)
        result.add(check_kernels(kernels, wanted, compiler, known))
    return result
