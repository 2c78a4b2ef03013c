"""From a claimed chunk to its results. The Celery task and the local pool both come here."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from warpmill.kernels.fingerprint import Kernel
from warpmill.kernels.generate.generator import KernelGenerator
from warpmill.models import store
from warpmill.models.database import Database
from warpmill.models.records import ChunkResult, Claim, Effort, Entry, Failure, Sample
from warpmill.worker.checking import Check, Verdict, prepare
from warpmill.worker.child import Child
from warpmill.worker.interface import needs_whole_blocks
from warpmill.worker.isolation import answer_each
from warpmill.worker.protocol import Backend, Build, Fault, Generate, Generated, Outcome

# Characters of IR in one module. A larger one saves nothing more, and costs more when one kernel spoils it.
_MODULE_SIZE = 1_500_000


@dataclass
class _Item:
    """One kernel on its way through."""

    kernel: Kernel
    generated: Generated
    check: Check | None = None
    why_not_run: str | None = None
    outcome: Outcome | None = None
    fault: Fault | None = None


@dataclass(frozen=True)
class Order:
    target: str
    check: str
    arch: int


def effort_for(order: Order, child: Child) -> Effort:
    if order.check == "run":
        return Effort.RUN_ON_GPU if _on_gpu(order, child) else Effort.RUN
    return Effort.COMPILE if order.check == "compile" else Effort.NONE


def _on_gpu(order: Order, child: Child) -> bool:
    return order.target == "cuda" and child.gpu is not None


@contextmanager
def _timed(result: ChunkResult, stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    result.seconds[stage] = time.perf_counter() - start


def process_chunk(database: Database, claim: Claim, child: Child) -> ChunkResult:
    """Kernels that are stored already, with a check at least as strong, are not compiled again."""
    selection, result = claim.job.selection, ChunkResult([])
    order = Order(claim.target, selection.check, selection.arch)
    with _timed(result, "generate"):
        if selection.kernel_types:
            specs = map(selection.spec, range(claim.start, claim.start + claim.count))
            result.entries = [Entry(KernelGenerator().generate(spec), spec) for spec in specs]
        else:
            result.entries = store.ingested_entries(database, claim)
    kernels = {entry.kernel.id: entry.kernel for entry in result.entries}
    known = store.known(database, claim, kernels.keys(), effort_for(order, child))
    result.outcomes |= known.settled
    prove([kernel for kernel in kernels.values() if kernel.id not in known.settled], order, child, result, known.cases)
    return result


def prove(
    kernels: Sequence[Kernel], order: Order, child: Child, result: ChunkResult, cases: Mapping[str, str] | None = None
) -> None:
    """Add a sample or a failure to `result` for each kernel."""
    if not kernels:
        return
    on_gpu = _on_gpu(order, child)
    arch = child.platform.gpus[0].arch if on_gpu else order.arch
    with _timed(result, "codegen"):
        answers = answer_each(child, Generate(order.target, arch), [kernel.source for kernel in kernels])
    items = []
    for kernel, answer in zip(kernels, answers, strict=True):
        if isinstance(answer, Fault):
            _fail(result, kernel, answer)
        else:
            items.append(_Item(kernel, answer))
    if order.check == "run":
        with _timed(result, "reference"):
            for item in items:
                _add_check(item, order.target == "cuda" and not on_gpu, (cases or {}).get(item.kernel.id))
    if order.check != "none":
        with _timed(result, "build"):
            if order.target == "cpu" or on_gpu:
                _build(child, "gpu" if on_gpu else "cpu", arch, items)
            else:
                _build(child, "ptx", arch, items)
                _build(child, "host", arch, [item for item in items if item.check and not item.fault])
    where = child.platform.gpus[0].name if on_gpu else "cpu" if order.target == "cpu" else "cuda-on-host"
    for item in items:
        if item.fault is not None:
            _fail(result, item.kernel, item.fault)
        else:
            sample = _sample(item, effort_for(order, child), where, arch if order.target == "cuda" else None)
            result.samples.append(sample)
            result.outcomes[sample.kernel_id] = sample.outcome


def _fail(result: ChunkResult, kernel: Kernel, fault: Fault) -> None:
    result.failures.append(Failure(kernel.id, *fault))
    result.outcomes[kernel.id] = "failed"


def _add_check(item: _Item, on_host: bool, stored_case: str | None) -> None:
    if on_host and needs_whole_blocks(item.generated.ir.text):
        item.why_not_run = "tiles need a block's threads to run together, which takes a GPU"
        return
    check = prepare(item.kernel.source, stored_case)
    if isinstance(check, str):
        item.why_not_run = check
    else:
        item.check = check


def _modules(items: Sequence[_Item]) -> Iterator[list[_Item]]:
    """A kernel that links library code gets a module to itself."""
    batch, size = list[_Item](), 0
    for item in items:
        if any(item.generated.links):
            yield [item]
            continue
        length = len(item.generated.ir.text)
        if batch and size + length > _MODULE_SIZE:
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += length
    yield batch


def _build(child: Child, backend: Backend, arch: int, items: Sequence[_Item]) -> None:
    def launch(item: _Item) -> object:
        if item.check is None or backend == "ptx":
            return None
        return item.check.marshal.launch(backend == "gpu", backward=item.generated.ir.backward is not None)

    for batch in _modules(items):
        answers = answer_each(child, Build(backend, arch), [(item.generated, launch(item)) for item in batch])
        for item, answer in zip(batch, answers, strict=True):
            if not isinstance(answer, Fault):
                item.outcome = answer
            elif backend == "host" and answer.stage == "compile":
                # NVRTC took it, so it is sound CUDA that uses something the host lacks.
                item.why_not_run = "its CUDA code does not compile for the host"
            else:
                item.fault = answer


def _sample(item: _Item, effort: Effort, where: str, arch: int | None) -> Sample:
    ir, ran = item.generated.ir, item.check is not None and item.outcome is not None
    verdict = Verdict("not_run", "not_run", item.why_not_run)
    if item.check is not None and item.outcome is not None:
        verdict = item.check.judge(item.outcome)
    return Sample(
        item.kernel.id,
        effort,
        ir.prelude,
        ir.forward,
        ir.backward,
        compiled=effort >= Effort.COMPILE,
        forward_check=verdict.forward,
        backward_check="no_backward" if ir.backward is None else verdict.backward,
        checked_on=where if ran else None,
        arch=arch,
        test_case=item.check.text if ran and item.check else None,
        detail=None if ir.backward is None and verdict.forward == "passed" else verdict.detail,
    )
