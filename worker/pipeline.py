"""From a claimed chunk to its results. The Celery task and the local pool both come here."""

from dataclasses import replace

from warpmill.checking.checker import check_kernels
from warpmill.compiler.process import CompilerProcess
from warpmill.models import lookup
from warpmill.models.database import Database
from warpmill.models.job_records import Claim
from warpmill.models.records import ChunkResult, Results
from warpmill.models.states import Step


def process_chunk(database: Database, claim: Claim, compiler: CompilerProcess) -> ChunkResult:
    """Kernels that are stored already, with a check as new and as strong, are not compiled again."""
    spec, making = claim.job.spec, Results()
    optimize = spec.optimize or compiler.settings.optimize
    request = replace(
        spec.request(claim.target), optimize=optimize, has_gpu=compiler.gpu is not None, retry=claim.job.retried
    )
    with making.timing(Step.GENERATE):
        entries = listed = spec.source.make(database, claim.positions)
        if not entries:
            with database.snapshot() as connection:
                listed = lookup.member_entries(connection, claim.job.id, claim.target, claim.positions)
    kernels = [entry.kernel for entry in listed]
    distinct = {kernel.id: kernel for kernel in kernels}
    known = lookup.known(database, distinct.keys(), request)
    results = check_kernels(
        [kernel for kernel in distinct.values() if kernel.id not in known.settled], request, compiler, known
    )
    results.seconds |= making.seconds
    return ChunkResult(**vars(results), kernel_ids=[kernel.id for kernel in kernels], entries=entries)
