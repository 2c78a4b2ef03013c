"""Made-up results, for testing the ledger without a compiler."""

from warpmill import KernelGenerator
from warpmill.models import jobs, ledger
from warpmill.models.records import ChunkResult, Effort, Entry, Sample
from warpmill.models.rows import RowFilter, reading


def sample(kernel_id, effort=Effort.RUN, forward="passed", backward="passed", place="cpu"):
    ran = forward != "not_run"
    evidence = {"checked_on": place if ran else None, "test_case": "{}" if ran else None}
    return Sample(kernel_id, effort, "", "forward", "backward", effort > 0, forward, backward, **evidence)


def result_for(claim, **verdict):
    specs = map(claim.job.selection.spec, range(claim.start, claim.start + claim.count))
    entries = [Entry(KernelGenerator().generate(spec), spec) for spec in specs]
    samples = [sample(entry.kernel.id, **verdict) for entry in entries]
    return ChunkResult(entries, {one.kernel_id: one.outcome for one in samples}, samples)


def claim(database, job, lease=60):
    return ledger.claim_next(database, job.id, "tester", lease, head_start=0)


def complete(database, selection, **verdict):
    job = jobs.open_job(database, selection, processes=1)
    while held := claim(database, job):
        assert ledger.finish(database, held, result_for(held, **verdict))
    return job


def stored(database, **wanted):
    with reading(database) as reader:
        return list(reader.rows(("cpu", "cuda"), RowFilter(**wanted)))
