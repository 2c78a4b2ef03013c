"""The pipeline: make a chunk's kernels, generate their IR, check it, add standalone code, and store it all.

The Celery task and the local pool both call `work`.
"""

from collections import defaultdict
from contextlib import closing
from dataclasses import replace

from warpmill.checking.checker import check_ir, generate_ir
from warpmill.checking.handover import Handover, Sharing
from warpmill.checking.oracles import Oracles
from warpmill.checking.ptx import add_ptx
from warpmill.checking.standalone.step import add_standalone
from warpmill.compiler.process import CompilerProcess
from warpmill.derive.lineage import derived_entries
from warpmill.generate.generator import KernelGenerator
from warpmill.models import ledger, lookup, twins
from warpmill.models.database import Database
from warpmill.models.ledger import Claim
from warpmill.models.sources import Derived, Generated, Seeded
from warpmill.models.store import Counts
from warpmill.models.twins import Twin
from warpmill.records.fingerprint import Kernel
from warpmill.records.results import OWN_LICENSE, CheckRequest, ChunkResult, Entry, Known, Origin
from warpmill.records.spec import specs_for
from warpmill.records.states import OriginKind, Step
from warpmill.system.settings import Settings
from warpmill.worker.lease import holding, retried


class Compilers:
    """A pool process's two compiler processes: one for generated kernels, and one in the sandbox for all others.

    Without `sandbox` there is only the first, and every kernel is trusted as the user's own code is.
    """

    def __init__(self, settings: Settings, gpu: int | None, sandbox: bool = True) -> None:
        self.trusted = CompilerProcess(settings, gpu)
        self._confined = CompilerProcess(settings, gpu, sandboxed=True) if sandbox else self.trusted
        self._confined_job: int | None = None

    def confined(self, job_id: int) -> CompilerProcess:
        """Return the sandboxed one. Each job gets a new one, so that its code can neither read nor alter another's."""
        if job_id != self._confined_job and self._confined.sandboxed:
            self._confined.close()
        self._confined_job = job_id
        return self._confined

    def close(self) -> None:
        self.trusted.close()
        self._confined.close()


def work(database: Database, claim: Claim, compilers: Compilers, lease: float) -> tuple[ChunkResult, Counts] | None:
    """Take a chunk through the whole pipeline. Return None if it has meanwhile passed to another worker."""
    settings, result = compilers.trusted.settings, ChunkResult()
    request = claim.job.request(claim.target, settings.optimize, has_gpu=compilers.trusted.gpu is not None)
    with holding(database, claim, lease), closing(Oracles(settings.memory_limit_mb)) as oracles:
        twin = twins.twin_of(database, claim.job, claim.target, claim.positions.start)
        sharing = _sharing_with(twin)
        # 1. Make the kernels, unless they are stored already: by an ingest, say, or by the other target's chunk.
        with result.timing(Step.GENERATE):
            if not (entries := _stored_kernels(database, claim, twin)):
                entries = result.entries = make_kernels(database, claim)
            result.kernel_ids = [entry.kernel.id for entry in entries]
            if twin is None or not twin.is_done:
                result.domains = _missing_domains(database, result.kernel_ids)
        known = lookup.known(database, result.kernel_ids, request)
        for (is_trusted, wanted), kernels in _batches(entries, known, request).items():
            compiler = compilers.trusted if is_trusted else compilers.confined(claim.job.id)
            # 2. Have Warp generate each kernel's IR.
            unchecked = [kernel for kernel in kernels if kernel.id not in known.settled]
            generated = generate_ir(unchecked, wanted, compiler, known, result, sharing)
            # 3. Compile the IR, launch it, and compare it with the reference.
            check_ir(generated, wanted, compiler, oracles, known, result)
            # 4. Translate each kernel that passed to standalone code, and check that in the same way.
            add_standalone(kernels, known.bases, wanted, compiler, oracles, result, sharing)
            add_ptx(kernels, known, wanted, compiler, result)
        result.handover = sharing.left.packed()
    # 5. Store the rows and finish the chunk, in one transaction.
    counts = retried(claim, lambda: ledger.finish(database, claim, result))
    return None if counts is None else (result, counts)


def _sharing_with(twin: Twin | None) -> Sharing:
    if twin is None:
        return Sharing()
    return Sharing(received=Handover.unpacked(twin.handover), other_target=None if twin.has_begun else twin.target)


def _stored_kernels(database: Database, claim: Claim, twin: Twin | None) -> list[Entry]:
    """Load the chunk's kernels. Return none if they are still to be made."""
    source = claim.job.spec.source
    if not isinstance(source, Seeded):
        return lookup.member_entries(database, claim.job.id, claim.target, claim.positions)
    if twin is None or not twin.is_done:
        return []
    # The job says how far they are trusted. One of them may also have been ingested, and be stored as that.
    origin = Origin(kind=OriginKind.GENERATED if isinstance(source, Generated) else OriginKind.DERIVED)
    made = lookup.member_entries(database, claim.job.id, twin.target, claim.positions)
    return [replace(entry, origin=origin) for entry in made]


def make_kernels(database: Database, claim: Claim) -> list[Entry]:
    """Generate or derive a kernel for each of the chunk's seeds. Return none if the job has no seeds."""
    match source := claim.job.spec.source:
        case Generated():
            specs = specs_for(source.seeds(claim.positions), source.kernel_types, source.size)
            origin = Origin(kind=OriginKind.GENERATED, license=OWN_LICENSE)
            return [Entry(kernel=KernelGenerator().generate(spec), origin=replace(origin, spec=spec)) for spec in specs]
        case Derived():
            return derived_entries(database, source.parent_job, source.seeds(claim.positions))
    return []


def _missing_domains(database: Database, ids: list[str]) -> dict[str, str]:
    """Find the domains of older generated kernels by generating them again. Only their comments may have changed."""
    domains = {}
    for kernel_id, spec, shape in lookup.lacking_a_domain(database, ids):
        again = KernelGenerator().generate(spec)
        if again.domain and again.structure_hash == shape:
            domains[kernel_id] = again.domain
    return domains


def _batches(
    entries: list[Entry], known: Known, request: CheckRequest
) -> dict[tuple[bool, CheckRequest], list[Kernel]]:
    """Group the kernels that still need work: by whether warpmill generated them, and by the check they need."""
    batches = defaultdict(list)
    finished = known.settled - known.bases.keys() - known.lacking_ptx.keys()
    for entry in {entry.kernel.id: entry for entry in entries if entry.kernel.id not in finished}.values():
        is_trusted = entry.origin.kind is OriginKind.GENERATED
        # People's kernels are few, and each verdict matters to its author. The others come by the million.
        wanted = replace(
            known.requests.get(entry.kernel.id, request), thorough=entry.origin.kind is OriginKind.INGESTED
        )
        batches[is_trusted, wanted].append(entry.kernel)
    return batches
